"""What is asked of a worker, and what it answers."""

from pathlib import Path

from pydantic import BaseModel

from ..analysis.freshness import current
from ..core.records import Config
from ..core.study import Run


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
    value: float | None = None
    error: str | None = None
    errno: int | None = None  # the disk is full, so no other run would fare better


def finished(run: Run, config: Config, full: bool) -> bool:
    status = run.outcome().status
    if status == "complete":
        return run.weights.exists() and current(run, config.data.fingerprint, full=full) is not None
    return status == "diverged"
