"""The map of where a model leaks, works and collapses."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator

from ...analysis.compare.cells import Cell
from ...core.values import show
from ..render.blocks import Block, Group, Map, Text, Tile
from ..render.canvas import HEALTHY, STATES, as_figure, canvas, state_legend, state_of
from ..render.maps import draw_map
from ..render.text import listed
from ..view import View, link_to
from .every_setting import tally

MARKS = {"label_leakage": "leaks", "posterior_collapse": "collapsed", "labels_permuted": "order"}
MARKS |= {"label_ignored": "ignored", "mode_collapse": "one mode", "memorisation": "copies"}
MARKS |= {"poor_samples": "poor", "weak_classes": "weak", "unstable_training": "unstable"}
NEAR = "near"  # for borderline, which would make a tile too wide
MOST_COLUMNS, MOST_ROWS = 12, 12
GOOD = 0.6  # of the real images' quality, from which a tile may be wholly green


def _axes(view: View) -> tuple[str | None, list[str]]:
    """The factor across, and those down the side. A variant's name needs a row."""
    sizes = {name: len(view.experiment.levels[name]) for name in view.axis.factors}
    across = next((n for n, size in sizes.items() if size <= MOST_COLUMNS and n != "variant"), None)
    down: list[str] = []
    for name in (name for name in sizes if name != across):
        down += [name] if math.prod(sizes[one] for one in (*down, name)) <= MOST_ROWS else []
    return across, down[:3]


def _tile(view: View, cell: Cell | None, highest: float) -> Tile | None:
    ended = [entry for entry in cell.entries if entry.ended or entry.lost] if cell else []
    if not (cell and ended):
        return Tile("", 0, "waiting", "not run", title=cell.label) if cell else None
    states = Counter(e.outcome.status if e.lost else state_of(e) for e in ended)
    del states[HEALTHY]
    states = states or Counter("borderline" for entry in ended if entry.borderline)
    state, quality = (
        max(states, key=states.__getitem__, default=""),
        cell.mean(view.experiment.headline),
    )
    words = "fails" if len(states) > 1 else MARKS.get(state, state)
    if state == "borderline":
        words = NEAR
    if 0 < states.total() < len(ended):
        words += f" {states.total()}/{len(ended)}"
    return Tile(
        shown=f"{quality:.2f}" if math.isfinite(quality) else "–",
        shade=quality / highest if math.isfinite(quality) else 0,
        state=state if state in MARKS or not state else "lost",
        words=words,
        link=link_to(cell),
        title=f"{cell.label}: {tally(cell) or HEALTHY}",
        chosen=cell is view.answers.use.recommended and cell.works,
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
    highest = GOOD * real or 1
    for cell in cells:
        if cell.mean(experiment.headline) > highest:
            highest = cell.mean(experiment.headline)
    tiles = [
        (list(map(show, levels)), [_tile(view, c, highest) for c in row])
        for levels, row in rows.items()
    ]
    block = Map(across or experiment.headline, list(map(show, columns)), down, tiles)
    others = [
        f"{name}={show(held[name])}" for name in view.axis.factors if name not in (across, *down)
    ]
    every_tile = [tile for _, row in tiles for tile in row if tile]
    reading = f"Each tile has a setting's {experiment.headline}, and greener is better."
    if any(tile.chosen for tile in every_tile):
        reading += f" The framed one is {view.featured_title.replace('best', 'the best')}."
    if any("/" in tile.words for tile in every_tile):
        reading += " A fraction counts seeds."
    if any(tile.words.startswith(NEAR) for tile in every_tile):
        reading += " Near means borderline."
    if others:
        reading += f" All have {listed(others, most=12)}."
    yield Group("html", [block, Text(reading + view.variant_key, small=True)])
    drawn, (axes,) = canvas(1, 0.9 + 0.36 * len(block.rows), rigid=True)
    draw_map(axes, block, STATES[HEALTHY][0])
    state_legend(drawn, (tile.state for tile in every_tile))
    entries = (entry for cell in cells for entry in cell.entries if entry.started)
    title = f"Map of failures {view.epochs}"
    yield Group(
        "markdown", [as_figure(drawn, f"{view.slug}-map", title, reading, entries, pdf=True)]
    )
