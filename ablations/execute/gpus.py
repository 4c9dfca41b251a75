"""One process for each GPU: which has a free lane, and what happens when one is in trouble."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from .pool import ATTEMPTS, OnEpoch, Pool, Stopped, Worker
from .progress import say
from .tasks import Answer, Task


def _first_line(text: str | None) -> str:
    return (text or "").strip().partition("\n")[0][:200].rstrip(".")


@dataclass(eq=False)
class Card:
    index: int
    worker: Worker
    lanes: int = 0
    busy: int = 0
    deaths: int = 0  # since a run last ended on it


class Gpus:
    def __init__(self, pool: Pool) -> None:
        self.pool, self.graphs = pool, True
        self.cards: list[Card] = []
        self._changed = threading.Condition()

    @property
    def lanes(self) -> int:
        return sum(card.lanes for card in self.cards)

    def open(self, task: Task) -> None:
        """Starts a process on every card that PyTorch finds and can drive."""
        count = self._add(0, task)
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda index: self._add(index, task), range(1, count)))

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

    def attempt(self, task: Task, on_epoch: OnEpoch) -> Answer | None:
        """None if a process had to be replaced. The run then goes on from its checkpoint."""
        with self._changed:
            self._changed.wait_for(
                lambda: not self.lanes or any(c.busy < c.lanes for c in self.cards)
            )
            if not self.lanes:
                return Answer(error="no GPU is left to train on", trouble="card")
            card = max(self.cards, key=lambda card: card.lanes - card.busy)
            card.busy += 1
            worker, alone = card.worker, card.lanes == 1
        answer = None
        try:
            answer = worker.perform(task, on_epoch)
        finally:
            with self._changed:
                self._changed.notify_all()
                crowd, card.busy = card.busy, card.busy - 1
                if answer and not answer.trouble:
                    card.deaths = 0
                elif card.worker is worker and card.lanes:  # the first to hear of it acts
                    self._replace(card, task, answer or Answer(error="the last one died"), crowd)
        final = answer and (not answer.trouble or (answer.trouble == "memory" and alone))
        return answer if final else None

    def _replace(self, card: Card, task: Task, answer: Answer, crowd: int) -> None:
        """A failed capture or allocation may leave CUDA in any state, so the process goes."""
        card.worker.kill()
        if self.pool.closed.is_set():
            raise Stopped
        if answer.trouble == "memory":
            card.lanes = max(1, crowd // 2)
            say(f"GPU {card.index} ran out of memory, and goes on with {card.lanes} lane(s).")
        elif answer.trouble == "graphs":
            self.graphs = False
            say(f"Training goes on in the plain loop, with no graphs: {_first_line(answer.error)}.")
        else:
            card.deaths += 1
            then = "is given up" if card.deaths == ATTEMPTS else "gets a new process"
            say(f"GPU {card.index} {then}: {_first_line(answer.error)}.")
        if card.deaths < ATTEMPTS:
            card.worker = self.pool.borrow(new=True)
        lanes = self._open(card, task).lanes if card.deaths < ATTEMPTS else 0
        card.lanes = min(card.lanes, lanes)
