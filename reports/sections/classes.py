"""The section on single classes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ...analysis.compare.classes import confusion_of, error_rates, means_by_class
from ...core.data.info import Attribute
from ...core.store.measurements import Measurements
from ..render.blocks import Block, Group, Heading, Map, Text, Tile
from ..render.canvas import Canvas, as_figure, canvas, show_grid
from ..render.maps import draw_map
from ..render.text import listed
from ..view import View, gallery_of

MOST_CLASSES = 50  # in a heat map


def _percents(values: Any, rows: Iterable[str], columns: list[str], across: str) -> Map:
    tiles = [[Tile(f"{100 * v:.0f}", min(v, 1)) if v >= 0 else None for v in row] for row in values]
    return Map(
        across, columns, [""], [([name], row) for name, row in zip(rows, tiles, strict=True)]
    )


def mistaken(records: Iterable[Measurements], attribute: Attribute) -> str:
    counts = confusion_of(records, attribute)
    errors = error_rates(counts)
    if not errors.any():
        return f"The judge sees the {attribute.name} asked for in every sample."
    worst = int(errors.argmax())
    other = int(np.where(np.arange(len(counts)) == worst, -1, counts[worst]).argmax())
    return (
        f"By label accuracy, the weakest {attribute.name} is {attribute.classes[worst]}: "
        f"{errors[worst]:.1%} of its samples are mistaken, most often for "
        f"{attribute.classes[other]}."
    )


def closeup(
    records: list[Measurements], gallery: Mapping[str, Any], attribute: Attribute
) -> Canvas:
    """The confusion matrix, and the best and worst samples of each class."""
    names = list(attribute.classes[:MOST_CLASSES])
    counts = confusion_of(records, attribute)
    shares = (counts / counts.sum(1, keepdims=True).clip(1))[: len(names), : len(names)]
    drawn, (left, right) = canvas(2, 3.7) if len(names) <= 12 else canvas(2, 4.5, 1)
    mistakes = _percents(np.where(shares > 0.005, shares, -1), names, names, "")
    draw_map(left, mistakes, room=45 if len(names) <= 12 else 100)
    left.set(xlabel="the judge sees", ylabel="asked for", title="Confusion (%)")
    both = np.concatenate([gallery["best"], gallery["worst"]])
    rows = ["best"] * len(gallery["best"]) + ["worst"] * len(gallery["worst"])
    show_grid(right, both, "Best and worst samples", names, rows, 45 if len(names) <= 12 else 100)
    return drawn


CLOSEUP = (
    "Each row of the matrix is a class asked for, and what the judge saw in its samples. Best and "
    "worst go by the judge's confidence, among at most 100 samples of the class."
)


def per_class(view: View) -> Iterator[Block]:
    attributes, best = view.experiment.data.attributes, view.featured
    yield Heading("Per digit" if attributes[0].name == "digit" else "Per class", 3)
    for number, attribute in enumerate(attributes[:8]):
        yield from _heat_maps(
            view, attribute, f"{view.slug}-classes" + (f"-{number + 1}" if number else "")
        )
    records = [entry.measured for entry in best.measured if entry.measured]
    worst = int(np.argmax(error_rates(confusion_of(records, attributes[0]))))
    shown = max(
        best.measured,
        key=lambda e: error_rates(confusion_of(filter(None, [e.measured]), attributes[0]))[worst],
    )
    drawn = closeup(records, gallery_of(shown), attributes[0])
    wrong = (
        error_rates(confusion_of(records, attributes[0]))[worst]
        and worst < gallery_of(shown)["worst"].shape[1]
    )
    which = f", which gets {attributes[0].classes[worst]} wrong most often" if wrong else ""
    reading = (
        f"{CLOSEUP} The matrix pools the seeds. The pictures are of seed "
        f"{shown.settings['seed']}{which}."
    )
    yield as_figure(
        drawn, f"{view.slug}-confusion", f"Errors at {best.label}", reading, best.measured
    )


def _heat_maps(view: View, attribute: Attribute, name: str) -> Iterator[Block]:
    metric = view.experiment.headline
    own = means_by_class(view.featured, attribute, metric)
    small = list(own.index[own[metric].isna()])
    if small:
        yield Text(
            f"Too small to measure, so their samples are not scored: {listed(small, most=12)}."
        )
    scored = own["relative"].dropna().sort_values()
    if len(scored) > 1:
        low, high = (f"{scored.iloc[end]:.0%}" for end in (0, -1))
        words = (
            f"the weakest {attribute.name} by {metric} is {scored.index[0]}, with {low} of what "
            f"its real images reach. The strongest is {scored.index[-1]}, with {high}."
            if low != high
            else f"every {attribute.name} has {low} of the {metric} that its real images reach."
        )
        records = (entry.measured for entry in view.featured.measured if entry.measured)
        yield Text(f"At {view.featured.label}, {words} {mistaken(records, attribute)}")
    elif scored.empty:
        return
    rows = {cell: view.name(cell) for cell in view.axis.shown}
    rows.setdefault(view.featured, view.featured_title)
    cells = list(rows)
    tables = [means_by_class(cell, attribute, metric)[:MOST_CLASSES] for cell in cells]
    names = list(tables[0].index)
    height = 0.8 + 0.26 * len(cells) + 0.5 * (max(map(len, names)) > 3)
    drawn, panels = canvas(2, height, 1, rigid=True)
    titles = {
        "label_accuracy": "Label accuracy (%)",
        "relative": f"{metric.capitalize()}, as % of real images'",
    }
    maps = [
        _percents([t[column] for t in tables], rows.values(), names, title)
        for column, title in titles.items()
    ]
    for axes, block in zip(panels, maps, strict=True):
        draw_map(axes, block, room=90)
        axes.set(title=block.across, xlabel="")
    reading = "These are means over the seeds, and a stronger colour is better."
    if view.encoders:
        reading += f" Read both: posterior collapse gives perfect label accuracy and poor {metric}."
    reading += view.held_on_line
    if view.featured not in view.axis.shown:
        reading += f" The last row is {view.featured.label} instead."
    if len(attribute.classes) > MOST_CLASSES:
        reading += f" These are the first {MOST_CLASSES} classes; per_class.csv has them all."
    entries = (entry for cell in cells for entry in cell.measured)
    figure = as_figure(drawn, name, f"Quality by {attribute.name}", reading, entries, pdf=True)
    yield Group("markdown", [figure])
    yield Group("html", [*maps, Text(reading + view.variant_key, small=True)])
