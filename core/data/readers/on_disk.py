"""Finds the reader for a file or a folder."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ..labelled import Labelled, joined, split_in
from ..pixels import Size, check_size
from .arrays import Wanted, read_idx_folder, read_npz
from .batches import read_cifar, read_mat
from .conversion import refusal
from .file_lists import list_rows, list_table
from .folders import Listing, entries, list_folder, subfolders
from .idx import find_idx
from .label_tables import FOLDER, metadata_files, read_json_lines, refuse_table_of
from .pictures import is_image, read_pictures
from .pixel_tables import has_pixels, read_pixel_table, refuse_packed_pixels
from .rows import read_parquet
from .text_table import TABLE_SUFFIXES, TextTable

LABELS_FILE = "condlab-labels.csv"  # stands for its folder, where class names cannot name folders
MOST_PREVIEWS = 5  # pictures beside data files
ReadFile = Callable[[Path, Size, Wanted], Labelled]
READERS: dict[str, ReadFile] = {
    ".npz": read_npz,
    ".parquet": read_parquet,
    ".bin": read_cifar,
    ".mat": read_mat,
}


class Reader(NamedTuple):
    files: Sequence[str | Path]  # a change to one of them changes the result
    read: Callable[[], Labelled]
    listing: object = None  # and so does a change to this


def _beside(path: Path) -> list[Path]:
    """The files that may name its classes."""
    return sorted(path.parent.glob("*.[tT][xX][tT]"))[:50]


def _of_listing(listing: Listing, size: Size, where: Path) -> Reader:
    def read() -> Labelled:
        images = read_pictures(listing.paths, len(listing.paths), size, str(where))
        return Labelled(
            np.moveaxis(images, -1, 1),
            listing.columns,
            listing.splits,
            listing.notes,
            listing.typed,
            raw=True,
        )

    return Reader(listing.paths, read, vars(listing))


def _of_file(path: Path, size: Size, wanted: Wanted) -> Reader:
    reader = READERS.get(path.suffix.lower())
    if reader:
        return Reader([path, *_beside(path)], lambda: reader(path, size, wanted))
    if path.name.lower() == "metadata.jsonl":
        return _of_listing(list_rows(path, *read_json_lines(path), wanted), size, path)
    if not path.name.lower().endswith(TABLE_SUFFIXES):
        raise refusal(path, "is in no form that condlab reads")
    table = TextTable(path)
    refuse_packed_pixels(table)
    if has_pixels(table):
        return Reader([path], lambda: read_pixel_table(table, size, wanted))
    return _of_listing(list_table(table, wanted), size, path)


def _split_of(file: Path, folder: Path) -> str | None:
    name = re.sub("^data_batch", "train", file.name)
    return split_in(name) or (split_in(file.parent.name) if file.parent != folder else None)


def _data_files(folder: Path) -> list[Path]:
    """Files of one kind that each hold a part of the dataset, where it has no image files."""
    inner = subfolders(folder)
    near = len(inner) == 1 or any(split_in(one.name) for one in inner)
    found = [entry for place in (folder, *inner * near) for entry in entries(place)]
    files = [Path(entry.path) for entry in found if entry.is_file()]
    # Other folders may be classes, and then such files are only notes on them.
    others = len(found) - len(files) - len(inner) * near
    images = [file for file in files if is_image(file.name)]
    if others or len(images) > MOST_PREVIEWS or any(file.parent != folder for file in images):
        return []
    parquet = [file for file in files if file.suffix.lower() == ".parquet"]
    if parquet:
        return parquet
    for kind in (".bin", ".mat", (".csv", ".csv.gz")):
        some = [file for file in files if file.name.lower().endswith(kind)]
        if any(_split_of(file, folder) for file in some):
            return some
    return []


def _of_data_files(folder: Path, files: list[Path], size: Size, wanted: Wanted) -> Reader:
    splits = {file: _split_of(file, folder) for file in files}
    named = any(splits.values())
    skipped = [str(file.relative_to(folder)) for file in files if named and not splits[file]]
    files = [file for file in files if splits[file] or not named]
    readers = {file: _of_file(file, size, wanted) for file in files}

    def read() -> Labelled:
        parts = []
        for file, reader in readers.items():
            parts.append((file.name, splits[file], reader.read()))
            check_size(sum(part.images.size for *_, part in parts), str(folder))
        whole = joined(parts, str(folder))
        whole.notes += [f"{name} is no split, and is left out." for name in skipped]
        return whole

    used = dict.fromkeys(one for reader in readers.values() for one in reader.files)
    return Reader(
        list(used),
        read,
        [[file.name for file in files], skipped, [r.listing for r in readers.values()]],
    )


def reader_for(path: Path, size: Size, wanted: Wanted) -> Reader:
    if not path.is_dir() or (path / LABELS_FILE).is_file():
        return _of_file(path / LABELS_FILE if path.is_dir() else path, size, wanted)
    if wanted and [name.lower() for name in wanted] == [FOLDER]:
        return _of_listing(list_folder(path), size, path)
    files = _data_files(path) or metadata_files(path)
    if files:
        return _of_data_files(path, files, size, wanted)
    if wanted:
        raise InputError(f"labels picks columns, and the folder {path} has none")
    for folder in (path, path / "raw"):
        idx = find_idx(folder)
        if any(idx):
            found = [file for file in idx if file]
            return Reader([*found, *_beside(found[0])], partial(read_idx_folder, folder, idx, size))
    if (path / "data_batch_1").is_file():
        loader = (
            "import torchvision; d = torchvision.datasets.CIFAR10(ROOT); images, labels = "
            "d.data, d.targets"
        )
        raise refusal(
            path,
            "holds pickles, which could run code. The built-in name cifar10 checks and reads them",
            loader,
        )
    listing = list_folder(path)
    refuse_table_of(listing.paths, path)
    return _of_listing(listing, size, path)
