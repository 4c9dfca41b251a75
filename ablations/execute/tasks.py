"""What is asked of a worker, and what it answers."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from ...analysis.measure.freshness import comparable, up_to_date
from ...analysis.measure.own_metrics import digests
from ...core.store.config import Config
from ...core.store.records import History
from ...core.store.study import Run, Study
from ...core.user_code.code import Code

OnEpoch = Callable[[History], None] | None
Stops = Callable[[int, float], bool] | None  # from an epoch and the objective there


class Task(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")

    step: Literal["train", "measure", "remeasure", "make_judges", "warm_up", "open_card"]
    study: Path
    config: Config
    data_dir: Path | None = None
    device: str = "cpu"
    card: int = 0  # which a worker opens, to train on its lanes from then on
    graphs: bool = True
    full: bool = False
    keep: tuple[int, ...] = ()  # earlier epochs at which other runs will want the weights
    midway: tuple[int, str] | None = None  # in place of the run: an earlier epoch, and an objective
    # For a user's function, which cannot be paused: an objective, and the epochs (or None for all)
    # at which to ask whether it stops.
    watch: tuple[str, tuple[int, ...] | None] | None = None
    metrics: list[Code] = []
    live: bool = False  # answer after every epoch too
    trust_code: bool = False
    number: int = 0  # which its answers repeat


class Reply(BaseModel):
    """The reply to an answer that `asks`."""

    stop: bool


class Answer(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")

    number: int = 0
    epochs: History | None = None  # new rows of a live task, which goes on
    asks: tuple[int, float] | None = None  # an epoch and the objective there; the task waits
    error: str | None = None
    traceback: str = ""
    errno: int | None = None  # the disk is full, so no other run would fare better
    trouble: Literal["memory", "graphs", "card"] | None = None  # of the GPU's process, not the run
    cards: int = 0  # these two answer `open_card`
    lanes: int = 0


def finished(run: Run, config: Config, full: bool, metrics: Iterable[Code] = ()) -> bool:
    status = run.outcome().status
    if not Config.read(run.path / "config.json"):
        return False
    if status == "complete":
        found = comparable(run, config.data.fingerprint)
        whole = config.is_function or run.weights.exists()  # a function need not keep any
        return whole and found is not None and up_to_date(found, full=full, own=digests(metrics))
    return status == "diverged"


def trained(study: Study, config: Config) -> bool:
    """Whether the run's weights are stored, in its own folder or for another run."""
    runs = (study.run(c.run_id) for c in (config, config.plainly_sampled))
    snapshot = study.training(config).snapshot(config.epochs or 0)
    return snapshot.exists() or any(run.weights.exists() for run in runs)
