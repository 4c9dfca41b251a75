"""One parameter of a sweep, with the meaning that W&B gives to each form."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import NormalDist
from typing import Any

from ...core.errors import InputError, suggest
from ...core.values import number, word
from .yaml_file import section

KEYS: tuple[str, ...] = (
    "value",
    "values",
    "probabilities",
    "distribution",
    "min",
    "max",
    "q",
    "mu",
    "sigma",
)
KEYS += ("a", "b")
BOUNDED = ("uniform", "log_uniform", "log_uniform_values")
UNBOUNDED = ("normal", "log_normal", "beta")
DISTRIBUTIONS = (
    *("constant", "categorical", "categorical_w_probabilities", "int_uniform"),
    *("inv_log_uniform", "inv_log_uniform_values"),
    *(prefix + name for name in (*BOUNDED, *UNBOUNDED) for prefix in ("", "q_")),
)


@dataclass(frozen=True)
class Choice:
    values: tuple[Any, ...]
    probabilities: tuple[float, ...] | None = None

    def draw(self, u: float) -> Any:
        weights = self.probabilities or [1 / len(self.values)] * len(self.values)
        passed = sum(u >= edge for edge in accumulate(weights))
        return self.values[min(passed, len(self.values) - 1)]


@dataclass(frozen=True)
class Range:
    quantile: Callable[[float], float]
    q: float | None
    log: bool
    bounded: bool
    steps: range | None = None  # the multiples of q, for the forms that a grid can list
    listed: tuple[float, int] | None = None  # where a grid starts, and its count of points

    def draw(self, u: float) -> float:
        return self.settle(self.quantile(u))

    def settle(self, x: float) -> float:
        return float(f"{round(x / self.q) * self.q if self.q else x:.10g}")

    @property
    def ends(self) -> tuple[float, float]:
        tail = 0.0 if self.bounded else 0.001
        return self.quantile(tail), self.quantile(1 - tail)


Parameter = Choice | Range


def tidy(value: Any) -> Any:
    """Without the error of a sum, such as 0.30000000000000004, which would name another run."""
    if not isinstance(value, float):
        return value
    short = float(f"{value:.10g}")
    return short if math.isclose(short, value, rel_tol=1e-14) else value


def points(name: str, parameter: Parameter) -> Sequence[Any]:
    """What a grid runs through."""
    if isinstance(parameter, Choice):
        return parameter.values
    if parameter.listed is None or parameter.q is None:
        raise InputError(
            f"{name}: a grid cannot list this distribution. Give values, or use method: random."
        )
    start, count = parameter.listed
    return [tidy(start + step * parameter.q) for step in range(count)]


def parameter(name: str, given: Any) -> Parameter:
    if not isinstance(given, dict):
        form = "values" if isinstance(given, list) and name != "hidden" else "value"
        raise InputError(f"{name}: W&B wants a mapping here. Write {name}: {{{form}: {given}}}")
    spec = section(given, name, KEYS)
    kind = word(spec.pop("distribution", None))
    if kind is not None and kind not in DISTRIBUTIONS:
        raise InputError(
            f"{name}: unknown distribution '{kind}'. {suggest(str(kind), DISTRIBUTIONS)}"
        )
    if "value" in spec or "values" in spec:
        allowed = {"value"} if "value" in spec else {"values", "probabilities"}
        extra = sorted(spec.keys() - allowed) or (kind not in (None, *DISTRIBUTIONS[:3]) and [kind])
        if extra:
            raise InputError(
                f"{name}: '{extra[0]}' does not go with '{max(allowed)}'; keep one form"
            )
        return _choice(name, spec)
    numbers = {key: _number(name, key, value) for key, value in spec.items()}
    if kind is None:
        kind = "int_uniform" if all(isinstance(n, int) for n in numbers.values()) else "uniform"
    return _range(name, kind, numbers)


def _number(name: str, key: str, value: Any) -> float:
    value = number(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e100:
        raise InputError(f"{name}: {key} should be a number, not {value!r:.40}")
    return value


def _choice(name: str, spec: dict[str, Any]) -> Choice:
    values = [spec["value"]] if "value" in spec else spec["values"]
    if not isinstance(values, list) or not values:
        raise InputError(f"{name}: values should be a list that is not empty, such as [1, 2]")
    if "probabilities" not in spec:
        return Choice(tuple(values))
    given = spec["probabilities"] if isinstance(spec["probabilities"], list) else []
    weights = tuple(_number(name, "probabilities", p) for p in given)
    if len(weights) != len(values) or min(weights) < 0 or abs(sum(weights) - 1) > 1e-6:
        raise InputError(f"{name}: probabilities should be one for each value, and sum to 1")
    return Choice(tuple(values), weights)


def _range(name: str, kind: str, n: dict[str, float]) -> Range:
    base, rounded = kind.removeprefix("q_"), kind.startswith("q_")
    wanted = {"normal": ("mu", "sigma"), "log_normal": ("mu", "sigma"), "beta": ("a", "b")}.get(
        base, ("min", "max")
    )
    for key in sorted(n.keys() - {*wanted, *(["q"] if rounded else [])}):
        hint = f" Use q_{base.removeprefix('int_')}." if key == "q" else ""
        raise InputError(f"{name}: {kind} takes {' and '.join(wanted)}, not '{key}'.{hint}")
    for key in ("q", "sigma", "a", "b"):
        if n.get(key, 1) < 1e-100:
            raise InputError(f"{name}: {key} should be above 0")
    q = n.get("q", 1) if rounded else None
    if base == "beta":
        from scipy.special import betaincinv

        return Range(lambda u: float(betaincinv(n.get("a", 1), n.get("b", 1), u)), q, False, False)
    if base in UNBOUNDED:
        normal, log = NormalDist(n.get("mu", 0), n.get("sigma", 1)), base == "log_normal"
        return Range(lambda u: _exp(normal.inv_cdf(u)) if log else normal.inv_cdf(u), q, log, False)

    if "min" not in n or "max" not in n:
        raise InputError(f"{name}: give a value, values, or both min and max")
    low, high = n["min"], n["max"]
    if low >= high:
        raise InputError(f"{name}: min should be below max")
    if base == "int_uniform":
        if low % 1 or high % 1:
            raise InputError(f"{name}: int_uniform needs whole bounds")
        steps = range(int(low), int(high) + 1)
        return Range(
            lambda u: min(high, low + int(u * (high - low + 1))),
            1,
            False,
            True,
            steps,
            (low, steps.stop - steps.start),
        )
    if base == "uniform":
        multiples = range(round(low / q), round(high / q) + 1) if q else None
        # W&B's grid starts at min, whatever q is, and stops before max.
        listed = (low, math.ceil((high - low) / q)) if q else None
        return Range(lambda u: low + u * (high - low), q, False, True, multiples, listed)
    if base.endswith("_values"):
        if low <= 0:
            raise InputError(f"{name}: {kind} needs a min above 0")
        low, high = math.log(low), math.log(high)
    elif _meant_as_values(name, low, high, rounded):
        raise InputError(
            f"{name}: the bounds of {kind} are natural-log exponents, so {low:g} to {high:g} "
            f"would not draw from that range. Use {kind}_values."
        )
    elif base == "inv_log_uniform":
        low, high = -high, -low
    return Range(lambda u: _exp(low + u * (high - low)), q, True, True)


def _meant_as_values(name: str, low: float, high: float, rounded: bool) -> bool:
    """Real exponents go below 0, or give modest sizes such as e^1 to e^5."""
    if low < 0:
        return False
    return not 1 < high < 8 or name == "learning_rate" or (low > 0 and not (rounded and low > 0.5))


def _exp(x: float) -> float:
    return math.exp(min(max(x, -600), 600))
