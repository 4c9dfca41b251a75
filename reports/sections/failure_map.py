"""The map of where a model leaks, works and collapses."""

from collections import Counter
from collections.abc import Iterator

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Rectangle

from ...analysis.compare.experiments import Cell
from ...analysis.compare.results import Entry
from ...core.values import show
from ..render.canvas import (
    HEALTHY,
    STATES,
    as_figure,
    canvas,
    legible,
    short,
    state_legend,
    state_of,
    tick_labels,
)
from ..render.page import Block, Heading
from ..render.text import rounded
from ..view import View

MARKS = {HEALTHY: "none", "label_leakage": "leaks", "posterior_collapse": "collapsed"}
MARKS |= {"label_ignored": "ignored", "mode_collapse": "one mode", "memorisation": "copies"}
MARKS |= {"poor_samples": "poor", "weak_classes": "weak", "unstable_training": "unstable"}
MOST_LEVELS = 12


def regions(view: View) -> Iterator[Block]:
    experiment, across = view.experiment, view.axis
    if experiment.adaptive or not across or len(experiment.levels[across]) > MOST_LEVELS:
        return
    others = [
        name
        for name in view.factors
        if name != across and len(experiment.levels[name]) <= MOST_LEVELS
    ]
    down = others[0] if others else None
    facet = next((name for name in others[1:] if len(experiment.levels[name]) <= 6), None)
    rows, facets = (experiment.levels[name] if name else [None] for name in (down, facet))
    side = len(experiment.levels[across]) * len(facets) <= 10
    drawn, panels = canvas(len(facets), 0.95 + 0.48 * len(rows), None if side else 1)
    entries = []
    for axes, part in zip(panels, facets, strict=True):
        for row, low in enumerate(rows):
            for column, level in enumerate(experiment.levels[across]):
                changes = {across: level, down or "": low, facet or "": part}
                if cell := experiment.at(experiment.baseline | changes):
                    entries += _tile(axes, cell, column, row, experiment.primary)
        tick_labels(
            axes,
            [show(level) for level in experiment.levels[across]],
            100 // (len(facets) if side else 1),
        )
        axes.set_yticks(
            range(len(rows)), legible(axes, (show(level) if down else "" for level in rows))
        )
        axes.set(
            xlim=(-0.5, len(experiment.levels[across]) - 0.5),
            ylim=(-0.5, len(rows) - 0.5),
            ylabel=down or "",
        )
        axes.set(
            xlabel=across if side or axes is panels[-1] else "",
            title=f"{facet}={short(show(part))}" if facet else "",
        )
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    if not entries:
        return
    state_legend(drawn, entries)
    reading = (
        f"Each tile gives its mean {experiment.primary}, the commonest finding of its seeds, and "
        "how many seeds have it. Its colours are split by seed."
        f"{view.held(across, down, facet)}"
    )
    yield Heading("Where it fails", 3)
    yield as_figure(
        drawn, f"{view.slug}-map", f"Map of failures {view.epochs}", reading, entries, pdf=True
    )


def _tile(axes: Axes, cell: Cell, column: int, row: int, primary: str) -> list[Entry]:
    ended = [entry for entry in cell.entries if entry.ended]
    states, left = Counter(map(state_of, ended)).most_common(), column - 0.48
    for state, count in states:
        width = 0.96 * count / len(ended)
        axes.add_patch(
            Rectangle(
                (left, row - 0.46),
                width,
                0.92,
                facecolor=to_rgba(STATES[state][0], 0.45),
                linewidth=0,
            )
        )
        left += width
    lines = [rounded(cell.mean(primary))] * bool(states)
    lines += [f"{MARKS.get(state, state)} {count}/{len(ended)}" for state, count in states[:1]]
    stopped = Counter(e.outcome.status for e in cell.entries if e.lost and not e.ended)
    lines += [f"{count} {status}" for status, count in stopped.items()]
    axes.text(column, row, "\n".join(lines), ha="center", va="center", fontsize=8)
    return ended
