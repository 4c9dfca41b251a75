"""An epoch as a few recordings, which are replayed without Python.

A recording reads and writes tensors that stay in place. So the epoch's order is copied into one,
and a counter on the device says which part of it comes next.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ..settings import Settings
from .engine import Engine
from .replay import Work

STEPS = 2  # in one recording: fewer cost launches, and more cost recording time
MOST_PARAMETERS = 10_000_000  # on a CPU. Above it, a recording costs much memory and saves no time


def worth_recording(engine: Engine, settings: Settings, steps: int, parameters: int) -> bool:
    if engine.device.type == "cpu" and parameters > MOST_PARAMETERS:
        return False
    return engine.records and settings.epochs * steps / STEPS >= engine.fewest_recorded


class RecordedEpoch:
    def __init__(
        self,
        train_on: Callable[[Tensor, Tensor], None],
        monitor: Work,
        engine: Engine,
        settings: Settings,
        images: int,
        steps: int,
    ) -> None:
        self.order = torch.empty(images, dtype=torch.long, device=engine.device)
        self.progress = torch.empty(steps, device=engine.device)
        self.counter = counter = torch.zeros(1, dtype=torch.long, device=engine.device)
        # Only whole batches can share a recording, so the last steps have one of their own.
        self.repeats = (steps - 1) // STEPS
        whole = self.repeats * STEPS
        rows, last_rows = self.order.tensor_split([whole * settings.batch_size])
        progress, last_progress = self.progress.tensor_split([whole])
        rows = rows.view(self.repeats, STEPS * settings.batch_size)
        progress = progress.view(self.repeats, STEPS)

        def next_steps() -> None:
            train_on(rows.index_select(0, counter)[0], progress.index_select(0, counter)[0])
            counter.add_(1)

        def last_steps() -> None:
            train_on(last_rows, last_progress)
            monitor()

        self.next_steps = engine.recorded(next_steps)
        often = settings.epochs >= engine.fewest_recorded
        self.last_steps = engine.recorded(last_steps) if often else last_steps

    def run(self, order: Tensor, progress: Tensor) -> None:
        self.order.copy_(order)
        self.progress.copy_(progress)
        self.counter.zero_()
        for _ in range(self.repeats):
            self.next_steps()
        self.last_steps()
