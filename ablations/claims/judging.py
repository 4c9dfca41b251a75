"""Turns one claim's evidence into its stored result, and draws its picture."""

from ...analysis.compare.cells import Cell
from ...core.store.claim_records import ClaimResult
from ...core.store.study import Study
from ...core.values import command_text
from ...reports.sections.claim_pictures import (
    ROWS,
    draw_by_class,
    draw_rows,
    draw_shapes,
    draw_stored,
)
from ...reports.sections.every_setting import tally
from .measured_arms import MeasuredArms
from .mistakes import Attempt
from .next_steps import next_step, with_flags
from .rules import Claim, broken_control, verdict, why
from .starting_point import StartingPoint


def judge_claim(
    claim: Claim,
    evidence: MeasuredArms,
    start: StartingPoint,
    looks: list[int],
    settle: int | None,
    study: Study,
) -> ClaimResult:
    broken = broken_control({arm: evidence.arms[arm] for arm in claim.controls})
    checks = [rule.check(evidence, looks) for rule in claim.rules]
    entries, arms, findings = [], {}, {}
    for arm in claim.arms:
        seeds = evidence.arms[arm]
        entries += seeds
        if seeds:
            arms[arm] = seeds[0].changes
        found = tally(Cell({}, seeds))
        if found:
            findings[arm] = found
    transcript = []
    for attempt in _attempts(claim, evidence):
        transcript += [f"# {attempt.title}", *attempt.log]
    command, flags = ["condlab", "claims", claim.id], start.flags(settle)
    most_seeds = settle or start.repeats
    result = ClaimResult(
        id=claim.id,
        verdict="inconclusive" if broken else verdict(checks),
        broken_control=broken,
        why=broken or why(claim, checks),
        arms=arms,
        controls=[arm for arm in claim.controls if arm in claim.arms],
        statement=claim.statement,
        experiment=claim.experiment,
        setting=start.words(looks[0], most_seeds),
        tutorial_setting=start.is_taught,
        checks=checks,
        runs=[entry.run.id for entry in entries],
        unmeasured=sum(not entry.measured for entry in entries),
        weak_judge=any(entry.measured and entry.measured.weak_judge for entry in entries),
        findings=findings,
        picture=_draw(claim, evidence, study),
        looks=looks if len(looks) > 1 else [],
        transcript=transcript,
        command=command_text([*command, *flags]),
    )
    if result.verdict == "inconclusive":
        controls = [entry for arm in claim.controls for entry in evidence.arms[arm]]
        result.next_step, more_flags = next_step(result, controls, looks[-1])
        if more_flags:
            result.next_command = command_text([*command, *with_flags(flags, more_flags)])
    return result


def _attempts(claim: Claim, evidence: MeasuredArms) -> list[Attempt]:
    """The mistakes that a claim makes in place of training anything."""
    if claim.arms:
        return []
    return [
        attempt for name, attempt in evidence.mistakes.items() if name.startswith(claim.picture)
    ]


def _draw(claim: Claim, evidence: MeasuredArms, study: Study) -> str | None:
    """Writes the claim's picture, and returns its caption."""
    attempts = _attempts(claim, evidence)
    if attempts:
        return draw_shapes(study, claim.id, {attempt.title: attempt.shapes for attempt in attempts})
    measured = {arm: evidence.measured(arm) for arm in claim.arms if evidence.measured(arm)}
    if claim.picture == "by_class":
        entries = [entry for seeds in measured.values() for entry in seeds]
        return draw_by_class(study, claim.id, entries)
    if claim.picture in ROWS:
        grids = {arm: evidence.experiments(arm)[0].picture(claim.picture) for arm in measured}
        return draw_rows(study, claim.id, claim.picture, grids, evidence.data)
    first_seeds = {arm: seeds[0] for arm, seeds in measured.items()}
    return draw_stored(study, claim.id, first_seeds, claim.picture)
