"""Images that come from Python: arrays, a torch `Dataset`, or Hugging Face's rows."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...errors import InputError
from ..labelled import Labelled, joined, split_name
from ..pixels import Size, channels_last, check_size, resize
from .arrays import Wanted, as_numpy, from_keys, from_pairs
from .pictures import read_pictures
from .rows import from_rows

WHERE = "dataset"


def from_python(source: Any, size: Size, wanted: Wanted) -> Labelled:
    """`(images, labels)`, a `Dataset`, rows, or a dictionary of any of these by split."""

    def read(pairs: Mapping[str, Any]) -> Labelled:
        # A Subset has no class names of its own, but its sibling may have.
        classes = next((part.classes for part in pairs.values() if hasattr(part, "classes")), ())
        found = from_pairs(
            {k: _pair(part, size, classes) for k, part in pairs.items()}, size, wanted, WHERE
        )
        found.orders = [list(map(str, classes))]
        return found

    if isinstance(source, Mapping) and not any(split_name(str(key)) for key in source):
        return from_keys(source, read, WHERE)
    parts = source if isinstance(source, Mapping) else {"train": source}
    splits = {key: split_name(str(key)) for key in parts}
    if len(set(filter(None, splits.values()))) < sum(map(bool, splits.values())):
        raise InputError(f"{WHERE}: two of {list(parts)} name the same split")
    named = {str(splits[key]): part for key, part in parts.items() if splits[key]}
    in_rows = all(map(_has_rows, named.values()))
    found = _from_rows(named, size, wanted) if in_rows else read(named)
    found.notes += [f"'{key}' is no split, and is left out." for key in parts if not splits[key]]
    return found


def _is_list(source: Any) -> bool:
    return hasattr(source, "__len__") and hasattr(source, "__getitem__") and len(source) > 0


def _has_rows(source: Any) -> bool:
    return hasattr(source, "iterrows") or (
        _is_list(source) and not isinstance(source, Mapping) and isinstance(source[0], Mapping)
    )


def _from_rows(parts: Mapping[str, Any], size: Size, wanted: Wanted) -> Labelled:
    found = []
    for split, part in parts.items():
        features = getattr(part, "features", None)
        names = (
            {k: f.names for k, f in features.items() if hasattr(f, "names")}
            if isinstance(features, Mapping)
            else {}
        )
        rows = part.to_dict("records") if hasattr(part, "iterrows") else part
        one = from_rows((rows[i] for i in range(len(rows))), len(rows), names, size, wanted, WHERE)
        found.append((split, split, one))
    return joined(found, WHERE)


def _pair(source: Any, size: Size, classes: Any) -> tuple[Any, Any]:
    if isinstance(source, tuple | list) and len(source) == 2:
        images, labels = source
        if isinstance(images, list | tuple) and images and isinstance(images[0], Image.Image):
            images = read_pictures(images, len(images), size, WHERE)
        return images, labels
    if not (_is_list(source) and isinstance(source[0], tuple | list) and len(source[0]) == 2):
        raise InputError(
            f"{WHERE}: give a name, a path, (images, labels), a Dataset of (image, label) pairs, "
            "or rows with an image and a label"
        )
    found = []

    def each() -> Iterator[Any]:
        for image, label in (source[index] for index in range(len(source))):
            found.append(as_numpy(label, WHERE))
            yield image

    if isinstance(source[0][0], Image.Image):
        images = read_pictures(each(), len(source), size, WHERE)
    else:
        images = _gathered(each(), len(source), size)
    upright = images.swapaxes(1, 2) if _is_sideways(source) else images
    return upright, _named(as_numpy(found, WHERE), source, classes)


def _gathered(items: Iterator[Any], count: int, size: Size) -> NDArray[Any]:
    images = np.empty(0)
    for index, item in enumerate(items):
        image = resize(channels_last(as_numpy(item, WHERE)[None], WHERE)[0], size)
        if not index:
            check_size(count * image.size, WHERE)
            images = np.empty((count, *image.shape), image.dtype)
        if image.shape != images.shape[1:]:
            raise InputError(
                f"{WHERE}: item {index} is {image.shape}, but item 0 is {images.shape[1:]}. Set "
                "image_size."
            )
        images[index] = image
    return images


def _is_sideways(source: Any) -> bool:
    """torchvision serves EMNIST as it is stored, unless a transform has turned it upright."""
    while hasattr(source, "dataset"):  # a Subset
        source = source.dataset
    if not any(kind.__name__ == "EMNIST" for kind in type(source).__mro__):
        return False
    stored = as_numpy(source.data[:20], WHERE)[..., None].astype(np.float32)
    served = _gathered((source[i][0] for i in range(len(stored))), len(stored), stored.shape[1:3])
    as_stored, turned = (
        np.corrcoef(served.mean(3).ravel(), x.ravel())[0, 1]
        for x in (stored, stored.swapaxes(1, 2))
    )
    return bool(as_stored > turned)


def _named(labels: NDArray[Any], source: Any, classes: Any) -> NDArray[Any]:
    """torchvision's datasets carry their class names, unless a transform has changed the labels."""
    names = np.asarray(getattr(source, "classes", classes if hasattr(source, "dataset") else ()))
    indices = names.ndim == labels.ndim == 1 and labels.dtype.kind in "iu"
    fit = indices and labels.min() >= 0 and labels.max() < len(names)
    return names[labels] if fit and not getattr(source, "target_transform", None) else labels
