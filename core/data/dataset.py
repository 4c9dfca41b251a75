"""Labelled images in memory, their fingerprint and their fixed splits."""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from ..checksums import drafting_checked, is_whole
from ..errors import InputError
from .array_files import mapped_arrays, save_arrays
from .info import Attribute, DataInfo

Pixels = NDArray[np.uint8]
Indices = NDArray[np.int64]
CHUNK_IMAGES, CHUNK_VALUES = 1000, 4_000_000


def chunk_size(shape: Sequence[int]) -> int:
    """How many images of this shape to turn into floats at a time."""
    return min(CHUNK_IMAGES, CHUNK_VALUES // math.prod(shape))


def chunks(count: int, shape: Sequence[int]) -> list[slice]:
    size = chunk_size(shape)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def floats(images: Pixels) -> NDArray[np.float32]:
    """Flat, and in 0..1."""
    flat = images.reshape(len(images), math.prod(images.shape[1:]))
    return np.divide(flat, 255, dtype=np.float32)


class _Rows:
    def __init__(self, images: Pixels, rows: Indices) -> None:
        self.images, self.rows = images, rows
        self.shape = (len(rows), *images.shape[1:])

    def __getitem__(self, some: Indices | slice) -> Pixels:
        return self.images[self.rows[some]]


@dataclass(frozen=True)
class Split:
    images: Pixels  # N×C×H×W
    labels: Indices  # N×attributes
    copies: Indices | None = None  # copies of an image share a number, across both splits

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Indices | slice) -> "Split":
        copies = None if self.copies is None else self.copies[rows]
        return Split(self.images[rows], self.labels[rows], copies)

    def view(self, rows: Indices) -> "Split":
        """These rows, with images that are only gathered when they are indexed."""
        copies = None if self.copies is None else self.copies[rows]
        return Split(cast(Pixels, _Rows(self.images, rows)), self.labels[rows], copies)

    def chunks(self, rows: Indices) -> Iterator["Split"]:
        """These rows, a few at a time."""
        return (self[rows[part]] for part in chunks(len(rows), self.images.shape[1:]))

    def distinct(self, rows: Indices) -> Indices:
        """These rows in their order, with each image once."""
        if self.copies is None:
            return rows
        return rows[np.sort(np.unique(self.copies[rows], return_index=True)[1])]


@dataclass(frozen=True, eq=False)
class Data:
    name: str
    attributes: tuple[Attribute, ...]
    train: Split
    test: Split
    known_copies: Indices | None = None  # as `Split.copies` of `train`, but moving no image
    notes: tuple[str, ...] = ()  # what was skipped, or taken as a split

    @cached_property
    def info(self) -> DataInfo:
        _, channels, height, width = self.train.images.shape
        described = [[a.model_dump() for a in self.attributes], self.train.images.shape]
        content = hashlib.sha256(json.dumps(described).encode())
        for array in self._arrays().values():
            content.update(array.data)
        return DataInfo(
            name=self.name,
            fingerprint=content.hexdigest()[:16],
            shape=(channels, height, width),
            attributes=self.attributes,
            train_size=len(self.train),
            test_size=len(self.test),
        )

    def hold_out(self, fraction: float) -> tuple[Indices, Indices]:
        """The rows of `train` to train on, and those to validate on."""
        if fraction not in self._held_out:
            self._held_out[fraction] = stratify(self.train.labels, self.train.copies, fraction)
        kept, held = self._held_out[fraction]
        groups = self.known_copies
        if groups is not None:
            held = held[~np.isin(groups[held], groups[kept])]
        return kept.copy(), held.copy()

    @cached_property
    def _held_out(self) -> dict[float, tuple[Indices, Indices]]:
        return {}

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {
            f"{name}_{part}": np.ascontiguousarray(array)
            for name, split in (("train", self.train), ("test", self.test))
            for part, array in vars(split).items()
            if array is not None
        }

    def summary(self) -> str:
        """What was read, in a few lines."""
        channels, height, width = self.info.shape
        lines = [
            f"{self.name} has {len(self.train):,} training and {len(self.test):,} test images, "
            f"{height}×{width} {'in colour' if channels > 1 else 'and grey'}."
        ]
        for attribute, column in zip(self.attributes[:6], self.train.labels.T, strict=False):
            counts = np.bincount(column, minlength=len(attribute.classes))
            shown = [
                f"{name:.40} ({n:,})"
                for name, n in zip(attribute.classes[:12], counts, strict=False)
            ]
            more = (
                f", and others, with {counts.min():,} to {counts.max():,} each"
                if len(counts) > 12
                else ""
            )
            lines.append(
                f"{attribute.name} has {len(counts)} classes, with these training images: "
                f"{', '.join(shown)}{more}."
            )
        others = [attribute.name for attribute in self.attributes[6:]]
        if others:
            lines.append(f"The other attributes are {', '.join(others)}.")
        return "\n  ".join(
            re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line) for line in (*lines, *self.notes)
        )

    def write(self, path: Path) -> None:
        about = {"info": self.info.model_dump_json(), "notes": json.dumps(self.notes)}
        known = {} if self.known_copies is None else {"known_copies": self.known_copies}
        with drafting_checked(path) as draft:
            save_arrays(self._arrays() | known, about, draft)

    @classmethod
    def read(cls, path: Path) -> Self:
        """The images are mapped from the file, so all processes share one copy of them."""
        if not is_whole(path):
            raise InputError(f"{path} is damaged, or is not a dataset that condlab stored")
        arrays, about = mapped_arrays(path)
        info = DataInfo.model_validate_json(about["info"])
        notes = tuple(json.loads(about.get("notes", "[]")))
        train, test = (
            Split(arrays[f"{name}_images"], arrays[f"{name}_labels"], arrays.get(f"{name}_copies"))
            for name in ("train", "test")
        )
        return cls(info.name, info.attributes, train, test, arrays.get("known_copies"), notes)


def rows_by_class(column: Indices, classes: int) -> list[Indices]:
    order = np.argsort(column, kind="stable")
    return np.split(order, np.cumsum(np.bincount(column, minlength=classes))[:-1])


def stratify(labels: Indices, copies: Indices | None, fraction: float) -> tuple[Indices, Indices]:
    """Rows kept and rows held out, in a fixed shuffled order.

    Copies of an image stay together, and each class keeps at least one image.
    """
    order = np.random.RandomState(0).permutation(len(labels))  # a stream that NumPy never changes
    groups = order if copies is None else copies[order]
    _, firsts, inverse = np.unique(groups, return_index=True, return_inverse=True)
    leaders = firsts[inverse]
    sizes = np.bincount(leaders, minlength=len(labels))
    held = np.zeros(len(labels), bool)
    for rows in rows_by_class(labels[order, 0], 0):
        leading = rows[sizes[rows] > 0][:-1]
        before = sizes[leading].cumsum() - sizes[leading]
        held[leading[before < round(fraction * len(rows))]] = True
    return order[~held[leaders]], order[held[leaders]]
