"""From a user's images and labels, however they were stored, to one and the same `Data`."""

import hashlib
import re
import tempfile
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, suggest
from ..files import cache_dir
from .copies import find_copies
from .dataset import Data, Indices, Pixels, Split, stratify
from .info import Attribute
from .pixels import DIM, finish, with_same_channels

MAX_CLASSES = 1000
MAX_ATTRIBUTES = 64
TEST_FRACTION = 0.2
LARGE = 250_000_000  # pixel values
UNLABELLED = "unlabelled"  # in place of a split
SPLITS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev", "eval"),
    "test": ("test", "testing"),
}
MISSING = r"|nan|NaN|-?inf|<NA>|#?(N/A|n/a)|#[A-Z/0]+[!?]"
Columns = Mapping[str, Sequence[Any] | NDArray[Any]]


@dataclass
class Labelled:
    """What a reader found. `splits` has `train`, `val` or `test` for each image."""

    images: Pixels
    columns: Columns
    splits: Sequence[str] | NDArray[np.str_]
    notes: list[str] = field(default_factory=list)  # what was skipped, or taken as a split
    typed: bool = True  # in cells, where `nan` means that a label is missing
    raw: bool = False  # as decoded: see `completed`
    orders: list[Sequence[str]] = field(default_factory=list)  # the source's lists of classes


def split_name(word: str) -> str | None:
    return next((name for name, words in SPLITS.items() if word.lower() in words), None)


def split_in(name: str) -> str | None:
    """The split that a name such as `TrainSet`, `seg_test` or `val2017` speaks of."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    bare = (re.sub(r"(data)?(set|split|images|imgs)?$", "", word.lower()) for word in words)
    found = set(filter(None, map(split_name, bare)))
    return "train" if found == {"train", "val"} else found.pop() if len(found) == 1 else None


def completed(found: Labelled, where: str) -> Labelled:
    """Once all parts are joined, so that they get one background. Rows with no label go."""
    images, splits, notes = found.images, np.asarray(found.splits), list(found.notes)
    if found.raw and len(images):
        if images[:, : 3 if images.shape[1] > 2 else 1].max() < DIM and images.shape[1] % 2:
            raise InputError(
                f"{where}: all images are nearly black, as masks of 0 and 1 are. Scale them to "
                "their format's whole range."
            )
        images = finish(np.moveaxis(images, 1, -1))
    columns = found.columns
    dropped = splits == UNLABELLED
    if dropped.any():
        notes.append(f"{dropped.sum():,} images have no label, and are left out.")
        images, splits = images[~dropped], splits[~dropped]
        columns = {name: np.asarray(column)[~dropped] for name, column in columns.items()}
    return Labelled(images, columns, splits, notes, found.typed, orders=found.orders)


def named(labels: NDArray[Any], names: Sequence[str] | None, where: str) -> NDArray[Any]:
    """With the name that stands at each label's position in place of it."""
    if names is None:
        return labels
    numbers = (
        labels.dtype.kind in "iuf"
        and labels.ndim
        and labels.size == len(labels) > 0
        and not (labels % 1).any()
    )
    if not (numbers and labels.min() >= 0 and labels.max() < len(names)):
        raise InputError(
            f"{where}: {len(names)} class names need one label from 0 to {len(names) - 1} for "
            "each image"
        )
    if labels.max() < len(names) - 1 and re.fullmatch(
        r"(class|label|name|categor\w+)(es|s)?( ?names?)?:?", names[0], re.I
    ):
        raise InputError(f"{where}: the class names start with '{names[0]}'. Remove that title.")
    if len(set(names)) < len(names):
        raise InputError(f"{where}: two classes have the same name")
    return np.take(names, labels.astype(int).ravel())


def joined(parts: Sequence[tuple[str, str | None, Labelled]], where: str) -> Labelled:
    """From each part's name, its split if it has one, and its content."""
    notes = [
        f"The {len(part.images):,} images in {name} have no labels, and are left out."
        for name, _, part in parts
        if not part.columns
    ]
    kept = [(split, part) for _, split, part in parts if part.columns]
    if not kept or any(split == "train" and not part.columns for _, split, part in parts):
        raise InputError(f"{where} has no labels for its training images")
    if len({(part.images.shape[2:], *part.columns) for _, part in kept}) > 1:
        raise InputError(f"{where}: its parts differ in their labels or in the size of the images")
    images = with_same_channels([np.moveaxis(part.images, 1, -1) for _, part in kept], where)
    splits = [
        np.where(np.asarray(p.splits) == UNLABELLED, UNLABELLED, split)
        if split in ("val", "test")
        else p.splits
        for split, p in kept
    ]
    return Labelled(
        np.moveaxis(np.concatenate(images), -1, 1),
        {
            k: np.concatenate([np.asarray(p.columns[k]) for _, p in kept])
            for k in kept[0][1].columns
        },
        np.concatenate(splits),
        list(dict.fromkeys([*notes, *(note for _, part in kept for note in part.notes)])),
        raw=any(part.raw for _, part in kept),
        orders=kept[0][1].orders,
    )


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
    if whole:
        number = float(text.replace(",", "."))
        if number.is_integer():
            return str(int(number))
    return text


