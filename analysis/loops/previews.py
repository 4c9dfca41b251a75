"""A few samples while a run trains, after epochs 1, 2, 4, 8 and so on."""

import time
from contextlib import suppress

import numpy as np

from ...core.data.sheets import encode, sheet
from ...core.errors import InputError
from ...core.files import publish
from ...core.store.study import Training
from ..measure.model_under_test import ModelUnderTest

ROWS, CLASSES = 3, 10
SECONDS = 1.0  # a run that nobody watches gets no more than one in this time


class Previews:
    def __init__(self, training: Training, *, watched: bool) -> None:
        self.training, self.watched, self.last = training, watched, time.monotonic()

    def due(self, epoch: int) -> bool:
        return epoch.bit_count() == 1 and (self.watched or time.monotonic() - self.last > SECONDS)

    def draw(self, epoch: int, tested: ModelUnderTest) -> None:
        sizes = [len(attribute.classes) for attribute in tested.data.attributes]
        labels = np.tile(np.arange(min(sizes[0], CLASSES))[:, None] % sizes, (ROWS, 1))
        with suppress(InputError):  # a faulty sampler must not cost the training, and shows later
            images = (255 * tested.decode(tested.draw(labels, "preview"), labels)).round()
            grid = images.astype(np.uint8).reshape(ROWS, -1, *tested.data.shape)
            publish(self.training.preview(epoch), encode(sheet(grid), "png"))
        self.last = time.monotonic()
