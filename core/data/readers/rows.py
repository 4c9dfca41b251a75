"""Hugging Face's forms: parquet files, and rows that are dictionaries."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from ...errors import InputError
from ...values import word
from ..labelled import Labelled, named
from ..pixels import Size, as_bytes_if_whole, check_size, to_pixels
from .arrays import as_numpy
from .columns import SPLIT, sort_columns
from .conversion import refusal
from .pictures import Picture, read_pictures

IMAGE_TITLES = ("image", "img", "images", "pixel_values", "x")
Names = Mapping[str, Sequence[str]]  # the classes of each column that numbers them


def _is_encoded(cell: Any) -> bool:
    return isinstance(cell, Image.Image | bytes) or (isinstance(cell, Mapping) and "bytes" in cell)


def _picture(cell: Any, where: str) -> Picture:
    found = cell.get("bytes") if isinstance(cell, Mapping) else cell
    if not isinstance(found, Image.Image | bytes):
        raise InputError(f"{where}: a row has no image, or only its path")
    return found


def _image_column(row: Mapping[str, Any], where: str) -> str:
    encoded = [title for title, cell in row.items() if _is_encoded(cell)]
    titled = [title for title in encoded or row if str(title).lower() in IMAGE_TITLES]
    found = encoded if len(encoded) == 1 else titled
    if len(found) != 1:
        raise refusal(
            Path(where),
            f"has the columns {', '.join(map(str, row))}, and not one that holds the images",
        )
    return found[0]


def from_rows(
    rows: Iterable[Mapping[str, Any]],
    count: int,
    names: Names,
    size: Size,
    wanted: Sequence[str] | None,
    where: str,
) -> Labelled:
    """Rows whose label is -1, as in a test split that is kept secret, are left out."""
    stream = iter(rows)
    first = next(stream, None)
    if first is None:
        raise InputError(f"{where} has no rows")
    image = _image_column(first, where)
    plain = [k for k, cell in first.items() if k != image and _is_single(cell)]
    # Beside declared classes, other columns are captions and the like.
    kept = [
        k
        for k in plain
        if wanted or not names or k in names or re.fullmatch(f"label|{SPLIT}", word(str(k)))
    ]
    cells: dict[str, list[Any]] = {title: [] for title in kept}

    def images() -> Iterator[Any]:
        for number, row in enumerate(itertools.chain([first], stream), 1):
            if row.get(image) is None:
                raise InputError(f"{where}: row {number} has no image")
            for title, column in cells.items():
                cell: Any = row.get(title)
                column.append(cell.item() if hasattr(cell, "item") and _is_single(cell) else cell)
            yield row[image]

    raw = _is_encoded(first[image])
    if raw:
        decoded = read_pictures((_picture(cell, where) for cell in images()), count, size, where)
        pixels = np.moveaxis(decoded, -1, 1)
    else:
        check_size(count * as_numpy(first[image], where).size, where)
        pixels = to_pixels(
            [stacked((_compact(as_numpy(cell, where)) for cell in images()), where)], size, where
        )
    table = pd.DataFrame(cells, index=range(1, count + 1), dtype=object).rename(columns=str)
    declared = [title for title in kept if title in names]
    secret = (table[declared] == -1).any(axis=1)
    for title in declared:
        known = ~secret & table[title].notna()
        labels: Any = (
            named(np.array(table[title][known].tolist()), names[title], where)
            if known.any()
            else []
        )
        table[title] = pd.Series(labels, table.index[known], object)
    columns, splits, notes = sort_columns(
        table.fillna("").astype(str), wanted, where, unlabelled=secret, typed=False
    )
    skipped = [str(title) for title in first if title not in (image, *kept)]
    if skipped:
        notes.append(f"These columns are no labels, and are skipped: {', '.join(skipped)}.")
    return Labelled(pixels, columns, splits, notes, raw=raw, orders=[names[t] for t in declared])


def _is_single(cell: Any) -> bool:
    return cell is None or isinstance(cell, str | int | float) or getattr(cell, "ndim", None) == 0


def _compact(image: Any) -> Any:
    return as_bytes_if_whole(image) if image.dtype.kind in "iuf" else image


def stacked(arrays: Iterable[Any], where: str) -> Any:
    listed = list(arrays)
    try:
        return np.stack(listed)
    except ValueError:
        raise InputError(f"{where}: the images are not all of one shape") from None


def read_parquet(path: Path, size: Size, wanted: Sequence[str] | None) -> Labelled:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError(f"reading {path} needs pyarrow: pip install 'condlab[parquet]'") from None
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            about = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            features = about.get("info", {}).get("features", {})
            names = {
                k: f["names"] for k, f in features.items() if isinstance(f, dict) and "names" in f
            }
            rows = (row for batch in file.iter_batches(256) for row in batch.to_pylist())
            return from_rows(rows, file.metadata.num_rows, names, size, wanted, str(path))
    except (pyarrow.ArrowException, OSError, json.JSONDecodeError) as error:
        raise InputError(f"{path} cannot be read as parquet: {error}") from None
