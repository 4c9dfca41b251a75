"""The table of every setting, and the columns that other tables share with it."""

from collections import Counter
from collections.abc import Iterator

from ...analysis.compare.experiments import Cell
from ...core.values import show
from ..render.page import Block, Heading, Table
from ..render.text import spoken, with_spread
from ..view import View

IN_CELLS = ("recall", "label_accuracy", "recon", "kl", "probe_z", "swap_accuracy")


def tally(cell: Cell) -> str:
    lost = Counter(entry.outcome.status for entry in cell.entries if entry.lost)
    counts, total = [*cell.findings.items(), *lost.items()], len(cell.measured) + cell.lost
    return ", ".join(f"{spoken(name)} {count}/{total}" for name, count in counts)


def every_setting(view: View) -> Iterator[Block]:
    experiment, standing = view.experiment, view.against_best
    metrics = [
        name
        for name in dict.fromkeys(
            [experiment.objectives[0].name, experiment.primary, *view.own_metrics, *IN_CELLS]
        )
        if view.has(name)
    ]
    yield Heading("Every setting", 3)
    yield Table(
        [
            *experiment.factors,
            "seeds",
            "parameters",
            *metrics,
            *["against the best"] * bool(standing),
            "findings",
        ],
        [
            [
                *map(show, cell.levels.values()),
                str(len(cell.measured)),
                parameters(cell),
                *(with_spread(cell.by_seed(name).values()) for name in metrics),
                *["best" if cell is view.featured else standing.get(cell, "")] * bool(standing),
                tally(cell),
            ]
            for cell in dict.fromkeys([*experiment.ranked, *experiment.cells])
        ],
        "Mean ± SD over the measured seeds, the best on validation first.",
        folded=len(experiment.cells) > 12,
    )


def parameters(cell: Cell) -> str:
    return next((f"{e.training.parameters:,}" for e in cell.entries if e.training.parameters), "–")
