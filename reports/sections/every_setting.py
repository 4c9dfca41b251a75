"""The table of every setting, and the columns that other tables share with it."""

from collections import Counter
from collections.abc import Iterator

from ...analysis.compare.cells import Cell
from ..render.blocks import Block, Heading, Table
from ..render.text import spoken, with_spread
from ..view import View, link_to

IN_CELLS = ("label_accuracy", "recon", "kl", "probe_z", "swap_accuracy")


def tally(cell: Cell) -> str:
    lost = Counter(entry.outcome.status for entry in cell.entries if entry.lost)
    near = [(f"borderline {name}", count) for name, count in cell.borderline.items()]
    counts, total = [*cell.findings.items(), *lost.items(), *near], len(cell.measured) + cell.lost
    return ", ".join(f"{spoken(name)} {count}/{total}" for name, count in counts)


def every_setting(view: View) -> Iterator[Block]:
    experiment, standing = view.experiment, view.answers.use.standing
    metrics = [
        name
        for name in dict.fromkeys(
            [
                experiment.objectives[0].name,
                experiment.primary,
                *view.own_metrics,
                view.spread,
                *view.between_models,
                *IN_CELLS,
            ]
        )
        if view.has(name)
    ]
    cells = [
        c
        for c in dict.fromkeys([*experiment.ranked, *experiment.cells])
        if any(e.started for e in c.entries)
    ]
    yield Heading("Every setting", 3)
    yield Table(
        [
            *experiment.factors,
            "seeds",
            "findings",
            *(["against the best"] if standing else []),
            *metrics,
            "parameters",
        ],
        [
            [
                *map(cell.level, experiment.factors),
                str(len(cell.measured)),
                tally(cell),
                *(
                    ["best" if cell is view.featured else standing.get(cell, "")]
                    if standing
                    else []
                ),
                *(with_spread(cell.by_seed(name).values()) for name in metrics),
                parameters(cell),
            ]
            for cell in cells
        ],
        "Each figure is the mean ± the standard deviation over the seeds. The best on validation "
        "comes first." + view.counts_of(metrics),
        folded=len(cells) > 12,
        links=list(map(link_to, cells)),
        keys=len(experiment.factors),
    )


def parameters(cell: Cell) -> str:
    return next((f"{e.training.parameters:,}" for e in cell.entries if e.training.parameters), "–")
