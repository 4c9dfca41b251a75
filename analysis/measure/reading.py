"""Measurements as a rule reads them: one that lies at its line may be on either side."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

Values = Mapping[str, float]
ERRORS = 2  # standard errors from the line, within which a measurement is at it
DRIFT = 0.03  # and this share of the line, as another seed or device moves a measurement too
PROPORTIONAL = ("quality", "diversity")  # their errors shrink with them


@dataclass
class Reading:
    values: Values
    errors: Values = field(default_factory=dict)
    wary: bool = False  # whether a measurement at the line counts as past it
    _lines: dict[str, float] = field(default_factory=dict)  # those that a measurement was at

    def __getitem__(self, name: str) -> float:
        """A value that was not measured is NaN, and so triggers nothing."""
        return self.values.get(name, math.nan)

    def below(self, name: str, line: float) -> bool:
        return self.wary if self._is_at(name, line) else self[name] < line

    def above(self, name: str, line: float) -> bool:
        return self.wary if self._is_at(name, line) else self[name] > line

    def _is_at(self, name: str, line: float) -> bool:
        value, error = self[name], self.errors.get(name, 0)
        if name in PROPORTIONAL and value > line:
            error *= math.sqrt(line / value)  # as it would be on the way to the line
        at = line > 0 and abs(value - line) < ERRORS * error + DRIFT * line
        if at:
            self._lines[name] = line
        return at

    def at_the_line(self, names: Iterable[str]) -> list[str]:
        """A sentence for each of these that a rule has found there."""
        return [
            f"Its {name} is {self[name]:.3f} ± {self.errors.get(name, 0):.3f}, and the line is "
            f"{self._lines[name]:.3f}."
            for name in names
            if name in self._lines
        ]
