"""A family, ours or a user's: condlab builds it, trains it, stores it and builds it again."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import torch

from ...core.checksums import is_whole, publish_checked, remove_checked
from ...core.data.dataset import Data, floats
from ...core.models.building import (
    as_bytes,
    build_model,
    fit_sampler,
    read_tensors,
    rebuild_model,
    stored_model,
)
from ...core.models.model import Model
from ...core.store import migrations
from ...core.store.config import Config
from ...core.store.measurements import Measurements
from ...core.store.run_records import History
from ...core.store.study import Run
from ...core.store.versions import keep_inputs, workspace_to_load, workspace_to_train
from ...core.training.checkpoints import fit, log_in
from ...core.training.engine import Engine
from ...core.training.graph_check import check_graphs
from ...core.training.lanes import Lane
from ...core.training.loop import Trainer
from ...core.user_code.workspace import Workspace
from ..measure.findings import instability
from ..measure.model_under_test import ModelUnderTest, seeded
from ..measure.placement import device
from .protocol import Request


class CondlabLoop:
    def __init__(
        self, run: Run, config: Config, data: Callable[[], Data], trust_code: bool
    ) -> None:
        self.run, self.config, self.data, self.trust_code = run, config, data, trust_code

    def train(self, request: Request) -> None:
        run, config = self.run, self.config
        if is_whole(run.weights):
            return
        run.end("unfinished")
        remove_checked(run.sampler)  # it was fitted to weights that are gone
        # A run that was pulled has its weights but no training.
        twin = run.study.run(config.plainly_sampled.run_id)
        if is_whole(twin.weights):
            run.store(twin.training())
            run.store_weights(config, twin.weights.read_bytes())
            return

        workspace = workspace_to_train(run.study, config)
        if isinstance(request.lane, Lane):
            check_graphs(config, workspace, self.data(), request.lane)
        training = run.study.training(config)
        with training.lock():
            for draft in training.path.glob(".*.part"):
                draft.unlink()
            migrations.move_checkpoint(run.path, training.checkpoint)
            try:
                trainer, weights = self._fit(request, workspace)
            finally:  # a checkpoint rests on these files too
                keep_inputs(run.study, config, workspace)

        run.store(trainer.log)
        if trainer.diverged:
            calmer = trainer.settings.remedy("unstable_training", config.data)["learning_rate"]
            reason = f"the loss stopped being finite in epoch {len(trainer.history)}"
            run.end("diverged", f"{reason}; try learning_rate={calmer:g}")
        elif request.until is None:
            run.store_weights(config, weights)

    def _fit(self, request: Request, workspace: Workspace) -> tuple[Trainer, bytes]:
        config, data, study = self.config, self.data(), self.run.study
        engine, stopping = request.lane or Engine(request.device), request.early_stopping

        def after_epoch(history: History) -> None:
            epoch, previews = len(history), request.previews
            if epoch == 1:  # in case the process is killed
                keep_inputs(study, config, workspace)
            # Drawing holds up every lane of a GPU, so there it is only for a run that is watched.
            if previews.due(epoch) and (previews.watched or not request.lane):
                with nullcontext() if request.lane else seeded(0):
                    previews.draw(epoch, ModelUnderTest.of(model.eval(), data.info))
            request.on_epoch(history)
            if stopping and stopping.is_due(epoch, config.epochs):
                self.run.store(trainer.log)
                on_core = rebuild_model(config, workspace, model.state_dict(), None)
                stopping.ask(epoch, self._tested(on_core, workspace))

        with engine.locked(workspace.active):
            model = build_model(config, workspace)
            trainer = Trainer(model, data, engine, replay=config.allows("replayable"))
            until, resumable = request.until or model.settings.epochs, config.allows("resumable")
            fit(
                trainer,
                study.training(config),
                until,
                request.keep,
                after_epoch,
                resumable=resumable,
            )
            trainer.optimisers.clear()  # which makes room for the copy of a large model's weights
            return trainer, as_bytes(model.state_dict())

    def _tested(self, model: Model, workspace: Workspace) -> ModelUnderTest:
        if model.settings.fits_sampler and not model.sampler:
            data = self.data()
            with workspace.active():
                fit_sampler(model, data)
        model.to(device())
        model.sampler = {name: part.to(device()) for name, part in model.sampler.items()}
        return ModelUnderTest.of(model, self.config.data).inside(workspace.active)

    def load(self, sampling: Mapping[str, Any]) -> ModelUnderTest:
        self.workspace = workspace_to_load(self.run.study, self.config, trust_code=self.trust_code)
        self.model = stored_model(self.run, self.workspace, sampling)
        return self._tested(self.model, self.workspace)

    def load_midway(self, epoch: int) -> ModelUnderTest | None:
        """None if the training did not come so far."""
        snapshot = self.run.study.training(self.config).snapshot(epoch)
        if not is_whole(snapshot):
            return None
        workspace = workspace_to_load(self.run.study, self.config, trust_code=self.trust_code)
        weights, proof = read_tensors(snapshot), log_in(snapshot).proof
        with workspace.active():
            model = rebuild_model(self.config, workspace, weights, proof)
        return self._tested(model, workspace)

    def conclude(self, found: Measurements) -> None:
        unstable = instability(self.run.training().history, self._untrained_losses())
        if unstable:  # the rest follows from it
            found.findings, found.val_findings = [unstable], [unstable.name]
            found.borderline = []
        for finding in found.findings:
            finding.change = self.model.settings.remedy(finding.symptom, self.config.data)
            finding.by_set = self.config.declared is not None
            if finding.aside and "prior" in self.model.settings.remedy(
                "prior_misses", self.config.data
            ):
                finding.aside += " Its flag is --prior fitted."
        if self.model.sampler:
            publish_checked(self.run.sampler, as_bytes(self.model.sampler))

    def _untrained_losses(self) -> dict[str, float]:
        data = self.data()
        some = data.train[data.hold_out(0)[0][:128]]
        with self.workspace.active():
            model = build_model(self.config, self.workspace)
            x = torch.from_numpy(floats(some.images))
            label = model.one_hot(torch.from_numpy(some.labels))
            with torch.no_grad():
                logged = [figures for _, figures in model.losses(x, label, torch.zeros(()))]
        return {k: float(v) for figures in logged for k, v in figures.items() if k.endswith("loss")}
