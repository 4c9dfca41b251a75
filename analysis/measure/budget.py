"""How many images a class are drawn, and a sign of life while a slow model draws them."""

import sys
import time
from contextlib import suppress

import numpy as np

from .model_under_test import ModelUnderTest, seeded
from .real_images import usual_count

COUNTS = (500, 100, 20)  # few, so that most models of a study share one
OPERATIONS = 2e12  # that the samples may cost: about half a minute of a core
QUIET_SECONDS = 15


def affordable_count(tested: ModelUnderTest) -> int | None:
    """None if that is the usual count. It goes by arithmetic, which is the same on any machine."""
    from torch.utils.flop_counter import FlopCounterMode

    sizes = [len(attribute.classes) for attribute in tested.data.attributes]
    labels = np.arange(2)[:, None] % np.array(sizes)
    counter = FlopCounterMode(display=False)
    with seeded(0), suppress(Exception), counter:  # an error shows again, and plainly, afterwards
        tested.unchecked_decode(tested.draw(labels, "budget"), labels)
    for count in COUNTS:
        if counter.get_total_flops() / len(labels) * count * sum(sizes) <= OPERATIONS:
            break
    return count if count < usual_count(min(sizes)) else None


class DrawingProgress:
    def __init__(self, total: int) -> None:
        self.total, self.done, self.start = total, 0, time.monotonic()
        self.said = self.start

    def add(self, count: int) -> None:
        self.done, now = self.done + count, time.monotonic()
        if now - self.said > QUIET_SECONDS and self.done < self.total:
            left = (now - self.start) / self.done * (self.total - self.done)
            print(
                f"Measuring: {self.done:,} of {self.total:,} samples are drawn, and the rest take "
                f"about {left:.0f} s. The setting `samples` has their count for each class.",
                file=sys.stderr,
            )
            self.said = now