def _natural(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"((?:^-)?\d{1,18})", name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _attribute(name: str, column: Any, where: str, typed: bool) -> tuple[Attribute, Indices]:
    values = np.asarray(column)
    found, inverse = np.unique(
        np.where(np.vectorize(lambda v: v is None)(values), "", values.astype(str))
        if values.dtype == object
        else values,
        return_inverse=True,
    )
    texts = [class_name(value) for value in found]
    for index, text in enumerate(texts):
        if typed and re.fullmatch(MISSING, text):
            image = np.argmax(inverse == index) + 1
            raise InputError(f"{where}: image {image} has no '{name}', only '{text}'")
    classes, spellings = sorted(set(texts), key=_natural), dict[str, str]()
    for text in classes:  # `A` and `a` are two letters; `Cat` and `cat` may be one class or two
        other = spellings.setdefault(text.lower(), text)
        if other != text and len(text) > 1:
            raise InputError(f"{where}: the class '{text}' is also written '{other}'. Pick one.")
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


def assemble(name: str, found: Labelled, where: str, *, from_files: bool = True) -> Data:
    found = completed(found, where)
    columns = undo_one_hot(found.columns)
    if not 1 <= len(columns) <= MAX_ATTRIBUTES:
        raise InputError(f"{where} has {len(columns)} label columns; 1 to {MAX_ATTRIBUTES} work")
    attributes, indices = zip(
        *(_attribute(*item, where, found.typed) for item in columns.items()), strict=True
    )
    if len(attributes) == 1:  # folders have no name for it, and all forms are to load alike
        attributes = (Attribute(name="label", classes=attributes[0].classes),)
    labels = np.stack(indices, 1)

    order = content_order(found.images, labels)
    labels, splits = labels[order], np.asarray(found.splits)[order]
    copies = find_copies(found.images, labels[:, 0], order)
    # Validation images are drawn by val_fraction, so a given `val` is the test split or trains.
    tested = splits == ("test" if "test" in splits else "val")
    train, test = np.flatnonzero(~tested), np.flatnonzero(tested)
    notes = list(found.notes)
    if not len(test):
        train, test = stratify(labels, copies, TEST_FRACTION)
        notes.append(
            "It has no labelled test split, so a fixed fifth of each class is held out as one."
        )
    elif "val" in splits:
        role = (
            "join the training images, from which val_fraction draws"
            if "test" in splits
            else "serve as the test split"
        )
        notes.append(f"Its {(splits == 'val').sum():,} validation images {role}.")
    twice = 0 if copies is None else np.isin(copies[test], copies[train]).sum()
    if twice:
        if twice == len(test) and from_files:  # a program that passes them twice means to
            raise InputError(
                f"{where}: every test image is also a training image. Give no test split, and "
                "condlab makes one."
            )
        notes.append(f"{twice:,} of its test images repeat training images.")
    if not len(train) or not len(test):
        raise InputError(f"{where} has {len(train)} images to train on and {len(test)} to test on")
    for attribute, column in zip(attributes, labels[train].T, strict=True):
        for index, count in enumerate(np.bincount(column, minlength=len(attribute.classes))):
            if not count:
                raise InputError(
                    f"{where}: class '{attribute.classes[index]}' has no training image"
                )

    def split_of(rows: Indices) -> Split:
        images = _gathered(found.images, order[rows])
        return Split(images, labels[rows], None if copies is None else copies[rows])

    data = Data(name, attributes, split_of(train), split_of(test), notes=tuple(notes))
    # Last, so that the splits do not depend on it. A model may go by the source's own numbers.
    return _in_order(data, [_order_of(attribute, found.orders) for attribute in attributes])


def _order_of(attribute: Attribute, orders: list[Sequence[str]]) -> Sequence[str]:
    for order in orders:
        own = [name for name in dict.fromkeys(map(class_name, order)) if name in attribute.classes]
        if len(own) == len(attribute.classes):
            return own
    return attribute.classes


def _in_order(data: Data, orders: Sequence[Sequence[str]]) -> Data:
    pairs = list(zip(data.attributes, orders, strict=True))
    if all(attribute.classes == tuple(order) for attribute, order in pairs):
        return data
    numbers = [np.array([order.index(name) for name in a.classes]) for a, order in pairs]

    def renumbered(split: Split) -> Split:
        columns = [new[column] for new, column in zip(numbers, split.labels.T, strict=True)]
        return replace(split, labels=np.stack(columns, 1).astype(np.int64))

    attributes = tuple(Attribute(name=a.name, classes=tuple(order)) for a, order in pairs)
    return replace(
        data, attributes=attributes, train=renumbered(data.train), test=renumbered(data.test)
    )


def with_sorted_classes(data: Data) -> Data:
    """As formats 1 and 2 read it, whose runs have that fingerprint."""
    return _in_order(data, [sorted(a.classes, key=_natural) for a in data.attributes])


def as_trained_on(data: Data, fingerprint: str) -> Data:
    return data if data.info.fingerprint == fingerprint else with_sorted_classes(data)


def _gathered(images: Pixels, rows: Indices) -> Pixels:
    """These rows. A large set goes through a file, so that it is never in memory twice."""
    if images.size < LARGE:
        return np.ascontiguousarray(images[rows])
    cache_dir().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_dir()) as file:
        for row in rows:
            file.write(images[row].tobytes())
        file.flush()
        return np.asarray(np.memmap(file, np.uint8, "c", shape=(len(rows), *images.shape[1:])))
