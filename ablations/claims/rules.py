"""How a claim is declared, and how its rules come to a verdict."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import pandas as pd

from ...analysis.inference import Estimate
from ...core.records import Check, Verdict


class Evidence(Protocol):
    def __call__(self, arm: str, name: str) -> pd.Series:
        """One value for each seed. Arithmetic on these pairs them by seed."""


@dataclass(frozen=True)
class Rule:
    quantity: str
    side: Literal["above", "below", "shown"]  # a shown quantity decides nothing
    bound: float
    values: Callable[[Evidence], pd.Series]
    exact: bool = False  # no chance is involved, so it needs no interval
    step: float = 0.0  # of a quantity that counts things

    def check(self, evidence: Evidence) -> Check:
        estimate = Estimate.of(self.values(evidence), self.step)
        low, high = (estimate.mean,) * 2 if self.exact else estimate.interval
        above, below = low > self.bound, high < self.bound
        holds, fails = (
            (above, high <= self.bound) if self.side == "above" else (below, low >= self.bound)
        )
        return Check(
            quantity=self.quantity,
            side=self.side,
            bound=self.bound,
            exact=self.exact,
            step=self.step,
            values=list(estimate.values),
            mean=estimate.mean if estimate.n else None,
            interval=(low, high) if low <= high else None,
            result="shown"
            if self.side == "shown"
            else "holds"
            if holds
            else "fails"
            if fails
            else "unclear",
        )


@dataclass(frozen=True)
class Claim:
    id: str
    statement: str
    experiment: str
    arms: tuple[str, ...]
    picture: str  # a grid that runs store, or one that an experiment draws
    rules: tuple[Rule, ...]  # the first is the claim's weakest form


def verdict(checks: list[Check]) -> Verdict:
    first, *rest = (check.result for check in checks if check.result != "shown")
    if first != "holds":
        return "not_reproduced" if first == "fails" else "inconclusive"
    return "reproduced" if all(result == "holds" for result in rest) else "partly"
