"""What a worker is asked, with one message for each step, and what it answers."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from ...core.store.config import Config
from ...core.store.run_records import History
from ...core.user_code.code import Code

OnEpoch = Callable[[History], None] | None
Stops = Callable[[int, float], bool] | None  # from an epoch and the objective there


class Message(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")


class RunStep(Message):
    study: Path
    config: Config
    data_dir: Path | None = None
    card: int | None = None  # the GPU on which a worker measures


class MakeJudges(RunStep):
    kind: Literal["make_judges"] = "make_judges"


class WarmUp(RunStep):
    """Reads the real images, before the first run needs them."""

    kind: Literal["warm_up"] = "warm_up"


class Watch(Message):
    """For a training that cannot be paused: it asks at these epochs, or at all, whether to stop."""

    objective: str
    epochs: tuple[int, ...] | None


class Train(RunStep):
    """A model that exists only where it was trained is measured in this step too."""

    kind: Literal["train"] = "train"
    device: str = "cpu"
    until: int | None = None  # an earlier epoch at which to pause
    keep: tuple[int, ...] = ()  # earlier epochs at which other runs will want the weights
    watch: Watch | None = None
    live: bool = False  # send `Epochs` as it goes
    variables: dict[str, str] = {}  # for the environment of a user's loop
    full: bool = False
    metrics: list[Code] = []


class Measure(RunStep):
    kind: Literal["measure"] = "measure"
    full: bool = False
    metrics: list[Code] = []


class MeasureMidway(RunStep):
    kind: Literal["measure_midway"] = "measure_midway"
    epoch: int
    objective: str
    metrics: list[Code] = []


class Remeasure(RunStep):
    """For a stored run that no sweep has just asked for."""

    kind: Literal["remeasure"] = "remeasure"
    full: bool = False
    trust_code: bool = False


class OpenCard(Message):
    """From then on, the worker takes each step on a lane of this card."""

    kind: Literal["open_card"] = "open_card"
    card: int
    graphs: bool


class StopOrGo(Message):
    """The answer to a `Question`."""

    kind: Literal["stop_or_go"] = "stop_or_go"
    stop: bool


class Epochs(Message):
    kind: Literal["epochs"] = "epochs"
    rows: History  # those that are new


class Question(Message):
    """The training waits until it hears whether to stop."""

    kind: Literal["question"] = "question"
    epoch: int
    value: float


class Done(Message):
    kind: Literal["done"] = "done"


class CardOpened(Message):
    kind: Literal["card_opened"] = "card_opened"
    cards: int  # that the machine has
    lanes: int


class Failed(Message):
    kind: Literal["failed"] = "failed"
    error: str
    traceback: str = ""
    errno: int | None = None  # the disk is full
    hits_every_run: bool = False
    trouble: Literal["memory", "graphs", "card"] | None = None  # of the GPU's process, not the run
    cards: int = 0  # as in `CardOpened`, where opening one failed


Step = MakeJudges | WarmUp | Train | Measure | MeasureMidway | Remeasure
Result = Done | CardOpened | Failed


class ToWorker(Message):
    number: int  # of the step, which every answer repeats
    message: Annotated[Step | OpenCard | StopOrGo, Field(discriminator="kind")]


class FromWorker(Message):
    number: int
    message: Annotated[Epochs | Question | Result, Field(discriminator="kind")]
    retiring: bool = False  # the step has left processes behind, which end with the worker
