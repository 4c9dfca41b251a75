"""Labelled images in memory, their fingerprint and their fixed splits."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from ..checksums import is_whole, publish_checked
from ..errors import InputError
from .info import Attribute, DataInfo

Pixels = NDArray[np.uint8]
Indices = NDArray[np.int64]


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
            self._held_out[fraction] = stratify(self.train, fraction)
        kept, held = self._held_out[fraction]
        if (groups := self.known_copies) is not None:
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
            more = f", and others, with {counts.min():,} to {counts.max():,} each" * (
                len(counts) > 12
            )
            lines.append(
                f"{attribute.name} has {len(counts)} classes, with these training images: "
                f"{', '.join(shown)}{more}."
            )
        if others := [attribute.name for attribute in self.attributes[6:]]:
            lines.append(f"The other attributes are {', '.join(others)}.")
        return "\n  ".join(
            re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line) for line in (*lines, *self.notes)
        )

    def write(self, path: Path) -> None:
        about = {"info": self.info.model_dump_json(), "notes": json.dumps(self.notes)}
        known = {} if self.known_copies is None else {"known_copies": self.known_copies}
        publish_checked(path, safetensors.numpy.save(self._arrays() | known, about))

    @classmethod
    def read(cls, path: Path) -> Self:
        if not is_whole(path):
            raise InputError(f"{path} is damaged, or is not a dataset that condlab stored")
        with safetensors.safe_open(path, "np") as stored:
            info = DataInfo.model_validate_json(stored.metadata()["info"])
            notes = tuple(json.loads(stored.metadata().get("notes", "[]")))
            arrays = {key: stored.get_tensor(key) for key in list(stored.keys())}
        train, test = (
            Split(arrays[f"{name}_images"], arrays[f"{name}_labels"], arrays.get(f"{name}_copies"))
            for name in ("train", "test")
        )
        return cls(info.name, info.attributes, train, test, arrays.get("known_copies"), notes)


def rows_by_class(column: Indices, classes: int) -> list[Indices]:
    order = np.argsort(column, kind="stable")
    return np.split(order, np.cumsum(np.bincount(column, minlength=classes))[:-1])


def stratify(split: Split, fraction: float) -> tuple[Indices, Indices]:
    """Rows kept and rows held out, in a fixed shuffled order.

    Copies of an image stay together, and each class keeps at least one image.
    """
    order = np.random.RandomState(0).permutation(len(split))  # a stream that NumPy never changes
    groups = order if split.copies is None else split.copies[order]
    _, firsts, inverse = np.unique(groups, return_index=True, return_inverse=True)
    leaders = firsts[inverse]
    sizes = np.bincount(leaders, minlength=len(split))
    held = np.zeros(len(split), bool)
    for rows in rows_by_class(split.labels[order, 0], 0):
        leading = rows[sizes[rows] > 0][:-1]
        before = sizes[leading].cumsum() - sizes[leading]
        held[leading[before < round(fraction * len(rows))]] = True
    return order[~held[leaders]], order[held[leaders]]
