"""Decodes images with Pillow, from files or from memory."""

import io
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ...errors import InputError
from ..dataset import Pixels
from ..pixels import (
    DIM,
    Size,
    as_array,
    check_sides,
    check_size,
    resize,
    with_same_channels,
)

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".pgm", ".ppm", ".pbm", ".tga", ".jp2"),
)
Picture = str | bytes | Image.Image


@cache
def _formats() -> list[str]:
    """Pillow knows more, but would start another program for some."""
    known = Image.registered_extensions()
    return list(dict.fromkeys(known[suffix] for suffix in SUFFIXES if suffix in known))


def is_image(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES)


def is_picture(path: str) -> bool:
    """By its content, for a file whose name does not say."""
    try:
        with Image.open(path, formats=_formats()):
            return True
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def _pixels(image: Image.Image) -> Pixels:
    if image.mode == "F":
        raise ValueError("its pixels are floats of unknown range")
    if image.mode.startswith("I"):
        deep = as_array(image)
        if deep.min() < 0 or deep.max() > 65535:
            raise ValueError("its pixels do not fit 16 bits")
        return np.asarray((deep / 257).round(), np.uint8)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return as_array(image.convert(f"{mode}A" if image.has_transparency_data else mode))


def _decode(picture: Picture, name: str) -> tuple[Pixels, bool]:
    """H×W×C and upright, and whether it had 16 bits."""
    try:
        if isinstance(picture, Image.Image):
            return _pixels(ImageOps.exif_transpose(picture)), picture.mode.startswith("I")
        source = picture if isinstance(picture, str) else io.BytesIO(picture)
        with Image.open(source, formats=_formats()) as image:
            ImageOps.exif_transpose(image, in_place=True)
            return _pixels(image), image.mode.startswith("I")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{name} cannot be read as an image: {error}") from None


def read_pictures(pictures: Iterable[Picture], count: int, size: Size, where: str) -> Pixels:
    """N×H×W×C, with any transparency. `count` is how many there are."""
    out, first = np.empty((0, 0, 0, 1), np.uint8), ""
    brightest: dict[Path, tuple[int, str]] = {}  # among the 16-bit images of each folder
    for index, picture in enumerate(pictures):
        name = picture if isinstance(picture, str) else f"{where}: image {index + 1}"
        image, deep = _decode(picture, name)
        image = resize(image, size)
        if not index:
            first = name
            check_sides(image.shape[0], image.shape[1], first)
            check_size(count * image.size, where)
            out = np.empty((count, *image.shape), np.uint8)
        if image.shape[:2] != out.shape[1:3]:
            sizes = ["×".join(map(str, shape)) for shape in (image.shape[:2], out.shape[1:3])]
            raise InputError(f"{name} is {sizes[0]}, but {first} is {sizes[1]}. Set image_size.")
        if image.shape[2] != out.shape[3]:
            out, image = with_same_channels([out, image], where)
        out[index] = image
        if deep:
            folder = Path(picture if isinstance(picture, str) else "").parent
            brightest[folder] = max((int(image.max()), name), brightest.get(folder, (0, "")))
    for value, name in brightest.values():
        if value < DIM:
            raise InputError(
                f"{name} and the others like it are nearly black, as 12-bit values in a 16-bit "
                "file are. Scale them to their format's whole range."
            )
    return out
