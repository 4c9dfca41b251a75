"""A worker that has opened a card gives each step a lane on it."""

import os
import threading
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ...core.training import cuda
from ...core.training.lanes import Lane
from .messages import CardOpened, Failed

LANE_BYTES = (
    400_000_000  # what a lane is expected to need. If that is too little, there will be fewer
)


class LaneThreads:
    def __init__(self, card: int, *, graphs: bool) -> None:
        self.card, self.graphs, self.count = card, graphs, 0
        self._threads, self._own = ThreadPoolExecutor(cuda.LANES), threading.local()
        self.opened = self._open()

    def _open(self) -> CardOpened | Failed:
        cards = 0
        with warnings.catch_warnings(record=True) as said:  # as about a driver that is too old
            try:
                cards = cuda.prepare()
                if self.card < cards:
                    self.count = max(1, min(cuda.LANES, cuda.free_memory(self.card) // LANE_BYTES))
                elif said:
                    return Failed(error=str(said[0].message), cards=cards)
            except RuntimeError as error:
                return Failed(error=str(error), cards=cards)
        return CardOpened(cards=cards, lanes=self.count)

    def submit(self, serve: Callable[[Lane], object]) -> None:
        self._threads.submit(self._serve, serve)

    def _serve(self, serve: Callable[[Lane], object]) -> None:
        try:
            if not hasattr(self._own, "lane"):
                self._own.lane = Lane(self.card, graphs=self.graphs)
            serve(self._own.lane)
        except BaseException:  # its step would never be answered, but a dead process is replaced
            traceback.print_exc()
            os._exit(1)
