"""Why a trial under an agent is ended from outside: W&B has stopped it, or it is to go on later."""

import _thread
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self


class Interruptions:
    """A signal is held back until W&B can be told of it. A second one is not."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.stopped = False  # on W&B's own word
        self._allowed = False

    def __enter__(self) -> Self:
        self._before = {n: signal.signal(n, self._handle) for n in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def _handle(self, number: int, _: Any) -> None:
        again, self.received = self.received is not None, self.received or number
        # W&B may stop a run twice over, through its client and through the agent.
        if self._allowed or (again and number == self.received and not self.stopped):
            self._allowed = False
            raise KeyboardInterrupt

    def stop(self) -> None:
        self.stopped = True
        _thread.interrupt_main()

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """Inside, a signal raises `KeyboardInterrupt`."""
        if self.received:
            raise KeyboardInterrupt
        self._allowed = True
        try:
            yield
        finally:
            self._allowed = False
