"""A user's metrics: each is `f(samples, real)` on one class's images."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.data.dataset import Data
from ...core.errors import InputError
from ...core.store.records import RESERVED, Measurements
from ...core.user_code.code import Code, is_reference, title_in
from ...core.user_code.importing import Program, record
from .distances import Floats
from .metrics import METRICS, Metric

if TYPE_CHECKING:
    from .model_outputs import Samples

_loaded: dict[str, Callable[..., Any]] = {}


def check_names(names: list[str]) -> None:
    for name in names:
        if not name.isidentifier():
            raise InputError("metrics: a lambda has no name for its column; write it with def")
        if name in (*METRICS, *RESERVED, "attribute") or name.startswith(("val_", "real_")):
            raise InputError(f"metrics: condlab has a column like '{name}'; rename your function")
        if names.count(name) > 1:
            raise InputError(f"metrics: two are named '{name}'")


def _metric(name: str, function: Callable[..., Any], code: str) -> Metric:
    def compute(s: Samples) -> float:
        return _value(name, function, s.matched, s.real.images, s.real.held.judge.shape)

    return Metric(name, compute, "class", code=code)


def _value(
    name: str, function: Callable[..., Any], samples: Floats, real: Floats, shape: tuple[int, ...]
) -> float:
    import torch

    with torch.no_grad():
        value = function(*(torch.tensor(images).view(-1, *shape) for images in (samples, real)))
    try:
        return float(value)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"the metric {name} returned {value!r:.60}, not one number") from None


def _function_in(code: Code) -> Callable[..., Any]:
    if code.meaning not in _loaded:
        with (program := Program(code)).active():
            _loaded[code.meaning] = program.active()(program.target())
    return _loaded[code.meaning]


def from_code(code: Code) -> Metric:
    return _metric(title_in(code.name), _function_in(code), code.version or code.meaning)


def try_out(code: Code, data: Data) -> None:
    """On real images of the commonest class."""
    classes = data.train.labels[:, 0]
    some = (
        data.train.images[classes == np.bincount(classes).argmax()][:1000].astype(np.float32) / 255
    )
    half = len(some) // 2 or 1
    _value(title_in(code.name), _function_in(code), some[:half], some[-half:], data.info.shape)


def from_python(given: Any) -> list[Metric]:
    """From functions, or from FILE.py:NAME."""
    found = []
    for one in [given] if callable(given) or isinstance(given, str) else given:
        if not (callable(one) or is_reference(one)):
            raise InputError(f"metrics takes functions or FILE.py:NAME, not {one!r:.60}")
        name = getattr(one, "__name__", type(one).__name__)
        found.append(_metric(name, one, "") if callable(one) else from_code(record(one).code))
    check_names([metric.name for metric in found])
    return found


def digests(codes: Iterable[Code]) -> dict[str, str]:
    return {title_in(code.name): code.version or code.meaning for code in codes}


def carry_over(before: Measurements, now: Measurements) -> None:
    """The same weights draw the same samples, so what another sweep's metrics said still holds."""
    kept = {name: code for name, code in before.own_metrics.items() if name not in now.own_metrics}
    now.own_metrics |= kept
    olds, news = [before.metrics, *before.per_class], [now.metrics, *now.per_class]
    for old, new in zip(olds, news, strict=True):
        new |= {k: v for k, v in old.items() if k.removeprefix("val_").partition(".")[0] in kept}
