"""What a W&B run is given: curves, measurements, pictures, tables and the run folders."""

import tempfile
import uuid
from pathlib import Path
from typing import Any

import wandb

from ...analysis.compare.entries import Entry
from ...core.checksums import checksum_file, is_whole
from ...core.data.sheets import sheet
from ...core.store.run_records import History
from ...core.store.study import Run, Training
from .outgoing import copy_run, pictures_of

ARTIFACT_TYPE = "condlab-run"


def _means(rows: list[dict[str, float]]) -> dict[str, float]:
    return {
        key: sum(row[key] for row in rows) / len(rows)
        for key in rows[0]
        if all(key in r for r in rows)
    }


def arrange(run: wandb.Run, objective: str) -> None:
    """Curves go by epoch, in the groups train/ and val/. Their older names stay, but hidden."""
    run.define_metric("epoch", hidden=True)
    for name in ("train/val_*", objective):
        run.define_metric(name, step_metric="epoch", hidden=True)
    for group in ("train/*", "val/*"):
        run.define_metric(group, step_metric="epoch")


def log_objective(run: wandb.Run, epoch: float | None, name: str, value: float) -> bool:
    run.log(
        {name: value, f"val/{name.removeprefix('val_')}": value}
        | ({"epoch": epoch} if epoch else {})
    )
    return True


def log_curves(
    run: wandb.Run, histories: list[History], start: int, training: Training | None
) -> int:
    """Each row from `start` on, averaged over the seeds. Returns the count that is now logged.

    The samples that `training` has drawn on its way go with them.
    """
    count = min(map(len, histories))
    for index in range(start, count):
        means = _means([history[index] for history in histories])
        epoch = means.pop("epoch")
        # The prefix keeps a curve apart from the final measurement of the same name.
        row: dict[str, Any] = {f"train/{name}": value for name, value in means.items()}
        row |= {f"val/{name[4:]}": v for name, v in means.items() if name.startswith("val_")}
        if training and training.preview(int(epoch)).exists():
            row["train/samples"] = wandb.Image(str(training.preview(int(epoch))))
        run.log({"epoch": epoch} | row)
    return max(start, count)


def log_summary(run: wandb.Run, entries: list[Entry], objective: str) -> bool:
    """The seeds' mean. It is no curve, so only the objective also goes into the history."""
    metrics = _means([entry.metrics for entry in entries])
    if objective in metrics:
        log_objective(run, entries[0].epochs_trained, objective, metrics[objective])
    statuses = sorted({entry.outcome.status for entry in entries})
    findings = sorted({name for entry in entries for name in entry.findings})
    run.summary.update(metrics | {"status": ";".join(statuses), "findings": ";".join(findings)})
    run.tags = (*(run.tags or ()), *findings, *(s for s in statuses if s != "complete"))
    return True


def log_folders(run: wandb.Run, entries: list[Entry]) -> bool:
    # Weights never change, so they need no second copy. But online, W&B would learn their path.
    policy: Any = "immutable" if run.offline else "mutable"
    for entry in entries:
        artifact = wandb.Artifact(f"condlab-{entry.run.id}", ARTIFACT_TYPE)
        with tempfile.TemporaryDirectory() as scratch:
            copy = Run(Path(scratch))
            copy_run(entry, copy)
            for path in copy.files():
                artifact.add_file(str(path), skip_cache=True)
        weights = entry.run.weights
        for path in (
            filter(Path.exists, (weights, checksum_file(weights))) if is_whole(weights) else ()
        ):
            artifact.add_file(str(path), policy=policy, skip_cache=True)
        # `pull` cannot measure a user's model again, so its measurements need their judges.
        for path in entry.run.judges() if entry.config.code else ():
            artifact.add_file(str(path), f"judges/{path.name}", policy=policy, skip_cache=True)
        for setting, code in entry.config.code.items():
            with artifact.new_file(f"{setting}.inputs.json") as file:
                file.write(entry.run.study.inputs(code.version).model_dump_json(exclude={"places"}))
        # W&B leaves an artifact that it has seen with the run that logged it first.
        with artifact.new_file("logged-by.txt") as file:
            file.write(f"{run.id} {uuid.uuid4().hex}")
        run.log_artifact(artifact)
    return True


def log_media(run: wandb.Run, entries: list[Entry]) -> bool:
    media = _media(entries)
    if media:
        run.log(media)
    return True


def _media(entries: list[Entry]) -> dict[str, Any]:
    measured = [(entry, entry.measured) for entry in entries if entry.measured]
    if not measured:
        return {}
    gallery = pictures_of(measured[0][0])
    rows = [{"seed": e.settings["seed"]} | row for e, m in measured for row in m.per_class]
    columns: list[Any] = list(dict.fromkeys(key for row in rows for key in row))
    confusion = []
    for attribute in entries[0].config.data.attributes:
        for i, asked in enumerate(attribute.classes):
            for j, seen in enumerate(attribute.classes):
                count = sum(m.confusion[attribute.name][i][j] for _, m in measured)
                if count:
                    confusion.append([attribute.name, asked, seen, count])
    grids = [name for name in ("samples", "fixed_z", "swap") if name in gallery]
    return {name: wandb.Image(sheet(gallery[name])) for name in grids} | {
        "per_class": wandb.Table(columns, [[row.get(key) for key in columns] for row in rows]),
        "confusion": wandb.Table(["attribute", "asked", "seen", "count"], confusion),
    }
