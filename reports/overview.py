"""The study's page: its summary, each experiment's sections, every run, and where it came from."""

from collections import Counter
from collections.abc import Iterator

from ..analysis.tables import Entry
from ..core.records import DataInfo
from ..core.values import show
from . import classes, effects, latent, methods
from .canvas import styled
from .explorer import explorer
from .grids import side_by_side
from .page import Block, Code, Heading, Page, Table, Text
from .regions import regions
from .search import search
from .summary import summary
from .text import counted, figure, listed
from .view import View

EXPLORER_BYTES = 16_000_000
RUN_METRICS = (
    "val_coverage",
    "coverage",
    "label_accuracy",
    "recon",
    "kl",
    "probe_z",
    "swap_accuracy",
)


def study_page(entries: list[Entry], views: list[View], not_started: int) -> Page:
    names = listed(dict.fromkeys(entry.config.data.name for entry in entries))
    statuses = Counter(entry.outcome.status for entry in entries) + Counter(
        {"not started": not_started}
    )
    page = Page(
        f"Ablation study on {names}" if entries else "Ablation study",
        f"Runs: {listed(f'{n:,} {s}' for s, n in statuses.items()) or 'none yet'}. Settings are "
        "chosen on validation images (val_…); all other figures are from test images.",
    )
    if statuses.keys() & {"unfinished", "failed", "not started"}:
        words = "This study is not finished. Only runs that share a seed are compared."
        page.blocks.append(Text(words, warning=True))
    if stale := sum(entry.stale for entry in entries):
        words = (
            f"Left out: {counted(stale, 'run')} measured by another judge or under older "
            "definitions. Run condlab analyze."
        )
        page.blocks.append(Text(words, warning=True))
    cells = sum(len(view.x.cells) for view in views)
    with styled():
        for view in views:
            page.blocks += summary(view)
        page.blocks.append(Text(GLOSSARY, "Terms."))
        for view in (view for view in views if view.measured):
            page.blocks += _sections(view, EXPLORER_BYTES * len(view.x.cells) // cells)
        page.blocks += methods.models(views)
    page.blocks += [*_runs(entries), *_origin(entries, views)]
    return page


GLOSSARY = (
    "Coverage is the share of real images with a sample of their class nearby, in the features "
    "of a small classifier, the judge. Label accuracy is how often the judge sees the class "
    "asked for. Under label leakage z decides the class; under posterior collapse z carries next "
    "to nothing."
)


def _sections(view: View, budget: int) -> Iterator[Block]:
    yield Heading(view.title)
    for section in (search, regions, effects.effects):
        yield from section(view)
    yield Heading("Samples", 3)
    yield side_by_side(view, "samples")
    if view.encoders:
        yield from latent.collapse(view.encoders)
        yield from latent.leakage(view.encoders)
    yield from methods.conditioning(view)
    yield from classes.per_class(view)
    yield from explorer(view, budget)
    yield from effects.cells(view)


def _runs(entries: list[Entry]) -> Iterator[Block]:
    keys = dict.fromkeys(key for entry in entries for key in entry.settings)
    rows = [e.settings | {"dataset": e.config.data.name} for e in entries]
    varying = [
        k for k in keys if k in ("model", "seed") or len({show(r[k]) for r in rows if k in r}) > 1
    ]
    metrics = [name for name in RUN_METRICS if any(name in entry.metrics for entry in entries)]
    yield Heading("All runs")
    yield Table(
        ["run", "status", *varying, *metrics, "findings", "note"],
        [
            [
                entry.run.id,
                entry.outcome.status,
                *(show(row[key]) if key in row else "" for key in varying),
                *(figure(entry.metrics.get(name)) for name in metrics),
                ", ".join(entry.findings),
                entry.note,
            ]
            for entry, row in zip(entries, rows, strict=True)
        ],
        "Click a heading to sort. results.csv has every setting and measurement.",
        folded=True,
    )


def describe_data(data: DataInfo) -> str:
    labels = listed(f"{a.name} ({len(a.classes)} classes)" for a in data.attributes)
    return (
        f"{data.name}: {data.train_size:,} training and {data.test_size:,} test images of "
        f"{'×'.join(map(str, data.shape))}, labelled by {labels}; fingerprint {data.fingerprint}."
    )


def versions(entries: list[Entry]) -> Iterator[Block]:
    used = sorted(
        {f"{name} {number}" for e in entries for name, number in e.training.versions.items()}
    )
    if used:
        devices = sorted({entry.training.device for entry in entries if entry.training.device})
        yield Text(f"{', '.join(used)}; trained on {listed(devices)}.", "Versions.")


def _origin(entries: list[Entry], views: list[View]) -> Iterator[Block]:
    yield Heading("How this was made")
    judged = {e.config.data.fingerprint: e for e in sorted(entries, key=lambda e: bool(e.measured))}
    for entry in judged.values():
        words = describe_data(entry.config.data)
        if entry.measured:
            accuracy = figure(entry.metrics["judge_accuracy"])
            words += (
                f" The judge ({entry.measured.judge}) has accuracy {accuracy} on real test images."
            )
        yield Text(words, "Data.")
    yield from versions(entries)
    for view in views:
        fixed = ", ".join(f"{name}={show(value)}" for name, value in view.x.fixed.items())
        yield Text(f"Trained {view.epochs}, with {fixed or 'nothing fixed'}.", f"{view.title}.")
    if commands := dict.fromkeys(view.x.manifest.command for view in views if view.x.manifest):
        yield Text("To reproduce it (each sweep's definition is in its manifest under sweeps/):")
        yield Code("\n".join(commands))
