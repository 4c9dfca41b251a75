"""The page of one run, or of one `diagnose` result."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ..analysis.answers.attributes import attribute_states
from ..analysis.compare.entries import Entry
from ..analysis.measure.findings import MEANINGS
from ..analysis.measure.metrics import METRICS
from ..core.data.info import DataInfo
from ..core.files import publish
from ..core.outputs import Outputs
from ..core.store.measurements import Measurements
from ..core.store.run_records import History
from ..core.store.study import Run
from ..core.values import show
from .render.blocks import Block, CodeBlock, Group, Heading, Table, Term, Text, folded
from .render.canvas import FAINT, INK, as_figure, canvas, ramp, styled
from .render.columns import meaning_of
from .render.grids import GRIDS, SCATTER, Gallery, draw_scatter, grid_panels, marks
from .render.page import Page
from .render.text import counted, listed, rounded, said_counts, spoken
from .sections.classes import CLOSEUP, closeup, mistaken
from .sections.provenance import describe_data, versions
from .summary.sample_card import quality_beside_real, samples_of
from .summary.what_fails import attribute_table
from .view import gallery_of

if TYPE_CHECKING:
    from ..analysis.diagnosis import Diagnosis


def write_run_report(source: "Run | Diagnosis", path: str | os.PathLike[str] | None = None) -> Path:
    """Write one HTML file: by default report.html, in the run's folder or else the current one."""
    if isinstance(source, Run) and not path:  # the run's folder is condlab's own
        target, write = source.path / "report.html", publish
    else:
        target, write = Path(path or "report.html"), Outputs.anywhere().write
        Outputs.anywhere().check(target)
    with styled():
        if isinstance(source, Run):
            page = _run_page(Entry.read(source))
        else:
            page = Page(f"Your model on {source.data.name}", describe_data(source.data))
            page.blocks += _measured(source.measurements, source.gallery, source.data, None)
    write(target, page.html())
    return target


def _run_page(entry: Entry) -> Page:
    data, history = entry.config.data, entry.training.history
    epochs = entry.epochs_trained
    length = f" after {counted(epochs, 'epoch')}" if epochs else ""
    page = Page(
        f"{entry.config.title} on {data.name}",
        f"Run {entry.run.id}: {entry.outcome.status}{length}.",
    )
    if entry.measured:
        page.blocks += _measured(entry.measured, gallery_of(entry), data, entry)
    else:
        page.blocks += [
            Text(f"Not measured: {entry.note or entry.outcome.status}.", warning=True),
            *folded(_history(history), kind="open"),
        ]
    settings = entry.settings | {"dataset": data.name}
    command = entry.command({})
    made = [
        Heading("How this was made"),
        Text(", ".join(f"{name}={show(value)}" for name, value in settings.items()), "Settings."),
        Text(describe_data(data), "Data."),
        *versions([entry]),
        *([CodeBlock(command)] if command else []),
    ]
    page.blocks += folded(made)
    return page


def _history(history: History) -> Iterator[Block]:
    logged = dict.fromkeys(name for row in history for name in row if name != "epoch")
    names = [
        name for name in logged if name.removeprefix("val_") == name or name[4:] not in logged
    ][:12]
    if not names:
        return
    drawn, panels = canvas(len(names), 2.3, 4)
    for axes, name in zip(panels, names, strict=True):
        for key, colour, dash in ((name, INK, "-"), (f"val_{name}", FAINT, "--")):
            rows = [row for row in history if key in row]
            if rows:
                values = [row[key] if math.isfinite(row[key]) else math.nan for row in rows]
                epochs = [row["epoch"] for row in rows]
                axes.plot(epochs, values, dash, color=colour, marker="." if len(rows) < 15 else "")
        axes.set(title=name, xlabel="epoch")
        axes.locator_params("x", integer=True, nbins=5)
    yield Heading("Training")
    reading = "Solid lines are from the training images, and dashed ones from validation images."
    yield as_figure(drawn, "history", "Training history", reading, ())


