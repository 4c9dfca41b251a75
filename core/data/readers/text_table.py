"""A table as people save it: with any usual separator, and titles or notes above its header."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import InputError
from .pictures import is_image

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")
HEAD_LINES, HEAD_SIZE = 200, 4_000_000
Row = tuple[int, list[str]]  # with its line


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, csv.Error, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be read; save it as CSV in UTF-8 ({error})") from None
    except pd.errors.ParserError as error:
        line = re.search(r"Expected .* in (line \d+)", str(error))
        cause = f"{line[1]}: more cells than there are columns" if line else str(error).strip()
        raise InputError(f"{path}, {cause}") from None


class TextTable:
    """Its first rows say where the table starts. pandas then reads it from there."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with _readable(path), self._open() as file:
            lines = file.read(HEAD_SIZE).split("\n", HEAD_LINES)
            self._lines = lines if len(lines) <= HEAD_LINES and not file.read(1) else lines[:-1]
            self.separator = max("\t;|, ", key=self._fit)
            self.head = self.rows(self.separator)

    def _open(self) -> Any:
        packed = self.path.suffix.lower() == ".gz"
        return (gzip.open if packed else open)(self.path, "rt", encoding="utf-8-sig")

    def rows(self, separator: str) -> list[Row]:
        lines = map(str.strip, self._lines) if separator == " " else self._lines
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        found, line = [], 1
        for cells in reader:
            found += (
                [(line, [cell.strip() for cell in cells])] if any(map(str.strip, cells)) else []
            )
            line = reader.line_num + 1  # a quoted cell may hold line breaks
        return found

    def _fit(self, separator: str) -> tuple[int, bool]:
        """The right one sets file names apart, or else gives most rows the same width."""
        if separator not in "".join(self._lines):
            return 0, False
        rows = [cells for _, cells in self.rows(separator)]
        widths = Counter(len(cells) for cells in rows if cells[1:])
        even = 2 * max(widths.values(), default=0) > len(rows)
        return sum(any(map(is_image, cells)) for cells in rows if cells[1:]), even

    def chunks(self, start: int, width: int, **options: Any) -> Iterator[pd.DataFrame]:
        """The rows from line `start` on that are not empty. Columns are numbered, rows by line."""
        separator = r"\s+" if self.separator == " " else self.separator
        with _readable(self.path), self._open() as file:
            for _ in range(start - 1):
                file.readline()
            for chunk in pd.read_csv(
                file,
                sep=separator,
                header=None,
                names=range(width + 1),  # one more, for a separator at the end of a line
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                chunksize=max(100, 4_000_000 // width),
                low_memory=False,
                **options,
            ):
                chunk.index += start
                too_long = chunk.index[chunk[width].notna()]
                if len(too_long):
                    line = too_long[0]
                    raise InputError(
                        f"{self.path}, line {line}: more cells than the {width} columns"
                    )
                yield chunk.drop(columns=width).dropna(how="all")


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Without spaces around a cell, or the mark that keeps a spreadsheet from running it."""
    return frame.fillna("").apply(
        lambda cells: cells.astype(str).str.strip().str.replace(r"^'(?=[=+@-])", "", regex=True)
    )
