"""What is asked of a worker, and what it answers."""

import math
import statistics
from collections.abc import Callable, Mapping
from pathlib import Path

from pydantic import BaseModel

from ...analysis.measure.freshness import comparable, up_to_date
from ...core.store.records import Config
from ...core.store.study import Run


class Task(BaseModel):
    study: Path
    config: Config
    data_dir: str | None = None
    device: str = "auto"
    full: bool = False
    until: int | None = None  # stop at this epoch, before the last, and measure `objective` alone
    objective: str | None = None
    only_measure: bool = False
    trust_code: bool = False


class Answer(BaseModel):
    error: str | None = None
    errno: int | None = None  # the disk is full, so no other run would fare better


def finished(run: Run, config: Config, full: bool) -> bool:
    status = run.outcome().status
    if not Config.read(run.path / "config.json"):
        return False
    if status == "complete":
        found = comparable(run, config.data.fingerprint)
        return run.weights.exists() and found is not None and up_to_date(found, full=full)
    return status == "diverged"


def value_at(
    epoch: int, objective: str, runs: Mapping[Run, Config], perform: Callable[..., object]
) -> float | None:
    """The objective's mean at an epoch. None if a run ended, or passed it unmeasured."""
    for run, config in runs.items():
        if epoch not in run.midway().values.get(objective, {}):
            perform(config, until=epoch, objective=objective)
    values = [run.midway().values.get(objective, {}).get(epoch, math.nan) for run in runs]
    return None if math.isnan(mean := statistics.fmean(values)) else mean
