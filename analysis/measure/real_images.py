"""What measuring needs from the real images. It is computed once and serves every run."""

import itertools
import math
import zlib
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from ...core.data.dataset import (
    Data,
    Indices,
    Pixels,
    Split,
    chunk_size,
    chunks,
    floats,
    rows_by_class,
    stratify,
)
from ...core.data.strokes import strokes
from ...core.models import kernels
from ...core.settings import MOST_SAMPLES
from ...core.store.study import Study
from .affinity import RealSide
from .distances import MIN_CLASS, MIN_VALIDATION, Cloud, Floats, K
from .extractors import Extractor
from .feature_judge import AnyJudge, extractor_for, feature_judge_for
from .judge import judge_for
from .placement import placed
from .shifted_copies import likest

HELD_OUT = 10_000  # most images of a split that are encoded
SCORED = 500  # most images of a class, on either side, behind its quality
NEARNESS = 100  # images of a class whose nearest training images are sought
KEPT_VALUES = 2_000_000  # pixel values of a class's samples that stay in memory for that
# A costly judge reads about so many samples, and so many real images of a split.
FEW_SAMPLES, FEW_REAL = 1000, 2000
UNUSUAL = 0.1  # of the count that two unrelated attributes would give a pair of classes


def usual_count(classes: int) -> int:
    """Of the samples of each class."""
    return int(np.clip(10_000 // classes, 20, 500))


def kept_count(shape: tuple[int, ...]) -> int:
    """Of the samples of each class, as images. Large ones would fill the memory."""
    return int(np.clip(KEPT_VALUES // math.prod(shape), 20, NEARNESS))


def noise(rows: int, columns: int, *purpose: object) -> Floats:
    """Standard normal values that depend on their purpose alone, so all runs share them."""
    random = np.random.default_rng(zlib.crc32(repr(purpose).encode()))
    return np.ascontiguousarray(random.standard_normal((columns, rows), np.float32).T)


def nearest(images: Floats, real: Pixels, rows: Indices) -> Floats:
    """Each image's distances to its K nearest among these rows of the real ones."""
    x = placed(images)
    # One result for all parts: a small one for each would pin the freed buffers between them.
    squares = x.new_full((len(x), min(K, len(rows))), math.inf)
    for part in chunks(len(rows), real.shape[1:]):
        y = placed(real[rows[part]]).flatten(1).float().div_(255)
        lengths = torch.linalg.vector_norm(y, dim=1).square()
        both = torch.cat([squares, kernels.product(x, y.mul_(-2), lengths)], 1)
        squares.copy_(both.topk(squares.shape[1], largest=False).values)
    return (squares + (x * x).sum(1, True)).clamp(min=1e-3).sqrt().cpu().numpy()


class RealClass:
    """One class of one attribute in one held-out split."""

    def __init__(
        self, held: "HeldOut", attribute: int, index: int, rows: Indices, train_rows: Indices
    ) -> None:
        self.held, self.attribute, self.index, self.train_rows = held, attribute, index, train_rows
        self.size = len(rows)
        fewest = MIN_VALIDATION if held.name == "val_" else MIN_CLASS
        self.draws = held.count or usual_count(held.judge.sizes[attribute])
        self.read_count, self.near_count = 2000, NEARNESS
        if held.judge.is_costly:
            classes = sum(held.judge.sizes)
            self.draws = held.count or int(np.clip(FEW_SAMPLES // classes, MIN_CLASS, SCORED))
            self.near_count = int(np.clip(FEW_SAMPLES // 2 // classes, MIN_CLASS, NEARNESS))
        self.near_count = min(self.near_count, kept_count(held.judge.shape))
        if held.given is not None:
            there = int((held.given[:, attribute] == index).sum())
            self.draws = min(there, held.count or MOST_SAMPLES)
        if held.judge.is_costly:
            self.read_count = max(FEW_REAL // classes, self.draws)
        self.measurable = len(rows) >= fewest and min(len(train_rows), self.draws) >= MIN_CLASS
        # Some measurements depend on the count, so they take equally many on each side.
        self.rows = rows[: min(self.draws, len(train_rows), 2 * SCORED)]
        self._all_rows = rows

    @property
    def labels(self) -> Indices:
        """What to ask the model for: this class, with the other attributes as in real images."""
        return self.held.train.labels[np.resize(self.train_rows, self.draws)]

    @cached_property
    def _reading(self) -> tuple[Floats, float]:
        features, seen = [], []
        for part in self.held.whole.chunks(self._all_rows[: self.read_count]):
            found, logits = self.held.judge.read(floats(part.images), real=True)
            features.append(found)
            seen.append(logits[self.attribute].argmax(1))
        if not features:
            return np.zeros((0, 0), np.float32), math.nan
        return np.concatenate(features), float((np.concatenate(seen) == self.index).mean())

    @property
    def features(self) -> Floats:
        return self._reading[0]

    @cached_property
    def cloud(self) -> Cloud:
        return Cloud(self.features[: len(self.rows)])

    @cached_property
    def side(self) -> RealSide:
        return RealSide(self.features[:SCORED])

    @property
    def judge_accuracy(self) -> float:
        return self._reading[1]

    @property
    def images(self) -> Floats:
        return floats(self.held.whole.images[self.rows])

    @cached_property
    def own_nearness(self) -> Floats:
        rows, own, trained = self._all_rows, self.held.whole.copies, self.held.train.copies
        if (
            own is not None and trained is not None
        ):  # a user's test split may repeat training images
            unseen = rows[~np.isin(own[rows], trained[self.train_rows])]
            rows = unseen if len(unseen) else rows
        images = floats(self.held.whole.images[rows[: min(self.near_count, len(self.rows))]])
        return self.nearness(images, self.held.judge.read(images, real=True)[0])

    def nearness(self, images: Floats, features: Floats) -> Floats:
        """Distance to the class's nearest training image, over that to the next few.

        Blur brings an image closer to all its neighbours alike, and so cancels. In pretrained
        features, a copy stays near when it is shifted or flipped.
        """
        distances = nearest(images, self.held.train.images, self.train_rows)
        in_pixels = np.asarray(distances[:, 0] / distances[:, 1:].mean(1))
        if not self.held.judge.is_costly:
            return in_pixels
        # To read every training image would take too long, so a cheap search names one for each.
        judge, train = self.held.judge, self.held.train.images
        likely = likest(images.reshape(-1, *judge.shape), train, self.train_rows)
        rows = np.union1d(likely, self.train_rows[: self.near_count * 2])
        apart = np.sort(cdist(features, judge.read(floats(train[rows]), real=True)[0]), 1)
        in_features = apart[:, 0] / apart[:, 1:K].mean(1).clip(1e-9)
        return np.asarray(np.minimum(in_pixels, in_features))


class HeldOut:
    """The test or the validation split, beside the training images."""

    def __init__(
        self,
        name: str,
        split: Split,
        data: Data,
        kept: Indices,
        judge: AnyJudge,
        given: Indices | None,
        count: int | None,
    ) -> None:
        """`given` has the labels of the samples, if no more can be drawn."""
        self.given, self.count = given, count
        # A model that is too slow for many samples is too slow to reconstruct many images.
        self.name, self.whole = name, split
        self.split = split.view(
            np.arange(len(split))[: min(HELD_OUT, 20 * count if count else HELD_OUT)]
        )
        self.train, self.judge = data.train, judge
        kept = data.train.distinct(kept)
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
    def unusual_pairs(self) -> dict[tuple[int, int], NDArray[np.bool_]]:
        """For two attributes, the pairs of classes that training images hardly ever have."""
        labels, sizes, found = self.train.labels, self.judge.sizes, {}
        for a, b in itertools.permutations(range(len(sizes)), 2):
            counts = np.bincount(labels[:, a] * sizes[b] + labels[:, b], None, sizes[a] * sizes[b])
            table = counts.reshape(sizes[a], sizes[b])
            found[a, b] = table < UNUSUAL * np.outer(table.sum(1), table.sum(0)) / len(labels)
        return found

    def relabelled(self, labels: Indices, attribute: int, classes: Indices) -> Indices:
        """With these classes for one attribute. The others stay, unless they contradict it."""
        asked = labels.copy()
        asked[:, attribute] = classes
        odd = np.zeros(len(asked), bool)
        for other in set(range(asked.shape[1])) - {attribute}:
            odd |= self.unusual_pairs[attribute, other][classes, asked[:, other]]
        for row in np.flatnonzero(odd):
            real = self.classes[attribute][classes[row]].train_rows
            if len(real):
                asked[row] = self.train.labels[real[row % len(real)]]
        return asked

    @cached_property
    def trait_variance(self) -> dict[str, float]:
        return {
            name: float(v.var())
            for name, v in strokes(self.split.images[: chunk_size(self.judge.shape)]).items()
        }


class Reference:
    def __init__(
        self,
        data: Data,
        judge: AnyJudge,
        val_judge: AnyJudge,
        val_fraction: float,
        halve_test: bool = False,
        given: Indices | None = None,
        count: int | None = None,
    ) -> None:
        """`count` is that of the samples of each class, if it is not the usual one."""
        self._by_count: dict[int, Reference] = {}
        self.data, self.val_fraction, self.halve_test = data, val_fraction, halve_test
        self.judge, self.val_judge = judge, val_judge
        self.kept, held = data.hold_out(val_fraction)
        # Shuffled, since a part of it is used: MNIST's two halves have different writers.
        shuffled = stratify(data.test.labels, data.test.copies, 0)[0]
        rows = {"": (data.test, data.test.distinct(shuffled))}
        if halve_test:
            test = data.test[data.test.distinct(shuffled)]
            first, second = stratify(test.labels, test.copies, 0.5)
            rows = {"": (test, first), "val_": (test, second)}
        elif len(held):
            rows["val_"] = data.train, data.train.distinct(held)
        self.splits = {
            prefix: HeldOut(
                prefix,
                split.view(some),
                data,
                self.kept,
                val_judge if prefix else judge,
                given,
                count,
            )
            for prefix, (split, some) in rows.items()
        }

    def matched_to(self, samples: Split | None, count: int | None) -> "Reference":
        common = self.data, self.judge, self.val_judge, self.val_fraction, self.halve_test
        if samples is not None:
            return Reference(*common, samples.labels, count)
        if count and count not in self._by_count:
            self._by_count[count] = Reference(*common, None, count)
        return self._by_count[count] if count else self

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
    def has_strokes(self) -> bool:
        """Whether the images are grey, and bright on a dark ground."""
        grey = self.data.info.shape[0] == 1
        return bool(grey and np.median(self.data.train.images[self.kept[:200]]) < 96)

    @cached_property
    def class_means(self) -> Floats:
        rows = [real.train_rows[:5000] for real in self.splits[""].classes[0]]
        means = []
        for some in rows:
            total = sum(part.images.sum(0, np.float32) for part in self.data.train.chunks(some))
            means.append(total / np.float32(len(some)))
        return np.asarray(np.stack(means) / 255)


_latest: dict[tuple[object, ...], Reference] = {}


def reference_for(
    data: Data,
    study: Study | None,
    val_fraction: float,
    halve_test: bool = False,
    *,
    by: str | Extractor = "auto",
) -> Reference:
    """`by` is the setting `judge`, or a user's network."""
    extractor = extractor_for(by, data, study)
    judge, val_judge = (
        feature_judge_for(data, study, fraction, extractor)
        if extractor
        else judge_for(data, study, fraction)
        for fraction in (0.0, val_fraction)
    )
    key = data.info.fingerprint, judge.hash, val_judge.hash, val_fraction, halve_test
    if key not in _latest:
        _latest.clear()
        _latest[key] = Reference(data, judge, val_judge, val_fraction, halve_test)
    return _latest[key]
