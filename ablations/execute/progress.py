"""How far a command has come: a bar on a terminal, and plain lines in a log."""

import datetime
import sys
import threading
import time
from contextlib import suppress
from typing import Self

import rich.console
import rich.progress


def say(text: str) -> None:
    with suppress(OSError):  # the terminal has been closed
        sys.stderr.write(text + "\n")


class Progress:
    def __init__(self, total: int, done: int, unit: str = "runs") -> None:
        self.total, self.done, self.worked, self.unit = total, done, 0, unit
        self._start, self._mutex = time.monotonic(), threading.Lock()
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(),
            rich.progress.TextColumn("{task.description}"),
            console=rich.console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            disable=not sys.stderr.isatty(),
        )
        self._row = self._bar.add_task(f"{done}/{total} {unit}", total=total, completed=done)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.live.stop()

    def step(self, text: str, *, count: int = 1) -> None:
        with self._mutex:
            self.done, self.worked = self.done + count, self.worked + count
            left = (time.monotonic() - self._start) / self.worked * max(0, self.total - self.done)
            state = (
                f"{self.done}/{self.total} {self.unit}, {datetime.timedelta(0, round(left))} left"
            )
            self._bar.update(self._row, completed=self.done, description=state)
            say(f"[{state}] {text}" if self._bar.disable else text)
