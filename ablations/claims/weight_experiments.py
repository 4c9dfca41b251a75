"""Experiments on a trained model that only the claims need."""

from functools import cached_property

import numpy as np

from ...analysis.measure.distances import Floats
from ...analysis.measure.model_outputs import Evidence, Learners
from ...analysis.measure.model_under_test import ModelUnderTest
from ...analysis.measure.real_images import noise
from ...analysis.measure.trained_run import reference_of
from ...core.data.dataset import Data, Pixels, floats
from ...core.models.building import load_model
from ...core.models.randomness import repeatable
from ...core.store.study import Run

CLASSES, ROWS, BATCH, SHARED = 10, 200, 64, 8


class WeightExperiments:
    """One run's model. Each public method but `picture` returns one number."""

    def __init__(self, run: Run, data: Data) -> None:
        self.run, self.model = run, load_model(run)
        self.tested = ModelUnderTest.of(self.model, data.info)
        self.reference = reference_of(run.config(), data, run.study)
        self.evidence = Evidence(Learners(self.tested, self.reference), self.reference.splits[""])
        self.classes = min(CLASSES, len(data.attributes[0].classes))
        self.other = self  # the next seed's

    def _seen(self, images: Floats) -> Floats:
        logits = self.reference.judge.read(images.reshape(-1, images.shape[-1]))[1][0]
        return np.asarray(logits.argmax(1).reshape(images.shape[:-1]))

    def _under_each_label(self, z: Floats) -> Floats:
        labels = self.evidence.labels[:1].repeat(len(z), 0)
        return self.evidence.under_each_label(z, labels, self.classes)

    def from_mean(self) -> float:
        drawn = self._under_each_label(noise(ROWS, self.tested.latent_dim, "claims"))
        means = self.reference.class_means.reshape(len(self.reference.class_means), -1)
        real = self.evidence.split[:2000]
        own = np.square(drawn - means[: self.classes, None]).mean()
        return float(
            np.sqrt(own / np.square(floats(real.images) - means[real.labels[:, 0]]).mean())
        )

    def distinct(self) -> float:
        seen = self._seen(self._under_each_label(noise(ROWS, self.tested.latent_dim, "claims")))
        return float(np.mean([len(set(row)) for row in seen.T]) / self.classes)

    @cached_property
    def centres(self) -> Floats:
        posterior = Learners(self.tested, self.reference).posterior
        return np.stack(
            [posterior.mean[posterior.labels[:, 0] == c].mean(0) for c in range(self.classes)]
        )

    def _decoded(self, centres: Floats) -> Floats:
        return np.asarray(self._under_each_label(centres)[0])  # a plain VAE ignores the label

    def own_centres(self) -> float:
        return float((self._seen(self._decoded(self.centres)) == np.arange(self.classes)).mean())

    def borrowed_centres(self) -> float:
        seen = self._seen(self._decoded(self.other.centres))
        return float((seen == np.arange(self.classes)).mean()) if self.other is not self else np.nan

    def _drawn(self, *, training: bool, batch: int) -> Floats:
        """class × SHARED images. Every batch has the same first z, and others of its own."""
        model, size = load_model(self.run), self.tested.latent_dim  # a copy: batch norm learns
        tested = ModelUnderTest.of(model.train(training), self.tested.data)
        z = np.concatenate([noise(SHARED, size, "claims"), noise(BATCH - SHARED, size, batch)])
        labels, images = self.evidence.labels[:1].repeat(BATCH, 0), []
        with repeatable(batch):
            for index in range(self.classes):
                labels[:, 0] = index
                images.append(tested.decode(z, labels)[:SHARED])
        return np.stack(images)

    def mode_noise(self) -> float:
        first, second = (self._drawn(training=True, batch=batch) for batch in (0, 1))
        return float(np.sqrt(np.square(first - second).mean()))

    def picture(self, name: str) -> tuple[Pixels, list[str]]:
        """A grid, and the name of each row."""
        if name == "centres":
            rows = {
                "own centres": self._decoded(self.centres),
                "borrowed": self._decoded(self.other.centres),
            }
            if self.other is self:
                del rows["borrowed"]
            images, names = np.stack(list(rows.values())), list(rows)
        else:
            modes = [(False, 0), (True, 0), (True, 1)]
            drawn = [self._drawn(training=training, batch=batch) for training, batch in modes]
            images = np.stack([some[:, row] for row in range(2) for some in drawn])
            names = ["eval", "train", "again"] * 2
        grid = (255 * images).round().astype(np.uint8)
        return grid.reshape(*grid.shape[:2], *self.tested.data.shape), names
