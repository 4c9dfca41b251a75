"""Inference from few seeds: t intervals, Holm's correction and two one-sided tests."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
POWER = 0.8
MOST_SEEDS = 1000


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
        if self.n < 2:
            return math.nan, math.nan
        half = float(stdtrit(self.n - 1, 1 - ALPHA / 2)) * self.sd / math.sqrt(self.n)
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

    def seeds_needed(self, margin: float, tests: int) -> int | None:
        """For an 80% chance of a verdict, if the effect and its spread are as seen so far."""
        seeds = np.arange(self.n + 1, MOST_SEEDS + 1)
        width = stdtrit(seeds - 1, 1 - ALPHA / 2 / tests) + stdtrit(seeds - 1, POWER)
        enough = width * self.sd / np.sqrt(seeds) <= max(abs(self.mean), margin - abs(self.mean))
        return int(seeds[enough][0]) if enough.any() else None


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values, kind="stable")):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = highest
    return adjusted
