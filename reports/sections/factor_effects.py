"""The section on what each factor does."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...analysis.compare.effects import SEEDS, Contrast, Interaction, difference
from ...core.values import show
from ..render.blocks import Block, Heading, Table, Text
from ..render.canvas import DASHES, FAINT, INK, as_figure, canvas, legible, ramp, short, tick_labels
from ..render.text import counted, listed, with_interval
from ..view import View
from .every_setting import tally

MOST_DRAWN = 40
BESIDE = ("label_accuracy", "probe_z")


def _tested(one: Contrast | Interaction) -> list[str]:
    """The change with its interval, and p in three digits, so that 0.0496 does not read as 0.05."""
    test = one.test
    return [with_interval(one.estimate, (test.low, test.high)), f"{test.p:.3g}".replace("nan", "–")]


def effects(view: View) -> Iterator[Block]:
    experiment, matters = view.experiment, view.answers.matters
    base, metric = experiment.cell(), experiment.primary
    if not (matters.grid_effects or matters.contrasts) or not base:
        return
    yield Heading("Effects", 3)
    if matters.shown:
        yield _forest(view)
    method = (
        "The interval, p and verdict of a row come from one test, with Holm's correction"
        f"{' and an allowance for added seeds' if experiment.looks[1:] else ''}. Equivalent means "
        f"that the interval lies within ±{view.margin:g}."
    )
    if experiment.factors[1:] and matters.grid_effects:
        yield Table(
            [
                "change",
                "settings",
                "seeds",
                f"change in {metric}",
                "p (Holm)",
                "verdict",
                "depends on",
            ],
            [
                [
                    f"{c.factor}: {show(experiment.baseline[c.factor])} to "
                    f"{c.cell.level(c.factor)}",
                    *(str(len(c.pairs)), str(c.estimate.n), *_tested(c), c.verdict),
                    matters.dependences[c].factor if c in matters.dependences else "",
                ]
                for c in matters.grid_effects
            ],
            "Each change is averaged over the settings of the other factors at which some level of "
            f"its own factor works, but for those that lost a seed. {method}",
        )
    beside = [name for name in (view.spread, *BESIDE) if name != metric and view.has(name)]
    yield Table(
        [
            "change",
            "seeds",
            f"change in {metric}",
            "p (Holm)",
            "verdict",
            "findings",
            *(f"change in {name}" for name in beside),
        ],
        [
            [
                f"{c.factor}={c.cell.level(c.factor)}",
                *(str(c.estimate.n), *_tested(c), c.verdict),
                tally(c.cell),
                *(with_interval(difference(c.cell, base, name)) for name in beside),
            ]
            for c in matters.contrasts
        ],
        f"Each change alone, from the baseline ({base.label}). {method} The other measurements "
        f"have plain 95% intervals.{view.counts_of([metric])}",
    )
    idle = [name for name, level in base.levels.items() if level is None]
    if idle:
        yield Text(
            f"At this baseline {listed(idle)} has no effect. Choose another with --baseline."
        )
    yield from _interactions(view)


def _forest(view: View) -> Block:
    matters = view.answers.matters
    shares, seeds, drawn_ones = matters.shares, matters.share_seeds, matters.shown[:MOST_DRAWN]
    terms = sorted(shares, key=lambda name: (name == SEEDS, -shares[name]))
    terms = terms[:11] + terms[11:][-1:]
    drawn, panels = canvas(
        1 + bool(shares), 1.1 + 0.26 * max(len(drawn_ones), len(terms), 3), rigid=True
    )
    axes = panels[0]
    axes.axvspan(-view.margin, view.margin, color="#EEEEEE")
    axes.axvline(0, color=FAINT, linewidth=0.8)
    for row, contrast in enumerate(drawn_ones):
        estimate = contrast.estimate
        axes.plot([contrast.test.low, contrast.test.high], [row, row], color=INK)
        axes.plot(estimate.values, [row + 0.25] * estimate.n, "|", color=FAINT)
        fill = "white" if contrast.verdict == "inconclusive" else INK
        axes.plot(estimate.mean, row, "o", color=INK, markerfacecolor=fill)
    axes.set_yticks(
        range(len(drawn_ones)),
        legible(axes, (f"{c.factor}={show(c.level)}" for c in drawn_ones), 36),
    )
    axes.set(ylim=(len(drawn_ones) - 0.4, -0.6), xlabel=f"change in {view.experiment.primary}")
    reading = (
        "Each row changes one factor from its baseline level"
        + (
            ", averaged over the settings that work"
            if view.axis.factors[1:] and matters.grid_effects
            else ""
        )
        + ". The line is its interval, ticks are the seeds, a hollow dot is inconclusive, and "
        "the grey band is the margin of equivalence."
    )
    if shares:
        colours = [FAINT if name == SEEDS else ramp(3)[1] for name in terms]
        bars = panels[1].barh(
            legible(panels[1], terms, 36), [100 * shares[n] for n in terms], color=colours
        )
        panels[1].bar_label(bars, fmt="%.1f", padding=2)
        panels[1].set(xlabel="% of the variance", xlim=(0, 115))
        panels[1].invert_yaxis()
        reading += (
            f" The shares (omega squared) use the {counted(seeds, 'seed')} that every cell has; "
            "they depend on the levels that were swept."
        )
    else:
        reading += (
            " The variance is split only where it has a whole grid of one seed, and some spread."
        )
    return as_figure(
        drawn,
        f"{view.slug}-effects",
        f"What each factor does to {view.experiment.primary}",
        reading,
        view.measured,
        pdf=True,
    )


def _interactions(view: View) -> Iterator[Block]:
    experiment, matters = view.experiment, view.answers.matters
    pairs: dict[tuple[str, ...], Interaction] = {}
    for one in sorted(
        matters.interactions,
        key=lambda one: (one.test.outcome == "inconclusive", -abs(one.estimate.mean)),
    ):
        pairs.setdefault(tuple(one.changes), one)
    if not pairs:
        return
    chosen = sorted(pairs, key=lambda pair: set(pair) != {*view.axis.factors[:2]})[:3]
    drawn, panels = canvas(len(chosen), 3.0)
    entries = []
    for axes, pair in zip(panels, chosen, strict=True):
        hue, across = sorted(
            pair, key=lambda name: (name == view.axis.factor, len(experiment.levels[name]))
        )
        levels = experiment.levels[hue][:8]
        for index, (level, colour) in enumerate(zip(levels, ramp(len(levels)), strict=True)):
            cells = [
                experiment.at(experiment.baseline | {hue: level, across: other})
                for other in experiment.levels[across]
            ]
            means = [cell.mean(experiment.primary) if cell else np.nan for cell in cells]
            axes.plot(means, color=colour, linestyle=DASHES[index % 4], label=short(show(level)))
            for position, cell in enumerate(cells):
                values = list(cell.by_seed(experiment.primary).values()) if cell else []
                axes.plot([position] * len(values), values, ".", color=colour)
                entries += cell.measured if cell else []
        tick_labels(axes, [show(level) for level in experiment.levels[across]], 100 // len(chosen))
        axes.set(xlabel=across, ylabel=experiment.primary)
        above: dict[str, Any] = {
            "loc": "lower center",
            "bbox_to_anchor": (0.5, 1),
            "ncols": 3,
            "fontsize": 8,
        }
        axes.legend(title=hue, columnspacing=0.8, handlelength=1.2, handletextpad=0.4, **above)
    reading = (
        "Lines that are not parallel mean that one factor's effect depends on the other, if only "
        "because it shrinks near a floor or a ceiling. Dots are seeds. Other factors are at the "
        "baseline."
    )
    yield as_figure(drawn, f"{view.slug}-interactions", "Interactions", reading, entries, pdf=True)
    yield Table(
        ["changed together", "beyond the two effects added", "p (Holm)"],
        [
            [
                listed(f"{name}={show(level)}" for name, level in one.changes.items()),
                *_tested(one),
            ]
            for one in pairs.values()
        ],
        f"For each pair of factors, the largest established interaction in {experiment.primary}, "
        "or else the largest. Other factors are at the baseline. Holm's correction covers all "
        f"{len(matters.interactions)} that were tested.{view.variant_key}",
    )
