"""The study's page: its summary, each experiment's sections, and every run."""

import signal
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from functools import partial

import joblib

from ..analysis.compare.results import Entry
from ..analysis.measure.findings import MEANINGS
from ..core.values import show
from .render.canvas import styled
from .render.grids import best_samples, side_by_side
from .render.page import Block, Code, Heading, Page, Table, Text
from .render.text import counted, listed, rounded
from .sections import classes, comparisons, factor_effects, latent
from .sections.every_setting import every_setting
from .sections.explorer import explorer
from .sections.failure_map import regions
from .sections.provenance import provenance
from .sections.search_history import search
from .summary.answers import summary
from .summary.failure_examples import failure_examples
from .view import View

Section = Callable[[], Iterable[Block]]
MOST_PROCESSES = 10
EXPLORER_BYTES = 16_000_000
RUN_METRICS = (
    "val_quality",
    "quality",
    "coverage",
    "label_accuracy",
    "recon",
    "kl",
    "probe_z",
    "swap_accuracy",
)
GLOSSARY = (
    "A small classifier, the judge, reads the samples. Quality is 1 when its features cannot tell "
    "a class's samples from real images, and falls with blur, noise, repeats and wrong classes. "
    "Coverage is the share of real images with a sample nearby. Recall is the same, but falls when "
    "the samples look alike. Label accuracy is how often the judge sees the class asked for."
)


def study_page(
    entries: list[Entry], views: list[View], not_started: int, workers: int | None
) -> Page:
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
    if outdated := sum(entry.outdated for entry in entries):
        words = (
            f"An earlier condlab measured {counted(outdated, 'run')} and looked for fewer "
            "failures. Run condlab analyze to measure again without training."
        )
        page.blocks.append(Text(words, warning=True))
    hosted = {x.manifest.sweep_id: x.manifest for x in (v.experiment for v in views) if x.manifest}
    for manifest in (manifest for manifest in hosted.values() if manifest.missing):
        words = " ".join(manifest.missing_sentences())
        page.blocks.append(Text(words, f"The W&B sweep {manifest.name} lacks some results.", True))
        page.blocks += [Code(manifest.finish)] * bool(manifest.finish)
    cells = sum(len(view.experiment.cells) for view in views)
    for view in views:
        page.blocks += summary(view)
    found = {name for entry in entries for name in entry.findings}
    terms = [GLOSSARY, *(words for name, words in MEANINGS.items() if name in found)]
    page.blocks.append(Text(" ".join(terms), "Terms."))
    sections: list[Section] = [partial(failure_examples, view) for view in views if view.measured]
    for view in (view for view in views if view.measured):
        sections += _sections(view, EXPLORER_BYTES * len(view.experiment.cells) // cells)
    page.blocks += _in_parallel([*sections, partial(comparisons.models, views)], workers)
    page.blocks += [*_runs(entries), *provenance(entries, views)]
    return page


def _sections(view: View, budget: int) -> list[Section]:
    def of(subject: View | None, *parts: Callable[[View], Iterable[Block]]) -> list[Section]:
        return [partial(part, subject) for part in parts if subject]

    return [
        *of(view, _title, search, regions, factor_effects.effects, _samples),
        *of(view.encoders, latent.collapse, latent.leakage),
        *of(view, comparisons.conditioning, classes.per_class, partial(explorer, budget=budget)),
        *of(view, every_setting),
    ]


def _title(view: View) -> list[Block]:
    return [Heading(view.title)]


def _samples(view: View) -> list[Block]:
    return [Heading("Samples", 3), *best_samples(view), side_by_side(view, "samples")]


def _drawn(section: Section) -> list[Block]:
    with styled():
        return list(section())


def _in_parallel(sections: list[Section], workers: int | None) -> list[Block]:
    """Drawn by several processes, which leave Ctrl-C to this one and soon end when idle."""
    quiet = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    processes = joblib.parallel_config(
        "loky", idle_worker_timeout=5, inner_max_num_threads=1, **quiet
    )
    with processes, warnings.catch_warnings(), suppress(BrokenExecutor):  # if one was killed
        warnings.filterwarnings("ignore", "A worker stopped")  # an idle one
        draw = joblib.Parallel(min(workers or joblib.cpu_count(), MOST_PROCESSES), batch_size=1)
        return [block for some in draw(map(joblib.delayed(_drawn), sections)) for block in some]
    return [block for section in sections for block in _drawn(section)]


def _runs(entries: list[Entry]) -> Iterator[Block]:
    keys = dict.fromkeys(key for entry in entries for key in entry.settings)
    rows = [e.settings | {"dataset": e.config.data.name} for e in entries]
    varying = [
        k for k in keys if k in ("model", "seed") or len({show(r[k]) for r in rows if k in r}) > 1
    ]
    own = dict.fromkeys(name for e in entries if e.measured for name in e.measured.own_metrics)
    metrics = [
        name for name in (*RUN_METRICS, *own) if any(name in entry.metrics for entry in entries)
    ]
    yield Heading("All runs")
    yield Table(
        ["run", "status", *varying, *metrics, "findings", "note"],
        [
            [
                entry.run.id,
                entry.outcome.status,
                *(show(row[key]) if key in row else "" for key in varying),
                *(rounded(entry.metrics.get(name)) for name in metrics),
                ", ".join(entry.findings),
                entry.note,
            ]
            for entry, row in zip(entries, rows, strict=True)
        ],
        "results.csv has every setting and measurement.",
        folded=True,
    )
