"""A user's function or script: condlab calls it once, and measures what it hands over."""

import inspect
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core.checksums import is_whole
from ...core.data.dataset import Data
from ...core.errors import InputError, suggest
from ...core.files import publish
from ...core.models.building import as_bytes, read_tensors
from ...core.models.function_family import family_of_function
from ...core.models.proof import INPUTS, OtherModel, check_proof, some_of, take_proof
from ...core.models.randomness import plain_random, repeatable
from ...core.process import environment
from ...core.settings import MEASURING
from ...core.store.config import Config
from ...core.store.measurements import Measurements
from ...core.store.run_records import Proof, TrainingLog
from ...core.store.study import Run
from ...core.store.versions import keep_inputs, workspace_to_load, workspace_to_train
from ...core.training.loop import versions
from ...core.training.task import TrainingTask
from ...core.user_code import audit
from ...core.user_code.importing import their_traceback
from ...core.user_code.workspace import Workspace
from ..measure.model_under_test import ModelUnderTest, default_dtype, device_of, seeded, undisturbed
from .protocol import Pruned, Request
from .script_process import run_script

KEYWORDS = list(inspect.signature(ModelUnderTest.of_keywords).parameters)[1:]
LOST_STATE = "Give task.epochs every network and tensor that training changes."


class UsersLoop:
    def __init__(
        self, run: Run, config: Config, data: Callable[[], Data], trust_code: bool
    ) -> None:
        self.run, self.config, self.data, self.trust_code = run, config, data, trust_code
        self.called_in: Workspace | None = None

    def train(self, request: Request) -> ModelUnderTest | None:
        if self.config.script:
            run_script(self.run, self.config, request)
            return None
        with self.run.study.training(self.config).lock():
            return self._from_earlier_training(request) or self._train(request)

    def _from_earlier_training(self, request: Request) -> ModelUnderTest | None:
        """Its own weights, or those of a run that differs only in how it is sampled."""
        study, pointer = self.run.study, self.run.study.training(self.config).trained_by
        ids = [self.run.id, self.config.plainly_sampled.run_id]
        if pointer.exists() and pointer.read_text().isalnum():
            ids.append(pointer.read_text())
        for source in map(study.run, ids):
            if is_whole(source.weights) and _proof_of(source):
                try:
                    tested = self._loaded(source, self.config, request.device)
                except InputError as error:
                    print(f"Run {self.run.id} is trained anew, since {error}", file=sys.stderr)
                    return None
                self.called_in = self.loaded_in  # whose sampler may read files of its own
                if source != self.run:
                    self.run.store_weights(self.config, source.weights.read_bytes())
                    self.run.store(source.training())
                return tested
        return None

    def _train(self, request: Request) -> ModelUnderTest:
        run, config = self.run, self.config
        self.data()  # now, so that reading it does not pass for the function's doing
        self.called_in = workspace = workspace_to_train(run.study, config)
        workspace.variables |= request.variables
        task, self.start = self._task(request.device), time.perf_counter()
        task.on_row, task.on_loop_end = request.on_epoch, lambda: self._store(task)
        task.on_model = lambda epoch, given: self._on_model(request, task, epoch, given)
        run.end("unfinished")
        try:
            tested = _call(workspace, config, task)
        except Pruned:
            run.store(self._log(task))
            raise
        except (Exception, SystemExit):
            self._store(task)
            raise
        self._store(task)
        if task.kept and tested.decoder:
            keep_inputs(run.study, config, workspace)
            log, on_cpu = run.training(), torch.device(tested.device).type == "cpu"
            sampling = {k: config.settings[k] for k in config.sampling if k not in MEASURING}
            log.proof = take_proof(lambda seed: _outputs(tested, seed), sampling, on_cpu=on_cpu)
            run.store(log)
            publish(run.study.training(config).trained_by, run.id)
        return tested

    def _task(self, device: str) -> TrainingTask:
        settings, here = self.config.settings, Path.cwd()

        def data() -> Data:
            with chdir(here), environment({audit.LOG: ""}):  # this reading is condlab's own
                return self.data()

        return TrainingTask(
            self.config.data, data, settings["seed"], settings["val_fraction"], device
        )

    def _on_model(self, request: Request, task: TrainingTask, epoch: int, given: Any) -> None:
        paused, stopping = time.perf_counter(), request.early_stopping
        if request.previews.due(epoch) and "decode" in given:
            tested = _as_model(given, task, self.config)
            with undisturbed():
                request.previews.draw(epoch, tested)
        if stopping and stopping.is_due(epoch, self.config.epochs):
            stopping.ask(epoch, _as_model(given, task, self.config))
        self.start += time.perf_counter() - paused

    def _log(self, task: TrainingTask) -> TrainingLog:
        tensors: set[Tensor] = set()
        for one in task.kept:
            tensors.update([one] if isinstance(one, Tensor) else one.parameters())
        device = vars(task).get("device")
        return TrainingLog(
            history=task.history,
            seconds=time.perf_counter() - self.start,
            parameters=sum(tensor.numel() for tensor in tensors) or None,
            device=device.type if device else "cpu",
            versions=versions(),
            torch_seed=task.torch_seed,
        )

    def _store(self, task: TrainingTask) -> None:
        """With no proof yet, so that nothing takes these weights for a finished model."""
        self.run.store(self._log(task))
        if task.kept and task.history:
            self.run.store_weights(self.config, as_bytes(task.weights()))

    def load(self, sampling: Mapping[str, Any]) -> ModelUnderTest:
        run, config = self.run, self.config
        if config.script or config.is_saved:
            raise InputError(
                f"run {run.id} has no weights, as it was measured where it was trained. To "
                "measure it again, run your own code again."
            )
        if not run.weights.exists():
            raise InputError(
                f"run {run.id} has no weights. A function keeps them if its loop is "
                f"`for epoch in task.epochs(count, model)`. {run.outcome().reason}".strip()
            )
        return self._loaded(run, config.changed(**sampling), "cpu")

    def _loaded(self, source: Run, wanted: Config, device: str) -> ModelUnderTest:
        """Calls the function with an empty loop, in a scratch folder."""

        def built(config: Config) -> ModelUnderTest:
            workspace = workspace_to_load(source.study, config, trust_code=self.trust_code)
            task = self._task(device)
            task.stored = weights
            self.loaded_in = workspace
            with _announcing_saves(), _explained(workspace):
                tested = _call(workspace, config, task)
            task.restore()  # what follows the loop may have changed them
            return tested

        weights, proof = read_tensors(source.weights), _proof_of(source)
        if not proof:
            raise OtherModel(
                f"the function of run {source.id} handed over no working model. What it had "
                f"trained is in {source.weights}."
            )
        proven = wanted.changed(**proof.sampling)
        tested = built(proven)
        check_proof(proof, lambda seed: _outputs(tested, seed), LOST_STATE)
        return tested if proven.settings == wanted.settings else built(wanted)

    def conclude(self, found: Measurements) -> None:
        if self.called_in:  # its sampler may have read files too
            keep_inputs(self.run.study, self.config, self.called_in)


