"""The tables that go into a paper: tables/*.tex."""

import math
import re
from collections.abc import Sequence

from ..analysis.compare.across_runs import common_clock
from ..analysis.compare.cells import Cell
from ..analysis.compare.inference import Estimate
from ..analysis.measure.metrics import metric_of
from .render import latex
from .render.columns import plain
from .render.text import listed
from .view import View

COSTS = ("parameters", "train_seconds")
ON_A_PAGE = 30  # rows


def _measurement(view: View, name: str, cells: Sequence[Cell]) -> latex.Column:
    if name == "parameters":
        sizes = [max((e.training.parameters or 0 for e in c.entries), default=0) for c in cells]
        return latex.counts(plain(name), [size or math.nan for size in sizes])
    estimates = [
        Estimate.of(e.training.seconds for e in cell.measured if e.training.seconds)
        if name == "train_seconds"
        else Estimate.of(cell.by_seed(name).values())
        for cell in cells
    ]
    metric = metric_of(name)
    usual = metric.better if metric else None
    goal = view.experiment.goal if name == view.experiment.primary else usual
    halves = [estimate.interval[1] - estimate.mean for estimate in estimates]
    return latex.means(plain(name), [estimate.mean for estimate in estimates], halves, goal)


def _shown(view: View, chosen: Sequence[str]) -> list[str]:
    usual = [view.experiment.primary, *view.own_metrics, "label_accuracy", view.spread]
    names = dict.fromkeys(chosen or [*usual, *view.between_models])
    if not common_clock(view.measured):
        names.pop("train_seconds", None)
    return [name for name in names if name in COSTS or view.has(name)]


def _seeds_and_means(
    view: View, cells: Sequence[Cell], chosen: Sequence[str]
) -> list[latex.Column]:
    return [
        latex.counts("Seeds", [len(cell.measured) for cell in cells]),
        *(
            [latex.counts("Lost", [cell.lost for cell in cells])]
            if any(c.lost for c in cells)
            else []
        ),
        *(_measurement(view, name, cells) for name in _shown(view, chosen)),
    ]


def _method(view: View, cells: Sequence[Cell], chosen: Sequence[str]) -> str:
    """For the paper's text. It is a comment in the table's file."""
    words = (
        "Each figure is the mean over the row's seeds, which are separate trainings, on test "
        "images. "
        "The number after it is half the width of its 95% t interval. The best mean of a "
        "column is in bold."
    )
    if any(cell.lost for cell in cells):
        words += " Lost seeds diverged, failed or were stopped early, and are in no mean."
    if "train_seconds" in chosen:
        clock = common_clock(view.measured)
        words += (
            f" The clock of the training times is: {clock}."
            if clock
            else " Training times are left out, as they were not taken on one clock."
        )
    return words + view.counts_of(_shown(view, chosen))


def _caption(view: View) -> str:
    return f"{view.model} on {view.experiment.data.name}, {view.epochs}: means with 95% intervals."


def _level(cell: Cell, factor: str) -> str:
    changes = re.sub(r"(\w+)=", lambda name: f"{plain(name[1])} ", cell.changes)
    return cell.level(factor).replace(f"({cell.changes})", f"({changes})")


def _levels(cell: Cell, factors: Sequence[str]) -> str:
    return ", ".join(
        _level(cell, f) if f == "variant" else f"{plain(f)} {cell.level(f)}" for f in factors
    )


def _effects(view: View, base: Cell, chosen: Sequence[str]) -> str:
    experiment, contrasts = view.experiment, view.answers.matters.contrasts
    cells, metric = [base, *(contrast.cell for contrast in contrasts)], experiment.primary
    baseline = _levels(base, [f for f in experiment.factors if base.levels[f] is not None])
    changes = [(math.nan,) * 3, *((c.estimate.mean, c.test.low, c.test.high) for c in contrasts)]
    columns = [
        latex.words("", ["Baseline", *(_levels(c.cell, [c.factor]) for c in contrasts)]),
        *_seeds_and_means(view, cells, chosen),
        latex.differences(
            f"{plain(metric)} change", changes, latex.decimals_for([c.mean(metric) for c in cells])
        ),
        latex.p_values([math.nan, *(contrast.test.p for contrast in contrasts)]),
        latex.words("Verdict", ["", *(contrast.verdict for contrast in contrasts)]),
    ]
    method = (
        f"{_method(view, cells, chosen)} A change is paired by seed with the baseline. Its "
        "interval, "
        "p and verdict come from one t test at the 5% level, with Holm's correction for the "
        "rows. Each p is rounded down."
    )
    if experiment.looks[1:]:
        method += f" It allows for looks at {listed(map(str, experiment.looks), most=12)} seeds."
    if view.margin:
        method += (
            f" Equivalent means that the interval lies within {view.margin:g} of 0, and p is then "
            "for that."
        )
    return latex.table(columns, f"{_caption(view)} Baseline: {baseline}.", method, rule_after=1)


def _cells(view: View, chosen: Sequence[str]) -> str:
    experiment = view.experiment
    cells = [
        c for c in dict.fromkeys([*experiment.ranked, *experiment.cells]) if c.measured or c.lost
    ]
    levels = [
        latex.words(plain(f), [_level(cell, f) for cell in cells]) for f in experiment.factors
    ]
    method = _method(view, cells, chosen)
    if experiment.ranked:
        method += (
            f" Rows are ordered by {experiment.objectives[0].name}, with failing settings last."
        )
    return latex.table([*levels, *_seeds_and_means(view, cells, chosen)], _caption(view), method)


def latex_files(views: list[View], chosen: Sequence[str]) -> dict[str, str]:
    """Each table for `\\input`, and all.tex, which compiles by itself."""
    files, fitting = {}, []
    for view in (v for v in views if v.measured and not v.experiment.superseded):
        base = view.experiment.cell() if view.answers.matters.contrasts else None
        if base:
            fitting.append(_effects(view, base, chosen))
            files[f"tables/{view.slug}-effects.tex"] = fitting[-1]
        files[f"tables/{view.slug}-cells.tex"] = cells = _cells(view, chosen)
        fitting += [cells] if len(view.experiment.cells) <= ON_A_PAGE else []
    return files | {"tables/all.tex": latex.document(fitting)}
