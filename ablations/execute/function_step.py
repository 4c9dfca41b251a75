"""Trains a user's function, and measures its model, which lives only in this process."""

import math
import time
from typing import Any

import safetensors.torch
import torch

from ...analysis.measure.measuring import measure
from ...analysis.measure.model_under_test import NotFinite, undisturbed
from ...analysis.measure.own_metrics import from_code
from ...analysis.measure.real_images import reference_for
from ...analysis.measure.trained_function import as_model, called, rebuilt, weights_of
from ...analysis.measure.trained_run import NOT_FINITE, objective_of, store
from ...core.data.dataset import Data
from ...core.files import publish
from ...core.models.building import as_bytes
from ...core.store.records import TrainingLog
from ...core.store.study import Run
from ...core.training.loop import versions
from ...core.training.task import TrainingTask
from ...core.user_code.code import Code
from .previews import Previews
from .tasks import OnEpoch, Stops, Task

_reloads: set[str] = set()  # the code whose weights this process has loaded again


class Pruned(BaseException):
    """No `Exception`, so that the user's loop does not catch it."""


class FunctionRun:
    def __init__(self, run: Run, task: Task, code: Code, data: Data, stops: Stops) -> None:
        self.run, self.task, self.code, self.data, self.stops = run, task, code, data, stops
        self.reference = reference_for(data, run.study, task.config.settings["val_fraction"])
        self.own = [from_code(metric) for metric in task.metrics]
        self.given = self._training_task(task.device)
        self.given.on_model = self._watch
        self.previews = Previews(run.study.training(task.config), watched=task.live)

    def _training_task(self, device: str) -> TrainingTask:
        seed, fraction = (self.task.config.settings[name] for name in ("seed", "val_fraction"))
        return TrainingTask(self.data.info, lambda: self.data, seed, fraction, device)

    def _watch(self, epoch: int, model: dict[str, Any]) -> None:
        if self.previews.due(epoch) and "decode" in model:
            tested = as_model(model, self.given, self.data.info)
            with undisturbed():
                self.previews.draw(epoch, tested)
        if not (self.task.watch and self.stops):
            return
        objective, epochs = self.task.watch
        if (epochs is None or epoch in epochs) and epoch != self.task.config.epochs:
            paused, tested = time.perf_counter(), as_model(model, self.given, self.data.info)
            with undisturbed():
                value = objective_of(tested, self.reference, objective, self.own)
            if math.isfinite(value) and self.stops(epoch, value):
                raise Pruned
            self.start += time.perf_counter() - paused

    def _store_history(self) -> None:
        tensors = {
            tensor
            for one in self.given.kept
            for tensor in (one.parameters() if isinstance(one, torch.nn.Module) else [one])
        }
        device = vars(self.given).get("device")
        self.run.store(
            TrainingLog(
                history=self.given.history,
                seconds=time.perf_counter() - self.start,
                parameters=sum(tensor.numel() for tensor in tensors) or None,
                device=device.type if device else "cpu",
                versions=versions(),
            )
        )

    def perform(self, on_epoch: OnEpoch) -> None:
        self.given.on_row, self.start = on_epoch or self.given.on_row, time.perf_counter()
        try:
            with called(self.code, self.task.config, self.given) as tested:
                self._store_history()
                weights = weights_of(self.given, tested)
                content = weights and as_bytes(weights)
                with undisturbed():
                    found, gallery = measure(tested, self.reference, self.task.full, self.own)
        except Pruned:
            self._store_history()
            return
        except NotFinite:
            self.run.end("diverged", NOT_FINITE)
            return
        problem = self._reload_problem(content) if content else ""
        if content and not problem:
            publish(self.run.weights, content)
        store(self.run, found, gallery, problem)

    def _reload_problem(self, content: bytes) -> str:
        """Found now, since mending the function later would mean training every run again."""
        if self.code.digest not in _reloads:
            weights, task = safetensors.torch.load(content), self._training_task(self.task.device)
            try:
                with rebuilt(self.code, self.task.config, task, weights):
                    _reloads.add(self.code.digest)
            except Exception as error:
                return (
                    f"its weights are not kept, as loading them with an empty loop failed: {error}"
                )
        return ""
