"""Images that come as arrays: in an .npz, or in IDX files."""

import dataclasses
import re
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from ..labelled import Columns, Labelled, choose, class_name, named, split_name
from ..pixels import MAX_VALUES, Size, to_pixels
from .columns import sort_columns
from .idx import FILES, read_idx

ROLES = {
    "images": ("x", "images", "image", "imgs", "data", "arr_0"),
    "labels": ("y", "labels", "label", "targets", "target", "arr_1"),
}
NAME_KEYS = ("classes", "class_names", "label_names")
MAX_NPZ_BYTES = MAX_VALUES
Wanted = Sequence[str] | None


def as_numpy(values: Any, where: str) -> NDArray[Any]:
    try:
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except ValueError:
        raise InputError(f"{where}: the images or labels are not all of one shape") from None


def _columns(labels: Any, where: str) -> Columns:
    if hasattr(labels, "columns") or isinstance(labels, Mapping):
        return {str(name): as_numpy(labels[name], where).ravel() for name in labels}
    table = as_numpy(labels, where)
    if table.ndim not in (1, 2):
        raise InputError(f"{where}: labels of shape {table.shape}; give N or N×columns")
    return {str(index): column for index, column in enumerate(table.reshape(len(table), -1).T)}


def from_pairs(pairs: Mapping[str, Any], size: Size, wanted: Wanted, where: str) -> Labelled:
    """`pairs` has the images and the labels of each split."""
    parts = [as_numpy(images, where) for images, _ in pairs.values()]
    if any(part.ndim == 0 or part.size == 0 for part in parts):
        raise InputError(f"{where}: a split has no images")
    tables, splits, notes = [], [], list[str]()
    for (split, (_, labels)), part in zip(pairs.items(), parts, strict=True):
        columns, own = _columns(labels, where), [split] * len(part)
        if hasattr(labels, "columns") and len(labels) == len(part):
            text = (
                pd.DataFrame(columns, range(1, len(part) + 1), dtype=object).fillna("").astype(str)
            )
            columns, given, told = sort_columns(text, wanted, where, typed=False)
            own, notes = given if split == "train" else own, notes + told
        tables.append(choose(columns, wanted, where))
        splits += own
    for part, table in zip(parts, tables, strict=True):
        if list(table) != list(tables[0]):
            raise InputError(f"{where}: the splits have different label columns")
        for column in table.values():
            if len(column) != len(part):
                raise InputError(f"{where}: {len(part)} images but {len(column)} labels")
    return Labelled(
        to_pixels(parts, size, where),
        {name: np.concatenate([table[name] for table in tables]) for name in tables[0]},
        splits,
        notes,
    )


def from_keys(
    arrays: Mapping[str, Any], read: Callable[[dict[str, Any]], Labelled], where: str
) -> Labelled:
    """Sorts keys such as `x_train` (Keras) and `train_images` (MedMNIST) into pairs for `read`."""
    keys: dict[str, dict[str, str]] = {}
    for key in arrays:
        spaced = re.sub(r"^([xy])(?=train|test|val)|(?<=[a-z])(?=[xy]$)", r"\1_", str(key).lower())
        words = re.split(r"[-_\s]", spaced)
        split = next(filter(None, map(split_name, words)), "train")
        rest = "_".join(word for word in words if not split_name(word))
        for role in (role for role, names in ROLES.items() if rest in names):
            if keys.setdefault(split, {}).setdefault(role, key) != key:
                raise InputError(f"{where}: both '{keys[split][role]}' and '{key}' could be {role}")
    keys = {split: k for split, k in keys.items() if split == "train" or "labels" in k}
    pairs = {s: (arrays[k["images"]], arrays[k["labels"]]) for s, k in keys.items() if len(k) > 1}
    used = {*NAME_KEYS, "attributes", *(key for roles in keys.values() for key in roles.values())}
    unused = [str(key) for key in arrays if key not in used]
    if not keys or len(pairs) < len(keys) or "arr_2" in unused:
        raise InputError(
            f"{where} has the keys {list(arrays)}. Expected images and labels, or x_train, "
            "y_train, x_test and y_test, or train_images, train_labels and so on."
        )
    found = read(pairs)
    if (
        "split" in unused
        and list(pairs) == ["train"]
        and np.shape(arrays["split"]) == (len(found.images),)
    ):
        column = pd.DataFrame({"split": np.asarray(arrays["split"]).astype(str)})
        _, found.splits, found.notes = sort_columns(column, None, where)
        unused.remove("split")
    found.notes += [f"These arrays are not used: {', '.join(unused)}."] if unused else []
    return found


