"""Images that come as files, sorted into folders or listed in a table."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..errors import InputError
from .dataset import Pixels
from .labelled import Columns, split_name
from .pixels import Size, as_array, check_sides, check_size, finish, resize

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".pgm", ".ppm", ".pbm"),
)
MAX_DEPTH = 16


@dataclass
class Listing:
    paths: list[str]
    columns: Columns
    splits: Sequence[str]


def _entries(folder: str) -> list[os.DirEntry[str]]:
    visible = (e for e in os.scandir(folder) if e.name[0] != "." and e.name != "__MACOSX")
    return sorted(visible, key=lambda entry: entry.name)


def _images_below(folder: str, depth: int = 0) -> Iterator[str]:
    if depth > MAX_DEPTH:
        raise InputError(f"{folder} lies more than {MAX_DEPTH} folders deep")
    for entry in _entries(folder):
        if entry.is_dir():
            yield from _images_below(entry.path, depth + 1)
        elif entry.name.lower().endswith(SUFFIXES):
            yield entry.path


def _subfolders(folder: str) -> list[os.DirEntry[str]]:
    entries = _entries(folder)
    for stray in (e for e in entries if e.name.lower().endswith(SUFFIXES) and e.is_file()):
        raise InputError(
            f"{stray.path} is in no class's folder. Give each class a subfolder, or list the "
            "images and their labels in a CSV and name that as the dataset."
        )
    return [entry for entry in entries if entry.is_dir()]


def list_folder(root: Path) -> Listing:
    top = _subfolders(str(root))
    named = [split_name(entry.name) for entry in top]
    # Beside other words, `train` is a class, as in a set of vehicles.
    if "train" in named and all(named):
        classes = [
            (str(s), c) for s, e in zip(named, top, strict=True) for c in _subfolders(e.path)
        ]
    elif "train" in named and ("test" in named or "val" in named):
        raise InputError(f"{top[named.index(None)].path} lies beside the splits, but is not one")
    else:
        classes = [("train", entry) for entry in top]
    rows = [(path, c.name, split) for split, c in classes for path in _images_below(c.path)]
    if not rows:
        raise InputError(f"{root} has no class folders with images, and no IDX files")
    paths, labels, splits = zip(*rows, strict=True)
    return Listing(list(paths), {"label": labels}, splits)


def _decode(path: str) -> tuple[Pixels, int | None]:
    """H×W×C, upright; and for a 16-bit image its brightest value."""
    try:
        with Image.open(path) as image:
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode == "F":
                raise ValueError("its pixels are floats of unknown range")
            if image.mode.startswith("I"):
                deep = as_array(image)
                if deep.min() < 0 or deep.max() > 65535:
                    raise ValueError("its pixels do not fit 16 bits")
                return (deep / 257).round().astype(np.uint8), int(deep.max())
            mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
            return as_array(image.convert(mode + "A" * image.has_transparency_data)), None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image: {error}") from None


def read_pictures(paths: list[str], size: Size, where: str) -> Pixels:
    images: list[Pixels] = []
    peaks: dict[str, int] = {}
    for path in paths:
        image, peak = _decode(path)
        if peak is not None:
            peaks[path] = peak
        images.append(image := resize(image, size))
        check_sides(image.shape[0], image.shape[1], path)
        check_size(len(paths) * image.size, where)
        if image.shape[:2] != images[0].shape[:2]:
            sizes = ["×".join(map(str, one.shape[:2])) for one in (image, images[0])]
            raise InputError(f"{path} is {sizes[0]}, but {paths[0]} is {sizes[1]}. Set image_size.")
    if peaks and (peak := max(peaks.values())) < 8192:
        raise InputError(
            f"{max(peaks, key=peaks.__getitem__)} is the brightest 16-bit image, and reaches only "
            f"{peak} of 65535. Scale the images to their format's whole range."
        )
    depths = {image.shape[2] for image in images}
    colours, alpha = (3 if max(depths) > 2 else 1), bool(depths & {2, 4})
    out = np.full((len(images), *images[0].shape[:2], colours + alpha), 255, np.uint8)
    for target, image in zip(out, images, strict=True):
        target[..., :colours] = image[..., : 3 if image.shape[2] > 2 else 1]
        if image.shape[2] in (2, 4):
            target[..., -1] = image[..., -1]
    return finish(out)
