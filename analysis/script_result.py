"""A script's model, measured in the script's own process, as the files of a run."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil
import torch

from ..core.models.family import parse_settings
from ..core.settings import DATA_SETTINGS, DATASETS
from ..core.store.config import Config
from ..core.store.run_records import TrainingLog
from ..core.store.study import Run
from ..core.training.loop import versions
from .diagnosis import diagnose
from .measure.trained_run import store


class ScriptResult:
    def __init__(self, keywords: Mapping[str, Any]) -> None:
        """`keywords` are those of `diagnose`."""
        seconds = time.time() - psutil.Process().create_time()
        self.log = TrainingLog(
            seconds=seconds, versions=versions(), torch_seed=torch.initial_seed()
        )
        # A script may have trained on every training image, unless it says otherwise.
        found = self.diagnosis = diagnose(
            **{"halve_test": not keywords.get("val_fraction"), **keywords}
        )
        # Arrays are the user's own, whatever they are called.
        self.settings = {"dataset": f"./{found.data.name}", "val_fraction": found.val_fraction}
        if isinstance(keywords.get("dataset"), str | os.PathLike | None):
            given = parse_settings({k: keywords[k] for k in DATA_SETTINGS if keywords.get(k)})
            self.settings |= {k: v for k, v in given.resolved().items() if k in DATA_SETTINGS}
            if given.dataset not in DATASETS:
                self.settings["dataset"] = str(Path(given.dataset).expanduser().absolute())

    def completed(self, planned: Config) -> Config:
        """With the data that the script chose."""
        known = {"data": self.diagnosis.data, "settings": planned.settings | self.settings}
        return planned.model_copy(update=known)

    def store(self, run: Run, planned: Config) -> None:
        run.store(self.completed(planned))
        run.store(self.log)
        store(run, self.diagnosis.measurements, self.diagnosis.gallery)
