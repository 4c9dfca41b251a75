"""A cell: the runs of one setting."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ...core.values import show
from .across_runs import most_fail, usual_counts
from .entries import Entry
from .same_model import by_model

Levels = dict[str, Any]


class Rivals:
    """The runs that are compared with each other."""

    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        self.any_conditional = any(e.measured and e.measured.conditional for e in entries)
        self._counts: dict[str, tuple[float, ...] | None] = {}

    def counts(self, metric: str) -> tuple[float, ...] | None:
        if metric not in self._counts:
            self._counts[metric] = usual_counts(self.entries, metric)
        return self._counts[metric]

    def value(self, entry: Entry, metric: str) -> float:
        """NaN if it was measured on other counts of images than the others, and depends on them."""
        counts = self.counts(metric)
        if counts is not None and entry.counts_behind(metric) != counts:
            return math.nan
        return entry.metrics.get(metric, math.nan)


@dataclass(eq=False)
class Cell:
    """Runs that differ in nothing but their seed. A factor that does not apply is None."""

    levels: Levels
    entries: list[Entry]
    own_metrics: Mapping[str, str] = field(default_factory=dict)  # the digests that count
    rivals: Rivals = field(default_factory=lambda: Rivals([]))
    changes: str = ""  # what its variant changes

    @property
    def label(self) -> str:
        return self.changes_from(None) or "the only setting"

    def changes_from(self, other: "Cell | None") -> str:
        """The levels that the other cell does not share."""
        return ", ".join(
            f"{name}={self.level(name)}"
            for name, level in self.levels.items()
            if level is not None and not (other and other.levels[name] == level)
        )

    def level(self, factor: str) -> str:
        """A variant's name comes with what it stands for."""
        value = self.levels[factor]
        is_drawn = isinstance(value, float) and float(f"{value:.6g}") != value  # as in a search
        text = f"{value:.3g}" if is_drawn else show(value)
        return f"{text} ({self.changes})" if factor == "variant" and self.changes else text

    @cached_property
    def models(self) -> list[list[Entry]]:
        return by_model(self.entries)

    @cached_property
    def measured(self) -> list[Entry]:
        """Of the seeds that gave one model, only the first."""
        return [same[0] for same in self.models]

    @property
    def diverged(self) -> int:
        return sum(entry.outcome.status == "diverged" for entry in self.entries)

    @property
    def lost(self) -> int:
        """Seeds that diverged, failed or were pruned. Those that are left flatter the cell."""
        return sum(entry.lost for entry in self.entries)

    @property
    def findings(self) -> Counter[str]:
        return Counter(name for entry in self.measured for name in entry.findings)

    @property
    def borderline(self) -> Counter[str]:
        return Counter(name for entry in self.measured for name in entry.borderline)

    @property
    def only_leaks(self) -> bool:
        """Whether leakage is all that the validation images hold against it."""
        records = [entry.measured for entry in self.measured if entry.measured]
        found = {name for record in records for name in record.val_findings}
        return found == {"label_leakage"} and not self.lost

    @cached_property
    def fails_validation(self) -> bool:
        """Whether the findings' rules, applied to validation values, hit most of its seeds."""
        return most_fail(self.measured)

    @cached_property
    def works(self) -> bool:
        """Whether at most half of its seeds have a finding on validation images.

        With no such images, the test's findings have to serve.
        """
        failing = 0
        for record in (entry.measured for entry in self.measured if entry.measured):
            validated = math.isfinite(record.metrics.get(f"val_{record.score}", math.nan))
            lacks_label = self.rivals.any_conditional and not record.conditional
            failing += lacks_label or bool(record.val_findings if validated else record.findings)
        return bool(self.measured) and 2 * failing <= len(self.measured)

    def by_seed(self, metric: str) -> dict[Any, float]:
        name, some = metric.removeprefix("val_").partition(".")[0], self.measured
        code = self.own_metrics.get(name)
        if code:  # another sweep's seeds may have an earlier version
            some = [e for e in some if e.measured and e.measured.own_metrics.get(name) == code]
        values = {e.settings["seed"]: self.rivals.value(e, metric) for e in some}
        return {seed: value for seed, value in values.items() if math.isfinite(value)}

    def mean(self, metric: str) -> float:
        values = self.by_seed(metric).values()
        return statistics.fmean(values) if values else math.nan
