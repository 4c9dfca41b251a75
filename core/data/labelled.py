"""From a user's images and labels, however they were stored, to one and the same `Data`."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, suggest
from .copies import find_copies
from .dataset import Data, Indices, Pixels, Split, stratify
from .info import Attribute

MAX_CLASSES = 1000
MAX_ATTRIBUTES = 64
TEST_FRACTION = 0.2
SPLITS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev", "eval"),
    "test": ("test", "testing"),
}
MISSING = r"|nan|NaN|-?inf|<NA>|NA|#?(N/A|n/a)|#[A-Z/0]+[!?]"
Columns = Mapping[str, Sequence[Any] | NDArray[Any]]


@dataclass
class Labelled:
    """What a reader found. `splits` has `train`, `val` or `test` for each image."""

    images: Pixels
    columns: Columns
    splits: Sequence[str] | NDArray[np.str_]


def split_name(word: str) -> str | None:
    return next((name for name, words in SPLITS.items() if word.lower() in words), None)


def choose(columns: Columns, wanted: Sequence[str] | None, where: str) -> Columns:
    known = {name.lower(): name for name in columns}
    for name in wanted or ():
        if name.lower() not in known:
            raise InputError(f"labels: {where} has no column '{name}'. {suggest(name, columns)}")
    return {known[n.lower()]: columns[known[n.lower()]] for n in wanted} if wanted else columns


def class_name(value: Any) -> str:
    """`3`, `3.0` and ` 3 ` name one class."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = unicodedata.normalize("NFC", text).strip()  # macOS spells é in folder names otherwise
    if text.lower() in ("true", "false"):
        return text.lower()
    # Not 007 or 1.10, which may be codes.
    whole = re.fullmatch(r"-?(?!0\d)\d{1,15}(\.0+|,00?)?|-?\d(\.\d+)?[eE]\+\d\d?", text)
    return str(int(value)) if whole and (value := float(text.replace(",", "."))) % 1 == 0 else text


def _natural(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"((?:^-)?\d{1,18})", name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _attribute(name: str, column: Any, where: str) -> tuple[Attribute, Indices]:
    values = np.asarray(column)
    found, inverse = np.unique(
        np.where(np.vectorize(lambda v: v is None)(values), "", values.astype(str))
        if values.dtype == object
        else values,
        return_inverse=True,
    )
    texts = [class_name(value) for value in found]
    for index, text in enumerate(texts):
        if re.fullmatch(MISSING, text):
            image = np.argmax(inverse == index) + 1
            raise InputError(f"{where}: image {image} has no '{name}', only '{text}'")
    classes = sorted(set(texts), key=_natural)
    if not 2 <= len(classes) <= min(MAX_CLASSES, max(2, len(values) // 2)):
        raise InputError(
            f"{where}: '{name}' has {len(classes)} different value(s) for {len(values)} images. A "
            f"label needs 2 to {MAX_CLASSES} classes that repeat; if this column is no label, "
            "name the ones that are with the setting `labels`."
        )
    positions = {text: index for index, text in enumerate(classes)}
    indices = np.array([positions[text] for text in texts], np.int64)[inverse]
    return Attribute(name=name, classes=tuple(classes)), indices


def undo_one_hot(columns: Columns) -> Columns:
    if len(columns) < 2:
        return columns
    hot = []
    for column in columns.values():
        found, inverse = np.unique(np.asarray(column).astype(str), return_inverse=True)
        texts = np.array([class_name(value) for value in found])
        if not set(texts) <= {"0", "1", "true", "false"}:
            return columns
        hot.append(np.isin(texts, ["1", "true"])[inverse])
    if (np.sum(hot, 0) != 1).any():
        return columns
    return {"label": np.array(list(columns))[np.argmax(hot, 0)]}


def content_order(images: Pixels, labels: Indices) -> Indices:
    """So that file names and row order change neither splits nor identity."""
    keys = [
        hashlib.blake2b(image.tobytes() + label.tobytes(), digest_size=8).digest()
        for image, label in zip(images, labels, strict=True)
    ]
    return np.argsort(np.frombuffer(b"".join(keys), ">u8"), kind="stable")


def assemble(name: str, found: Labelled, where: str) -> Data:
    columns = undo_one_hot(found.columns)
    if not 1 <= len(columns) <= MAX_ATTRIBUTES:
        raise InputError(f"{where} has {len(columns)} label columns; 1 to {MAX_ATTRIBUTES} work")
    attributes, indices = zip(*(_attribute(*item, where) for item in columns.items()), strict=True)
    if len(attributes) == 1:  # folders have no name for it, and all forms are to load alike
        attributes = (Attribute(name="label", classes=attributes[0].classes),)
    labels = np.stack(indices, 1)

    order = content_order(found.images, labels)
    images, labels, splits = found.images[order], labels[order], np.asarray(found.splits)[order]
    whole = Split(images, labels, find_copies(images, labels[:, 0]))
    # Validation images are drawn by val_fraction, so a given `val` is the test split or trains.
    tested = splits == ("test" if "test" in splits else "val")
    train, test = np.flatnonzero(~tested), np.flatnonzero(tested)
    if not len(test):
        train, test = stratify(whole, TEST_FRACTION)
    if not len(train) or not len(test):
        raise InputError(f"{where} has {len(train)} images to train on and {len(test)} to test on")
    for attribute, column in zip(attributes, whole.labels[train].T, strict=True):
        for missing in np.setdiff1d(range(len(attribute.classes)), column):
            raise InputError(f"{where}: class '{attribute.classes[missing]}' has no training image")
    return Data(name, attributes, _packed(whole[train]), _packed(whole[test]))


def _packed(split: Split) -> Split:
    return Split(np.ascontiguousarray(split.images), split.labels, split.copies)
