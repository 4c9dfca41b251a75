"""What a worker does: training up to a run's weights, measuring them, and getting ready to."""

import dataclasses
import math
import re
import threading
from contextlib import ExitStack, nullcontext
from functools import lru_cache, partial
from pathlib import Path

import safetensors
import safetensors.torch

from ...analysis.measure.judge import start_judges
from ...analysis.measure.measuring import warm_up
from ...analysis.measure.model_under_test import ModelUnderTest, seeded
from ...analysis.measure.own_metrics import from_code
from ...analysis.measure.real_images import reference_for
from ...analysis.measure.trained_run import measure_run, objective_of, remeasure
from ...core.data.dataset import Data
from ...core.data.loading import data_for
from ...core.errors import DISK_FULL, InputError
from ...core.files import publish
from ...core.models.building import as_bytes, fit_sampler, program_of, with_weights
from ...core.settings import Settings
from ...core.store.records import History
from ...core.store.study import Run, Study
from ...core.training.engine import Engine
from ...core.training.graph_check import check_graphs, replayable
from ...core.training.lanes import GraphError, Lane
from ...core.training.loop import Trainer
from ...core.user_code.importing import their_traceback
from .function_step import FunctionRun
from .previews import Previews
from .tasks import Answer, OnEpoch, Stops, Task, finished

_loading = threading.Lock()  # lanes share one copy of the data


def perform(
    task: Task, on_epoch: OnEpoch = None, stops: Stops = None, lane: Lane | None = None
) -> Answer:
    run = Study(task.study).run(task.config.run_id)
    try:
        if task.step in ("make_judges", "warm_up"):
            data, fraction, engine = (
                _data(task),
                task.config.settings["val_fraction"],
                lane or Engine(),
            )
            with engine.turn():
                start_judges(data, run.study, fraction, engine.device)
            if task.step == "warm_up":
                warm_up(reference_for(data, run.study, fraction))
            return Answer()
        with run.lock(), ExitStack() as imports:
            if task.step == "train" and task.config.user and not task.config.is_function:
                program = program_of(task.config, run.study, trust_code=True)
                imports.enter_context(program.active() if program else nullcontext())
                if lane:  # other lanes may need its modules after this one has ended
                    imports.pop_all()
            if task.step == "remeasure":
                remeasure(run, data_dir=task.data_dir, full=task.full, trust_code=task.trust_code)
            elif task.step == "train":
                _train(run, task, on_epoch, stops, lane)
            elif run.outcome().status != "diverged":
                _measure(run, task)
        return Answer()
    except InputError as error:
        return Answer(error=str(error))
    except (Exception, SystemExit) as error:
        if isinstance(error, OSError) and error.errno in DISK_FULL:
            return Answer(error=str(error), errno=error.errno)
        user = task.config.user
        codes = filter(None, [run.study.code(user.code) if user else None, *task.metrics])
        answer = Answer(
            error=f"{type(error).__name__}: {error}", traceback=their_traceback(error, *codes)
        )
        if lane and isinstance(error, GraphError):
            answer.trouble, answer.error = "graphs", str(error)
        elif lane and re.search("out of memory|ALLOC_FAILED", str(error)):
            answer.trouble = "memory"
        elif lane and re.search("CUDA error|cuDNN error", str(error)):  # which spoils the process
            answer.trouble = "card"
        return answer


@lru_cache(maxsize=2)
def _loaded(settings: Settings, data_dir: Path | None, _fingerprint: str) -> Data:
    return data_for(settings, data_dir)


def _data(task: Task) -> Data:
    config = task.config
    chosen = config.data_settings
    with _loading:
        data = _loaded(chosen, task.data_dir, config.data.fingerprint)
        changed = data.info.fingerprint != config.data.fingerprint
    if changed:
        raise InputError(f"{chosen.dataset} changed while the sweep ran")
    return data


def _has_weights(run: Run) -> bool:
    try:
        with safetensors.safe_open(run.weights, "np"):
            return True
    except (FileNotFoundError, safetensors.SafetensorError):
        return False


def _train(run: Run, task: Task, on_epoch: OnEpoch, stops: Stops, lane: Lane | None) -> None:
    config, training = task.config, run.study.training(task.config)
    run.store(config)  # which also mends a damaged one
    for draft in run.path.glob(".*.part"):
        draft.unlink()
    if _has_weights(run) or run.outcome().status == "diverged":
        return
    if config.user and config.is_function:
        if not finished(run, config, task.full, task.metrics):
            code = run.study.code(config.user.code)
            assert code
            run.end("unfinished")
            run.weights.unlink(missing_ok=True)
            FunctionRun(run, task, code, _data(task), stops).perform(on_epoch)
        return
    run.end("unfinished")
    run.sampler.unlink(missing_ok=True)  # it was fitted to weights that are gone
    # A run that was pulled, or stored in format 1, has its weights but no training.
    if _has_weights(twin := run.study.run(config.plainly_sampled.run_id)):
        run.store(twin.training())
        publish(run.weights, twin.weights.read_bytes())
        return
    data, engine = _data(task), lane or Engine(task.device)
    if lane:
        check_graphs(config, data, lane)
    previews = Previews(training, watched=task.live or bool(task.midway))

    def after_epoch(trainer: Trainer, history: History) -> None:
        # Drawing holds up every lane of a GPU, so there it is only for a run that is watched.
        if previews.due(len(history)) and (task.live or not lane):
            tested = ModelUnderTest.of(trainer.model.eval(), data.info)
            with nullcontext() if lane else seeded(0):
                previews.draw(len(history), dataclasses.replace(tested, device=engine.device))
        if on_epoch:
            on_epoch(history)

    with training.lock():
        for draft in training.path.glob(".*.part"):
            draft.unlink()
        if (older := run.path / training.checkpoint.name).exists():  # where format 1 keeps it
            publish(training.checkpoint, older.read_bytes())
            older.unlink()
        with engine.turn():
            trainer = Trainer(config, data, engine, plain=not replayable(config, data))
            until = task.midway[0] if task.midway else trainer.settings.epochs
            trainer.fit(training, until, task.keep, partial(after_epoch, trainer))
            weights = as_bytes(trainer.model.state_dict())
    run.store(trainer.progress)
    if trainer.diverged:
        calmer = trainer.settings.remedy("unstable_training", data.info)["learning_rate"]
        reason = f"the loss stopped being finite in epoch {len(trainer.history)}"
        run.end("diverged", f"{reason}; try learning_rate={calmer:g}")
    elif not task.midway:
        publish(run.weights, weights)


def _measure(run: Run, task: Task) -> None:
    own = [from_code(code) for code in task.metrics]
    if not task.midway:
        if not finished(run, task.config, task.full, task.metrics):
            measure_run(run, _data(task), full=task.full, trust_code=True, own=own)
        return
    epoch, objective = task.midway
    if (snapshot := run.study.training(task.config).snapshot(epoch)).exists():
        program, data = program_of(task.config, run.study, trust_code=True), _data(task)
        with program.active() if program else nullcontext():
            fit_sampler(model := with_weights(task.config, snapshot, trust_code=True), data)
            reference = reference_for(data, run.study, model.settings.val_fraction)
            value = objective_of(ModelUnderTest.of(model, data.info), reference, objective, own)
        if math.isfinite(value):
            midway = run.midway()
            midway.values.setdefault(objective, {})[epoch] = value
            run.store(midway)
