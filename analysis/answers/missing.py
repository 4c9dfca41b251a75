"""What an experiment still lacks."""

from dataclasses import dataclass

from ..compare.cells import Cell
from ..compare.entries import Entry
from ..compare.experiments import Experiment


@dataclass(frozen=True)
class Missing:
    runs: int  # that are planned and have no result
    settings: list[Cell]  # that have no result at all
    short_of_seeds: list[Cell]
    unnamed: int  # of the runs, which a release that kept no plan had not started
    stopped: bool  # a search, or `--settle`, did not reach its end
    trials: int  # that a search has ended
    hosted: bool  # W&B has points with no result, which the manifest names

    def __bool__(self) -> bool:
        return bool(self.runs or self.stopped or self.hosted)


def what_is_missing(experiment: Experiment) -> Missing:
    def is_missing(entry: Entry) -> bool:
        # A search goes on without a trial that failed, but a grid needs each of its points.
        failed = entry.outcome.status == "failed" and not experiment.adaptive
        return failed or entry.stale or entry.outcome.status == "unfinished"

    manifest, entries = experiment.manifest, [*experiment.entries, *experiment.confirming.values()]
    lacking = [cell for cell in experiment.cells if any(map(is_missing, cell.entries))]
    return Missing(
        runs=sum(map(is_missing, set(entries))) + experiment.unnamed,
        settings=[cell for cell in lacking if all(map(is_missing, cell.entries))],
        short_of_seeds=[cell for cell in lacking if not all(map(is_missing, cell.entries))],
        unnamed=experiment.unnamed,
        stopped=manifest is not None and not manifest.ended,
        trials=sum(t.status != "unfinished" and not t.confirms for t in experiment.trials),
        hosted=bool(manifest and manifest.missing),
    )
