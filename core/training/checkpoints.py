"""Trains from what is stored, and stores what other runs and a later start will need."""

import math
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from ..checksums import drafting_checked, is_whole, remove_checked
from ..data.array_files import save_arrays
from ..models.proof import outputs_of, take_proof
from ..settings import MEASURING
from ..store.run_records import History, TrainingLog
from ..store.study import Training
from .loop import Trainer


def log_in(path: Path) -> TrainingLog:
    """Empty for a state that is missing or damaged: an earlier start ends at the same weights."""
    try:
        with safetensors.safe_open(path, "pt") as stored:
            return TrainingLog.model_validate_json(stored.metadata()["training"])
    except (FileNotFoundError, safetensors.SafetensorError, KeyError, ValueError):
        return TrainingLog()


def fit(
    trainer: Trainer,
    training: Training,
    until: int,
    keep: Collection[int] = (),
    on_epoch: Callable[[History], None] | None = None,
    *,
    resumable: bool = True,
) -> None:
    """Leaves a snapshot at epoch `until`, and at those in `keep`."""
    stored = [training.snapshot(until)]
    if resumable:
        stored = [*map(training.snapshot, training.kept()), training.checkpoint]
    epochs = {path: len(log_in(path).history) for path in stored}
    latest_first = sorted(stored, key=lambda path: -epochs[path])
    start = next((p for p in latest_first if 0 < epochs[p] <= until and is_whole(p)), None)
    if start:
        _restore(trainer, start)
    # A checkpoint that lies further on belongs to a longer run, which was interrupted.
    owns_checkpoint = resumable and epochs[training.checkpoint] <= until

    saved = time.monotonic()
    while not trainer.diverged:
        done = len(trainer.history)
        due = time.monotonic() - saved > trainer.engine.checkpoint_seconds
        if (done == until or done in keep) and start != training.snapshot(done):
            _prove(trainer)
            _store(trainer, training.snapshot(done))
            if owns_checkpoint:
                remove_checked(training.checkpoint)
        elif owns_checkpoint and done < until and due:
            _store(trainer, training.checkpoint)
            saved = time.monotonic()
        if done == until:
            break
        trainer.log.proof = None
        trainer.epoch()
        if on_epoch:
            on_epoch(trainer.history)
    if trainer.diverged and resumable:  # so that no other run trains up to the same end
        _store(trainer, training.checkpoint)
    trainer.recording = None  # it refers back to the trainer, and would delay freeing its memory


def _prove(trainer: Trainer) -> None:
    def outputs(seed: int) -> list[Any]:
        with trainer.engine.seeded(seed):
            return outputs_of(trainer.model, seed)

    values = trainer.settings.resolved()
    sampling = {
        name: values[name]
        for name in {*trainer.settings.sampling()} & values.keys() - MEASURING.keys()
    }
    trainer.log.proof = take_proof(outputs, sampling, on_cpu=trainer.engine.device.type == "cpu")


def _store(trainer: Trainer, path: Path) -> None:
    """Straight to the file, since the state of a large model would take its memory twice more."""
    arrays = {}
    for name, tensor in trainer.state().items():
        usual = tensor.float() if tensor.dtype == torch.bfloat16 else tensor  # NumPy lacks that
        arrays[name] = usual.contiguous().numpy(force=True)
    with trainer.engine.unlocked(), drafting_checked(path) as draft:
        save_arrays(arrays, {"training": trainer.log.model_dump_json()}, draft)


def _restore(trainer: Trainer, path: Path) -> None:
    stored = safetensors.torch.load_file(path)
    for name, tensor in trainer.state().items():
        tensor.copy_(stored[name])
    trainer.log, trainer.finite_weights = log_in(path), math.isfinite(trainer.weight_sum())
