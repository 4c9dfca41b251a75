"""A model's samples, and their quality beside that of real images."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from PIL import Image

from ...core.data.info import DataInfo
from ...core.data.sheets import encode, sheet
from ...core.store.measurements import Measurements
from ..render.blocks import Bar, Bars, Block, SampleSheet, Text

ROWS, CLASSES, WIDTH = 4, 10, 580
EXPLAINED = {
    "quality": "The bars are quality, from 0 to 1. Blur, repeats and wrong classes lower it.",
    "coverage": "The bars are coverage, the share of real images that have a sample nearby.",
}


def samples_of(
    gallery: Mapping[str, Any], data: DataInfo, name: str, rows: int = ROWS
) -> SampleSheet:
    grid = gallery["samples"][:, :CLASSES]
    picture = sheet(grid[: max(2, min(rows, round(rows * grid.shape[1] / CLASSES)))])
    times = max(1, WIDTH // picture.width)  # Markdown shows it at its own size
    picture = picture.resize(
        (times * picture.width, times * picture.height), Image.Resampling.NEAREST
    )
    return SampleSheet(name, encode(picture, "png"), list(data.attributes[0].classes[:CLASSES]))


def quality_beside_real(value: float, record: Measurements, name: str) -> Iterator[Block]:
    real = record.real.get(name)
    if math.isfinite(value) and real is not None:
        rows = [
            Bar("These samples", value, f"{value:.2f}"),
            Bar("Real images", real, f"{real:.2f}", kind="neutral"),
        ]
        yield Bars(rows, 0, 1)
        yield Text(EXPLAINED[name], small=True)
