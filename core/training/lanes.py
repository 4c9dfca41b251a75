"""Many runs at once on one GPU. A lane is a thread with its own stream and random state.

A small network leaves most of a GPU idle, and Python launches its kernels slower than they run.
So each run records its steps as a CUDA graph, and up to 32 runs replay theirs side by side. Runs
share no arithmetic: a run's weights do not depend on its neighbours.

A lane holds one lock while it runs Python, and releases it only to wait. Left to compete, lanes run
four times slower.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ..data.dataset import Data
from . import cuda
from .engine import Context, Engine
from .replay import Work

AHEAD = 16  # replays that a lane queues before it releases the lock

_lock = threading.Lock()


class GraphError(RuntimeError):
    """Graphs cannot be trusted in this process."""


@lru_cache(maxsize=4)
def _resident(data: Data, device: torch.device) -> tuple[Tensor, Tensor]:
    return Engine(device).place(data)


class Lane(Engine):
    checkpoint_seconds = 30.0  # 32 runs that each write every two seconds starve the GPU
    fewest_recorded = 0

    def __init__(self, card: int, *, graphs: bool = True) -> None:
        """Makes the calling thread a lane."""
        with _lock:
            self.stream = cuda.Stream(card)
        self.device, self.records = self.stream.device, graphs
        self.graphs: list[Any] = []
        self._context: Context = nullcontext
        self._entered = ExitStack()

    def place(self, data: Data) -> tuple[Tensor, Tensor]:
        return _resident(data, self.device)  # one copy for all lanes

    @contextmanager
    def seeded(self, seed: int) -> Iterator[torch.Generator]:
        self.stream.random.manual_seed(seed)
        yield torch.Generator().manual_seed(seed)

    def recorded(self, work: Work) -> Work:
        return Graphed(work, self)

    def wait(self, event: Any = None) -> None:
        event = event or self.stream.mark()
        with self.unlocked():
            event.synchronize()

    @contextmanager
    def locked(self, context: Context = nullcontext) -> Iterator[None]:
        self._context = context
        try:
            self._acquire()
            yield
        finally:
            try:
                while self.graphs:  # dropping them later could free the next run's buffers
                    self.graphs.pop().reset()
            finally:
                self._entered.close()
                self._context = nullcontext

    @contextmanager
    def unlocked(self) -> Iterator[None]:
        self._entered.close()
        try:
            yield
        finally:
            self._acquire()

    def _acquire(self) -> None:
        self._entered.enter_context(_lock)
        self.stream.use_own_random_state()
        self._entered.enter_context(self._context())


class Graphed:
    """Runs `work` as written the first time, and as a graph from then on."""

    def __init__(self, work: Work, lane: Lane) -> None:
        self.work, self.lane, self.calls = work, lane, 0

    def __call__(self) -> None:
        self.calls += 1
        stream = self.lane.stream
        if self.calls == 1:
            self.work()
            self.behind = stream.mark()
            return
        if self.calls == 2:
            try:
                stream.keep_memory()
                self.graph = stream.capture(self.work)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:
                raise GraphError(f"a step could not be recorded: {error}") from error
            self.lane.graphs.append(self.graph)
        self.graph.replay()
        if self.calls % AHEAD == 0:
            earlier, self.behind = self.behind, stream.mark()
            self.lane.wait(earlier)
