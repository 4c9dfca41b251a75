"""What may leave the machine. All that W&B gets comes from the copies that are made here."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import safetensors.numpy

from ...analysis.compare.entries import Entry
from ...core.checksums import is_whole
from ...core.data.sheets import GAP
from ...core.files import publish
from ...core.settings import DATASETS
from ...core.store.config import Config
from ...core.store.measurements import DRAWN
from ...core.store.run_records import Outcome
from ...core.store.study import Run, Study
from ...core.store.sweep_records import Manifest, Trial

ASKED = "CONDLAB_UPLOAD_IMAGES"
OF_REAL_IMAGES = ("swap", "blend", "class_means")  # the grids that hold them, or reconstruct them
FAILED = "It failed. `condlab status` says why on the machine that ran it."


def may_show_images(config: Config) -> bool:
    """Those of a built-in dataset are public."""
    asked = os.environ.get(ASKED, "").lower() in ("1", "true", "yes")
    return asked or config.settings.get("dataset") in DATASETS


def without_paths(value: Any) -> Any:
    """With only the last name of each whole path."""
    if isinstance(value, dict):
        return {key: without_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_paths(item) for item in value]
    if isinstance(value, str):
        for path in (PurePosixPath(value), PureWindowsPath(value)):
            if path.is_absolute():
                return f"./{path.name}"
    return value


def pictures_of(entry: Entry) -> dict[str, Any]:
    gallery = safetensors.numpy.load_file(entry.run.samples)
    if may_show_images(entry.config):
        return gallery
    gallery = {name: grid for name, grid in gallery.items() if name not in OF_REAL_IMAGES}
    for name in gallery.keys() & {*DRAWN}:  # with no word on which are copies, all may be
        gallery[name][gallery.get(f"{name}.copies", ...)] = GAP
    return gallery


def _config(config: Config) -> Config:
    stored = config.model_dump()
    for code in stored["code"].values():
        code["text"] = None
    if config.declared:  # a path that is a default needs no value
        usual = config.declared.defaults
        for name in [name for name in usual if without_paths(usual[name]) != usual[name]]:
            if stored["settings"].get(name) == stored["declared"]["defaults"].pop(name):
                del stored["settings"][name]
    return Config.model_validate(without_paths(stored))


def copy_run(entry: Entry, target: Run) -> None:
    """All but its weights, which go as they are."""
    run, outcome = entry.run, entry.outcome
    target.store(_config(entry.config))
    target.store(entry.training)
    if (run.path / "midway.json").exists():
        target.store(run.midway())
    if entry.measured:
        pictures = pictures_of(entry)
        withheld = not may_show_images(entry.config)
        publish(target.samples, safetensors.numpy.save(pictures))
        target.store(entry.measured.model_copy(update={"pictures_withheld": withheld}))
    # A prior that is fitted to a class of few images is their codes.
    if may_show_images(entry.config) and is_whole(run.sampler):
        publish(target.sampler, run.sampler.read_bytes())
    if outcome.status == "failed":  # an error's words may hold code, paths or data
        outcome = Outcome(status="failed", reason=FAILED)
    outcome.write(target.path / "status.json")


def _command(manifest: Manifest) -> str:
    """The one that was typed may name folders."""
    named = re.search(r"(^|[\s=,\['\"])([A-Za-z]:)?[/\\]", manifest.command)
    return "condlab sweep SWEEP_FILE" if named else manifest.command


def is_all_public(study: Study, entries: list[Entry]) -> bool:
    """Whether the study's own report has nothing that its copy would leave out."""
    return (
        not Path(study.typed).is_absolute()
        and all(manifest.command == _command(manifest) for manifest in study.manifests())
        and not any(
            entry.config.code or entry.config.judge or entry.outcome.status == "failed"
            for entry in entries
        )
        and all(entry.config.settings.get("dataset") in DATASETS for entry in entries)
    )


def copy_study(
    source: Study, entries: Iterable[Entry], manifests: Iterable[Manifest], folder: Path
) -> Study:
    """Enough of it to draw its report."""
    copy = Study(folder)
    for entry in entries:
        copy_run(entry, copy.run(entry.run.id))
        for judge in entry.run.judges():
            if not (folder / "judges" / judge.name).exists():
                publish(folder / "judges" / judge.name, judge.read_bytes())
    for manifest in manifests:
        plain = Manifest.model_validate(without_paths(manifest.model_dump()))
        plain.command, plain.finish = _command(manifest), ""
        plain.write(copy.sweep(manifest.sweep_id) / "manifest.json")
        for trial in source.trials(manifest.sweep_id):
            copy.store_trial(
                manifest.sweep_id, Trial.model_validate(without_paths(trial.model_dump()))
            )
    return copy