@contextmanager
def _announcing_saves() -> Iterator[None]:
    """`torch.save` opens its file in C++, where the audit hook cannot guard it."""
    save = torch.save

    def announced(obj: Any, f: Any, *more: Any, **options: Any) -> None:
        audit.on_file(f, "write")
        save(obj, f, *more, **options)

    torch.save = announced
    try:
        yield
    finally:
        torch.save = save


@contextmanager
def _explained(workspace: Workspace) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            "the function failed when it was called with an empty loop, to load its weights. Put "
            "what needs the training under `if not task.loading:`.\n"
            + their_traceback(error, *workspace.codes.values()).rstrip()
        ) from None


def _call(workspace: Workspace, config: Config, task: TrainingTask) -> ModelUnderTest:
    with (
        workspace.active(),
        repeatable(task.seed),
        plain_random(task.seed),
        torch.enable_grad(),
        default_dtype(torch.get_default_dtype()),  # the function may set its own
    ):
        torch.manual_seed(task.seed)  # on a GPU too
        function = workspace.programs["model"].target()
        given = function(task, **family_of_function(function).parse(config.settings).keywords())
        task.torch_seed = torch.initial_seed()
        return _as_model(given, task, config).inside(workspace.active)


def _as_model(given: Any, task: TrainingTask, config: Config) -> ModelUnderTest:
    if not isinstance(given, Mapping):
        raise InputError(
            f"the function returned {'nothing' if given is None else 'a ' + type(given).__name__}. "
            "End it with: return dict(decode=..., encode=..., latent_dim=...)"
        )
    unknown = [str(key) for key in given if key not in KEYWORDS]
    if unknown:
        raise InputError(
            f"the function's model has '{unknown[0]}'. {suggest(unknown[0], KEYWORDS)}"
        )
    # A function that never asked for the device has left its model on the CPU.
    device = device_of(given.get("decode"), *task.kept) or vars(task).get("device")
    keywords: dict[str, Any] = {"device": device, **given}
    tested = ModelUnderTest.of_keywords(config.data, **keywords)
    return replace(tested, count=config.settings.get("samples") or tested.count)


def _outputs(tested: ModelUnderTest, seed: int) -> list[NDArray[Any]]:
    """Pixels outside 0..1 pass here, so that such a model can still be loaded and mended."""
    labels = np.stack([np.arange(INPUTS) % len(a.classes) for a in tested.data.attributes], 1)
    with undisturbed(), seeded(seed):
        images = tested.unchecked_decode(tested.draw(labels, "proof"), labels).clip(0, 1)
        return [images, np.hstack(tested.encode(images, labels))] if tested.encoder else [images]


def _proof_of(run: Run) -> Proof | None:
    proof = run.training().proof
    if not proof:
        with suppress(KeyError):  # format 2 kept the outputs among the weights, side by side
            outputs = read_tensors(run.weights)["proof"].numpy()
            proof = Proof(values=some_of(np.hsplit(outputs, [np.prod(run.config().data.shape)])))
    return proof
