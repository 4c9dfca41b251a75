"""From arrays in any usual layout and range to 8-bit N×C×H×W."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ..errors import InputError
from ..values import MAX_SIDE
from .dataset import Pixels

MAX_VALUES = 16_000_000_000  # pixel values in a dataset: FFHQ at 256×256 has 14 billion
DIM = 32  # of 255: values that all stay below it more likely belong to another range
Size = tuple[int, int] | None


def check_size(values: int, where: str) -> None:
    if values > MAX_VALUES:
        raise InputError(
            f"{where} holds {values:,} pixel values; the limit is {MAX_VALUES:,}. Use fewer or "
            "smaller images."
        )


def check_sides(height: int, width: int, where: str) -> None:
    if max(height, width) > MAX_SIDE:
        raise InputError(
            f"{where} is {height}×{width}, above {MAX_SIDE}×{MAX_SIDE}. Set image_size, say to 64."
        )


def as_array(picture: Image.Image) -> NDArray[Any]:
    """H×W×C."""
    return np.atleast_3d(np.asarray(picture))


def resize(image: NDArray[Any], size: Size) -> NDArray[Any]:
    """One H×W×C image, scaled to cover `size` and cropped about its centre."""
    if size is None or image.shape[:2] == size:
        return image
    if image.dtype != np.uint8 and image.shape[2] > 1:  # Pillow has floats in one channel only
        return np.concatenate(
            [resize(plane[..., None], size) for plane in np.moveaxis(image, 2, 0)], 2
        )
    plain = image if image.dtype == np.uint8 else image.astype(np.float32)
    picture = Image.fromarray(plain[..., 0] if image.shape[2] == 1 else plain)
    scaled = as_array(ImageOps.fit(picture, size[::-1], Image.Resampling.BICUBIC))
    return np.asarray(scaled.clip(image.min(), image.max()), image.dtype)


def as_bytes_if_whole(values: NDArray[Any]) -> NDArray[Any]:
    """To save memory."""
    with np.errstate(invalid="ignore"):
        small = values.astype(np.uint8)
    return small if np.array_equal(small, values) else values


def channels_last(images: NDArray[Any], where: str) -> NDArray[Any]:
    if images.ndim == 2 and math.isqrt(images.shape[1]) ** 2 == images.shape[1]:
        images = images.reshape(len(images), math.isqrt(images.shape[1]), -1)
    if images.ndim == 3:
        return images[..., None]
    if images.ndim == 4 and (images.shape[1] <= 4) != (images.shape[3] <= 4):
        return images if images.shape[3] <= 4 else np.moveaxis(images, 1, -1)
    raise InputError(
        f"{where}: cannot tell height, width and channels from the shape {images.shape}. Give "
        "N×H×W, N×H×W×C or N×C×H×W, with 1 to 4 channels and sides above 4."
    )


def _fit(images: NDArray[Any], low: float, high: float) -> tuple[float, float] | None:
    slack = 0.02  # resampling overshoots a little
    if high <= 1 + slack:
        return (0, 1) if low >= -slack else (-1, 1) if -1 - slack <= low <= -0.5 else None
    if low >= -255 * slack and DIM <= high <= 255 * (1 + slack) and images.dtype.kind == "f":
        return 0, 255
    if low >= 0 and images.dtype.kind != "f":
        return (
            (0, 255) if DIM <= high <= 255 else (0, 65535) if 256 * DIM <= high <= 65535 else None
        )
    return None


def _range(parts: list[NDArray[Any]], where: str) -> tuple[float, float]:
    """The values that stand for black and for white."""
    if any(part.dtype.kind not in "buif" for part in parts):
        raise InputError(f"{where}: the images are not numbers")
    ends = np.array([(part.min(), part.max()) for part in parts], float)
    low, high = ends.min(), ends.max()
    if not np.isfinite(ends).all():
        raise InputError(f"{where}: the images hold NaN or infinity")
    fits = {_fit(part, *own) for part, own in zip(parts, ends, strict=True)}
    if len(fits) > 1:
        spans = " and ".join(f"{a:g}..{b:g}" for a, b in ends)
        raise InputError(f"{where}: the splits' pixels span {spans}. Give them one range.")
    fit = fits.pop()
    if fit:
        return fit
    raise InputError(
        f"{where}: pixels run from {low:g} to {high:g}, which does not fit 0..1, -1..1, 0..255 or "
        "0..65535. Scale them to one of these."
    )


def to_pixels(parts: list[NDArray[Any]], size: Size, where: str) -> Pixels:
    """The splits of one dataset, joined, with one range and one background for all."""
    parts = [channels_last(part, where) for part in parts]
    shapes = {(*(size or part.shape[1:3]), part.shape[3]) for part in parts}
    if len(shapes) > 1:
        raise InputError(f"{where}: the splits differ in shape: {sorted(shapes)}")
    shape, count = shapes.pop(), sum(map(len, parts))
    check_sides(shape[0], shape[1], where)
    check_size(count * math.prod(shape), where)
    black, white = _range(parts, where)
    out, done = np.empty((count, *shape), np.uint8), 0
    for chunk in (chunk for part in parts for chunk in _chunks(part)):
        if (black, white) != (0, 255) or chunk.dtype != np.uint8:
            scaled = (chunk.astype(np.float32) - black) * (255 / (white - black))
            chunk = scaled.round().clip(0, 255).astype(np.uint8)
        out[done : done + len(chunk)] = [resize(one, size) for one in chunk] if size else chunk
        done += len(chunk)
    return finish(out)


def _chunks(images: NDArray[Any]) -> list[NDArray[Any]]:
    return np.array_split(images, min(len(images), 1 + images.size // 10_000_000))


def _ground(images: Pixels) -> int:
    """Black, unless what is visible is so dark that it would vanish on it."""
    sums = [
        np.stack(
            [
                (c[..., :-1].mean(3) * c[..., -1]).sum((1, 2)),
                c[..., -1].sum((1, 2)),
                c[..., -1].min((1, 2)),
            ]
        )
        for c in _chunks(images)
    ]
    ink, visible, least = np.concatenate(sums, 1)
    ink, visible = (values[(least < 128) & (visible > 0)] for values in (ink, visible))
    usual = 255 if ink.sum() < 64 * visible.sum() else 0
    # Where some ink is black and some white, only grey shows both.
    return min((usual, 255 - usual, 128), key=lambda g: (abs(ink / visible - g) < DIM / 4).sum())


def finish(images: Pixels) -> Pixels:
    """From N×H×W×C: transparency filled in, and one channel if there is no colour."""
    if images.shape[3] in (2, 4):
        ground = _ground(images)
        for chunk in _chunks(images):
            alpha = chunk[..., -1:] / np.float32(255)
            chunk[..., :-1] = (chunk[..., :-1] * alpha + ground * (1 - alpha)).round()
        images = images[..., :-1]
    if all((chunk == chunk[..., :1]).all() for chunk in _chunks(images)):
        images = images[..., :1]
    return np.moveaxis(images, -1, 1)


def with_same_channels(arrays: Sequence[Pixels], where: str) -> list[Pixels]:
    """In colour if one is, and with transparency if one has it."""
    depths = {array.shape[-1] for array in arrays}
    colours, alpha, widened = (3 if max(depths) > 2 else 1), bool(depths & {2, 4}), []
    for array in arrays:
        if array.shape[-1] == colours + alpha:
            widened.append(array)
            continue
        check_size(array.size // array.shape[-1] * colours, where)
        wide = np.full((*array.shape[:-1], colours + alpha), 255, np.uint8)
        widened.append(wide)
        wide[..., :colours] = array[..., : 3 if array.shape[-1] > 2 else 1]
        if array.shape[-1] in (2, 4):
            wide[..., -1] = array[..., -1]
    return widened
