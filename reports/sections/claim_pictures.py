"""Each claim's picture. A drawing function saves it and returns how to read it."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from matplotlib.patches import Rectangle

from ...analysis.compare.entries import Entry
from ...core.data.dataset import Pixels
from ...core.data.info import DataInfo
from ...core.store.study import Study
from ..render.canvas import FAINT, Canvas, as_figure, canvas, ramp, show_grid, styled, tick_labels
from ..render.grids import GRIDS, SCATTER, draw_scatter, grid_panels
from ..view import gallery_of

FIRST = "The first seed is shown. "
ROWS = {
    "centres": (
        "Each column decodes the mean code of one class: its own, or one borrowed from the next "
        "seed's run."
    ),
    "modes": (
        "Each column asks for one class. Each of two z is decoded in eval mode, in training mode, "
        "and in training mode again within another batch. A batch has one class, so batch norm in "
        "training mode subtracts what the label adds."
    ),
}
RELATIVE = {"class_fid": "real_class_fid", "label_accuracy": "judge_accuracy"}


def picture_path(study: Study, claim: str) -> Path:
    return study.path / "figures" / f"claim-{claim}.png"


def _save(drawn: Canvas, study: Study, claim: str, reading: str) -> str:
    figure = as_figure(drawn, "", "", reading, ())
    study.outputs().write(picture_path(study, claim), figure.png)
    return figure.reading


@styled()
def draw_stored(study: Study, claim: str, arms: Mapping[str, Entry], name: str) -> str | None:
    if not arms:
        return None
    data = next(iter(arms.values())).config.data
    panels = [(arm, gallery_of(entry)) for arm, entry in arms.items()]
    if name != "scatter":
        return _save(grid_panels(panels, name, data), study, claim, FIRST + GRIDS[name][1])
    drawn, all_axes = canvas(len(panels), 3.0)
    for axes, (arm, gallery) in zip(all_axes, panels, strict=True):
        draw_scatter(axes, gallery, data, arm)
    return _save(drawn, study, claim, FIRST + SCATTER)


@styled()
def draw_rows(
    study: Study,
    claim: str,
    name: str,
    grids: Mapping[str, tuple[Pixels, list[str]]],
    data: DataInfo,
) -> str | None:
    if not grids:
        return None
    drawn, all_axes = canvas(len(grids), 2.3)
    for axes, (arm, (grid, rows)) in zip(all_axes, grids.items(), strict=True):
        show_grid(axes, grid, arm, data.attributes[0].classes, rows, 108 // len(grids))
    return _save(drawn, study, claim, FIRST + ROWS[name])


@styled()
def draw_by_class(study: Study, claim: str, entries: list[Entry]) -> str | None:
    rows = [
        row
        for e in entries
        if e.measured
        for row in e.measured.per_class
        if row["attribute"] == e.config.data.attributes[0].name and "note" not in row
    ]
    if not rows:
        return None
    table = pd.DataFrame(rows).set_index("class")
    ratios = pd.DataFrame({name: table[name] / table[real] for name, real in RELATIVE.items()})
    order = list(ratios["class_fid"].groupby("class").mean().sort_values().index)
    drawn, all_axes = canvas(len(RELATIVE), 2.9)
    for axes, name in zip(all_axes, RELATIVE, strict=True):
        axes.plot(ratios.index.map(order.index), ratios[name], ".", color=ramp(3)[1])
        axes.axhline(1, color=FAINT, linestyle=":")
        tick_labels(axes, order, 50)
        axes.set(title=name, ylabel="times that of real images")
    reading = (
        "Dots are seeds, and the dotted line is real images. Classes run from the best relative "
        "class_fid to the worst."
    )
    return _save(drawn, study, claim, reading)


@styled()
def draw_shapes(
    study: Study, claim: str, attempts: Mapping[str, Mapping[str, tuple[int, ...]]]
) -> str:
    drawn, all_axes = canvas(len(attempts), 2.2)
    tallest = max(shape[0] for shapes in attempts.values() for shape in shapes.values())
    widest = max((*shape, 1)[1] for shapes in attempts.values() for shape in shapes.values())
    for axes, (title, shapes) in zip(all_axes, attempts.items(), strict=True):
        for position, (rows, columns, *_) in enumerate((*shape, 1) for shape in shapes.values()):
            width = 0.8 * columns / widest
            axes.add_patch(Rectangle((position - width / 2, 0), width, rows, color=ramp(3)[1]))
        axes.set_xticks(range(len(shapes)), [f"{name}\n{shape}" for name, shape in shapes.items()])
        axes.set(title=title, ylabel="rows", xlim=(-0.6, 2.6), ylim=(0, tallest))
    return _save(drawn, study, claim, "The tensors, with their widths to scale.")
