"""Some training images of each class, to show how a dataset was read."""

import numpy as np

from ..core.data.dataset import Data, rows_by_class
from ..core.data.sheets import GAP
from .render.blocks import Figure
from .render.canvas import WIDTH, as_figure, canvas, show_grid, styled

ROWS, ACROSS, MOST_CLASSES = 6, 20, 100


@styled()
def contact_sheet(data: Data) -> Figure:
    classes = data.attributes[0].classes[:MOST_CLASSES]
    grid = np.full((ROWS, len(classes), *data.info.shape), GAP, np.uint8)
    for column, rows in enumerate(rows_by_class(data.train.labels[:, 0], 0)[:MOST_CLASSES]):
        grid[: len(rows), column] = data.train.images[rows[:ROWS]]
    starts = range(0, len(classes), ACROSS)
    drawn, panels = canvas(len(starts), min(WIDTH * ROWS / min(len(classes), ACROSS), 5) + 0.9, 1)
    for axes, start in zip(panels, starts, strict=True):
        show_grid(
            axes, grid[:, start : start + ACROSS], "", classes[start : start + ACROSS], room=80
        )
    reading = "Each column has training images of one class."
    reading += (
        f" These are the first {MOST_CLASSES}." if classes != data.attributes[0].classes else ""
    )
    return as_figure(drawn, "sheet", data.name, reading, ())
