"""A study's runs as the tables results.csv and per_class.csv."""

import os
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pandas as pd

from ...core.models.family import owners
from ...core.store.measurements import RESERVED
from ...core.store.study import Study
from ...core.values import show
from ..measure.metrics import metric_of
from .across_runs import metrics_of, with_old_quality_apart
from .entries import Entry, read_entries


def variant_names(entries: list[Entry]) -> dict[Entry, str]:
    """What the study's sweeps call these runs."""
    study, by_id = entries[0].run.study, {entry.run.id: entry for entry in entries}
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for manifest in (manifest for manifest in study.manifests() if manifest.variants):
        for entry in (by_id[run_id] for run_id in study.run_ids(manifest) if run_id in by_id):
            names[entry.setting] |= dict.fromkeys(entry.variants_in(manifest))
    return {e: ";".join(names[e.setting]) for e in entries if e.setting in names} if names else {}


def _keys(rows: Iterable[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def results_table(entries: list[Entry]) -> pd.DataFrame:
    """One row a run."""
    variants = variant_names(entries) if entries else {}
    settings = _keys(
        [
            dict.fromkeys((["variant"] if variants else []) + [*owners()]),
            *(e.settings for e in entries),
        ]
    )
    values = metrics_of(entries)
    metrics = sorted(_keys(values.values()), key=lambda name: name.startswith("val_"))
    # A user's function may call a setting `kl`.
    taken = {name for name in settings if name in (*RESERVED, *metrics) or metric_of(name)}
    column = {name: f"own_{name}" if name in taken else name for name in settings}
    column["precision"] = "training_precision"  # `precision` is the measurement beside `recall`
    rows = [
        {"run_id": e.run.id, "status": e.outcome.status}
        | {column[k]: show(v) if isinstance(v, list | dict) else v for k, v in e.settings.items()}
        | ({"variant": variants[e]} if e in variants else {})
        | values[e]
        | {"parameters": e.training.parameters, "train_seconds": e.training.seconds or None}
        | {"judge": e.settings.get("judge", e.measured and e.measured.judge_title)}
        | {"train_clock": e.clock}
        | {"findings": ";".join(e.findings), "borderline": ";".join(e.borderline), "note": e.note}
        for e in entries
    ]
    return pd.DataFrame(rows, columns=[*RESERVED[:2], *column.values(), *metrics, *RESERVED[2:]])


def per_class_table(entries: list[Entry]) -> pd.DataFrame:
    """One row a run and class."""
    names = with_old_quality_apart(entries)
    rows = [
        {"run_id": e.run.id} | {names[e](column): value for column, value in row.items()}
        for e in entries
        if e.measured
        for row in e.measured.per_class
    ]
    last = ("findings", "note")
    first = _keys([dict.fromkeys(("run_id", "attribute", "class")), *rows])
    return pd.DataFrame(rows, columns=[*(key for key in first if key not in last), *last])


def load_results(study: str | os.PathLike[str] | Study) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tables of results.csv and per_class.csv, from the run folders as they are now."""
    entries = read_entries(Study.open(study))
    return results_table(entries), per_class_table(entries)
