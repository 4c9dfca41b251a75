"""Tables that lie beside folders of images, and may hold the real labels."""

import itertools
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from ...errors import InputError
from ..labelled import split_in
from .folders import entries, subfolders, unwrapped

METADATA = ("metadata.csv", "metadata.jsonl")  # Hugging Face's names
FOLDER = "folder"  # the value of `labels` that takes the folders as the classes
TEXTS, SHEETS = (".csv", ".tsv", ".txt", ".json", ".jsonl"), (".xlsx", ".ods")
MOST_TABLES, READ_BYTES = 50, 2_000_000
ENOUGH_NAMES = 200  # or half of the images


def _files_beside(root: Path) -> Iterator[Path]:
    """At the top, and in the folders of the splits."""
    inner = unwrapped(root)
    splits = [folder for folder in subfolders(inner) if split_in(folder.name)]
    for folder in dict.fromkeys([root, inner, *splits]):
        yield from (Path(entry.path) for entry in entries(folder) if entry.is_file())


def metadata_files(root: Path) -> list[Path]:
    return [file for file in _files_beside(root) if file.name.lower() in METADATA]


def read_json_lines(path: Path) -> tuple[pd.Series, pd.DataFrame]:
    """The column of the files, and the others that have single values. Rows go by their number."""
    try:
        frame = pd.read_json(path, lines=True, dtype=False, encoding="utf-8-sig")
    except ValueError as error:
        raise InputError(f"{path} is not one JSON object on each line: {error}") from None
    if "file_name" not in frame:
        raise InputError(f"{path} has no file_name, which names each image")
    frame.index += 1
    single = [name for name in frame if frame[name].map(pd.api.types.is_scalar).all()]
    text = frame[single].astype(object).fillna("").astype(str)
    return text["file_name"], text.drop(columns="file_name")


def _start_of(table: Path) -> str:
    if table.suffix.lower() in SHEETS and zipfile.is_zipfile(table):
        with zipfile.ZipFile(table) as sheet:
            names = [n for n in sheet.namelist() if re.search("String|sheet1|content", n)][:3]
            content = b" ".join(sheet.open(name).read(READ_BYTES) for name in names)
    else:
        with table.open("rb") as file:
            content = file.read(READ_BYTES)
    return content.decode("utf-8", "replace")


def refuse_table_of(images: Sequence[str], root: Path) -> None:
    """The folders may then be only shards."""
    tables = (
        file
        for file in _files_beside(root)
        if file.suffix.lower() in (*TEXTS, *SHEETS)
        and file.name != f"{file.parent.name}_annotations.txt"  # which is read, for Tiny ImageNet
    )
    for table in itertools.islice(tables, MOST_TABLES):
        names = [Path(image) for image in images]
        stems = {name.stem for name in names}
        words = {word.strip() for word in re.split(r"[,;|\t\r\n\"'<>/\\]", _start_of(table))}
        words |= {part for word in words for part in word.split()}
        by_name = sum(name.name in words for name in names)
        # A bare number may mean anything, unless there is one for each image.
        by_id = sum(name.stem in words and not name.stem.isdigit() for name in names)
        if max(by_name, by_id) >= min(len(names) / 2, ENOUGH_NAMES) or (
            len(stems) == len(names) and stems <= words
        ):
            way = (
                "name it"
                if table.suffix.lower() in TEXTS[:3]
                else "save it as a CSV, and name that"
            )
            raise InputError(
                f"{table} lists these images, so it may hold their labels. If it does, {way} as "
                f"the dataset. If the folders are the classes, set labels to {FOLDER}."
            )
