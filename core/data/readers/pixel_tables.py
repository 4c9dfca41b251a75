"""A table with a row for each image and a column for each pixel, as Kaggle has them."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...errors import InputError
from ..labelled import Labelled
from ..pixels import Size, as_bytes_if_whole, check_size, to_pixels
from .columns import sort_columns
from .conversion import refusal
from .pictures import is_image
from .text_table import TextTable, as_text

FEWEST_PIXELS = 25
PIXEL_TITLE = r"(pixel|pix|px|p|x|v|f|feature|col)?[_ .]?\d+([_x,]\d+)?"
NUMBER = re.compile(r"-?\d*[.,]?\d+([eE][-+]?\d+)?")


def _first_row(table: TextTable) -> int | None:
    for index, (_, cells) in enumerate(table.head):
        numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
        counting = (
            numbers[1:]
            and numbers[0] in "01"
            and numbers == [str(int(numbers[0]) + i) for i in range(len(numbers))]
        )
        if len(numbers) >= FEWEST_PIXELS and not counting:
            return index
    return None


def refuse_packed_pixels(table: TextTable) -> None:
    """As in FER-2013, where one cell has a whole image."""
    for separator in ",;\t":
        header, *rows = [cells for _, cells in table.rows(separator)[:2]] or [[]]
        for title, cell in zip(header, rows[0], strict=False) if rows and header[1:] else ():
            numbers = cell.split()
            if len(numbers) >= FEWEST_PIXELS and all(map(NUMBER.fullmatch, numbers)):
                loader = (
                    f"import pandas as pd; t = pd.read_csv({str(table.path)!r}, sep={separator!r})"
                    f"\n  rows = np.array([cell.split() for cell in t.pop({title!r})], float)"
                    f"\n  images = rows.reshape(len(rows), {math.isqrt(len(numbers))}, -1)"
                    "\n  labels = t.iloc[:, 0].tolist()"
                )
                cause = f"has all the pixels of an image in one cell, under '{title}'"
                raise refusal(table.path, cause, loader)


def has_pixels(table: TextTable) -> bool:
    """A list of files may have forty columns of 0 and 1."""
    first = _first_row(table)
    if first is None or any(map(is_image, table.head[first][1])):
        return False
    titles = table.head[first - 1][1] if first else []
    untitled = len(titles) < FEWEST_PIXELS
    return (
        untitled or sum(bool(re.fullmatch(PIXEL_TITLE, t, re.I)) for t in titles) >= FEWEST_PIXELS
    )


def _titles(table: TextTable, first: int) -> list[str]:
    """With no header, the label is at whichever end looks like one."""
    rows = [cells[:-1] if not cells[-1] else cells for _, cells in table.head[first:]]
    header = table.head[first - 1][1] if first else []
    if len(header) >= FEWEST_PIXELS:
        return header
    titles = [f"pixel{index}" for index in range(len(rows[0]))]
    ends = [end for end in (0, -1) if not NUMBER.fullmatch(rows[0][end])]
    if not ends:
        chunks = table.chunks(table.head[first][0], len(titles))
        both = pd.concat(chunk.iloc[:, [0, -1]] for chunk in chunks)
        ends = [end for end in (0, -1) if both.iloc[:, end].nunique() > 1]
    if len(ends) != 1:
        raise InputError(
            f"{table.path}: the label could be its first column or its last. Add a header, such as "
            "label,pixel0,pixel1 and so on."
        )
    titles[ends[0]] = "label"
    return titles


def read_pixel_table(table: TextTable, size: Size, wanted: Sequence[str] | None) -> Labelled:
    path, first = table.path, _first_row(table) or 0
    titles = _titles(table, first)
    pixels = [i for i, title in enumerate(titles) if re.fullmatch(PIXEL_TITLE, title, re.I)]
    pixels.sort(key=lambda i: [int(digits) for digits in re.findall(r"\d+", titles[i])])
    others = {i: title for i, title in enumerate(titles) if title and i not in set(pixels)}
    if math.isqrt(len(pixels)) ** 2 != len(pixels):
        loader = (
            f"import pandas as pd; t = pd.read_csv({str(path)!r}); labels = t.pop('label'); "
            "images = t.to_numpy().reshape(len(t), HEIGHT, WIDTH, -1)"
        )
        raise refusal(
            path, f"has {len(pixels)} pixels a row, which make no square grey image", loader
        )
    comma = table.separator != "," and any(
        "," in cell for _, row in table.head[first:] for cell in row if NUMBER.fullmatch(cell)
    )
    options = {"dtype": dict.fromkeys(others, str), "decimal": "," if comma else "."}
    images, rest = [], []
    for chunk in table.chunks(table.head[first][0], len(titles), **options):
        values = chunk[pixels]
        if len(values.select_dtypes("number").columns) < len(pixels):
            values = values.apply(pd.to_numeric, errors="coerce")
        numbers = values.to_numpy(np.float32)
        lines = chunk.index[np.isnan(numbers).any(1)]
        if len(lines):
            raise InputError(f"{path}, line {lines[0]}: a pixel is missing, or is no number")
        images.append(as_bytes_if_whole(numbers))
        rest.append(as_text(chunk[list(others)]))
        check_size(sum(part.size for part in images), str(path))
    labels, splits, notes = sort_columns(pd.concat(rest).rename(columns=others), wanted, str(path))
    whole = np.concatenate(images)
    del images
    return Labelled(to_pixels([whole], size, str(path)), labels, splits, notes)
