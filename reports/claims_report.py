"""claims.json and its two pages."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..analysis.compare.inference import Estimate
from ..analysis.table_files import write_all
from ..core.store.claim_records import Check, ClaimResult
from ..core.store.study import Study, lock
from .render.blocks import Block, CodeBlock, Figure, Group, Table, Text
from .render.page import Page
from .render.text import counted, listed, spoken, with_interval
from .sections.claim_pictures import picture_path

RESULTS = TypeAdapter(list[ClaimResult])
METHOD = (
    "A claim is inconclusive if its control, the model that is meant to work, does not. The "
    "rules are the same on every dataset. One holds when the whole 95% t interval over the seeds "
    "lies on the stated side, and fails when it lies on the other. A claim's first rule is its "
    "weakest form: if that fails the claim is not reproduced, and if it is unclear the claim is "
    "inconclusive. If it holds, the claim is reproduced when all the other rules hold too, and "
    "partly otherwise. Under --settle the intervals are wider, to allow for the repeated looks. "
    "A t interval is symmetric, so for a share it can reach below 0 or above 1. "
    "CVAE and cGAN stand for the default models."
)


def stored_claims(study: Study) -> dict[str, ClaimResult]:
    with suppress(FileNotFoundError, ValidationError):
        stored = RESULTS.validate_json((study.path / "claims.json").read_bytes())
        return {result.id: result for result in stored}
    return {}


def write_claims(study: Study, results: list[ClaimResult], order: list[str]) -> Path:
    """Adds these results to those that the study has."""
    with lock(study.path / "locks" / "claims"):
        known = stored_claims(study)
        known |= {result.id: result for result in results}
        merged = [known[claim] for claim in order if claim in known]
        study.outputs().write(study.path / "claims.json", RESULTS.dump_json(merged, indent=1))
        settings = dict.fromkeys(result.setting for result in merged)
        page = Page("What tutorials claim, tested", f"Setting: {'; '.join(settings)}.")
        if not all(result.tutorial_setting for result in merged):
            words = (
                "The tutorials train on all of MNIST for 50 epochs. This setting differs, and "
                "training length changes the answers."
            )
            page.blocks.append(Text(words, warning=True))
        rows = [[r.id, spoken(r.verdict), r.statement] for r in merged]
        page.blocks += [
            Group(
                "card",
                [
                    Text(_overview(merged)),
                    Table(
                        ["claim", "verdict", "what tutorials say"],
                        rows,
                        links=[f"#{r.id}" for r in merged],
                    ),
                ],
            ),
            *(
                Group("section", list(_section(study, r)), r.id, r.id, spoken(r.verdict))
                for r in merged
            ),
            Group("section", [Text(METHOD)], "How a claim is decided", "method"),
        ]
        write_all(study, page.files("claims"))
    return study.path / "claims.html"


def _outcome(check: Check) -> str:
    if check.result == "shown":
        return "for context"
    return check.result if check.values else "not measured"


def _overview(results: list[ClaimResult]) -> str:
    counts = Counter(result.verdict for result in results)
    words = {"partly": "partly reproduced"}
    parts = (
        f"{n} {'is' if n == 1 else 'are'} {words.get(v, spoken(v))}"
        for v, n in counts.most_common()
    )
    return f"Of {counted(len(results), 'claim')}, {listed(parts)}. Each has its own section."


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
    yield Text(result.statement, "Claim.")
    why = result.broken_control or result.why
    if why:
        yield Text(
            why, f"{spoken(result.verdict).capitalize()}.", warning=bool(result.broken_control)
        )
    if result.next_step:
        yield Text(result.next_step, "What to run next.")
        yield from [CodeBlock(result.next_command)] if result.next_command else ()
    yield Text(
        result.experiment + (f" Setting: {result.setting}." if result.runs else ""), "Experiment."
    )
    if result.arms:
        yield Table(
            ["arm", "role", "its settings, but for the model's defaults", "findings"],
            [
                [
                    arm,
                    ("control" if arm in result.controls else ""),
                    settings,
                    result.findings.get(arm, ""),
                ]
                for arm, settings in result.arms.items()
            ],
        )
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
    if result.findings and not result.arms:
        yield Text(
            " ".join(f"{arm}: {words}." for arm, words in result.findings.items()), "Findings."
        )
    if result.transcript:
        yield CodeBlock("\n".join(result.transcript), "text")
    path = picture_path(study, result.id)
    if result.picture and path.exists():
        yield Figure(path.stem, result.id, result.picture, result.runs, path.read_bytes())
    yield CodeBlock(result.command)
