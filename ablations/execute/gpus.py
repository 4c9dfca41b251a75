"""One process for each GPU: which has a free lane, and what happens when one is in trouble."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from .messages import CardOpened, Failed, OnEpoch, OpenCard, Result, Step, Stops
from .pool import ATTEMPTS, Pool, Stopped, Worker
from .progress import say


def first_line(text: str | None) -> str:
    return (text or "").strip().partition("\n")[0][:200].rstrip(".")


def trouble_in(result: Result) -> Failed | None:
    """The failure, if it is one of the card and not of the run."""
    return result if isinstance(result, Failed) and result.trouble else None


@dataclass(eq=False)
class Card:
    index: int
    worker: Worker
    lanes: int = 0
    busy: int = 0
    reserved: bool = False  # for one run alone


class Gpus:
    def __init__(self, pool: Pool) -> None:
        self.pool, self.graphs = pool, True
        self.cards: list[Card] = []
        self._suspects = 0  # runs that wait to be alone on a card
        self._faults = 0  # runs that have failed alone since one last ended well
        self._changed = threading.Condition()

    @property
    def lanes(self) -> int:
        return sum(card.lanes for card in self.cards)

    @property
    def working(self) -> bool:
        return self.lanes > 0 and self._faults < ATTEMPTS

    def open(self) -> None:
        """Starts a process on every card that PyTorch finds and can drive."""
        count = self._add(0)
        with ThreadPoolExecutor() as threads:
            list(threads.map(self._add, range(1, count)))
        if self.cards:
            say(f"Training on {len(self.cards)} GPU(s), up to {self.lanes} runs at a time.")

    def _add(self, index: int) -> int:
        card = Card(index, self.pool.borrow(new=True))
        count, card.lanes = self._open(card)
        if card.lanes:
            self.cards.append(card)
        else:  # with no GPU, the process can serve on a core
            self.pool.give_back(card.worker)
        return count

    def _open(self, card: Card) -> tuple[int, int]:
        """The count of the machine's cards, and of this one's lanes."""
        result = card.worker.perform(OpenCard(card=card.index, graphs=self.graphs))
        if self.pool.closed.is_set():
            raise Stopped
        if isinstance(result, CardOpened):
            return result.cards, result.lanes
        failed = result if isinstance(result, Failed) else Failed(error="its process died")
        say(f"GPU {card.index} is passed over: {first_line(failed.error)}.")
        card.worker.kill()
        return failed.cards, 0

    def perform(
        self, step: Step, wanted: Callable[[], bool], on_epoch: OnEpoch = None, stops: Stops = None
    ) -> Result | None:
        """None if the run is not `wanted` here, or no longer.

        Trouble hits every run on a card, and each then goes on from its checkpoint. A run's last
        attempt is alone, so that only the one at fault fails.
        """
        troubles = 0
        while wanted():
            card = self._take(alone=troubles >= ATTEMPTS - 1)
            if not card:
                return Failed(error="no GPU is left to train on", trouble="card")
            worker, result = card.worker, None
            try:
                result = worker.perform(step, on_epoch, stops)
            finally:
                result = result or Failed(error="the process died", trouble="card")
                trouble = trouble_in(result)
                guilty = card.reserved and not (trouble and trouble.trouble == "graphs")
                self._release(card, worker, trouble)
            if guilty or not trouble:
                self._faults = self._faults + 1 if trouble else 0
                return result
            troubles += 1
        return None

    def _take(self, *, alone: bool) -> Card | None:
        def free() -> list[Card]:
            if alone:
                return [card for card in self.cards if card.lanes and not card.busy]
            usable = (card for card in self.cards if not (card.reserved or self._suspects))
            return [card for card in usable if card.busy < card.lanes]

        with self._changed:
            self._suspects += alone
            self._changed.wait_for(lambda: free() or not self.lanes)
            self._suspects -= alone
            self._changed.notify_all()
            card = max(free(), key=lambda card: card.lanes - card.busy, default=None)
            if card:
                card.busy, card.reserved = card.busy + 1, alone
            return card

    def _release(self, card: Card, worker: Worker, failed: Failed | None) -> None:
        with self._changed:
            self._changed.notify_all()
            crowd, alone, card.busy, card.reserved = card.busy, card.reserved, card.busy - 1, False
            if not failed or card.worker is not worker:  # the first to hear of it acts
                return
            # A failed capture or allocation may leave CUDA in any state, so the process goes.
            worker.kill()
            card.worker, most = self.pool.borrow(new=True), card.lanes
            if failed.trouble == "graphs":
                self.graphs = False
                say(f"Training goes on in the plain loop: {first_line(failed.error)}.")
            elif failed.trouble == "card":
                say(f"GPU {card.index} gets a new process: {first_line(failed.error)}.")
            elif alone:
                say(f"One run is too large for GPU {card.index}.")
                most = sys.maxsize  # so it was not the others that wanted too much
            else:
                most = max(1, crowd // 2)
                say(f"GPU {card.index} ran out of memory, and goes on with {most} lane(s).")
            card.lanes = min(most, self._open(card)[1])
