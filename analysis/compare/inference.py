"""Inference from few seeds: t intervals, Holm's correction and two one-sided tests."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
FIRST_LOOK, GROWTH = 3, 1.6  # the seeds at which a verdict is tried: 3, 5, 8, 13, 20
LAST_SHARE = 0.5  # of the error rate, which is kept for the last look


@dataclass(frozen=True)
class Estimate:
    """The mean of one value a seed. One seed has no interval: its ends are NaN."""

    values: tuple[float, ...]
    step: float = 0.0  # of a measurement that counts things, on which seeds can tie by chance

    @classmethod
    def of(cls, values: Iterable[float], step: float = 0.0) -> "Estimate":
        return cls(tuple(float(value) for value in values if math.isfinite(value)), step)

    @classmethod
    def paired(cls, *terms: tuple[float, Mapping[Any, float]], step: float = 0.0) -> "Estimate":
        """A weighted sum of values by seed, over the seeds that every term has."""
        seeds = [seed for seed in terms[0][1] if all(seed in values for _, values in terms)]
        return cls.of((sum(weight * values[s] for weight, values in terms) for s in seeds), step)

    @property
    def n(self) -> int:
        return len(self.values)

    @property
    def mean(self) -> float:
        return float(np.mean(self.values)) if self.n else math.nan

    @property
    def sd(self) -> float:
        rounding = self.step / math.sqrt(6)
        return max(rounding, float(np.std(self.values, ddof=1))) if self.n > 1 else math.nan

    @property
    def interval(self) -> tuple[float, float]:
        return self.interval_at(ALPHA)

    def interval_at(self, alpha: float) -> tuple[float, float]:
        if self.n < 2 or not alpha:
            return math.nan, math.nan
        half = float(stdtrit(self.n - 1, 1 - alpha / 2)) * self.sd / math.sqrt(self.n)
        return self.mean - half, self.mean + half

    def p_above(self, bound: float) -> float:
        """One-sided p for the true mean lying above `bound`."""
        if self.n < 2 or self.sd == 0:
            return 0.0 if self.n > 1 and self.mean > bound else 1.0
        return float(stdtr(self.n - 1, (bound - self.mean) / self.sd * math.sqrt(self.n)))

    def p_below(self, bound: float) -> float:
        return Estimate.of((-value for value in self.values), self.step).p_above(-bound)

    @property
    def p(self) -> float:
        return min(1.0, 2 * min(self.p_above(0), self.p_below(0)))

    def p_within(self, margin: float) -> float:
        return max(self.p_above(-margin), self.p_below(margin))


def plan_looks(start: int, most: int) -> list[int]:
    """The counts of seeds at which verdicts are tried, for a sweep that has `start` of its own."""
    looks = [max(start, min(FIRST_LOOK, most))]
    while round(looks[-1] * GROWTH) * 1.2 <= most:
        looks.append(round(looks[-1] * GROWTH))
    return [*looks, most] if most > looks[-1] else looks


def share_of(looks: Sequence[int], seeds: int) -> float:
    """The part of the error rate that a test on so many seeds may use. The parts sum to 1."""
    if not looks or (len(looks) == 1 and seeds >= looks[0]):
        return 1.0
    if seeds < looks[0]:
        return 0.0
    return LAST_SHARE if seeds >= looks[-1] else (1 - LAST_SHARE) / (len(looks) - 1)


@dataclass(frozen=True)
class Decision:
    """The outcome follows from the interval, and p is under 0.05 just when there is one."""

    outcome: str = "inconclusive"  # or higher, lower or equivalent
    p: float = math.nan
    low: float = math.nan
    high: float = math.nan


def decide(
    estimates: Sequence[Estimate], margin: float, looks: Sequence[int] = (), part: float = 1.0
) -> list[Decision]:
    """Holm's procedure. Each interval has the level at which the procedure tested it.

    An estimate hands its part of the error rate on only once its interval lies beyond the margin.
    Until then, another verdict on it could still be the false one. `part` is the share of the
    error rate that these estimates get.
    """
    shares = [part * share_of(looks, estimate.n) for estimate in estimates]
    beyond = [
        2 * min(e.p_above(margin), e.p_below(-margin)) / share if share else math.inf
        for e, share in zip(estimates, shares, strict=True)
    ]
    found, left = [Decision()] * len(estimates), len(estimates)
    for index in np.argsort(beyond, kind="stable"):
        found[index] = _test(estimates[index], margin, shares[index] / left)
        if beyond[index] * left < ALPHA:
            left -= 1
    return found


def _test(estimate: Estimate, margin: float, share: float) -> Decision:
    low, high = estimate.interval_at(ALPHA * share)
    if math.isnan(low):
        return Decision()
    alike = 2 * estimate.p_within(margin) / share
    if alike < ALPHA:
        return Decision("equivalent", alike, low, high)
    p = min(1.0, estimate.p / share)
    side = "higher" if estimate.mean > 0 else "lower"
    return Decision(side if p < ALPHA else "inconclusive", p, low, high)
