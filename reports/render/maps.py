"""A table of shaded tiles as a figure. The HTML page shows the same table as text."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle

from .blocks import Map
from .canvas import STATES, Canvas, legible, tick_labels

PURPLE = "#9B7FC4"


def draw_map(axes: Axes, block: Map, colour: str = PURPLE, room: int = 100) -> None:
    """`room` is its width in letters. Numbers that would not fit are left to the shades."""
    assert isinstance(axes.figure, Canvas)
    shades = [
        [tile.shade if tile and tile.shown else np.nan for tile in row] for _, row in block.rows
    ]
    colours = LinearSegmentedColormap.from_list("", ["#F7F7F7", colour]).with_extremes(bad="white")
    edges = (np.arange(count + 1) - 0.5 for count in np.shape(shades)[::-1])
    mesh = axes.pcolormesh(*edges, shades, cmap=colours, vmin=0, vmax=1, edgecolors="white", lw=1)
    tiles = [
        (x, y, tile) for y, (_, row) in enumerate(block.rows) for x, tile in enumerate(row) if tile
    ]
    letters = len(block.columns) * max((len(tile.shown) for *_, tile in tiles), default=0)
    fits = letters <= room * axes.figure.room
    if not fits:
        axes.figure.colorbar(mesh, ax=axes)
    narrow = min(1.0, len(block.columns) / 8)  # a wide tile keeps the gaps of an ordinary one
    for x, y, tile in tiles:
        look = {"va": "center", "fontsize": 9 if axes.figure.room >= 1 else 7.5, "in_layout": False}
        if fits and tile.shown:
            axes.text(x, y - 0.2 * bool(tile.words), tile.shown, look, ha="center")
        if tile.words and tile.state in STATES:
            fraction = tile.words.partition("/")[1] and tile.words.split()[-1]
            axes.plot(
                x - 0.25 * narrow * bool(fraction),
                y + 0.23,
                STATES[tile.state][1],
                color=STATES[tile.state][0],
            )
            axes.text(x - 0.08 * narrow, y + 0.25, fraction, look | {"fontsize": 6.5})
        elif tile.words:
            axes.text(x, y + 0.25, tile.words, look | {"fontsize": 6.5}, ha="center")
        if tile.chosen:
            half = 0.5 - 0.02 * narrow
            frame = Rectangle((x - half, y - 0.46), 2 * half, 0.92, fill=False, linewidth=1.2)
            axes.add_patch(frame)
    tick_labels(axes, block.columns, room)
    axes.set_yticks(range(len(shades)), legible(axes, (", ".join(n) for n, _ in block.rows), 36))
    axes.set(xlabel=block.across, ylabel=", ".join(block.down), ylim=(len(shades) - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
