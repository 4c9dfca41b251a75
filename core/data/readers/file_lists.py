"""A table that lists image files, by their paths or only by their ids, and their labels."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import pandas as pd

from ...errors import InputError
from ..labelled import split_in, split_name
from .columns import sort_columns
from .conversion import refusal
from .folders import Listing, files_below
from .pictures import is_image
from .text_table import Row, TextTable, as_text

MAX_BYTES = 500_000_000
FILE_TITLE = r"^(file|path|image|img|name|id)"
CELEBA_SPLITS = "list_eval_partition"


def _key(name: str) -> str:
    """A spreadsheet drops the zeros before a number."""
    return name.lstrip("0") or "0" if name.isdigit() else name


class _Files:
    """The images below a table's folder, for names that leave out a folder or the extension."""

    def __init__(self, table: Path) -> None:
        self.table, self.notes = table, list[str]()
        # CelebA keeps its lists in Anno/, beside Img/.
        self.root = table.parent.parent if table.parent.name == "Anno" else table.parent

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        root = f"{self.root}{os.sep}"
        for path in filter(is_image, files_below(self.root)):
            whole, name = path.removeprefix(root).replace(os.sep, "/"), path.rpartition(os.sep)[2]
            tail = whole.partition("/")[2] or whole
            for key in {
                name,
                whole,
                tail,
                *(_key(one.rpartition(".")[0]) for one in (name, whole, tail)),
            }:
                found[key].append(path)
        return dict(found)

    def paths(self, cells: pd.Series) -> list[str]:
        names = cells.str.replace("\\", "/", regex=False)
        # As in CheXpert, the paths may start with the table's own folder.
        own = f"{self.table.absolute().parent.name}/"
        if names.str.startswith(own).all() and not (self.table.parent / own).exists():
            names = names.str.removeprefix(own)
        direct = [os.path.join(self.table.parent, name) for name in names]  # noqa: PTH118 - far faster
        missing = [not os.path.isfile(path) for path in direct]  # noqa: PTH113
        if not any(missing):
            return direct
        # Where some are found as written, the others are mistakes, and not to be looked for.
        found = (
            [self.by_name.get(_key(name), []) for name in names]
            if all(missing)
            else [[] if gone else [""] for gone in missing]
        )
        for line, some in zip(cells.index, found, strict=True):
            if not some:
                raise InputError(f"{self.table}, line {line}: there is no file '{cells[line]}'")
        if any(len(some) > 1 for some in found) and names.is_unique:
            found = self._in_one_folder(found, cells)
        for line, some in zip(cells.index, found, strict=True):
            if len(some) > 1:
                raise InputError(
                    f"{self.table}, line {line}: '{cells[line]}' may be {some[0]} or {some[1]}. "
                    "Write the whole path."
                )
        return [some[0] for some in found]

    def _in_one_folder(self, found: list[list[str]], cells: pd.Series) -> list[list[str]]:
        """The folder that is named as the table is, or else the only one that has them all."""
        places = [{path.rpartition(os.sep)[0]: path for path in some} for some in found]
        split, every = split_in(self.table.stem), {folder for some in places for folder in some}
        folders = {one for one in every if split and split_in(Path(one).name) == split}
        folders = folders or every.intersection(*places)
        if len(folders) != 1:
            return found
        (folder,) = folders
        for line, some in zip(cells.index, places, strict=True):
            if folder not in some:
                raise InputError(
                    f"{self.table}, line {line}: there is no file '{cells[line]}' in {folder}"
                )
        self.notes.append(
            f"Several folders have such files, and those in {Path(folder).name}/ are taken."
        )
        return [[some[folder]] for some in places]


def _header(above: list[Row], width: int, file_column: int, table: TextTable) -> list[str]:
    """Among titles, notes and units, the row that names the columns."""
    if (
        table.separator == " "
        and above
        and len(above[-1][1]) == width - 1
        and not above[-1][1][0].isdigit()
    ):
        return ["file", *above[-1][1]]  # as CelebA's, which names only the attributes
    wide = [row for row in above if sum(map(bool, row[1])) > 1 and len(row[1]) > file_column]
    wide = [row for row in wide if len(row[1]) == width] if table.separator == " " else wide
    named = [row for row in wide if re.search(FILE_TITLE, row[1][file_column], re.I)]
    likely = named if len(named) == 1 else wide
    if len(likely) > 1:
        raise InputError(
            f"{table.path}: lines {likely[0][0]} and {likely[-1][0]} could both be the header; "
            "keep one"
        )
    return likely[0][1] if likely else [str(index + 1) for index in range(width)]


