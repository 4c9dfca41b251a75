"""A worker that has opened a card gives each task a lane on it."""

import os
import threading
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ...core.training import cuda
from ...core.training.lanes import Lane
from .tasks import Answer

LANE_BYTES = (
    400_000_000  # what a lane is expected to need. If that is too little, there will be fewer
)


class LaneThreads:
    def __init__(self, card: int, *, graphs: bool) -> None:
        self.card, self.graphs, self.opened = card, graphs, Answer()
        self._threads, self._own = ThreadPoolExecutor(cuda.LANES), threading.local()
        with warnings.catch_warnings(record=True) as said:  # as about a driver that is too old
            try:
                self.opened.cards = cuda.prepare()
                if card < self.opened.cards:
                    self.opened.lanes = max(
                        1, min(cuda.LANES, cuda.free_memory(card) // LANE_BYTES)
                    )
                elif said:
                    self.opened.error = str(said[0].message)
            except RuntimeError as error:
                self.opened.error = str(error)

    def submit(self, serve: Callable[[Lane], None]) -> None:
        self._threads.submit(self._serve, serve)

    def _serve(self, serve: Callable[[Lane], None]) -> None:
        try:
            if not hasattr(self._own, "lane"):
                self._own.lane = Lane(self.card, graphs=self.graphs)
            serve(self._own.lane)
        except BaseException:  # its task would never be answered, but a dead process is replaced
            traceback.print_exc()
            os._exit(1)
