"""Keeps `pull` within the rate of calls that W&B asks for."""

import time
from collections import deque

CALLS, SECONDS = 50, 60.0


class Pace:
    """About one call a second. A small sweep never has to wait."""

    def __init__(self) -> None:
        self.latest: deque[float] = deque(maxlen=CALLS)

    def wait(self, calls: int) -> None:
        """Until so many more may be made."""
        for _ in range(calls):
            if len(self.latest) == self.latest.maxlen:
                time.sleep(max(0.0, self.latest[0] + SECONDS - time.monotonic()))
            self.latest.append(time.monotonic())
