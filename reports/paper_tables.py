"""The tables that go into a paper: tables/*.tex, and the effects as CSV."""

import math
from collections.abc import Sequence

import pandas as pd

from ..analysis.compare.cells import Cell
from ..analysis.compare.effects import Contrast
from ..analysis.compare.inference import Estimate
from ..analysis.measure.metrics import metric_of
from ..core.values import show
from .render import latex
from .render.text import listed
from .view import View

COSTS = ("parameters", "train_seconds")
ON_A_PAGE = 30  # rows
EFFECT_COLUMNS = [
    *("sweep", "model", "factor", "level", "seeds", "difference", "low", "high", "verdict"),
    *("p", "metric", "baseline", "settings", "dataset"),
]


def effects_table(views: list[View], *, whole_grid: bool = False) -> pd.DataFrame:
    """One row a contrast."""
    rows = [
        [
            x.manifest.name if x.manifest else "",
            c.cell.entries[0].settings["model"],
            *(c.factor, show(c.level), c.estimate.n, c.estimate.mean),
            *(c.test.low, c.test.high, c.verdict, c.test.p),
            *(x.primary, show(x.baseline[c.factor]), len(c.pairs), x.data.name),
        ]
        for view, x in ((view, view.experiment) for view in views if not view.experiment.superseded)
        for c in (view.grid_effects if whole_grid else view.contrasts)
    ]
    return pd.DataFrame(rows, columns=EFFECT_COLUMNS)


def _measurement(view: View, name: str, cells: Sequence[Cell]) -> latex.Column:
    if name == "parameters":
        sizes = [max((e.training.parameters or 0 for e in c.entries), default=0) for c in cells]
        return latex.counts(name, [size or math.nan for size in sizes])
    estimates = [
        Estimate.of(e.training.seconds for e in cell.measured if e.training.seconds)
        if name == "train_seconds"
        else Estimate.of(cell.by_seed(name).values())
        for cell in cells
    ]
    usual = metric.better if (metric := metric_of(name)) else None
    goal = view.experiment.goal if name == view.experiment.primary else usual
    halves = [estimate.interval[1] - estimate.mean for estimate in estimates]
    return latex.means(name, [estimate.mean for estimate in estimates], halves, goal)


def _shown(view: View, chosen: Sequence[str]) -> list[str]:
    usual = [view.experiment.primary, *view.own_metrics, "label_accuracy", view.spread]
    names = dict.fromkeys(chosen or [*usual, *view.between_models])
    return [name for name in names if name in COSTS or view.has(name)]


def _seeds_and_means(
    view: View, cells: Sequence[Cell], chosen: Sequence[str]
) -> list[latex.Column]:
    return [
        latex.counts("seeds", [len(cell.measured) for cell in cells]),
        *[latex.counts("lost", [cell.lost for cell in cells])] * any(c.lost for c in cells),
        *(_measurement(view, name, cells) for name in _shown(view, chosen)),
    ]


def _caption(view: View, cells: Sequence[Cell], chosen: Sequence[str]) -> str:
    lost = " Lost seeds diverged, failed or were stopped early, and are in no mean."
    return (
        f"{view.model} on {view.experiment.data.name}, {view.epochs}. Each figure is the mean "
        "over the row's seeds, which are separate trainings, on test images (val_ marks "
        "validation images). ± is half the width of its 95% t interval. The best mean of a "
        "column is in bold."
        + lost * any(cell.lost for cell in cells)
        + view.counts_of(_shown(view, chosen))
    )


def _row_name(contrast: Contrast) -> str:
    level = show(contrast.level)
    return level if contrast.factor == "variant" else f"{contrast.factor}={level}"


def _effects(view: View, base: Cell, chosen: Sequence[str]) -> str:
    experiment, contrasts = view.experiment, view.contrasts
    cells, metric = [base, *(contrast.cell for contrast in contrasts)], experiment.primary
    alone = experiment.factors == ["variant"]
    first = f"{base.levels['variant']} (baseline)" if alone else "baseline"
    changes = [(math.nan,) * 3, *((c.estimate.mean, c.test.low, c.test.high) for c in contrasts)]
    columns = [
        latex.words("", [first, *map(_row_name, contrasts)]),
        *_seeds_and_means(view, cells, chosen),
        latex.differences(
            f"change in {metric}", changes, latex.decimals_for([c.mean(metric) for c in cells])
        ),
        latex.p_values([math.nan, *(contrast.test.p for contrast in contrasts)]),
        latex.words("verdict", ["", *(contrast.verdict for contrast in contrasts)]),
    ]
    looks = f", and for the planned looks at {listed(map(str, experiment.looks), most=12)} seeds"
    equivalent = (
        f" Equivalent means that the interval lies within ±{view.margin:g}, and p is then for that."
    )
    caption = (
        _caption(view, cells, chosen)
        + f" The baseline is {base.label}." * (not alone)
        + " A change is paired by seed with the baseline, over the seeds that both have. Its "
        "interval, p and verdict come from one t test at the 5% level, with Holm's correction for "
        f"the rows{looks * bool(experiment.looks[1:])}." + equivalent * bool(view.margin)
    )
    return latex.table(columns, caption, rule_after=1)


def _cells(view: View, chosen: Sequence[str]) -> str:
    experiment = view.experiment
    cells = list(dict.fromkeys([*experiment.ranked, *experiment.cells]))
    levels = [latex.words(f, [show(cell.levels[f]) for cell in cells]) for f in experiment.factors]
    order = f" Rows are ordered by {experiment.objectives[0].name}, with failing settings last."
    caption = _caption(view, cells, chosen) + order * bool(experiment.ranked)
    return latex.table([*levels, *_seeds_and_means(view, cells, chosen)], caption)


def latex_files(views: list[View], chosen: Sequence[str]) -> dict[str, str]:
    """Each table for `\\input`, and all.tex, which compiles by itself."""
    files, fitting = {}, []
    for view in (v for v in views if v.measured and not v.experiment.superseded):
        if view.contrasts and (base := view.experiment.cell()):
            fitting.append(_effects(view, base, chosen))
            files[f"tables/{view.slug}-effects.tex"] = fitting[-1]
        files[f"tables/{view.slug}-cells.tex"] = cells = _cells(view, chosen)
        fitting += [cells] * (len(view.experiment.cells) <= ON_A_PAGE)
    return files | {"tables/all.tex": latex.document(fitting)}
