"""claims.json, its two pages, and each claim's picture."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from matplotlib.patches import Rectangle
from pydantic import TypeAdapter, ValidationError

from ..analysis.inference import Estimate
from ..analysis.tables import Entry
from ..core.data.dataset import Pixels
from ..core.files import publish
from ..core.records import Check, ClaimResult, DataInfo
from ..core.study import Study, lock
from .canvas import Canvas, canvas, keep, ramp, show_grid, styled
from .grids import GRIDS, SCATTER, draw_scatter, grid_panels
from .page import Block, Code, Figure, Heading, Page, Table, Text
from .text import counted, figure, spoken, with_interval
from .view import gallery_of

RESULTS = TypeAdapter(list[ClaimResult])
METHOD = (
    "Each rule was fixed before its experiment. It holds when the whole 95% t interval over the "
    "seeds lies on the stated side, and fails when it lies on the other. A claim's first rule is "
    "its weakest form: if that fails the claim is not reproduced, and if it is unclear the claim "
    "is inconclusive. If it holds, the claim is reproduced when all the other rules hold too, "
    "and partly otherwise. CVAE and cGAN stand for the default models."
)


def _path(study: Study, claim: str) -> Path:
    return study.path / "figures" / f"claim-{claim}.png"


def _save(drawn: Canvas, study: Study, claim: str, reading: str) -> str:
    publish(_path(study, claim), keep(drawn, "", "", "", ()).png)
    return reading


@styled()
def draw_stored(study: Study, claim: str, arms: Mapping[str, Entry], name: str) -> str | None:
    if not arms:
        return None
    data = next(iter(arms.values())).config.data
    panels = [(arm, gallery_of(entry)) for arm, entry in arms.items()]
    if name != "scatter":
        return _save(grid_panels(panels, name, data), study, claim, GRIDS[name][1])
    drawn, all_axes = canvas(len(panels), 3.0)
    for axes, (arm, gallery) in zip(all_axes, panels, strict=True):
        draw_scatter(axes, gallery, data, arm)
    return _save(drawn, study, claim, SCATTER)


@styled()
def draw_rows(
    study: Study, claim: str, grids: Mapping[str, tuple[Pixels, list[str]]], data: DataInfo
) -> str | None:
    if not grids:
        return None
    drawn, all_axes = canvas(len(grids), 2.3)
    for axes, (arm, (grid, rows)) in zip(all_axes, grids.items(), strict=True):
        show_grid(axes, grid, arm, data.attributes[0].classes, rows, 108 // len(grids))
    return _save(drawn, study, claim, "Each column is meant to show one class.")


@styled()
def draw_shapes(
    study: Study, claim: str, attempts: Mapping[str, Mapping[str, tuple[int, ...]]]
) -> str:
    drawn, all_axes = canvas(len(attempts), 2.2)
    tallest = max(shape[0] for shapes in attempts.values() for shape in shapes.values())
    widest = max((*shape, 1)[1] for shapes in attempts.values() for shape in shapes.values())
    for axes, (title, shapes) in zip(all_axes, attempts.items(), strict=True):
        for position, (rows, columns, *_) in enumerate((*shape, 1) for shape in shapes.values()):
            width = 0.8 * columns / widest
            axes.add_patch(Rectangle((position - width / 2, 0), width, rows, color=ramp(3)[1]))
        axes.set_xticks(range(len(shapes)), [f"{name}\n{shape}" for name, shape in shapes.items()])
        axes.set(title=title, ylabel="rows", xlim=(-0.6, 2.6), ylim=(0, tallest))
    return _save(drawn, study, claim, "The tensors, with their widths to scale.")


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
        figure(check.mean)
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
    if result.picture and (path := _path(study, result.id)).exists():
        title = "The first seed" if result.runs else "The mistake"
        yield Figure(path.stem, title, result.picture, result.runs, path.read_bytes())
    yield Code(result.command)
