"""Which settings need more seeds, and how many."""

from .cells import Cell
from .effects import contrasts, grid_effects
from .experiments import Experiment


def wanted_seeds(experiment: Experiment, margin: float, most: int) -> dict[Cell, int]:
    """The next planned count, for both sides of every verdict that is still open."""
    wanted: dict[Cell, int] = {}
    for contrast in (*contrasts(experiment, margin), *grid_effects(experiment, margin)):
        following = [look for look in experiment.looks if contrast.estimate.n < look <= most]
        for pair in contrast.pairs if contrast.open and following else ():
            wanted |= {cell: max(following[0], wanted.get(cell, 0)) for cell in pair}
    return wanted