def _measured(
    record: Measurements,
    gallery: Gallery,
    data: DataInfo,
    entry: Entry | None,
) -> Iterator[Block]:
    yield _opening(record, gallery, data, entry)
    yield from folded(_details(record, gallery, data, entry.training.history if entry else []))


def _opening(record: Measurements, gallery: Gallery, data: DataInfo, entry: Entry | None) -> Block:
    drawing, following = (entry.drawing_command, entry.next_command) if entry else (None, None)
    samples: list[Block] = [
        samples_of(gallery, data, "samples", 6),
        *([CodeBlock(drawing)] if drawing else []),
    ]
    quality = [
        *quality_beside_real(record.metrics[record.score], record, record.score),
        Text(mistaken([record], data.attributes[0])),
    ]
    states = attribute_states([record], data)
    if states:
        quality.append(attribute_table(states))
    steps: list[Block] = []
    for finding in record.findings:
        steps += [
            Term(spoken(finding.name).capitalize(), MEANINGS[finding.name], finding.name),
            Text(finding.sentence()),
        ]
    steps += [
        Text(words, warning=index > 0 or bool(record.findings))
        for index, words in enumerate(record.sentences()[len(record.findings) :])
    ]
    if following:
        steps.append(CodeBlock(following))
    elif not record.findings:
        steps.append(
            Text(
                "Look at the samples too. One run cannot say whether another setting is better, "
                "so compare a few seeds of each in a sweep."
            )
        )
    cards = {"Samples": samples, "Quality": quality, "What to do next": steps}
    return Group("cards", [Group("card", blocks, title) for title, blocks in cards.items()])


def _details(
    record: Measurements, gallery: Gallery, data: DataInfo, history: History
) -> Iterator[Block]:
    yield Heading("More samples")
    for name, (title, reading) in GRIDS.items():
        if name in gallery:
            yield as_figure(grid_panels([("", gallery)], name, data), name, title, reading, ())
    yield from _history(history)
    if "scatter" in gallery:
        drawn, (left, right) = canvas(2, 3.8)
        draw_scatter(left, gallery, data, "Sampled z of test images")
        right.bar(
            range(1, len(record.kl_profile) + 1),
            sorted(record.kl_profile, reverse=True),
            color=ramp(3)[1],
        )
        right.set(xlabel="dimension, by rank", ylabel="nats", title="KL of each dimension")
        reading = SCATTER
        if marks(data) != list(data.attributes[0].classes):
            key = (f"{index} {name}" for index, name in enumerate(data.attributes[0].classes))
            reading += f" Marks: {listed(key, most=30)}."
        yield Heading("The latent")
        yield as_figure(drawn, "latent", "The latent", reading, ())
    yield Heading("Per class")
    yield as_figure(
        closeup([record], gallery, data.attributes[0]), "confusion", "Errors", CLOSEUP, ()
    )
    metrics = record.class_columns()
    yield Table(
        ["attribute", "class", *metrics, "findings"],
        [
            [
                row["attribute"],
                row["class"],
                *(rounded(row.get(name)) for name in metrics),
                row.get("note") or row["findings"],
            ]
            for row in record.per_class
        ],
        folded=len(record.per_class) > 30,
        keys=2,
    )
    counted_ones = [
        name
        for name in record.metrics
        if name in record.own_metrics or (name in METRICS and METRICS[name].counted)
    ]
    yield Heading("Measurements")
    yield Table(
        ["measurement", "test", "standard error", "validation", "real against real", "meaning"],
        [
            [
                name,
                rounded(value),
                rounded(record.errors.get(name)),
                rounded(record.metrics.get(f"val_{name}")),
                rounded(record.real.get(name)),
                meaning_of(name) or "a metric of your own",
            ]
            for name, value in record.metrics.items()
            if not name.startswith("val_")
        ],
        said_counts(counted_ones, record.counts()) if record.counts() else "",
    )