def class_names(path: Path) -> list[str] | None:
    """From a file with a name on each line, or a number and a name, if there is one."""
    path = next((p for p in (path, path.with_suffix(".TXT")) if p.is_file()), path)
    try:
        lines = path.read_text("utf-8-sig").splitlines() if path.is_file() else None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as that") from None
    names = [line.strip() for line in lines or ()]
    numbered = [
        re.fullmatch(r"(\d{1,4})(?:\s*[,;:]\s*|\s+)(.+)", name) for name in filter(None, names)
    ]
    by_number = {int(found[1]): found[2] for found in numbered if found}
    if names and len(by_number) == len(numbered) and min(by_number, default=2) <= 1:
        return [by_number.get(n, f"label {n}") for n in range(max(by_number) + 1)]
    if names and "" in "\n".join(names).strip().split("\n"):
        raise InputError(
            f"{path} has an empty line between its names, so their numbers are unclear"
        )
    return list(filter(None, names)) or None


def _indices(labels: NDArray[Any], classes: list[str] | None) -> NDArray[Any]:
    one_hot = (
        classes
        and labels.dtype.kind in "biuf"
        and labels.shape[1:] == (len(classes),)
        and (labels.sum(1) == 1).all()
    )
    return np.asarray(labels.argmax(1)) if one_hot else labels


def read_npz(path: Path, size: Size, wanted: Wanted) -> Labelled:
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(entry.file_size for entry in archive.infolist())
        if unpacked > MAX_NPZ_BYTES:
            raise InputError(
                f"{path} unpacks to {unpacked:,} bytes; the limit is {MAX_NPZ_BYTES:,}"
            )
        with np.load(path, allow_pickle=False) as arrays:
            return from_keys(arrays, partial(_from_npz, arrays, path, size, wanted), str(path))
    except InputError:
        raise
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        hint = " Save words with labels.astype(str)." if "pickle" in str(error) else ""
        raise InputError(f"{path} cannot be read as .npz: {error}.{hint}") from None


def _from_npz(
    arrays: Mapping[str, Any], path: Path, size: Size, wanted: Wanted, pairs: dict[str, Any]
) -> Labelled:
    classes, notes = class_names(path.with_suffix(".classes.txt")), []
    for key in (key for key in arrays if key in NAME_KEYS):
        try:
            given = list(map(class_name, np.ravel(arrays[key])))
        except ValueError:  # a pickle
            given = []
        if given and len(set(given)) == len(given):
            classes = given
        else:
            notes.append(f"The array {key} is no plain list of class names, and is not used.")
    names = list(map(str, np.ravel(arrays.get("attributes", []))))
    pairs = {
        k: (x, y if y.dtype.kind in "SU" else named(_indices(y, classes), classes, str(path)))
        for k, (x, y) in pairs.items()
    }
    if all(labels.shape[1:] == (len(names),) for _, labels in pairs.values()):
        pairs = {k: (x, dict(zip(names, y.T, strict=True))) for k, (x, y) in pairs.items()}
    found = from_pairs(pairs, size, wanted, str(path))
    return dataclasses.replace(found, notes=notes, orders=[classes or ()])


def read_idx_folder(folder: Path, paths: list[Path | None], size: Size) -> Labelled:
    needed = paths if any(paths[2:]) else paths[:2]
    if None in needed:
        raise InputError(f"{folder} lacks {FILES[needed.index(None)]}")
    arrays = [read_idx(path) for path in paths if path]
    names, notes = class_names(folder / "classes.txt"), []
    if paths[0] and paths[0].name.lower().startswith("emnist"):
        arrays[::2] = [images.swapaxes(-1, -2) for images in arrays[::2]]
        notes.append("EMNIST stores its images sideways, so they are turned upright.")
        names = names or _emnist_names(
            folder / f"{paths[0].name.partition('-train')[0]}-mapping.txt"
        )
    arrays[1::2] = [named(labels, names, str(folder)) for labels in arrays[1::2]]
    pairs = {"train": arrays[:2]} | ({"test": arrays[2:]} if arrays[2:] else {})
    found = from_pairs(pairs, size, None, str(folder))
    return dataclasses.replace(found, notes=notes, orders=[names or ()])


def _emnist_names(mapping: Path) -> list[str] | None:
    """Each of its lines has a label, and the code of its character."""
    return [
        chr(int(line.split()[0])) if line[0].isdigit() else line
        for line in class_names(mapping) or ()
    ] or None
