"""Labelled images in memory, their fingerprint and their fixed splits."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from ..files import publish
from ..records import Attribute, DataInfo

Pixels = NDArray[np.uint8]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Split:
    images: Pixels  # N×C×H×W
    labels: Indices  # N×attributes

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Indices | slice) -> "Split":
        return Split(self.images[rows], self.labels[rows])


@dataclass(frozen=True, eq=False)
class Data:
    name: str
    attributes: tuple[Attribute, ...]
    train: Split
    test: Split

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
        return stratify(self.train.labels, fraction)

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {
            f"{name}_{part}": np.ascontiguousarray(array)
            for name, split in (("train", self.train), ("test", self.test))
            for part, array in (("images", split.images), ("labels", split.labels))
        }

    def write(self, path: Path) -> None:
        publish(path, safetensors.numpy.save(self._arrays(), {"info": self.info.model_dump_json()}))

    @classmethod
    def read(cls, path: Path) -> Self:
        with safetensors.safe_open(path, "np") as stored:
            info = DataInfo.model_validate_json(stored.metadata()["info"])
            train, test = (
                Split(stored.get_tensor(f"{name}_images"), stored.get_tensor(f"{name}_labels"))
                for name in ("train", "test")
            )
        return cls(info.name, info.attributes, train, test)


def rows_by_class(column: Indices, classes: int) -> list[Indices]:
    order = np.argsort(column, kind="stable")
    return np.split(order, np.cumsum(np.bincount(column, minlength=classes))[:-1])


def stratify(labels: Indices, fraction: float) -> tuple[Indices, Indices]:
    """Rows kept and rows held out, in a fixed shuffled order. Each class keeps at least one."""
    order = np.random.RandomState(0).permutation(len(labels))  # a stream that NumPy never changes
    held = np.zeros(len(labels), bool)
    for rows in rows_by_class(labels[order, 0], 0):
        held[rows[: min(round(fraction * len(rows)), len(rows) - 1)]] = True
    return order[~held], order[held]
