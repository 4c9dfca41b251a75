"""What measuring needs from the real images. It is computed once and serves every run."""

import zlib
from functools import cached_property

import numpy as np
import torch

from ..core import kernels
from ..core.data.dataset import Data, Indices, Pixels, Split, rows_by_class, stratify
from ..core.data.strokes import strokes
from .distances import Cloud, Floats, K
from .judge import Judge
from .metrics import MIN_CLASS

HELD_OUT = 10_000  # most images of a split that are encoded
NEARNESS = 100  # images of a class whose nearest training images are sought
CHUNK = 1000


def floats(images: Pixels) -> Floats:
    return images.reshape(len(images), -1).astype(np.float32) / np.float32(255)


def noise(rows: int, columns: int, *purpose: object) -> Floats:
    """Standard normal values that depend on their purpose alone, so all runs share them."""
    random = np.random.default_rng(zlib.crc32(repr(purpose).encode()))
    return np.ascontiguousarray(random.standard_normal((columns, rows), np.float32).T)


def chunks(count: int) -> list[slice]:
    return [slice(start, min(start + CHUNK, count)) for start in range(0, count, CHUNK)]


class RealClass:
    """One class of one attribute in one held-out split."""

    def __init__(
        self, held: "HeldOut", attribute: int, index: int, rows: Indices, train_rows: Indices
    ) -> None:
        self.held, self.attribute, self.index, self.train_rows = held, attribute, index, train_rows
        self.size = len(rows)
        self.measurable = min(len(rows), len(train_rows)) >= MIN_CLASS
        # Fixed by the dataset, because coverage and its kin depend on the counts.
        self.draws = int(np.clip(10_000 // held.judge.sizes[attribute], 20, 500))
        self.rows = rows[: min(self.draws, len(train_rows))]
        self._all_rows = rows

    @property
    def labels(self) -> Indices:
        """What to ask the model for: this class, with the other attributes as in real images."""
        return self.held.train.labels[np.resize(self.train_rows, self.draws)]

    @cached_property
    def _reading(self) -> tuple[Cloud, float]:
        features, logits = self.held.judge.read(
            floats(self.held.whole.images[self._all_rows[:2000]])
        )
        accuracy = (logits[self.attribute].argmax(1) == self.index).mean()
        return Cloud(features[: len(self.rows)]), float(accuracy)

    @property
    def cloud(self) -> Cloud:
        return self._reading[0]

    @property
    def judge_accuracy(self) -> float:
        return self._reading[1]

    @cached_property
    def own_nearness(self) -> Floats:
        return self.nearness(floats(self.held.whole.images[self.rows[:NEARNESS]]))

    def nearness(self, images: Floats) -> Floats:
        """Distance to the class's nearest training image, over that to the next few.

        Blur brings an image closer to all its neighbours alike, and so cancels.
        """
        x, nearest = torch.from_numpy(images), []
        for part in chunks(len(self.train_rows)):
            y = torch.from_numpy(self.held.train.images[self.train_rows[part]]).flatten(1) / 255
            partial = kernels.product(-2 * x, y, torch.linalg.vector_norm(y, dim=1).square())
            nearest.append(partial.topk(min(K, len(y)), largest=False).values)
        squares = torch.cat(nearest, 1).topk(K, largest=False).values + (x * x).sum(1, True)
        distances = squares.clamp(min=1e-3).sqrt()
        return (distances[:, 0] / distances[:, 1:].mean(1)).numpy()


class HeldOut:
    """The test or the validation split, beside the training images."""

    def __init__(self, name: str, split: Split, data: Data, kept: Indices, judge: Judge) -> None:
        self.name, self.whole, self.split = name, split, split[:HELD_OUT]
        self.train, self.kept, self.judge = data.train, kept, judge
        self.classes = [
            [
                RealClass(self, attribute, index, rows, kept[train_rows])
                for index, (rows, train_rows) in enumerate(
                    zip(
                        rows_by_class(split.labels[:, attribute], size),
                        rows_by_class(data.train.labels[kept, attribute], size),
                        strict=True,
                    )
                )
            ]
            for attribute, size in enumerate(judge.sizes)
        ]
        self.floors: dict[tuple[int, int], dict[str, float]] = {}

    @cached_property
    def groups(self) -> Indices:
        """One number for each combination of labels."""
        return np.unique(self.split.labels, axis=0, return_inverse=True)[1].ravel()

    @cached_property
    def trait_variance(self) -> dict[str, float]:
        return {name: float(v.var()) for name, v in strokes(self.split.images[:1000]).items()}


class Reference:
    def __init__(self, data: Data, judge: Judge, val_fraction: float) -> None:
        self.data, self.judge = data, judge
        self.key = (data.info.fingerprint, judge.hash, val_fraction)
        self.kept, held = data.hold_out(val_fraction)
        # Shuffled, since a part of it is used: MNIST's two halves have different writers.
        test = data.test[stratify(data.test.labels, 0)[0]]
        splits = {"": test} | ({"val_": data.train[held]} if len(held) else {})
        self.splits = {
            prefix: HeldOut(prefix, split, data, self.kept, judge)
            for prefix, split in splits.items()
        }

    @property
    def unvalidated(self) -> list[str]:
        test, val = self.splits[""], self.splits.get("val_", self.splits[""])
        return [
            attribute.classes[real.index]
            for attribute, reals in zip(self.data.attributes, test.classes, strict=True)
            for real in reals
            if real.measurable and not val.classes[real.attribute][real.index].measurable
        ]

    @cached_property
    def class_means(self) -> Floats:
        rows = [real.train_rows[:5000] for real in self.splits[""].classes[0]]
        means = [self.data.train.images[some].mean(0, dtype=np.float32) for some in rows]
        return np.asarray(np.stack(means) / 255)


_latest: list[Reference] = []


def reference_for(data: Data, judge: Judge, val_fraction: float) -> Reference:
    if not _latest or _latest[0].key != (data.info.fingerprint, judge.hash, val_fraction):
        _latest[:] = [Reference(data, judge, val_fraction)]
    return _latest[0]
