"""One process for each GPU: which has a free lane, and what happens when one is in trouble."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from .pool import ATTEMPTS, Pool, Stopped, Worker
from .progress import say
from .tasks import Answer, OnEpoch, Task


def _first_line(text: str | None) -> str:
    return (text or "").strip().partition("\n")[0][:200].rstrip(".")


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

    def open(self, task: Task) -> None:
        """Starts a process on every card that PyTorch finds and can drive."""
        count = self._add(0, task)
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda index: self._add(index, task), range(1, count)))
        if self.cards:
            say(f"Training on {len(self.cards)} GPU(s), up to {self.lanes} runs at a time.")

    def _add(self, index: int, task: Task) -> int:
        card = Card(index, self.pool.borrow(new=True))
        answer = self._open(card, task)
        card.lanes = answer.lanes
        if card.lanes:
            self.cards.append(card)
        elif not answer.error:  # there is no GPU, and the process can serve on a core
            self.pool.give_back(card.worker)
        return answer.cards

    def _open(self, card: Card, task: Task) -> Answer:
        asked = {"step": "open_card", "card": card.index, "graphs": self.graphs}
        answer = card.worker.perform(task.model_copy(update=asked))
        if self.pool.closed.is_set():
            raise Stopped
        answer = answer or Answer(error="its process died")
        if answer.error:
            say(f"GPU {card.index} is passed over: {_first_line(answer.error)}.")
            card.worker.kill()
        return answer

    def train(self, task: Task, on_epoch: OnEpoch, wanted: Callable[[], bool]) -> Answer | None:
        """None if the run is not `wanted` here, or no longer.

        Trouble hits every run on a card, and each then goes on from its checkpoint. A run's last
        attempt is alone, so that only the one at fault fails.
        """
        troubles = 0
        while wanted():
            if not (card := self._take(alone=troubles >= ATTEMPTS - 1)):
                return Answer(error="no GPU is left to train on", trouble="card")
            worker, answer = card.worker, None
            try:
                answer = worker.perform(task, on_epoch)
            finally:
                answer = answer or Answer(error="the process died", trouble="card")
                guilty = card.reserved and answer.trouble != "graphs"
                self._release(card, worker, task, answer)
            if guilty or not answer.trouble:
                self._faults = self._faults + 1 if answer.trouble else 0
                return answer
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
            if card := max(free(), key=lambda card: card.lanes - card.busy, default=None):
                card.busy, card.reserved = card.busy + 1, alone
            return card

    def _release(self, card: Card, worker: Worker, task: Task, answer: Answer) -> None:
        with self._changed:
            self._changed.notify_all()
            crowd, alone, card.busy, card.reserved = card.busy, card.reserved, card.busy - 1, False
            if not answer.trouble or card.worker is not worker:  # the first to hear of it acts
                return
            # A failed capture or allocation may leave CUDA in any state, so the process goes.
            worker.kill()
            card.worker, most = self.pool.borrow(new=True), card.lanes
            if answer.trouble == "graphs":
                self.graphs = False
                say(f"Training goes on in the plain loop: {_first_line(answer.error)}.")
            elif answer.trouble == "card":
                say(f"GPU {card.index} gets a new process: {_first_line(answer.error)}.")
            elif alone:
                say(f"One run is too large for GPU {card.index}.")
                most = sys.maxsize  # so it was not the others that wanted too much
            else:
                most = max(1, crowd // 2)
                say(f"GPU {card.index} ran out of memory, and goes on with {most} lane(s).")
            card.lanes = min(most, self._open(card, task).lanes)
