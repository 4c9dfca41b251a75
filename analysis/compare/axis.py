"""The factor along which an experiment's failures are followed, and the cells that lie on it."""

from dataclasses import dataclass
from functools import cached_property

from .cells import Cell
from .experiments import Experiment
from .selection import evenly_spaced

MOST_SHOWN = 6


@dataclass(eq=False)
class Axis:
    experiment: Experiment

    @cached_property
    def factors(self) -> list[str]:
        """With the family's own axes first."""
        family, factors = self.experiment.family, self.experiment.factors
        return [
            n for n in dict.fromkeys([*(family.axes if family else ()), *factors]) if n in factors
        ]

    @property
    def factor(self) -> str | None:
        """The factor along which failures are shown."""
        return next(iter(self.factors), None)

    @cached_property
    def crossed(self) -> bool:
        """Whether the axis can be followed with the other factors at the baseline."""
        return not self.experiment.adaptive and len(self.along(self.factor)) > 1

    def along(self, factor: str | None) -> list[Cell]:
        levels = self.experiment.levels.get(factor or "", [])
        cells = (
            self.experiment.at(self.experiment.baseline | {factor or "": level}) for level in levels
        )
        return [cell for cell in dict.fromkeys(cells) if cell and cell.measured]

    @cached_property
    def line(self) -> list[Cell]:
        """The cells of the figures that follow the axis."""
        cells = (
            self.along(self.factor)
            if self.crossed
            else [c for c in self.experiment.cells if c.measured]
        )
        if self.factor and not self.crossed:
            position = {
                level: index for index, level in enumerate(self.experiment.levels[self.factor])
            }
            cells.sort(key=lambda cell: position.get(cell.levels[self.factor or ""], -1))
        return [
            cells[index] for index in evenly_spaced(len(cells), 12 if self.crossed else MOST_SHOWN)
        ]

    @property
    def shown(self) -> list[Cell]:
        """As many of them as fit side by side."""
        return [self.line[index] for index in evenly_spaced(len(self.line), MOST_SHOWN)]
