"""The data behind the explorer, which the page's script draws."""

import json
from collections.abc import Iterator
from typing import Any

from ...analysis.compare.experiments import Cell
from ...analysis.compare.selection import evenly_spaced
from ...core.data.sheets import data_uri, encode, sheet
from ...core.values import show
from ..render.canvas import CLASS_COLOURS
from ..render.grids import marks
from ..render.page import Block, Explorer, Heading, Text
from ..render.text import counted, with_spread
from ..view import View, gallery_of
from .every_setting import tally

TITLES = {
    "samples": "Samples, one class a column",
    "fixed_z": "One z a row, under every label",
    "swap": "A real image (left), decoded with every label",
}
FACTS = ("label_accuracy", "kl", "probe_z")
POINTS, EPOCHS = 250, 40


def _facts(view: View, cell: Cell) -> dict[str, Any]:
    names = [
        name for name in dict.fromkeys([view.experiment.primary, *FACTS]) if cell.by_seed(name)
    ]
    figures = ", ".join(f"{name} {with_spread(cell.by_seed(name).values())}" for name in names)
    unmeasured = ", ".join(sorted({entry.outcome.status for entry in cell.entries}))
    words = f"{counted(len(cell.measured), 'seed')}: {figures}. Findings: {tally(cell) or 'none'}."
    return {
        "facts": words if cell.measured else f"Not measured: {unmeasured}.",
        "pictures": [],
        "scatter": [],
        "curves": [],
    }


def _details(cell: Cell, curves: tuple[str, ...]) -> dict[str, Any]:
    entry = (cell.measured or cell.entries)[0]
    history = [row for row in entry.training.history if all(abs(v) < 1e30 for v in row.values())]
    logged = list(dict.fromkeys(name for row in history for name in row if name != "epoch"))
    details: dict[str, Any] = {"curves": []}
    for name in logged[:4] if entry.config.is_function else (n for n in curves if n in logged):
        rows = [row for row in history if name in row]
        rows = [rows[index] for index in evenly_spaced(len(rows), EPOCHS)]
        details["curves"].append(
            [name, [r["epoch"] for r in rows], [float(f"{r[name]:.4g}") for r in rows]]
        )
    if entry.measured:
        gallery = gallery_of(entry)
        # Small images are enlarged, which would show a lossy format's flaws.
        options = (
            {"lossless": True, "method": 0}
            if gallery["samples"].shape[-1] < 16
            else {"quality": 85, "method": 1}
        )
        details["pictures"] = [
            [title, data_uri(encode(sheet(gallery[name]), "webp", **options), "webp")]
            for name, title in TITLES.items()
            if name in gallery
        ]
        points = zip(
            gallery.get("scatter", [])[:POINTS], gallery.get("scatter_labels", []), strict=False
        )
        details["scatter"] = [
            [round(float(a), 2), round(float(b), 2), int(c)] for (a, b), c in points
        ]
    return details


def explorer(view: View, budget: int) -> Iterator[Block]:
    experiment = view.experiment
    if not experiment.factors:
        return
    other = next(
        (cell for cell in (*view.line, *experiment.cells) if cell is not view.featured),
        view.featured,
    )
    cells = list(dict.fromkeys([view.featured, other, *experiment.ranked, *experiment.cells]))
    if experiment.adaptive:  # its levels are not crossed, so one menu lists its points
        factors = [["setting", [cell.label for cell in cells]]]
        places: list[list[int | None]] = [[index] for index in range(len(cells))]
    else:
        factors = [
            [name, [show(level) for level in levels]] for name, levels in experiment.levels.items()
        ]
        position = {
            n: {level: i for i, level in enumerate(levels)}
            for n, levels in experiment.levels.items()
        }
        places = [[position[name].get(level) for name, level in c.levels.items()] for c in cells]
    records = []
    for cell, place in zip(cells, places, strict=True):
        record: dict[str, Any] = _facts(view, cell) | {"at": place}
        if budget > 0:
            record |= _details(cell, experiment.family.curves if experiment.family else ())
            budget -= len(json.dumps(record))
        else:
            record["facts"] += (
                " To keep this page small, its pictures are left out; its run is "
                f"{cell.entries[0].run.id}."
            )
        records.append(record)
    start = [[index or 0 for index in place] for place in places[:2]]
    yield Heading("Explorer", 3)
    yield Text("Choose two settings to compare. Pictures and curves are those of the first seed.")
    yield Explorer(
        {
            "factors": factors,
            "cells": records,
            "start": start,
            "marks": marks(experiment.data),
            "colours": CLASS_COLOURS,
        }
    )
