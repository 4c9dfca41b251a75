"""Which settings need more seeds, and how many."""

from ..compare.cells import Cell
from ..compare.effects import Pair, contrasts, grid_effects
from ..compare.experiments import Experiment
from .label_scale import label_scale


def _open_questions(experiment: Experiment, margin: float) -> list[tuple[int, list[Pair]]]:
    """For each, the seeds that it has so far and the settings that it compares."""
    alone, over_grid = contrasts(experiment, margin), grid_effects(experiment, margin)
    questions = [(one.estimate.n, one.pairs) for one in (*alone, *over_grid) if one.open]
    for gap in label_scale(experiment, margin, over_grid, alone).gaps:
        if gap.cause == "open" and not any(cell.lost for cell in gap.pair):
            questions.append((gap.seeds, [gap.pair]))
    return questions


def wanted_seeds(experiment: Experiment, margin: float, most: int) -> dict[Cell, int]:
    """The next planned count, for both sides of every verdict that is still open."""
    wanted: dict[Cell, int] = {}
    for seeds, pairs in _open_questions(experiment, margin):
        following = [look for look in experiment.looks if seeds < look <= most]
        if following:
            for pair in pairs:
                wanted |= {cell: max(following[0], wanted.get(cell, 0)) for cell in pair}
    return wanted
