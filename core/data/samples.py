"""Images from any generator, read as a dataset is, and labelled with that dataset's classes."""

from typing import Any

import numpy as np

from ..errors import InputError, suggest
from .dataset import Indices, Split
from .info import Attribute, DataInfo
from .labelled import Columns, class_name, completed, content_order, undo_one_hot
from .loading import read_labelled


def read_samples(source: Any, data: DataInfo, numbers: Indices | None = None) -> Split:
    """All of them, whatever their split, in an order that their names have no part in.

    `numbers` has the samples' own number for each class of the first attribute.
    """
    found = completed(read_labelled(source, (data.shape[1], data.shape[2]), "samples"), "samples")
    images = found.images
    if images.shape[1] > data.shape[0]:
        raise InputError(f"the samples are in colour, but the images of {data.name} are grey")
    columns = _columns_for(data, found.columns)
    others = zip(columns[1:], data.attributes[1:], strict=True)
    first = _indices(columns[0], data.attributes[0], numbers)
    labels = np.stack([first, *(_indices(*pair) for pair in others)], 1)
    images = np.broadcast_to(images, (len(images), *data.shape))
    return Split(images, labels)[content_order(images, labels)]


def _columns_for(data: DataInfo, columns: Columns) -> list[Any]:
    names = [attribute.name for attribute in data.attributes]
    by_name = {name.lower(): column for name, column in columns.items()}
    if all(name.lower() in by_name for name in names):
        return [by_name[name.lower()] for name in names]
    columns = undo_one_hot(columns) if len(names) == 1 else columns
    unnamed = all(name.isdigit() for name in columns)
    if len(columns) != len(names) or not (unnamed or len(names) == 1):
        raise InputError(
            f"the samples are labelled by {', '.join(columns)}, but {data.name} by "
            + ", ".join(names)
        )
    return list(columns.values())


def _indices(column: Any, attribute: Attribute, numbers: Indices | None = None) -> Indices:
    """From class names or, where no class is named by a number, from their positions."""
    values, inverse = np.unique(np.asarray(column).astype(str), return_inverse=True)
    positions = {name: index for index, name in enumerate(attribute.classes)}
    if numbers is not None and all(class_name(value).isdigit() for value in values):
        positions = {str(number): index for index, number in enumerate(numbers)}
    elif not any(name.isdigit() for name in attribute.classes):
        positions |= {str(index): index for index in range(len(attribute.classes))}
    for name in map(class_name, values):
        if name not in positions:
            raise InputError(
                f"the samples have the class '{name}', and the dataset does not. "
                + suggest(name, attribute.classes)
            )
    return np.array([positions[class_name(value)] for value in values], np.int64)[inverse]
