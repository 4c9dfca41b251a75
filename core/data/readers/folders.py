"""Image files that are sorted into folders: one for each class, with or without splits."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import InputError
from ..labelled import Columns, split_in, split_name
from .conversion import refusal
from .pictures import SUFFIXES, is_image, is_picture

MAX_DEPTH = 16
NO_LABELS = "pred|unlabel|infer|sample|submi"
TEXTS = (".txt", ".md", ".json", ".xml", ".csv", ".db", ".ini", ".yaml", ".yml")
# Images too, so to skip them would lose data.
UNREADABLE = (
    *(".heic", ".heif", ".jxl", ".svg", ".psd", ".exr", ".ico", ".eps", ".dcm", ".nii", ".fits"),
    *(".npy", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raw"),
)


@dataclass
class Listing:
    paths: list[str]
    columns: Columns
    splits: Sequence[str]
    notes: list[str] = field(default_factory=list)
    typed: bool = True


def entries(folder: Path | str) -> list[os.DirEntry[str]]:
    visible = (e for e in os.scandir(folder) if e.name[0] != "." and e.name != "__MACOSX")
    return sorted(visible, key=lambda entry: entry.name)


def files_below(folder: Path | str, depth: int = 0) -> Iterator[str]:
    if depth > MAX_DEPTH:
        raise InputError(f"{folder} lies more than {MAX_DEPTH} folders deep")
    for entry in entries(folder):
        yield from files_below(entry.path, depth + 1) if entry.is_dir() else [entry.path]


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry.path) for entry in entries(folder) if entry.is_dir()]


def _loose(folder: Path) -> str | None:
    """An image that lies in the folder itself."""
    images = (e for e in entries(folder) if e.name.lower().endswith(SUFFIXES) and e.is_file())
    return next((entry.path for entry in images), None)


def unwrapped(folder: Path) -> Path:
    """Unpacking an archive often puts its one folder into another."""
    for _ in range(MAX_DEPTH):
        inner = subfolders(folder)
        if (
            len(inner) != 1
            or not subfolders(inner[0])
            or split_in(inner[0].name) not in (None, split_in(folder.name))
            or _loose(folder)
        ):
            break
        folder = inner[0]
    return folder


class _Walk:
    def __init__(self) -> None:
        self.rows: list[tuple[str, str, str]] = []  # each image's path, class and split
        self.skipped: Counter[str] = Counter()
        self.notes: list[str] = []

    def images(self, folder: Path) -> list[str]:
        found, unreadable = [], None
        for path in files_below(folder):
            name = path.lower()
            if name.endswith(SUFFIXES) or (not name.endswith(TEXTS) and is_picture(path)):
                found.append(path)
            else:
                self.skipped[Path(name).suffix or "no extension"] += 1
                unreadable = unreadable or (path if name.endswith(UNREADABLE) else None)
        if not found and entries(folder):
            raise refusal(
                folder, f"has files, but no image in a known format ({' '.join(SUFFIXES)})"
            )
        if unreadable:
            raise refusal(
                Path(unreadable),
                "is an image in a format that Pillow cannot read, and would be lost",
            )
        return found

    def classes(self, folder: Path, split: str) -> None:
        stray = _loose(folder)
        if stray:
            raise InputError(
                f"{stray} is in no class's folder. Give each class a subfolder, or list the images "
                "and their labels in a CSV and name that as the dataset."
            )
        for one in subfolders(folder):
            self.rows += [(path, one.name, split) for path in self.images(one)]

    def held_out(self, folder: Path, split: str | None, classes: set[str]) -> None:
        """A split other than the training one. It may have no labels."""
        inner = {one.name.lower() for one in subfolders(folder)}
        if inner & classes or len(inner) > 1:
            if not split:
                raise InputError(f"{folder} lies beside the splits, but is not one")
            self.classes(folder, split)
        elif split and (table := folder / f"{folder.name}_annotations.txt").is_file():
            self._annotated(folder, table, split)
        elif count := sum(path.lower().endswith(SUFFIXES) for path in files_below(folder)):
            self.notes.append(
                f"The {count:,} images in {folder.name}/ have no labels, and are left out."
            )

    def _annotated(self, folder: Path, table: Path, split: str) -> None:
        """As Tiny ImageNet has it: a line for each image, with its name and its class."""
        lines = (line.split() for line in table.read_text("utf-8", "replace").splitlines())
        labels = {cells[0]: cells[1] for cells in lines if cells[1:]}
        images = self.images(folder)
        self.skipped -= Counter([table.suffix])
        for path in images:
            name = Path(path).name
            if name not in labels:
                raise InputError(f"{table} has no line for {name}")
            self.rows.append((path, labels[name], split))


def list_folder(root: Path) -> Listing:
    walk, root = _Walk(), unwrapped(root)
    top = subfolders(root)
    named = {folder: split_in(folder.name) for folder in top}
    # With images and no folders, `train` may be a vehicle.
    training = [folder for folder in top if named[folder] == "train" and subfolders(folder)]
    inner = [{one.name for one in subfolders(folder)} for folder in top]
    exact = {split_name(folder.name) for folder in top}
    if training and not _all_are_splits(inner):
        for folder in training:
            walk.classes(unwrapped(folder), "train")
        classes = {label.lower() for _, label, _ in walk.rows}
        for folder in (folder for folder in top if folder not in training):
            if not (named[folder] or re.search(NO_LABELS, folder.name, re.I)) and any(
                map(is_image, files_below(folder))
            ):
                raise InputError(f"{folder} lies beside the splits, but is not one")
            walk.held_out(unwrapped(folder), named[folder], classes)
        walk.notes += [
            f"{f.name}/ is taken as the {s} split."
            for f, s in named.items()
            if s and not split_name(f.name)
        ]
    elif "train" in exact and exact & {"val", "test"}:
        raise InputError(
            f"{root}: train/ and test/ need one subfolder for each class. If a CSV has the labels, "
            "name that as the dataset."
        )
    elif _all_are_splits(inner):
        for part in (part for folder in top for part in subfolders(folder)):
            split = str(split_in(part.name))
            walk.rows += [(path, part.parent.name, split) for path in walk.images(part)]
    elif held := [
        f for f in top if split_name(f.name) in ("val", "test") and len(subfolders(f)) > 1
    ]:
        raise InputError(f"{held[0]} looks like a split, but no folder beside it is named train")
    elif len(top) > 1 and len(shared := set.intersection(*inner)) > 1 and not any(map(_loose, top)):
        raise InputError(
            f"{root}: {top[0].name}/ and {top[1].name}/ both hold "
            f"{', '.join(sorted(shared)[:3])}, so either level could be the classes. If they are "
            "splits, name them train and test. Otherwise name one of them, or list the images "
            "and their labels in a CSV."
        )
    elif len(top) == 1 and _loose(top[0]):
        raise InputError(
            f"{root} has one folder of images. Give each class its own, or name the CSV that has "
            "their labels as the dataset."
        )
    else:
        walk.classes(root, "train")
        if any(len(names) > 1 for names in inner):
            walk.notes.append(
                "The top folders are taken as the classes, with all the folders in them."
            )
    if not walk.rows:
        raise refusal(
            root, "has no class folders with images, and no data files that condlab reads"
        )
    if walk.skipped:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in walk.skipped.most_common(5))
        walk.notes.append(f"These files are no images, and are skipped: {kinds}.")
    paths, labels, splits = zip(*walk.rows, strict=True)
    return Listing(list(paths), {"label": labels}, splits, walk.notes, typed=False)


def _all_are_splits(inner: list[set[str]]) -> bool:
    """As in cat/train and cat/test."""
    splits = [{split_in(name) for name in names} for names in inner]
    return bool(splits) and all("train" in some and None not in some for some in splits)
