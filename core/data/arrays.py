"""Images that come as arrays: in an .npz, in IDX files, or from Python."""

import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .idx import FILES, read_idx
from .labelled import Columns, Labelled, choose, split_name
from .pixels import MAX_VALUES, Size, channels_last, check_size, resize, to_pixels

ROLES = {
    "images": ("x", "images", "image", "imgs", "data", "arr_0"),
    "labels": ("y", "labels", "label", "targets", "target", "arr_1"),
}
MAX_NPZ_BYTES = 2 * MAX_VALUES
Wanted = Sequence[str] | None


def _array(values: Any, where: str) -> NDArray[Any]:
    try:
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except ValueError:
        raise InputError(f"{where}: the images or labels are not all of one shape") from None


def _columns(labels: Any, where: str) -> Columns:
    if hasattr(labels, "columns") or isinstance(labels, Mapping):
        return {str(name): _array(labels[name], where).ravel() for name in labels}
    table = _array(labels, where)
    if table.ndim not in (1, 2):
        raise InputError(f"{where}: labels of shape {table.shape}; give N or N×columns")
    return {str(index): column for index, column in enumerate(table.reshape(len(table), -1).T)}


def from_pairs(pairs: Mapping[str, Any], size: Size, wanted: Wanted, where: str) -> Labelled:
    """`pairs` has the images and the labels of each split."""
    parts = [_array(images, where) for images, _ in pairs.values()]
    if any(part.ndim == 0 or part.size == 0 for part in parts):
        raise InputError(f"{where}: a split has no images")
    tables = [choose(_columns(labels, where), wanted, where) for _, labels in pairs.values()]
    for part, table in zip(parts, tables, strict=True):
        if list(table) != list(tables[0]):
            raise InputError(f"{where}: the splits have different label columns")
        for column in table.values():
            if len(column) != len(part):
                raise InputError(f"{where}: {len(part)} images but {len(column)} labels")
    return Labelled(
        to_pixels(parts, size, where),
        {name: np.concatenate([table[name] for table in tables]) for name in tables[0]},
        np.repeat(list(pairs), [len(part) for part in parts]),
    )


def _by_split(arrays: Mapping[str, Any], where: str) -> dict[str, tuple[Any, Any]]:
    """Sorts keys such as `x_train` (Keras) and `train_images` (MedMNIST)."""
    keys: dict[str, dict[str, str]] = {}
    for key in arrays:
        words = re.split(r"[-_\s]", str(key).lower())
        split = next(filter(None, map(split_name, words)), "train")
        rest = "_".join(word for word in words if not split_name(word))
        for role in (role for role, names in ROLES.items() if rest in names):
            if keys.setdefault(split, {}).setdefault(role, key) != key:
                raise InputError(f"{where}: both '{keys[split][role]}' and '{key}' could be {role}")
    if not keys or any(len(roles) < 2 for roles in keys.values()):
        raise InputError(
            f"{where} has the keys {list(arrays)}. Expected images and labels, or x_train, "
            "y_train, x_test and y_test, or train_images, train_labels and so on."
        )
    return {split: (arrays[k["images"]], arrays[k["labels"]]) for split, k in keys.items()}


def read_npz(path: Path, size: Size, wanted: Wanted) -> Labelled:
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(entry.file_size for entry in archive.infolist())
        if unpacked > MAX_NPZ_BYTES:
            raise InputError(
                f"{path} unpacks to {unpacked:,} bytes; the limit is {MAX_NPZ_BYTES:,}"
            )
        with np.load(path, allow_pickle=False) as arrays:
            pairs = _by_split(arrays, str(path))
            names = list(map(str, np.ravel(arrays.get("attributes", []))))
    except InputError:
        raise
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        hint = " Save words with labels.astype(str)." if "pickle" in str(error) else ""
        raise InputError(f"{path} cannot be read as .npz: {error}.{hint}") from None
    if all(labels.shape[1:] == (len(names),) for _, labels in pairs.values()):
        pairs = {k: (x, dict(zip(names, y.T, strict=True))) for k, (x, y) in pairs.items()}
    return from_pairs(pairs, size, wanted, str(path))


def read_idx_folder(folder: Path, paths: list[Path | None], size: Size) -> Labelled:
    needed = paths if any(paths[2:]) else paths[:2]
    if None in needed:
        raise InputError(f"{folder} lacks {FILES[needed.index(None)]}")
    arrays = [read_idx(path) for path in paths if path]
    pairs = {"train": arrays[:2]} | ({"test": arrays[2:]} if arrays[2:] else {})
    return from_pairs(pairs, size, None, str(folder))


def from_python(source: Any, size: Size, wanted: Wanted) -> Labelled:
    """`(images, labels)`, a torch `Dataset`, or a dictionary of either by split."""
    where = "dataset"
    if not isinstance(source, Mapping):
        pairs = {"train": _pair(source, size)}
    elif all(split_name(str(key)) for key in source):
        pairs = {str(split_name(key)): _pair(part, size) for key, part in source.items()}
    else:
        pairs = _by_split(source, where)
    return from_pairs(pairs, size, wanted, where)


def _pair(source: Any, size: Size) -> tuple[Any, Any]:
    if isinstance(source, tuple | list) and len(source) == 2:
        return source[0], source[1]
    sized = hasattr(source, "__len__") and hasattr(source, "__getitem__") and len(source)
    if not (sized and isinstance(source[0], tuple | list) and len(source[0]) == 2):
        raise InputError(
            "dataset: give a name, a path, (images, labels), or a Dataset of (image, label) pairs"
        )

    def scaled(image: Any) -> NDArray[Any]:
        return resize(channels_last(_array(image, "dataset")[None], "dataset")[0], size)

    first = scaled(source[0][0])
    check_size(len(source) * first.size, "dataset")
    images, labels = np.empty((len(source), *first.shape), first.dtype), []
    for index in range(len(source)):
        image, label = source[index]
        if (image := scaled(image)).shape != first.shape:
            raise InputError(
                f"dataset: item {index} is {image.shape}, but item 0 is {first.shape}. Set "
                "image_size."
            )
        images[index] = image
        labels.append(_array(label, "dataset"))
    return images, _named(_array(labels, "dataset"), source)


def _named(labels: NDArray[Any], source: Any) -> NDArray[Any]:
    """torchvision's datasets carry their class names, unless a transform has changed the labels."""
    names = np.asarray(getattr(source, "classes", ()))
    indices = names.ndim == labels.ndim == 1 and labels.dtype.kind in "iu"
    fit = indices and labels.min() >= 0 and labels.max() < len(names)
    return names[labels] if fit and not getattr(source, "target_transform", None) else labels
