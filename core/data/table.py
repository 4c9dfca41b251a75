"""A CSV that lists image files and their labels."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from .labelled import choose, split_name
from .pictures import SUFFIXES, Listing

MAX_BYTES = 500_000_000
SPLIT_COLUMNS = ("split", "set", "subset", "partition")
FILE_TITLE = r"^(file|path|image|img|name|id)"
Row = tuple[int, list[str]]


def _is_image(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES)


def _unquoted(cell: str) -> str:
    """Without the mark that keeps a spreadsheet from running it."""
    return cell[1:].strip() if re.match("'[=+@-]", cell) else cell.strip()


def _rows(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [_unquoted(cell) for cell in cells]) for cells in reader)
    return [(line, cells) for line, cells in rows if any(cells)]


def _table(path: Path) -> tuple[list[str], list[Row], int]:
    """The header, the rows below it, and the column of the files."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        text = path.read_text(encoding="utf-8-sig")
        # The right separator is the one that sets file names apart in most rows.
        delimiter = max(
            "\t;|,",
            key=lambda d: sum(
                len(c) > 1 and any(map(_is_image, c)) for _, c in _rows(text[:50_000], d)
            ),
        )
        rows = _rows(text, delimiter)
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{path} cannot be read; save it as CSV in UTF-8 ({error})") from None
    listed = (
        i for i, (_, cells) in enumerate(rows) if len(cells) > 1 and any(map(_is_image, cells))
    )
    start = next(listed, None)
    if start is None:
        raise InputError(f"{path} has no row with an image file's name, such as a.png, and a label")
    first = rows[start][1]
    file_column = next(index for index, cell in enumerate(first) if _is_image(cell))
    for line, cells in rows[:start]:
        cell = cells[file_column] if len(cells) == len(first) else ""
        if re.fullmatch(r"[\w\-./\\]+(/[\w-]+|\.[A-Za-z]\w{1,4})", cell) and not re.match(
            r"file\.|image\.", cell
        ):
            raise InputError(f"{path}, line {line}: '{cell}' is no image file of a known format")
    return _header(rows[:start], len(first), file_column, path), rows[start:], file_column


def _header(above: list[Row], width: int, file_column: int, path: Path) -> list[str]:
    """Among titles, notes and units, the row that names the columns."""
    wide = [row for row in above if sum(map(bool, row[1])) > 1 and len(row[1]) > file_column]
    named = [row for row in wide if re.search(FILE_TITLE, row[1][file_column], re.I)]
    likely = named if len(named) == 1 else wide
    if len(likely) > 1:
        raise InputError(
            f"{path}: lines {likely[0][0]} and {likely[-1][0]} could both be the header; keep one"
        )
    return likely[0][1] if likely else [str(index + 1) for index in range(width)]


def list_table(path: Path, wanted: Sequence[str] | None) -> Listing:
    header, rows, file_column = _table(path)
    # A column with no title is a spreadsheet's margin or a data frame's index.
    titles = {index: title for index, title in enumerate(header) if title and index != file_column}
    if len({title.lower() for title in titles.values()}) < len(titles):
        raise InputError(f"{path}: two columns have the same title: {header}")
    rows = [(line, cells) for line, cells in rows if cells != header]
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {line}: more cells than the {len(header)} columns")
        cells.extend([""] * (len(header) - len(cells)))
    columns = {title: [cells[index] for _, cells in rows] for index, title in titles.items()}

    splits = ["train"] * len(rows)
    for title in [title for title in columns if title.lower() in SPLIT_COLUMNS]:
        if not any(map(split_name, columns[title])):
            continue
        for index, cell in enumerate(columns.pop(title)):
            if not (split := split_name(cell)):
                raise InputError(
                    f"{path}, line {rows[index][0]}: '{cell}' is not train, val or test"
                )
            splits[index] = split

    paths = [str(path.parent / cells[file_column].replace("\\", "/")) for _, cells in rows]
    for (line, cells), file in zip(rows, paths, strict=True):
        if not Path(file).is_file():
            raise InputError(f"{path}, line {line}: there is no file '{cells[file_column]}'")
    chosen = choose(columns, wanted, str(path))
    for title, column in chosen.items():
        _check_labels(
            title, [(line, cell) for (line, _), cell in zip(rows, column, strict=True)], path
        )
    return Listing(paths, chosen, splits)


def _check_labels(title: str, cells: list[tuple[int, str]], path: Path) -> None:
    spellings: dict[str, str] = {}
    for line, cell in cells:
        if not cell:
            raise InputError(f"{path}, line {line}: '{title}' is empty")
        other = spellings.setdefault(cell.lower(), cell)
        # `A` and `a` are two letters; `Cat` and `cat` may be one class or two.
        if other != cell and len(cell) > 1 and cell.lower() not in ("true", "false"):
            raise InputError(f"{path}, line {line}: '{cell}' is also written '{other}'. Pick one.")
