"""Thickness, slant and vertical position of bright strokes on a dark ground."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

TRAITS = ("thickness", "slant", "position")


def strokes(images: NDArray[Any]) -> dict[str, NDArray[np.float32]]:
    """One value of each trait for every image of N×C×H×W. Brightness changes none of them."""
    parts = [_traits(images[start : start + 2000]) for start in range(0, len(images), 2000)]
    return dict(zip(TRAITS, np.concatenate(parts, 1), strict=True))


def _traits(images: NDArray[Any]) -> NDArray[np.float32]:
    ink = images.mean(1, dtype=np.float32)
    area = ink.sum((1, 2)) + 1e-6
    padded = np.pad(ink, ((0, 0), (1, 1), (1, 1)))
    down, across = np.diff(padded, axis=1)[:, :, :-1], np.diff(padded, axis=2)[:, :-1]
    outline = np.sqrt(down * down + across * across).sum((1, 2)) + 1e-6

    ys, xs = (np.arange(side, dtype=np.float32) for side in ink.shape[1:])
    by_row, x_by_row = ink.sum(2), ink @ xs
    centre = by_row @ ys / area
    height = ys - centre[:, None]
    shear = (x_by_row * height).sum(1) / ((by_row * height * height).sum(1) + 1e-6)
    # Midway between top and bottom: MNIST is centred by mass, so its centre of mass hardly varies.
    above = by_row.cumsum(1) / area[:, None]
    share = by_row / area[:, None] + 1e-9
    top, bottom = (((level - above) / share + 1).clip(0, 1).sum(1) for level in (0.05, 0.95))
    # A long stroke has two sides, so its area is its width times half its outline.
    return np.stack([2 * area / outline, -shear, (top + bottom) / 2])
