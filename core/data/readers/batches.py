"""CIFAR's binary batches and SVHN's MATLAB files."""

import math
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..labelled import Labelled, choose, named
from ..pixels import Size, check_size, to_pixels
from .arrays import class_names
from .conversion import refusal

CIFAR_SHAPE = (3, 32, 32)
# The label bytes before each image, and the file that names their classes.
CIFAR_LABELS = (
    {"label": "batches.meta.txt"},
    {"coarse": "coarse_label_names.txt", "fine": "fine_label_names.txt"},
)


def read_cifar(path: Path, size: Size, wanted: Sequence[str] | None) -> Labelled:
    length, pixels = path.stat().st_size, math.prod(CIFAR_SHAPE)
    check_size(length, str(path))
    for labels in (one for one in CIFAR_LABELS if length and not length % (pixels + len(one))):
        rows = np.memmap(path, np.uint8, "r").reshape(-1, pixels + len(labels))
        if rows[:, : len(labels)].max() < 100:
            names = [class_names(path.parent / file) for file in labels.values()]
            columns = {
                title: named(np.array(rows[:, index]), names[index], str(path))
                for index, title in enumerate(labels)
            }
            images = to_pixels([rows[:, len(labels) :].reshape(-1, *CIFAR_SHAPE)], size, str(path))
            return Labelled(
                images,
                choose(columns, wanted, str(path)),
                ["train"] * len(rows),
                orders=[order for order in names if order],
            )
    raise refusal(path, "is no whole CIFAR batch")


def read_mat(path: Path, size: Size, wanted: Sequence[str] | None) -> Labelled:
    import scipy.io

    try:
        shapes = {name: shape for name, shape, _ in scipy.io.whosmat(path)}
        if (
            len(shapes.get("X", ())) not in (3, 4)
            or math.prod(shapes.get("y", (0,))) != shapes["X"][-1]
        ):
            loader = (
                f"import scipy.io; f = scipy.io.loadmat({str(path)!r}); images, labels = f[...], "
                "f[...]"
            )
            raise refusal(
                path, f"has {shapes}, and not X with the images last beside y, as SVHN does", loader
            )
        check_size(math.prod(shapes["X"]), str(path))
        found = scipy.io.loadmat(path, variable_names=["X", "y"])
    except InputError:
        raise
    except (
        scipy.io.matlab.MatReadError,
        NotImplementedError,
        ValueError,
        TypeError,
        IndexError,
        OSError,
        zlib.error,
    ) as error:
        raise refusal(path, f"cannot be read as a MATLAB file ({error})") from None
    labels, notes = found["y"].ravel(), []
    if labels.dtype == object:  # a cell array
        labels = np.array([" ".join(map(str, np.ravel(cell))) for cell in labels])
    if (
        shapes["X"][:-1] == (32, 32, 3)
        and set(np.unique(labels)) <= {*range(1, 11)}
        and 10 in labels
    ):
        labels, notes = labels % 10, ["The label 10 is taken as the digit 0, as in SVHN."]
    images = to_pixels([np.moveaxis(found["X"], -1, 0)], size, str(path))
    return Labelled(
        images, choose({"label": labels}, wanted, str(path)), ["train"] * len(labels), notes
    )
