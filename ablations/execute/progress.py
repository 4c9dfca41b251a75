"""Lines on the standard error that say how far a command has come."""

import datetime
import sys
import threading
import time


def say(text: str) -> None:
    sys.stderr.write(text + "\n")


class Progress:
    def __init__(self, total: int, done: int) -> None:
        self.total, self.done, self.worked = total, done, 0
        self._start, self._mutex = time.monotonic(), threading.Lock()

    def step(self, text: str, *, runs: int = 1) -> None:
        with self._mutex:
            self.done, self.worked = self.done + runs, self.worked + runs
            left = (time.monotonic() - self._start) / self.worked * max(0, self.total - self.done)
            say(
                f"[{self.done}/{self.total} runs, {datetime.timedelta(seconds=round(left))} left] "
                f"{text}"
            )
