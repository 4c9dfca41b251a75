"""Why a trial under an agent is ended from outside: W&B has stopped it, or it is to go on later."""

import _thread
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

# A closed terminal sends SIGHUP, a cluster warns with SIGUSR1 or SIGUSR2, and on Windows an agent
# passes Ctrl-C on as SIGBREAK.
NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGBREAK")


class Interruptions:
    """A signal is held back until W&B can be told of it. A second Ctrl-C is not."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.stopped = False  # on W&B's own word
        self._allowed = False

    def __enter__(self) -> Self:
        numbers = [getattr(signal, name) for name in NAMES if hasattr(signal, name)]
        # Under nohup, a closed terminal is meant to change nothing.
        heard = [n for n in numbers if n == signal.SIGINT or signal.getsignal(n) != signal.SIG_IGN]
        self._before = {number: signal.signal(number, self._handle) for number in heard}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def _handle(self, number: int, _: Any) -> None:
        again, self.received = self.received is not None, self.received or number
        # Any other signal may come twice: from its sender, and again through the agent.
        if self._allowed or (
            again and number == self.received == signal.SIGINT and not self.stopped
        ):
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
