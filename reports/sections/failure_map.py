"""The map of where a model leaks, works and collapses."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator

from matplotlib.colors import to_rgb, to_rgba
from matplotlib.patches import Rectangle

from ...analysis.compare.cells import Cell
from ...core.values import show
from ..render.blocks import Block, Figure, Group, Map, Text, Tile
from ..render.canvas import HEALTHY, STATES, as_figure, canvas, legible, state_of, tick_labels
from ..render.text import listed
from ..view import View, link_to

MARKS = {"label_leakage": "leaks", "posterior_collapse": "collapsed", "labels_permuted": "order"}
MARKS |= {"label_ignored": "ignored", "mode_collapse": "one mode", "memorisation": "copies"}
MARKS |= {"poor_samples": "poor", "weak_classes": "weak", "unstable_training": "unstable"}
MOST_COLUMNS, MOST_ROWS = 12, 12
GOOD = 0.6  # of the real images' quality, from which a tile may be wholly green


def _axes(view: View) -> tuple[str | None, list[str]]:
    """The factor across, and those down the side. A variant's name needs a row."""
    sizes = {name: len(view.experiment.levels[name]) for name in view.factors}
    across = next((n for n, size in sizes.items() if size <= MOST_COLUMNS and n != "variant"), None)
    down: list[str] = []
    for name in (name for name in sizes if name != across):
        down += [name] * (math.prod(sizes[one] for one in (*down, name)) <= MOST_ROWS)
    return across, down[:3]


def _tile(view: View, cell: Cell, highest: float) -> Tile:
    states = Counter(
        e.outcome.status if e.lost else state_of(e) for e in cell.entries if e.ended or e.lost
    )
    seeds, quality = states.total(), cell.mean(view.experiment.headline)
    del states[HEALTHY]
    near = Counter("borderline" for entry in cell.measured if entry.borderline)
    states = states or near
    state, count = states.most_common(1)[0] if states else ("", 0)
    words = MARKS.get(state, state) + f" {count}/{seeds}" * (0 < count < seeds)
    return Tile(
        shown=f"{quality:.2f}" if math.isfinite(quality) else "–",
        shade=quality / highest if math.isfinite(quality) else 0,
        state=state if state in MARKS or not state else "lost",
        words=words,
        link=link_to(cell),
        title=cell.label,
        chosen=cell is view.experiment.recommended,
    )


def failure_map(view: View) -> Iterator[Block]:
    """Factors that do not fit are held where the recommended setting has them."""
    experiment, (across, down) = view.experiment, _axes(view)
    if experiment.adaptive or not (across or down):
        return
    own = {name: level for name, level in view.featured.levels.items() if level is not None}
    held, columns = experiment.baseline | own, experiment.levels[across] if across else [""]
    rows = {
        levels: [
            experiment.at(held | dict(zip(down, levels, strict=True)) | {across or "": c})
            for c in columns
        ]
        for levels in itertools.product(*(experiment.levels[name] for name in down))
    }
    cells = [cell for row in rows.values() for cell in row if cell]
    real = next(e.measured.real for e in view.measured if e.measured).get(experiment.headline, 1)
    # So that the best of several useless settings is not painted as a good one.
    highest = max(
        [GOOD * real or 1, *(v for cell in cells if (v := cell.mean(experiment.headline)) > 0)]
    )
    tiles = [
        (list(map(show, levels)), [_tile(view, c, highest) if c else None for c in row])
        for levels, row in rows.items()
    ]
    block = Map(across or experiment.headline, list(map(show, columns)), down, tiles)
    others = [f"{name}={show(held[name])}" for name in view.factors if name not in (across, *down)]
    reading = (
        f"Each tile has a setting's {experiment.headline}, and greener is better."
        + " The framed one is recommended." * bool(experiment.recommended)
        + " A fraction counts the seeds that fail."
        * any("/" in t.words for _, row in tiles for t in row if t)
        + f" All have {listed(others, most=12)}." * bool(others)
    )
    yield Group("html", [block, Text(reading, small=True)])
    yield Group("markdown", [_as_figure(view, block, reading, cells)])


def _as_figure(view: View, block: Map, reading: str, cells: list[Cell]) -> Figure:
    drawn, (axes,) = canvas(1, 0.7 + 0.45 * len(block.rows))
    for row, (_, tiles) in enumerate(block.rows):
        for column, tile in ((c, tile) for c, tile in enumerate(tiles) if tile):
            fill = to_rgba(STATES[HEALTHY][0], 0.05 + 0.65 * tile.shade)
            edge = "black" if tile.chosen else "none"
            axes.add_patch(
                Rectangle(
                    (column - 0.48, row - 0.45),
                    0.96,
                    0.9,
                    facecolor=fill,
                    edgecolor=edge,
                    linewidth=1.5,
                )
            )
            axes.text(column, row - 0.17 * bool(tile.words), tile.shown, ha="center", va="center")
            colour = STATES.get(tile.state, STATES["diverged"])[0]
            pale = [0.65 + 0.35 * part for part in to_rgb(colour)]  # opaque, or green would tint it
            axes.text(
                column,
                row + 0.2,
                tile.words,
                ha="center",
                va="center",
                bbox={"boxstyle": "round,pad=0.15", "fc": pale, "ec": "none"},
                fontsize=8,
            )
    tick_labels(axes, block.columns, 100)
    axes.set_yticks(
        range(len(block.rows)), legible(axes, (", ".join(names) for names, _ in block.rows), 36)
    )
    axes.set(xlim=(-0.5, len(block.columns) - 0.5), ylim=(len(block.rows) - 0.5, -0.5))
    axes.set(xlabel=block.across, ylabel=", ".join(block.down))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    entries = (entry for cell in cells for entry in cell.entries)
    return as_figure(
        drawn, f"{view.slug}-map", f"Map of failures {view.epochs}", reading, entries, pdf=True
    )
