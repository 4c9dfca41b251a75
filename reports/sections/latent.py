"""The sections on posterior collapse and label leakage."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ...analysis.measure.findings import COLLAPSE_NATS, SWAP_SHARE, readable_from
from ..render.blocks import Block, Heading, Text
from ..render.canvas import (
    DASHES,
    FAINT,
    INK,
    as_figure,
    canvas,
    dots,
    ramp,
    short,
    state_legend,
    state_of,
    symlog,
    tick_labels,
)
from ..render.grids import side_by_side
from ..render.text import counted, rounded
from ..view import View


def follow(axes: Axes, view: View, metric: str, title: str) -> None:
    """Every seed along the axis. The levels are evenly spaced, so that 0 has its place."""
    points = [
        (
            position
            + 0.07 * (index - (len(cell.measured) - 1) / 2) * min(1, 5 / len(cell.measured)),
            entry.metrics[metric],
            entry,
        )
        for position, cell in enumerate(view.axis.line)
        for index, entry in enumerate(cell.measured)
    ]
    axes.plot([cell.mean(metric) for cell in view.axis.line], color=FAINT)
    dots(axes, points)
    tick_labels(axes, [view.level(cell) for cell in view.axis.line], 26)
    axes.set(
        xlabel=view.axis.factor or "",
        ylabel=metric,
        title=title,
        xlim=(-0.5, len(view.axis.line) - 0.5),
    )


def _rule(axes: Axes, level: float, words: str) -> None:
    """Its name stands beside the plot, where it hides no run."""
    axes.axhline(level, color=INK, linestyle=":", linewidth=0.9)
    axes.annotate(
        words,
        (1, level),
        (3, 0),
        xycoords=("axes fraction", "data"),
        textcoords="offset points",
        va="center",
        fontsize=8,
    )


def collapse(view: View) -> Iterator[Block]:
    entries = [entry for cell in view.axis.line for entry in cell.measured]
    curves = any("active_units" in row for entry in entries for row in entry.training.history[:1])
    drawn, panels = canvas(5 + curves, 2.8, 3)
    follow(panels[0], view, "kl", "KL from the prior (nats)")
    _rule(panels[0], COLLAPSE_NATS, "collapse")
    symlog(panels[0], "y", 1)
    panels[0].set_ylim(-0.15, 2 * max(1, *(entry.metrics["kl"] for entry in entries)))
    follow(panels[1], view, "active_units", "Dimensions in use")
    follow(panels[2], view, "latent_use", "Cost of shuffling z (nats)")
    dots(panels[3], [(e.metrics["kl"], e.metrics["recon"], e) for e in view.measured])
    symlog(panels[3], "x", 1)
    panels[3].set(xlabel="kl", ylabel="recon", title="Rate against distortion, all runs")
    panels[3].set_xlim(-0.15, 2 * max(1, *(entry.metrics["kl"] for entry in view.measured)))
    for index, (cell, colour) in enumerate(
        zip(view.axis.shown, ramp(len(view.axis.shown)), strict=True)
    ):
        look: dict[str, Any] = {"color": colour, "linestyle": DASHES[index % 4]}
        for entry in cell.measured:
            assert entry.measured
            profile = sorted(entry.measured.kl_profile, reverse=True)
            label = short(view.level(cell)) if entry is cell.measured[0] else None
            panels[4].plot(range(1, len(profile) + 1), profile, label=label, **look)
            history = [row for row in entry.training.history if "active_units" in row]
            if curves and history:
                panels[5].plot(
                    [row["epoch"] for row in history],
                    [row["active_units"] for row in history],
                    **look,
                )
    symlog(panels[4], "y", 0.1)
    panels[4].set(
        xlabel="dimension, by rank", ylabel="nats", title="KL of each dimension", ylim=(-0.02, None)
    )
    if curves:
        panels[5].set(
            xlabel="epoch", ylabel="active_units", title="Dimensions in use over training"
        )
    in_use = [panels[1], panels[5]] if curves else [panels[1]]
    for axes in in_use:
        most = max(1.0, axes.dataLim.ymax)
        axes.set_ylim(-0.04 * most, 1.04 * most)
        axes.locator_params("y", integer=True)
    for axes in panels[4:]:
        axes.locator_params("x", integer=True)
    panels[-1].legend(
        *panels[4].get_legend_handles_labels(),
        title=view.axis.factor,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        handlelength=1.2,
    )
    state_legend(drawn, map(state_of, view.measured))

    yield Heading("Posterior collapse", 3)
    best = view.featured
    size = next(len(entry.measured.kl_profile) for entry in best.measured if entry.measured)
    yield Text(
        "Collapse has two senses. A whole latent has collapsed when it carries under "
        f"{COLLAPSE_NATS:g} nat. Single dimensions can be dead while the rest work: at "
        f"{best.label}, {best.mean('active_units'):.3g} of {counted(size, 'dimension')} are in use "
        f"on average, and the KL is {rounded(best.mean('kl'))} nats."
    )
    over_training = (
        " The curves over training use at most 1,000 images, none from the test." if curves else ""
    )
    reading = (
        "Marks and purple lines are seeds, and grey lines their means. A run under the dotted line "
        "counts as collapsed; the cost of shuffling shows what its decoder still gets from "
        f"z.{over_training} Only rate against distortion has all runs.{view.held_on_line}"
    )
    yield as_figure(
        drawn,
        f"{view.slug}-collapse",
        "How much the latent is used",
        reading,
        view.measured,
        pdf=True,
    )


def leakage(view: View) -> Iterator[Block]:
    entries = [entry for cell in view.axis.line for entry in cell.measured]
    chance, judge = (entries[0].metrics[name] for name in ("probe_baseline", "judge_accuracy"))
    probe = min(entry.measured.probe for entry in entries if entry.measured)
    if probe == "probe_z_balanced":
        chance = float(np.mean([1 / len(a.classes) for a in view.experiment.data.attributes]))
    drawn, panels = canvas(3, 3.4)
    follow(panels[0], view, probe, "Label read from z")
    panels[0].plot(
        [cell.mean("probe_mu") for cell in view.axis.line],
        "x--",
        color=INK,
        linewidth=0.8,
        markeredgewidth=0.8,
    )
    _rule(panels[0], chance, "chance")
    _rule(panels[0], readable_from(chance), "readable\nabove")
    follow(panels[1], view, "swap_accuracy", "Swapped label obeyed")
    if np.isfinite(judge):
        _rule(panels[1], SWAP_SHARE * judge, "not obeyed\nbelow")
    follow(panels[2], view, "source_accuracy", "Original class survives")
    for axes in panels:
        axes.set_ylim(-0.04, 1.04)
    state_legend(drawn, map(state_of, entries))
    yield Heading("Label leakage", 3)
    reading = (
        "A model leaks when a probe reads the label from the sampled z and the decoder then "
        "follows z instead of a swapped label: it must cross both limits. The probe on the "
        "posterior mean (probe_mu, dashed) can be high for differences that the sampling noise "
        f"hides, so it decides nothing.{view.held_on_line}"
    )
    yield as_figure(
        drawn, f"{view.slug}-leakage", "Where the label lives", reading, entries, pdf=True
    )
    yield side_by_side(view, "swap")
