"""Takes one run from wherever it stands to the epoch asked for, or to its end."""

import math
from collections.abc import Callable
from functools import lru_cache

import safetensors

from ...analysis.measure.judge import start_judges
from ...analysis.measure.trained_run import measure_run, objective_now, remeasure
from ...core.data.dataset import Data
from ...core.data.loading import data_for
from ...core.errors import DISK_FULL, InputError
from ...core.models.family import parse_settings
from ...core.settings import DATA_SETTINGS, Settings
from ...core.store.records import History
from ...core.store.study import Run, Study
from ...core.training.loop import Trainer
from .tasks import Answer, Task, finished


@lru_cache(maxsize=1)
def _data(settings: Settings, data_dir: str | None, _fingerprint: str) -> Data:
    return data_for(settings, data_dir)


def perform(task: Task, on_epoch: Callable[[History], None] | None = None) -> Answer:
    run = Study(task.study).run(task.config.run_id)
    try:
        if task.only_measure:
            remeasure(run, data_dir=task.data_dir, full=task.full, trust_code=task.trust_code)
            return Answer()
        with run.lock():
            run.store(task.config)  # which also mends a damaged one
            if not finished(run, task.config, task.full):
                _advance(run, task, on_epoch)
        return Answer()
    except Exception as error:
        if isinstance(error, OSError) and error.errno in DISK_FULL:
            return Answer(error=str(error), errno=error.errno)
        known = isinstance(error, InputError)
        return Answer(error=str(error) if known else f"{type(error).__name__}: {error}")


def _has_weights(run: Run) -> bool:
    try:
        with safetensors.safe_open(run.weights, "np"):
            return True
    except (FileNotFoundError, safetensors.SafetensorError):
        run.weights.unlink(missing_ok=True)
        return False


def _advance(run: Run, task: Task, on_epoch: Callable[[History], None] | None) -> None:
    config = task.config
    chosen = parse_settings({k: v for k, v in config.settings.items() if k in DATA_SETTINGS})
    data = _data(chosen, task.data_dir, config.data.fingerprint)
    if data.info.fingerprint != config.data.fingerprint:
        raise InputError(f"{chosen.dataset} changed while the sweep ran")
    for draft in run.path.glob(".*.part"):
        draft.unlink()
    if not _has_weights(run):
        run.end("unfinished")
        start_judges(data, run.study, config.settings["val_fraction"])
        trainer = Trainer(config, data, task.device)
        trainer.fit(run, task.until or trainer.settings.epochs, on_epoch)
        if trainer.diverged:
            reason = f"the loss stopped being finite in epoch {len(trainer.history)}"
            calmer = trainer.settings.remedy("unstable_training", data.info)["learning_rate"]
            run.end("diverged", f"{reason}; try learning_rate={calmer:g}")
            return
        if task.objective and len(trainer.history) == task.until:
            value = objective_now(trainer.model.cpu(), data, run.study, task.objective)
            if math.isfinite(value):
                midway = run.midway()
                midway.values.setdefault(task.objective, {})[task.until] = value
                run.store(midway)
    if not task.until:
        measure_run(run, data, full=task.full, trust_code=True)
