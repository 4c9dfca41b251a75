"""What the training loop needs from the place where it runs: here a core, and else a `Lane`."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor

from ..data.dataset import Data
from ..models.randomness import plain_random, repeatable
from .replay import Replayed, Work

Context = Callable[[], AbstractContextManager[None]]


class Engine:
    checkpoint_seconds = 2.0
    fewest_recorded = 40  # calls: fewer would not earn back the recording

    def __init__(self, device: str | torch.device = "cpu") -> None:
        self.device = torch.device(device)
        self.records = self.device.type == "cpu"

    def clock(self) -> float:
        """Processor time on a CPU, so that a busy machine does not make a setting look slow."""
        return time.thread_time() if self.device.type == "cpu" else time.perf_counter()

    def place(self, data: Data) -> tuple[Tensor, Tensor]:
        """The training split's flat images and labels."""
        images, labels = map(torch.from_numpy, (data.train.images, data.train.labels))
        return images.flatten(1).to(self.device), labels.to(self.device)

    @contextmanager
    def seeded(self, seed: int) -> Iterator[torch.Generator]:
        """An epoch goes inside, and shuffles with the generator."""
        with repeatable(seed, self.device), plain_random(seed):
            # Adam's averages for dead units decay into denormals, which some processors crawl on.
            torch.set_flush_denormal(True)
            try:
                yield torch.default_generator
            finally:
                torch.set_flush_denormal(False)

    def recorded(self, work: Work) -> Work:
        """A faster way to repeat `work`."""
        return Replayed(work)

    def wait(self) -> None:
        """Until the device has done all that it was given."""

    def locked(self, context: Context = nullcontext) -> AbstractContextManager[None]:
        """All of one run's use of PyTorch goes inside. `context` is active while the lock is."""
        return context()

    def unlocked(self) -> AbstractContextManager[None]:
        """Within `locked`, this lets other runs go on while one waits for a disk."""
        return nullcontext()
