"""The sections that compare ways of conditioning, and the two models."""

import math
from collections import defaultdict
from collections.abc import Iterator

from ...analysis.compare.across_runs import common_clock
from ...analysis.compare.cells import Cell
from ..render.blocks import Block, Heading, Table
from ..render.canvas import INK, as_figure, canvas, dots, short, state_legend, state_of, tick_labels
from ..render.grids import grid_panels
from ..render.text import said_counts, with_spread
from ..view import View, gallery_of
from .every_setting import parameters, tally


def _compared(
    named: dict[str, Cell], metrics: list[str], name: str, title: str, reading: str
) -> Iterator[Block]:
    entries = [entry for cell in named.values() for entry in cell.measured]
    drawn, panels = canvas(len(metrics), 2.9)
    for axes, metric in zip(panels, metrics, strict=True):
        points = []
        for position, cell in enumerate(named.values()):
            axes.plot([position - 0.25, position + 0.25], [cell.mean(metric)] * 2, color=INK)
            step = 0.4 / len(cell.measured)
            points += [
                (position - 0.2 + step * (i + 0.5), cell.rivals.value(e, metric), e)
                for i, e in enumerate(cell.measured)
            ]
        dots(axes, points)
        tick_labels(axes, list(named), 100 // len(metrics))
        axes.set(ylabel=metric, xlim=(-0.6, len(named) - 0.4))
    state_legend(drawn, map(state_of, entries))
    yield as_figure(
        drawn,
        name,
        title,
        f"Marks are seeds and bars are their means. {reading}",
        entries,
        pdf=True,
    )
    rows = [
        [
            label,
            parameters(cell),
            *(with_spread(cell.by_seed(m).values()) for m in metrics),
            tally(cell),
        ]
        for label, cell in named.items()
    ]
    table = Table(
        ["", "parameters", *metrics, "findings"],
        rows,
        "Each figure is the mean ± the standard deviation over the seeds.",
    )
    clock = common_clock(entries)
    if clock:
        table.columns.append(f"seconds of training ({clock})")
        for row, cell in zip(rows, named.values(), strict=True):
            row.append(with_spread(e.training.seconds for e in cell.measured if e.clock))
    yield table


def conditioning(view: View) -> Iterator[Block]:
    experiment = view.experiment
    scale = experiment.baseline.get("label_scale", experiment.fixed.get("label_scale", 1))
    named = {
        way: cell
        for (way, size), cell in view.answers.matters.scale.ways.items()
        if size == scale or way == "none"
    }
    if len(named) < 2:
        return
    scaled = view.answers.matters.scale.controls
    metrics = [
        m
        for m in dict.fromkeys([experiment.primary, "label_accuracy", "swap_accuracy"])
        if view.has(m)
    ]
    if not metrics:
        return
    yield Heading("Conditioning compared", 3)
    yield from _compared(
        named | scaled,
        metrics,
        f"{view.slug}-conditioning",
        "Ways to give the label",
        view.held("conditioning", "variant").strip(),
    )


def _standing(view: View) -> tuple[bool, float]:
    """Of a model's sweeps, the one that found its best setting stands for it."""
    quality = view.featured.mean("val_quality")
    return not view.experiment.superseded, quality if math.isfinite(quality) else -math.inf


def models(views: list[View]) -> Iterator[Block]:
    by_data: dict[tuple[str, object], dict[str, View]] = defaultdict(dict)
    for view in (view for view in views if view.measured):
        rivals = by_data[view.experiment.data.fingerprint, view.experiment.yardstick]
        rivals[view.model] = max(rivals.get(view.model, view), view, key=_standing)
    for number, some in enumerate(some for some in by_data.values() if len(some) > 1):
        named, data = (
            {model: view.featured for model, view in some.items()},
            next(iter(some.values())).experiment.data,
        )
        yield Heading(f"{' against '.join(named)} on {data.name}")
        chosen = "; ".join(f"{model} {v.epochs}: {v.featured.label}" for model, v in some.items())
        reading = (
            "Each model is at its best setting on validation, or at its baseline if it has none "
            f"({chosen}). They were tuned over different ranges, so this describes and does not "
            "test."
        )
        name = "models" + (f"-{number + 1}" if number else "")
        headline = min(view.experiment.headline for view in some.values())
        metrics = [headline, "label_accuracy", next(iter(some.values())).spread]
        counts = {view.experiment.rivals.counts("fd") for view in some.values()}
        shared = counts.pop() if len(counts) == 1 else None
        if shared:
            metrics += ["fd", "kd"]
            reading += f" {said_counts(metrics[-2:], shared)}"
        yield from _compared(named, metrics, name, "The models compared", reading)
        firsts = [cell.measured[0] for cell in named.values()]
        panels = [(short(model), gallery_of(e)) for model, e in zip(named, firsts, strict=True)]
        reading = "The first seed of each, below the mean training image of each class."
        yield as_figure(
            grid_panels(panels, "samples", data),
            f"{name}-samples",
            "Their samples",
            reading,
            firsts,
        )
