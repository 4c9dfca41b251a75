"""What is asked of a kind of training. Its identity is the same for both kinds: `Config`."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from ...core.store.measurements import Measurements
from ...core.store.run_records import History
from ...core.training.engine import Engine
from ..measure.model_under_test import ModelUnderTest
from .previews import Previews


class Pruned(BaseException):
    """Early stopping has ended the run. No `Exception`, so that a user's loop does not catch it."""


@dataclass
class EarlyStopping:
    """For a training that cannot be paused, and is therefore asked as it goes."""

    epochs: Collection[int] | None  # None for all
    objective: Callable[[ModelUnderTest], float]
    stops: Callable[[int, float], bool]

    def is_due(self, epoch: int, last: int | None) -> bool:
        return epoch != last and (self.epochs is None or epoch in self.epochs)

    def ask(self, epoch: int, tested: ModelUnderTest) -> None:
        value = self.objective(tested)
        if math.isfinite(value) and self.stops(epoch, value):
            raise Pruned


@dataclass
class Request:
    """How to train. None of this changes the model that comes out."""

    previews: Previews
    device: str = "cpu"
    lane: Engine | None = None  # on a GPU, in place of the device
    until: int | None = None  # an earlier epoch at which to pause
    keep: Collection[int] = ()  # earlier epochs at which other runs will want the weights
    full: bool = False
    variables: Mapping[str, str] = field(default_factory=dict)  # for a user's loop
    on_epoch: Callable[[History], None] = field(default=lambda _: None)
    early_stopping: EarlyStopping | None = None


class Loop(Protocol):
    """One run's training. Whoever trains or measures holds the run's lock."""

    def train(self, request: Request) -> ModelUnderTest | None:
        """Stores the weights. Returns the model if it has to be measured in this process."""

    def load(self, sampling: Mapping[str, Any]) -> ModelUnderTest:
        """Builds the model again, and refuses one that differs from the trained model."""

    def conclude(self, found: Measurements) -> None:
        """Adds what only the loop knows, once that model has been measured."""
