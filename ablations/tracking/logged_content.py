"""What a W&B run is given: curves, measurements, pictures, tables and the run folders."""

from collections.abc import Mapping
from typing import Any

import wandb

from ...analysis.compare.results import Entry
from ...core.data.sheets import sheet
from ...core.store.records import History
from ...reports.view import gallery_of

ARTIFACT_TYPE = "condlab-run"


def _means(rows: list[dict[str, float]]) -> dict[str, float]:
    return {
        key: sum(row[key] for row in rows) / len(rows)
        for key in rows[0]
        if all(key in r for r in rows)
    }


def log_curves(
    run: wandb.Run, histories: list[History], start: int, more: Mapping[str, float] = {}
) -> int:
    """Each epoch from `start` on, averaged over the seeds; `more` goes with the last of them."""
    count = min(map(len, histories))
    for index in range(start, count):
        rows = [history[index] for history in histories]
        # The prefix keeps a curve apart from the final measurement of the same name.
        row = {f"train/{k}": v for k, v in _means(rows).items() if k != "epoch"}
        run.log({"epoch": rows[0]["epoch"]} | row | dict(more if index + 1 == count else {}))
    return max(start, count)


def log_results(run: wandb.Run, entries: list[Entry]) -> bool:
    """Logs the seeds' mean, and finishes the W&B run."""
    run.log(_means([entry.metrics for entry in entries]) | _media(entries))
    statuses = sorted({entry.outcome.status for entry in entries})
    findings = sorted({name for entry in entries for name in entry.findings})
    run.summary.update({"status": ";".join(statuses), "findings": ";".join(findings)})
    for entry in entries:
        artifact = wandb.Artifact(f"condlab-{entry.run.id}", ARTIFACT_TYPE)
        for path in entry.run.files():
            fixed = path == entry.run.weights  # they never change, so they need no second copy
            artifact.add_file(
                str(path), policy="immutable" if fixed else "mutable", skip_cache=True
            )
        # `pull` cannot measure a user's model again, so its measurements need their judges.
        for path in entry.run.judges() if entry.config.user else ():
            artifact.add_file(str(path), f"judges/{path.name}", policy="immutable", skip_cache=True)
        run.log_artifact(artifact)
    run.finish(exit_code=int("failed" in statuses))
    return True


def _media(entries: list[Entry]) -> dict[str, Any]:
    measured = [(entry, entry.measured) for entry in entries if entry.measured]
    if not measured:
        return {}
    gallery = gallery_of(measured[0][0])
    rows = [{"seed": e.settings["seed"]} | row for e, m in measured for row in m.per_class]
    columns: list[Any] = list(dict.fromkeys(key for row in rows for key in row))
    confusion = [
        [attribute.name, asked, seen, count]
        for attribute in entries[0].config.data.attributes
        for i, asked in enumerate(attribute.classes)
        for j, seen in enumerate(attribute.classes)
        if (count := sum(m.confusion[attribute.name][i][j] for _, m in measured))
    ]
    grids = [name for name in ("samples", "fixed_z", "swap") if name in gallery]
    return {name: wandb.Image(sheet(gallery[name])) for name in grids} | {
        "per_class": wandb.Table(columns, [[row.get(key) for key in columns] for row in rows]),
        "confusion": wandb.Table(["attribute", "asked", "seen", "count"], confusion),
    }
