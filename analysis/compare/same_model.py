"""Seeds that gave one and the same model. They count as one, since they show no spread."""

import json
import threading
from collections import defaultdict

from ...core.store.config import Config
from ...core.store.study import Study
from ..measure.metrics import metric_of
from .entries import Entry


def _measurements(entry: Entry) -> str:
    """Those that every run has. All runs are measured with the same noise."""
    usual = {}
    for column, value in entry.metrics.items():
        metric = metric_of(column)
        if metric and not metric.slow:
            usual[column] = value
    return json.dumps(usual, sort_keys=True)


def by_model(entries: list[Entry]) -> list[list[Entry]]:
    """The measured runs of one setting, with those together that draw the very same images."""
    alike = defaultdict(list)
    for entry in entries:
        if entry.measured:
            alike[_measurements(entry)].append(entry)
    models = defaultdict(list)
    for key, some in alike.items():
        for entry in some:
            compared = len(some) > 1 and entry.run.samples.exists()
            models[key, entry.run.samples.read_bytes() if compared else entry].append(entry)
    return sorted(models.values(), key=lambda same: entries.index(same[0]))


def cause_of(same: list[Entry]) -> str:
    config, fixed = same[0].config, {entry.training.torch_seed for entry in same}
    if len(fixed) == 1 and None not in fixed:
        cure = (
            "pass it the parameter seed"
            if config.script
            else "remove it, as condlab seeds each run"
        )
        return (
            f"{config.title} always seeds PyTorch with {fixed.pop()}. Find the call, such as "
            f"torch.manual_seed, and {cure}."
        )
    if config.is_saved:
        return "Train and save another model for each seed."
    return f"Nothing in the training of {config.title} depends on the run's seed."


class SeedWatch:
    """Notices such seeds as runs end. Only a user's code can ignore the seed."""

    def __init__(self, study: Study) -> None:
        self.study, self._mutex = study, threading.Lock()
        self._by_setting: dict[str, dict[str, None]] = defaultdict(dict)

    def warning_on(self, config: Config) -> str | None:
        if not (config.code or config.is_saved):
            return None
        with self._mutex:
            for run in () if self._by_setting else self.study.runs():
                stored = Config.read(run.path / "config.json")
                if stored:
                    self._by_setting[stored.setting][run.id] = None
            self._by_setting[config.setting][config.run_id] = None
            runs = map(self.study.run, self._by_setting[config.setting])
            entries = [Entry.read(run) for run in runs if run.outcome().status == "complete"]
        for same in by_model(entries):
            if len(same) > 1:
                first, second, *_ = sorted(entry.settings["seed"] for entry in same)
                return (
                    f"warning: seeds {first} and {second} gave the same model, so they count as "
                    f"one. {cause_of(same)}"
                )
        return None
