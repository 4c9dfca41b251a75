"""The data behind the table of all runs, which the page's script draws."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ...analysis.compare.across_runs import metrics_of
from ...analysis.compare.entries import Entry
from ...analysis.compare.results import variant_names
from ...analysis.compare.selection import evenly_spaced
from ...core.data.sheets import data_uri, encode, sheet
from ...core.values import command_text, show
from ..render.blocks import Block, Group, Table, Widget, local
from ..render.columns import explained
from ..render.text import rounded
from ..view import gallery_of
from .failure_map import MARKS

METRICS = ["quality", "val_quality", "old_quality", "label_accuracy", "diversity", "class_kid"]
METRICS += ["recon", "kl", "probe_z", "swap_accuracy"]
TITLES = {
    "samples": "Samples, with a column for each class",
    "swap": "A real image (left), decoded with every label",
    "fixed_z": "One z in each row, under every label",
}
# From the most to the least: which grids each run gets, and how many rows of each.
DETAIL = ((3, 6), (2, 6), (2, 3), (1, 3), (1, 2), (1, 1))
POINTS, CLASSES = 16, 30


def _short(value: float | None) -> float | None:
    if value is None or not math.isfinite(value):
        return None
    short = float(f"{value:.3g}")
    return int(short) if short.is_integer() and abs(short) < 1e9 else short


def _curves(entry: Entry) -> dict[str, list[list[float | None]]]:
    history, curves = entry.training.history, {}
    names = dict.fromkeys(name for row in history[:50] for name in row if name != "epoch")
    for name in [n for n in names if entry.config.declared or not n.startswith("val_")][:4]:
        rows = [row for row in history if math.isfinite(row.get(name, math.nan))]
        curves[name] = [
            [_short(rows[i][k]) for k in ("epoch", name)] for i in evenly_spaced(len(rows), POINTS)
        ]
    return {name: points for name, points in curves.items() if points}


def _pictures(entry: Entry, grids: int, rows: int) -> dict[str, str]:
    gallery = gallery_of(entry)
    # Small images are enlarged, which would show a lossy format's flaws.
    small = gallery["samples"].shape[-1] < 16
    options = {"lossless": True, "method": 0} if small else {"quality": 75, "method": 1}
    names = [name for name in TITLES if name in gallery][:grids]
    return {
        n: data_uri(encode(sheet(gallery[n][:rows, :11]), "webp", **options), "webp") for n in names
    }


def pictures(entries: list[Entry], budget: int) -> dict[str, dict[str, str]]:
    """As many as fit. If one row for each run does not, the first runs get one."""
    measured = [entry for entry in entries if entry.measured]
    some = [measured[index] for index in evenly_spaced(len(measured), 8)]
    for detail in DETAIL:
        if len(json.dumps([_pictures(e, *detail) for e in some])) * len(
            measured
        ) <= 0.9 * budget * len(some):
            break
    found = {}
    for entry in measured:
        own = _pictures(entry, *detail)
        budget = budget - len(json.dumps(own))
        if budget < 0:
            break
        found[entry.run.id] = own
    return found


def _run(entry: Entry, settings: dict[str, str], metrics: list[float | None]) -> dict[str, Any]:
    found = entry.measured
    rows = found.per_class if found else []
    rows = [row for row in rows if row["attribute"] == rows[0]["attribute"]]
    qualities = [row.get("quality") for row in rows[:CLASSES]]
    return {
        "id": entry.run.id,
        "status": entry.outcome.status,
        "findings": entry.findings or (["borderline"] if entry.borderline else []),
        "setting": entry.setting,
        "settings": settings,
        "metrics": [rounded(value) for value in metrics],
        "says": [
            *(f.evidence for f in (found.findings if found else ())),
            *(f"Borderline {f.name}: {f.evidence}" for f in (found.borderline if found else ())),
            *filter(None, [entry.note]),
        ],
        "command": entry.command({}, anywhere=True),
        "curves": _curves(entry),
        "data": entry.config.data.fingerprint,
        "classes": [_short(value) if isinstance(value, float) else None for value in qualities],
    }


def run_browser(entries: list[Entry], groups: dict[str, tuple[str, list[str]]]) -> Iterator[Block]:
    """`groups` has the title and the runs of everything that links here."""
    variants = variant_names(entries)
    rows = [
        ({"variant": variants[e]} if e in variants else {})
        | {k: show(v) for k, v in e.settings.items()}
        | {"dataset": e.config.data.name}
        for e in entries
    ]
    by_model: dict[tuple[str, str], set[str]] = defaultdict(set)
    for row in rows:
        for key, value in row.items():
            by_model[key, "" if key in ("model", "dataset") else row["model"]].add(value)
    varying = [key for (key, _), values in by_model.items() if len(values) > 1 and key != "seed"]
    varying = list(dict.fromkeys([*varying, "seed"]))
    own = [name for e in entries if e.measured for name in e.measured.own_metrics]
    own += ["compared_count"] if own else []  # on which a user's metric may depend
    values = metrics_of(entries)
    scores = sorted({entry.measured.score for entry in entries if entry.measured})
    metrics = [
        n for n in dict.fromkeys([*scores, *METRICS, *own]) if any(n in values[e] for e in entries)
    ]
    runs = [
        _run(e, {k: row[k] for k in varying if k in row}, [values[e].get(name) for name in metrics])
        for e, row in zip(entries, rows, strict=True)
    ]
    models = dict.fromkeys(row["model"] for row in rows)
    position = {entry.run.id: index for index, entry in enumerate(entries)}
    data = {
        "runs": runs,
        "settings": varying,
        "metrics": metrics,
        "titles": TITLES,
        "marks": MARKS,
        "fixed": {key: min(values) for (key, _), values in by_model.items() if key not in varying},
        "meanings": {
            k: v
            for model in models
            for k, v in explained(["findings", *varying, *metrics], model).items()
        },
        "classes": {
            e.config.data.fingerprint: e.config.data.attributes[0].classes[:CLASSES]
            for e in entries
            if e.measured
        },
        "groups": {
            key: {"title": title, "runs": [position[i] for i in ids if i in position]}
            for key, (title, ids) in groups.items()
        },
    }
    yield Group(
        "html", [Widget("runs", data, "This table needs scripts. results.csv has every run.")]
    )
    commands = {
        "train": {entry.run.id: entry.command({}) for entry in entries},
        "page": command_text(["condlab", "report", entries[0].run.study.typed, "--run"]),
    }
    yield local(Group("html", [Widget("commands", commands, "")]))
    table = [
        [
            run["id"],
            ", ".join(run["findings"]),
            run["status"],
            *(run["settings"].get(k, "") for k in varying),
            *run["metrics"],
            entry.note,
        ]
        for run, entry in zip(runs, entries, strict=True)
    ]
    columns = ["run", "findings", "status", *varying, *metrics, "note"]
    caption = "results.csv has every setting and measurement."
    yield Group("markdown", [Table(columns, table, caption, folded=True, model=next(iter(models)))])
