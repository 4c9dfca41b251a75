"""Images that come as files, sorted into folders or listed in a table."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..errors import InputError
from .dataset import Pixels
from .labelled import Columns, split_name
from .pixels import DIM, Size, as_array, check_sides, check_size, finish, resize

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".pgm", ".ppm", ".pbm", ".tga", ".jp2"),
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


def _split_of(folder: os.DirEntry[str]) -> str | None:
    """`train` or `seg_train` is a split if it holds folders. With images, it may be a vehicle."""
    words = filter(None, map(split_name, re.split(r"[^A-Za-z]+", folder.name)))
    return next(words, None) if any(e.is_dir() for e in _entries(folder.path)) else None


def list_folder(root: Path) -> Listing:
    top = _subfolders(str(root))
    named = [_split_of(entry) for entry in top]
    if "train" in named and all(named):
        classes = [
            (str(s), c) for s, e in zip(named, top, strict=True) for c in _subfolders(e.path)
        ]
    elif "train" in named:
        raise InputError(f"{top[named.index(None)].path} lies beside the splits, but is not one")
    else:
        classes = [("train", entry) for entry in top]
    rows = [(path, c.name, split) for split, c in classes for path in _images_below(c.path)]
    if not rows:
        raise InputError(f"{root} has no class folders with images, and no IDX files")
    paths, labels, splits = zip(*rows, strict=True)
    if "test" in (found := set(labels)) and "train" in found:
        raise InputError(f"{root}: train/ and test/ need one subfolder for each class")
    for _, empty in (
        pair for pair in classes if pair[1].name not in found and _entries(pair[1].path)
    ):
        raise InputError(
            f"{empty.path} has files, but no image in a known format ({' '.join(SUFFIXES)})"
        )
    return Listing(list(paths), {"label": labels}, splits)


def _decode(path: str) -> Pixels:
    """H×W×C, upright."""
    try:
        with Image.open(path) as image:
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode == "F":
                raise ValueError("its pixels are floats of unknown range")
            if image.mode.startswith("I"):
                deep = as_array(image)
                if deep.min() < 0 or deep.max() > 65535:
                    raise ValueError("its pixels do not fit 16 bits")
                return np.asarray((deep / 257).round(), np.uint8)
            mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
            return as_array(image.convert(mode + "A" * image.has_transparency_data))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image: {error}") from None


def read_pictures(paths: list[str], size: Size, where: str) -> Pixels:
    images: list[Pixels] = []
    for path in paths:
        images.append(image := resize(_decode(path), size))
        check_sides(image.shape[0], image.shape[1], path)
        check_size(len(paths) * image.size, where)
        if image.shape[:2] != images[0].shape[:2]:
            sizes = ["×".join(map(str, one.shape[:2])) for one in (image, images[0])]
            raise InputError(f"{path} is {sizes[0]}, but {paths[0]} is {sizes[1]}. Set image_size.")
    if max(image.max() for image in images) < DIM:
        raise InputError(
            f"{paths[0]} and all the others are nearly black, as 12-bit values in a 16-bit file "
            "or masks of 0 and 1 are. Scale them to their format's whole range."
        )
    depths = {image.shape[2] for image in images}
    colours, alpha = (3 if max(depths) > 2 else 1), bool(depths & {2, 4})
    out = np.full((len(images), *images[0].shape[:2], colours + alpha), 255, np.uint8)
    for target, image in zip(out, images, strict=True):
        target[..., :colours] = image[..., : 3 if image.shape[2] > 2 else 1]
        if image.shape[2] in (2, 4):
            target[..., -1] = image[..., -1]
    return finish(out)