def _start(table: TextTable, files: _Files) -> tuple[int, list[int]]:
    """The first row of the head that names an image, and the columns that may be the images'."""
    rows = [cells for _, cells in table.head]
    for index, cells in enumerate(rows):
        columns = [i for i, cell in enumerate(cells) if is_image(cell)]
        if columns and len(cells) > 1:
            return index, columns
    for index, cells in enumerate(rows):
        columns = (
            [i for i, cell in enumerate(cells) if _key(cell) in files.by_name] if cells[1:] else []
        )
        below = {i: [row[i] for row in rows[index:] if row[i:]] for i in columns}
        ids = [i for i in columns if 2 * len(set(below[i])) >= len(below[i]) or below[i][1:] == []]
        if ids:
            return index, ids
    raise refusal(
        table.path,
        "has neither pixels nor names of images that lie in its folder",
        "images, labels = ...",
    )


def _frame(table: TextTable, files: _Files) -> tuple[pd.Series, pd.DataFrame]:
    """The column of the files, and the others."""
    path, (start, candidates) = table.path, _start(table, files)
    above, (first_line, first) = table.head[:start], table.head[start]
    header = _header(above, len(first), candidates[0], table)
    files_at = [i for i in candidates if is_image(first[i])]
    if candidates[1:]:
        titled = [i for i in candidates if header[i:] and re.search(FILE_TITLE, header[i], re.I)]
        candidates = titled
        if len(candidates) != 1:
            raise InputError(
                f"{path}: several columns could name the images. Give that one the title file."
            )
    column = candidates[0]
    for line, cells in above:
        cell = cells[column] if len(cells) == len(first) else ""
        pathlike = re.fullmatch(r"[\w\-./\\]+(/[\w-]+|\.[A-Za-z]\w{1,4})|\d+", cell)
        # Below the header, only a row of units may name no image.
        below = header in [row for n, row in above if n < line] and not is_image(first[column])
        pathlike = pathlike or (re.match(r"\w", cell) if below else None)
        if (
            pathlike
            and not re.match(r"file\.|image\.", cell)
            and cells != [*map(str, range(len(cells)))]
        ):
            raise InputError(f"{path}, line {line}: '{cell}' names no image file of a known format")
    # A column with no title is a spreadsheet's margin or a data frame's index.
    titles = {
        index: title
        for index, title in enumerate(header)
        if title and index not in (column, *files_at)
    }
    chunks = []
    for chunk in table.chunks(first_line, len(header), dtype=str):
        chunks.append(as_text(chunk))
        if sum(one.size for one in chunks) > MAX_BYTES // 10:
            raise InputError(f"{path} has more than the limit of {MAX_BYTES // 10:,} cells")
    frame = pd.concat(chunks)
    frame = frame[(frame != header).any(axis=1) & (frame != "").any(axis=1)]
    return frame[column], frame[list(titles)].rename(columns=titles)


def list_table(table: TextTable, wanted: Sequence[str] | None) -> Listing:
    path, files = table.path, _Files(table.path)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
    names, others = _frame(table, files)
    places = (
        folder / f"{CELEBA_SPLITS}{path.suffix}" for folder in (path.parent, files.root / "Eval")
    )
    if path.name.startswith("list_attr") and (beside := next(filter(Path.is_file, places), None)):
        listed, parts = _frame(TextTable(beside), files)
        others["partition"] = names.map(dict(zip(listed, parts.iloc[:, 0], strict=True))).fillna("")
    return list_rows(path, names, others, wanted, files)


def list_rows(
    path: Path,
    names: pd.Series,
    others: pd.DataFrame,
    wanted: Sequence[str] | None,
    files: _Files | None = None,
) -> Listing:
    """From a table's column of files, and its other columns."""
    files = files or _Files(path)
    paths = files.paths(names)
    labels, splits, notes = sort_columns(others, wanted, str(path))
    if not labels:
        raise InputError(f"{path} has no labels for its images")
    folders = names.str.extract(r"^(?:\./)?([^/\\]+)[/\\]")[0].fillna("")
    by_folder = {folder: split_name(folder) for folder in folders.unique()}
    if {*splits} == {"train"} and all(by_folder.values()) and {"train"} < {*by_folder.values()}:
        splits = folders.map(by_folder).tolist()
        notes.append("The first folder of each path gives the split.")
    seen: dict[str, str] = {}
    for line, file, split in zip(names.index, paths, splits, strict=True):
        other = seen.setdefault(file, split)
        if other != split:
            raise InputError(
                f"{path}, line {line}: '{names[line]}' is in both {other} and {split}. Keep each "
                "image in one split."
            )
    return Listing(paths, labels, splits, files.notes + notes)
