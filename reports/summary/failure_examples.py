"""The first screen's picture: a leaking, a working and a collapsed model side by side."""

from collections.abc import Iterator

from ...analysis.compare.experiments import Cell
from ...analysis.compare.results import Entry
from ..render.canvas import HEALTHY, STATES, as_figure, state_of
from ..render.grids import run_panels
from ..render.page import Block
from ..render.text import spoken
from ..view import View

READING = (
    "Each row encodes a real test image (left), then decodes it with every label. A working model "
    "draws the class asked for in the image's style. A leaking one stays close to the image "
    "whatever the label, and a collapsed one draws the same row whatever the image."
)


def _in_state(cells: list[Cell], state: str) -> list[tuple[Cell, Entry]]:
    """The cells where most seeds are in this state, each with the first such seed."""
    seeds = ((cell, [e for e in cell.measured if state_of(e) == state]) for cell in cells)
    return [(cell, some[0]) for cell, some in seeds if 2 * len(some) > len(cell.measured)]


def failure_examples(view: View) -> Iterator[Block]:
    experiment, axis = view.experiment, view.axis
    if experiment.adaptive or not axis or view.encoders is not view:
        return
    best = view.featured
    own = {name: level for name, level in best.levels.items() if level is not None}
    found = (experiment.at(experiment.baseline | own | {axis: v}) for v in experiment.levels[axis])
    line = [cell for cell in found if cell]
    working = _in_state([best], HEALTHY)
    chosen = _in_state(line, "label_leakage")[:1] + working
    chosen += _in_state(line, "posterior_collapse")[-1:]
    if not working or len(chosen) < 2:
        return
    runs = [(f"{spoken(state_of(e))}: {view.name(cell)}", e) for cell, e in chosen]
    drawn = run_panels(runs, "swap", ("recon", "kl", experiment.headline))
    for axes, (_, entry) in zip(drawn.axes, runs, strict=True):
        axes.title.set(color=STATES[state_of(entry)][0], weight="bold")
    reading = f"{READING} Each panel is one run, and only {axis} differs from {best.label}."
    title = f"{view.title}, {view.epochs}"
    yield as_figure(drawn, f"{view.slug}-glance", title, reading, (e for _, e in chosen), pdf=True)
