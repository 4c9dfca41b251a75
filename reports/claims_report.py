"""claims.json and its two pages."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..analysis.compare.inference import Estimate
from ..core.files import publish
from ..core.store.records import Check, ClaimResult
from ..core.store.study import Study, lock
from .render.page import Block, Code, Figure, Heading, Page, Table, Text
from .render.text import counted, spoken, with_interval
from .sections.claim_pictures import picture_path

RESULTS = TypeAdapter(list[ClaimResult])
METHOD = (
    "A claim is inconclusive if its control, the model that is meant to work, does not. The "
    "rules are the same on every dataset. One holds when the whole 95% t interval over the seeds "
    "lies on the stated side, and fails when it lies on the other. A claim's first rule is its "
    "weakest form: if that fails the claim is not reproduced, and if it is unclear the claim is "
    "inconclusive. If it holds, the claim is reproduced when all the other rules hold too, and "
    "partly otherwise. Under --settle the intervals are wider, to allow for the repeated looks. "
    "CVAE and cGAN stand for the default models."
)


def write_claims(study: Study, results: list[ClaimResult], order: list[str]) -> Path:
    """Adds these results to those that the study has."""
    path = study.path / "claims.json"
    with lock(study.path / "locks" / "claims"):
        known: dict[str, ClaimResult] = {}
        with suppress(FileNotFoundError, ValidationError):
            known = {result.id: result for result in RESULTS.validate_json(path.read_bytes())}
        known |= {result.id: result for result in results}
        merged = [known[claim] for claim in order if claim in known]
        publish(path, RESULTS.dump_json(merged, indent=1))
        settings = dict.fromkeys(result.setting for result in merged)
        page = Page("What tutorials claim, tested", f"Setting: {'; '.join(settings)}.")
        if not all(result.tutorial_setting for result in merged):
            words = (
                "This is not the tutorials' setting (all of MNIST for 50 epochs, here with five "
                "seeds). Training length changes the answers."
            )
            page.blocks.append(Text(words, warning=True))
        rows = [[r.id, spoken(r.verdict), _tally(r), r.statement] for r in merged]
        table = Table(["claim", "verdict", "rules", "statement"], rows)
        page.blocks += [table, Text(METHOD, "Method.")]
        page.blocks += [block for result in merged for block in _section(study, result)]
        page.write(study.path, "claims")
    return study.path / "claims.html"


def _outcome(check: Check) -> str:
    if check.result == "shown":
        return "for context"
    return check.result if check.values else "not measured"


def _tally(result: ClaimResult) -> str:
    if result.broken_control:
        return "the control does not work"
    counts = Counter(_outcome(check) for check in result.checks if check.result != "shown")
    return ", ".join(
        f"{count} {outcome.removesuffix('s') if count > 1 else outcome}"
        for outcome, count in counts.items()
    )


def _row(check: Check) -> list[str]:
    if check.exact:
        return [check.quantity, "yes", "yes" if check.mean else "no", _outcome(check)]
    estimate = Estimate.of(check.values, check.step)
    found = with_interval(estimate, check.interval or (math.nan, math.nan), signed=False)
    if estimate.sd == 0 and estimate.mean.is_integer():
        found = f"{estimate.mean:,.0f} in every seed"
    rule = "" if check.side == "shown" else f"{check.side} {check.bound:g}"
    return [check.quantity, *(text.replace("-", "−") for text in (rule, found)), _outcome(check)]


def _section(study: Study, result: ClaimResult) -> Iterator[Block]:
    yield Heading(f"{result.id}: {spoken(result.verdict)}")
    yield Text(result.statement, "Claim.")
    yield Text(
        result.experiment + f" Setting: {result.setting}." * bool(result.runs), "Experiment."
    )
    if result.broken_control:
        yield Text(result.broken_control, warning=True)
    if result.unmeasured:
        yield Text(
            f"Left out, having diverged or failed: {counted(result.unmeasured, 'run')}.",
            warning=True,
        )
    if result.weak_judge:
        yield Text("The judge is too weak to trust on this dataset.", warning=True)
    yield Table(
        ["quantity", "rule", "mean and interval" if result.runs else "seen", "result"],
        [_row(check) for check in result.checks],
    )
    if result.findings:
        yield Text(
            " ".join(f"{arm}: {words}." for arm, words in result.findings.items()), "Findings."
        )
    if result.transcript:
        yield Code("\n".join(result.transcript), "text")
    if result.picture and (path := picture_path(study, result.id)).exists():
        yield Figure(path.stem, result.id, result.picture, result.runs, path.read_bytes())
    yield Code(result.command)
