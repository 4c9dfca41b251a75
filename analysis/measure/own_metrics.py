"""A user's metrics: `f(samples, real)` on one class's images, or with `labels` on all of them."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.data.dataset import Data, Indices
from ...core.errors import InputError
from ...core.store.measurements import RESERVED, Measurements
from ...core.user_code.code import Code, is_reference, title_in
from ...core.user_code.importing import Program, record
from .distances import Floats
from .metrics import METRICS, Metric

if TYPE_CHECKING:
    from .model_outputs import Labelling, Samples

_loaded: dict[str, Callable[..., Any]] = {}


def check_names(names: list[str]) -> None:
    for name in names:
        if not name.isidentifier():
            raise InputError("metrics: a lambda has no name for its column; write it with def")
        if name in (*METRICS, *RESERVED, "attribute") or name.startswith(("val_", "real_")):
            raise InputError(f"metrics: condlab has a column like '{name}'; rename your function")
        if names.count(name) > 1:
            raise InputError(f"metrics: two are named '{name}'")


def _takes_labels(function: Callable[..., Any]) -> bool:
    called = getattr(function, "forward", function)  # a torch module's own call takes anything
    return "labels" in inspect.signature(called).parameters


def _metric(name: str, function: Callable[..., Any], code: str) -> Metric:
    def of_one_class(s: Samples) -> float:
        return _value(name, function, s.matched, s.real.images, s.real.held.judge.shape)

    def of_all(a: Labelling) -> float:
        some = [s for s in a.samples if s.real.measurable]
        if not some:
            return math.nan
        samples = np.concatenate([s.matched for s in some])
        real = np.concatenate([s.real.images for s in some])
        labels = np.concatenate([np.full(len(s.matched), s.real.index) for s in some])
        return _value(name, function, samples, real, a.evidence.held.judge.shape, labels)

    if _takes_labels(function):
        return Metric(name, of_all, "attribute", counted=True, code=code)
    return Metric(name, of_one_class, "class", counted=True, code=code)


def _value(
    name: str,
    function: Callable[..., Any],
    samples: Floats,
    real: Floats,
    shape: tuple[int, ...],
    labels: Indices | None = None,
) -> float:
    import torch

    images = [torch.tensor(some).view(-1, *shape) for some in (samples, real)]
    more = {} if labels is None else {"labels": torch.tensor(labels, dtype=torch.int64)}
    with torch.no_grad():
        value = function(*images, **more)
    try:
        return float(value)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"the metric {name} returned {value!r:.60}, not one number") from None


def _function_in(code: Code) -> Callable[..., Any]:
    if code.meaning not in _loaded:
        program = Program(code)
        with program.active():
            _loaded[code.meaning] = program.active()(program.target())
    return _loaded[code.meaning]


def from_code(code: Code) -> Metric:
    return _metric(title_in(code.name), _function_in(code), code.version or code.meaning)


def try_out(code: Code, data: Data) -> None:
    """On real images of the commonest class, or of all."""
    function, classes = _function_in(code), data.train.labels[:, 0]
    if _takes_labels(function):
        rows = np.sort(np.random.default_rng(0).permutation(len(classes))[:500])
        samples, real, labels = rows, rows, classes[rows]
    else:
        rows = np.flatnonzero(classes == np.bincount(classes).argmax())[:1000]
        half = len(rows) // 2 or 1
        samples, real, labels = rows[:half], rows[-half:], None
    first, second = (data.train.images[some].astype(np.float32) / 255 for some in (samples, real))
    _value(title_in(code.name), function, first, second, data.info.shape, labels)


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
