"""What `sweep` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ...analysis.compare.entries import read_entries
from ...analysis.compare.experiments import Experiment
from ...analysis.compare.grouping import best_of, experiments
from ...analysis.compare.results import load_results
from ...core.store.study import Study
from ...reports.notebook_view import notebook_view
from ...reports.render.page import plain_text
from ...reports.summary.answers import summary
from ...reports.view import View

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class SweepResult:
    study: Path
    reports: list[Path]
    failed: list[str]  # run ids
    sweep_ids: list[str]

    @property
    def report(self) -> Path:
        return self.reports[0]

    @property
    def results(self) -> "pd.DataFrame":
        return load_results(self.study)[0]

    @property
    def best(self) -> "pd.Series | None":
        """The recommended setting's row of `results`, for its first seed.

        Models and sweeps compete if they share the first sweep's data and objective.
        """
        best = best_of(self._experiments())
        return self.results.set_index("run_id", drop=False).loc[best.id] if best else None

    @property
    def answers(self) -> str:
        """What matters, what to use and where it breaks, as the report's first screen has them."""
        return "".join(plain_text(summary(View(found, {}))) for found in self._experiments())

    def _repr_html_(self) -> str:
        """For Jupyter."""
        return notebook_view([View(found, {}) for found in self._experiments()], self.report)

    def _experiments(self) -> list[Experiment]:
        study = Study(self.study)
        entries = read_entries(study)
        return [x for one in self.sweep_ids for x in experiments(study, entries, [one])]
