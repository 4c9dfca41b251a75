"""What to run when a claim is inconclusive."""

from ...analysis.compare.entries import Entry
from ...core.store.claim_records import ClaimResult
from ...core.values import show
from ..spec.sweepfile import MAX_REPEATS
from .rules import FATAL

REUSE = "Give it the same --out, so that it reuses the runs that it can."


def next_step(result: ClaimResult, controls: list[Entry], seeds: int) -> tuple[str, list[str]]:
    """A sentence, and the flags to add to the claim's command."""
    if result.broken_control:
        found = (f for entry in controls if entry.measured for f in entry.measured.findings)
        change = next((f.change for f in found if f.name in FATAL and f.change), None)
        if not change:
            return (
                "The control diverged or failed, and `condlab status` says why. Mend that "
                "with --set.",
                [],
            )
        flags = [word for k, v in change.items() for word in ("--set", f"{k}={show(v)}")]
        return f"The control has to work first, and this change should help it. {REUSE}", flags
    if not next(check for check in result.checks if check.side != "shown").values:
        return f"Its first rule could not be measured here, but it can be on MNIST. {REUSE}", [
            "--dataset",
            "mnist",
        ]
    if seeds >= MAX_REPEATS:
        return (
            "It is so near its bound that more seeds will not decide it. Try another dataset.",
            [],
        )
    most = min(MAX_REPEATS, max(20, 2 * seeds))
    return f"More seeds may decide it. {REUSE}", ["--settle", str(most)]


def with_flags(flags: list[str], more: list[str]) -> list[str]:
    """Each pair of `more` takes the place of the pair that sets the same thing."""
    words = [word for word in (*flags, *more) if word != "--quick"]
    pairs = {}
    for flag, value in zip(words[::2], words[1::2], strict=True):
        pairs[flag, value.partition("=")[0] if flag == "--set" else ""] = flag, value
    quick = ["--quick"] if "--quick" in flags else []
    return [*quick, *(word for pair in pairs.values() for word in pair)]
