"""Hugging Face's forms: parquet files, and rows that are dictionaries."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from ...errors import InputError
from ..labelled import Labelled, named
from ..pixels import Size, as_bytes_if_whole, check_size, to_pixels
from .columns import sort_columns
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
    titled = [title for title in encoded or row if title.lower() in IMAGE_TITLES]
    if len(found := encoded if len(encoded) == 1 else titled) != 1:
        raise refusal(
            Path(where), f"has the columns {', '.join(row)}, and not one that holds the images"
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
    if (first := next(stream, None)) is None:
        raise InputError(f"{where} has no rows")
    image = _image_column(first, where)
    plain = [
        k
        for k, cell in first.items()
        if k != image
        and (cell is None or np.ndim(cell) == 0)
        and not _is_encoded(cell)
        and not isinstance(cell, Mapping)
    ]
    kept = [title for title in plain if wanted or not names or title in names]
    cells: dict[str, list[Any]] = {title: [] for title in kept}

    def images() -> Iterator[Any]:
        for row in itertools.chain([first], stream):
            for title, column in cells.items():
                column.append(cell.item() if hasattr(cell := row[title], "item") else cell)
            yield row[image]

    if _is_encoded(first[image]):
        pixels = read_pictures((_picture(cell, where) for cell in images()), count, size, where)
    else:
        check_size(count * np.size(first[image]), where)
        pixels = to_pixels(
            [stacked((as_bytes_if_whole(np.asarray(cell)) for cell in images()), where)],
            size,
            where,
        )
    table = pd.DataFrame(cells, index=range(1, count + 1), dtype=object)
    secret = (table[[title for title in kept if title in names]] == -1).any(axis=1).to_numpy()
    table, pixels = table[~secret], pixels[~secret] if secret.any() else pixels
    for title in (title for title in kept if title in names and len(table)):
        table[title] = named(np.array(table[title].tolist()), names[title], where)
    labels, splits, notes = sort_columns(table.fillna("").astype(str), wanted, where)
    notes += [
        f"{secret.sum():,} images in {Path(where).name} have no label, and are left out."
    ] * bool(secret.any())
    if skipped := [title for title in first if title not in (image, *kept)]:
        notes.append(f"These columns are no labels, and are skipped: {', '.join(skipped)}.")
    return Labelled(pixels, labels, splits, notes)


def stacked(arrays: Iterable[Any], where: str) -> Any:
    try:
        return np.stack(list(arrays))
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
