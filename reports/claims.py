"""claims.json and its two pages."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..analysis.inference import Estimate
from ..core.files import publish
from ..core.records import Check, ClaimResult
from ..core.study import Study, lock
from .claim_pictures import picture_path
from .page import Block, Code, Figure, Heading, Page, Table, Text
from .text import counted, rounded, spoken, with_interval

RESULTS = TypeAdapter(list[ClaimResult])
METHOD = (
    "Each rule was fixed before its experiment. It holds when the whole 95% t interval over the "
    "seeds lies on the stated side, and fails when it lies on the other. A claim's first rule is "
    "its weakest form: if that fails the claim is not reproduced, and if it is unclear the claim "
    "is inconclusive. If it holds, the claim is reproduced when all the other rules hold too, "
    "and partly otherwise. CVAE and cGAN stand for the default models."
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
        rows = [[result.id, spoken(result.verdict), result.statement] for result in merged]
        page.blocks += [Table(["claim", "verdict", "statement"], rows), Text(METHOD, "Method.")]
        page.blocks += [block for result in merged for block in _section(study, result)]
        page.write(study.path, "claims")
    return study.path / "claims.html"


def _row(check: Check) -> list[str]:
    effect = (
        rounded(check.mean)
        if check.exact
        else with_interval(Estimate.of(check.values, check.step), signed=False)
    )
    rule = "" if check.side == "shown" else f"{check.side} {check.bound:g}"
    return [check.quantity, rule, effect, "for context" if check.side == "shown" else check.result]


def _section(study: Study, result: ClaimResult) -> Iterator[Block]:
    yield Heading(f"{result.id}: {spoken(result.verdict)}")
    yield Text(result.statement, "Claim.")
    yield Text(
        result.experiment + f" Setting: {result.setting}." * bool(result.runs), "Experiment."
    )
    if result.unmeasured:
        yield Text(
            f"Left out, having diverged or failed: {counted(result.unmeasured, 'run')}.",
            warning=True,
        )
    if result.weak_judge:
        yield Text("The judge is too weak to trust on this dataset.", warning=True)
    yield Table(
        ["quantity", "rule", "mean and 95% interval", "result"],
        [_row(check) for check in result.checks],
    )
    if result.transcript:
        yield Code("\n".join(result.transcript))
    if result.picture and (path := picture_path(study, result.id)).exists():
        title = "The first seed" if result.runs else "The mistake"
        yield Figure(path.stem, title, result.picture, result.runs, path.read_bytes())
    yield Code(result.command)
