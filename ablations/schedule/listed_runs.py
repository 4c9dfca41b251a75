"""Trains runs that are known beforehand and belong to no trial: a claim's, or added seeds."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from ...analysis.compare.entries import Entry
from ...core.store.config import Config
from ..execute.executor import Executor
from ..execute.progress import Progress
from ..tracking.tracker import Tracker


class Listed(NamedTuple):
    config: Config
    label: str
    varied: Collection[str]
    more: Mapping[str, Any] = {}  # for W&B's config


def train_listed(runs: Iterable[Listed], executor: Executor, tracker: Tracker) -> None:
    named = {run.config.run_id: run for run in runs}
    waiting = [run for run in named.values() if not executor.finished(run.config)]

    def train(run: Listed) -> None:
        executor.finish(run.config)
        entry = Entry.read(executor.study.run(run.config.run_id), run.config)
        text = f"{run.label}, seed {run.config.settings['seed']}: {entry.outcome.status}"
        progress.step("; ".join([text, *executor.told_errors([run.config])]))
        tracker.log_each([entry], run.varied, run.more)

    executor.start(run.config for run in waiting)
    with Progress(len(named), len(named) - len(waiting)) as progress:
        executor.each(train, waiting)
