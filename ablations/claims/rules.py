"""How a claim is declared, and how its rules come to a verdict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import pandas as pd

from ...analysis.compare.entries import Entry
from ...analysis.compare.inference import ALPHA, Estimate, share_of
from ...core.store.claim_records import Check, Side, Verdict
from ...reports.render.text import listed

STEPS = {"active_units": 1.0, "own_centres": 0.1}  # of the quantities that count things
# A control may draw poor samples, as the tutorials' networks do. It may not have one of these.
FATAL = (
    "unstable_training",
    "posterior_collapse",
    "label_leakage",
    "label_ignored",
    "mode_collapse",
)


class BySeed(Protocol):
    def __call__(self, arm: str, name: str) -> pd.Series:
        """One value for each seed. Arithmetic on these pairs them by seed."""


@dataclass(frozen=True)
class Rule:
    quantity: str
    side: Side
    bound: float
    values: Callable[[BySeed], pd.Series]
    exact: bool = False  # 1 for yes or 0 for no, with no chance involved
    step: float = 0.0  # of a quantity that counts things
    # What is true if it holds. A verdict regroups these, so none may lean on the one before it.
    that: str = ""

    def check(self, evidence: BySeed, looks: Sequence[int] = ()) -> Check:
        estimate = Estimate.of(self.values(evidence), self.step)
        alpha = ALPHA * (1 if self.side == "shown" else share_of(looks, estimate.n))
        low, high = (estimate.mean,) * 2 if self.exact else estimate.interval_at(alpha)
        return Check(
            quantity=self.quantity,
            side=self.side,
            bound=self.bound,
            exact=self.exact,
            step=self.step,
            values=list(estimate.values),
            mean=estimate.mean if estimate.n else None,
            interval=(low, high) if low <= high else None,
            result=self._result(low, high),
        )

    def _result(self, low: float, high: float) -> Literal["holds", "fails", "unclear", "shown"]:
        if self.side == "shown":
            return "shown"
        if self.side == "above":
            return "holds" if low > self.bound else "fails" if high <= self.bound else "unclear"
        return "holds" if high < self.bound else "fails" if low >= self.bound else "unclear"


@dataclass(frozen=True)
class Claim:
    id: str
    statement: str
    experiment: str
    arms: tuple[str, ...]
    picture: str  # a stored grid, a figure of the claims' own, or how its mistakes' names start
    rules: tuple[Rule, ...]  # the first is the claim's weakest form
    controls: tuple[str, ...] = (
        "CVAE",
    )  # the arms that have to work for the others to say anything


def broken_control(arms: Mapping[str, list[Entry]]) -> str | None:
    """Why these controls cannot be compared with, if half the seeds of one do not work."""
    for arm, entries in arms.items():
        faults = [
            [name for name in e.findings if name in FATAL] if e.measured else [e.outcome.status]
            for e in entries
        ]
        count = sum(map(bool, faults))
        if entries and 2 * count >= len(entries):
            names = dict.fromkeys(name.replace("_", " ") for some in faults for name in some)
            return (
                f"The control, {arm}, does not work in {count} of {len(entries)} seeds "
                f"({', '.join(names)}), so this experiment can decide nothing."
            )
    return None


def verdict(checks: list[Check]) -> Verdict:
    first, *rest = (check.result for check in checks if check.result != "shown")
    if first != "holds":
        return "not_reproduced" if first == "fails" else "inconclusive"
    return "reproduced" if all(result == "holds" for result in rest) else "partly"


def why(claim: Claim, checks: list[Check]) -> str:
    """How the verdict follows from the rules, in words."""
    pairs = zip(claim.rules, checks, strict=True)
    said = [(check.result, rule.that) for rule, check in pairs if rule.side != "shown"]
    first_result, first_words = said[0]
    if first_result == "fails":
        return f"The claim needs it to be true that {first_words}, and it is not."
    shown = listed(f"that {words}" for result, words in said if result == "holds")
    failed = listed((f"that {words}" for result, words in said if result == "fails"), "or")
    unclear = listed(f"whether {words}" for result, words in said if result == "unclear")
    if first_result == "unclear":
        against = f" They do show that it is not true {failed}." if failed else ""
        return f"These seeds leave open whether {first_words}, so there is no verdict.{against}"
    buts = []
    if failed:
        buts.append(f"it is not true {failed}")
    if unclear:
        buts.append(f"it stays open {unclear}")
    start = f"The runs show {shown}" if claim.arms else f"The attempt shows {shown}"
    return f"{start}, but {', and '.join(buts)}." if buts else f"{start}."


def is_open(claim: Claim, evidence: BySeed, looks: Sequence[int]) -> bool:
    """Whether more seeds could change its verdict."""
    checks = [rule.check(evidence, looks) for rule in claim.rules if rule.side != "shown"]
    first = checks[:1] if checks[0].result != "holds" else checks
    unclear = any(check.result == "unclear" and check.values for check in first)
    return unclear and not any(check.result == "fails" for check in first)


def level(name: str, arm: str, side: Side, bound: float, *, that: str) -> Rule:
    return Rule(
        f"{name} of {arm}", side, bound, lambda e: e(arm, name), step=STEPS.get(name, 0), that=that
    )


def gap(name: str, arm: str, other: str, side: Side, bound: float = 0, *, that: str = "") -> Rule:
    return Rule(
        f"{name}: {arm} minus {other}",
        side,
        bound,
        lambda e: e(arm, name) - e(other, name),
        that=that,
    )


def over_chance(name: str, arm: str, side: Side, bound: float, *, that: str) -> Rule:
    def share(e: BySeed) -> pd.Series:
        return (e(arm, name) - e(arm, "chance")) / (1 - e(arm, "chance"))

    return Rule(
        f"{name} of {arm}, from chance (0) to perfect (1)",
        side,
        bound,
        share,
        step=STEPS.get(name, 0),
        that=that,
    )
