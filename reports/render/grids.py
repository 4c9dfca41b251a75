"""Figures made of a run's stored images."""

from collections.abc import Iterator, Mapping, Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ...analysis.compare.axis import MOST_SHOWN
from ...analysis.compare.entries import Entry
from ...core.data.info import DataInfo
from ..view import View, gallery_of
from .blocks import Block, Figure, Text
from .canvas import (
    CLASS_COLOURS,
    PAGE,
    WIDTH,
    Canvas,
    as_figure,
    canvas,
    fitting,
    page_width,
    short,
    show_grid,
)
from .text import rounded

Gallery = Mapping[str, Any]
TITLE_WIDTH = 34
SCATTER = (
    "The sampled z of test images, along the two directions that best separate the classes of the "
    "training images. In a working CVAE the classes overlap."
)
WITHHELD = (
    "Pictures that show your own images are not sent to W&B, so they are missing here. For the "
    "same reason, a sample that may be a copy of one is grey."
)
GRIDS = {
    "samples": (
        "Samples beside the class means",
        "The top row is each class's mean training image. Below it, z is drawn from the prior and "
        "the column's class is asked for. A model that ignores z repeats one row.",
    ),
    "fixed_z": (
        "One z under every label",
        "Each row is one z. A working model changes the class along a row and keeps the style; a "
        "leaking one keeps the class, or shows none where the prior misses the encoded images.",
    ),
    "swap": (
        "The label-swap test",
        "A real test image (left) is encoded with its own label, then decoded with each label in "
        "turn. Where the label has leaked, the row keeps the original class.",
    ),
}


def draw_grid(
    axes: Axes, gallery: Gallery, name: str, data: DataInfo, title: str, room: int = 36
) -> None:
    grid, classes, rows = gallery[name], list(data.attributes[0].classes), []
    if name == "samples" and "class_means" in gallery:
        grid, rows = np.concatenate([gallery["class_means"], grid]), ["mean"]
    show_grid(
        axes,
        grid,
        title,
        ["real", *classes] if name == "swap" else classes,
        rows,
        room + 24 * (name == "swap"),
    )


def grid_panels(
    panels: Sequence[tuple[str, Gallery]], name: str, data: DataInfo, margin: float = 0
) -> Canvas:
    """`margin` is more height for each row of panels, in inches."""
    rows, width, _, high, wide = panels[0][1][name].shape
    across = width * wide / high
    columns = 1 if max(across, width) > 22 else 2 if len(panels) in (2, 4) or across > 12 else 3
    columns = min(columns, len(panels))
    labels = 0.55 if max(map(len, data.attributes[0].classes)) <= 2 else 1.1
    filled = 0.92 * (rows + 1) if name == "samples" else rows  # the row of means has a label
    if page_width() < WIDTH:  # panels stand below each other, so each gets fewer rows
        room = PAGE / -(-len(panels) // fitting(columns)) - labels - margin
        kept = int(
            np.clip(room * across * fitting(columns) / page_width() - (filled - rows), 2, rows)
        )
        panels = [(title, {**gallery, name: gallery[name][:kept]}) for title, gallery in panels]
        filled -= rows - kept
    height = min(page_width() / fitting(columns) * filled / across, 3.4) + labels
    drawn, all_axes = canvas(len(panels), height + margin, columns, rigid=True)
    for axes, (title, gallery) in zip(all_axes, panels, strict=True):
        draw_grid(axes, gallery, name, data, title, 108 // columns)
    return drawn


def run_panels(runs: Sequence[tuple[str, Entry]], name: str, metrics: Sequence[str]) -> Canvas:
    """A grid for each titled run, with its own measurements below it."""
    panels = [(fill(title, TITLE_WIDTH, max_lines=3), gallery_of(entry)) for title, entry in runs]
    third_line = any(title.count("\n") > 1 for title, _ in panels)
    drawn = grid_panels(panels, name, runs[0][1].config.data, margin=0.3 + 0.25 * third_line)
    for axes, (_, entry) in zip(drawn.axes, runs, strict=True):
        axes.set_xlabel(", ".join(f"{m} {rounded(entry.metrics.get(m))}" for m in metrics))
    return drawn


def best_samples(view: View) -> Iterator[Figure]:
    ranked = view.experiment.ranked
    cells = ranked[: MOST_SHOWN if len(ranked) > 2 * MOST_SHOWN else 3]
    if set(cells) <= set(view.axis.shown):
        return
    titles = [view.featured_title, *(cell.changes_from(cells[0]) for cell in cells[1:])]
    named = ", each named by how it differs"
    if view.experiment.adaptive or max(map(len, titles)) > 2 * TITLE_WIDTH - 15:
        titles[1:], named = [f"run {cell.measured[0].run.id}" for cell in cells[1:]], ""
    runs = [(f"{i + 1}. {titles[i]}", cell.measured[0]) for i, cell in enumerate(cells)]
    reading = (
        f"Samples of {cells[0].label}, then of the next best{named}. The top row is each class's "
        "mean training image. Pictures and numbers are of the first seed."
    )
    yield as_figure(
        run_panels(runs, "samples", (view.experiment.headline, view.spread)),
        f"{view.slug}-best",
        f"The best settings by {view.experiment.objectives[0].name}",
        reading,
        (entry for _, entry in runs),
    )


def side_by_side(view: View, name: str) -> Block:
    firsts: list[Entry] = [cell.measured[0] for cell in view.axis.shown]
    if not all(name in gallery_of(entry) for entry in firsts):
        return Text(WITHHELD)
    panels = [
        (short(view.name(c), 36), gallery_of(e))
        for c, e in zip(view.axis.shown, firsts, strict=True)
    ]
    title, reading = GRIDS[name]
    reading += f" The first seed is shown.{view.held_on_line}"
    return as_figure(
        grid_panels(panels, name, view.experiment.data),
        f"{view.slug}-{name}",
        title,
        reading,
        firsts,
        pdf=True,
    )


def marks(data: DataInfo) -> list[str]:
    """What stands for each class in a scatter: its name if that is short, else its number."""
    classes = data.attributes[0].classes
    return (
        list(classes)
        if max(map(len, classes)) <= 2 and "".join(classes).isascii()
        else [str(i) for i in range(len(classes))]
    )


def draw_scatter(axes: Axes, gallery: Gallery, data: DataInfo, title: str) -> None:
    points, signs = gallery["scatter"], marks(data)
    for (x, y), index in zip(points, gallery["scatter_labels"], strict=True):
        colour = CLASS_COLOURS[index % len(CLASS_COLOURS)]
        axes.text(
            x, y, signs[index], color=colour, fontsize=7, ha="center", va="center", in_layout=False
        )
    axes.update_datalim(points)
    axes.autoscale_view()
    axes.set(title=title, xlabel="first direction", ylabel="second direction")
