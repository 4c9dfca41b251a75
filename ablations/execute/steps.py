"""What a worker does for each message."""

import math
import re
import threading
from functools import lru_cache, partial
from pathlib import Path

from ...analysis.loops.choosing import loop_of
from ...analysis.loops.condlab_loop import CondlabLoop
from ...analysis.loops.previews import Previews
from ...analysis.loops.protocol import EarlyStopping, Pruned, Request
from ...analysis.measure.freshness import current_midway
from ...analysis.measure.judge import start_judges
from ...analysis.measure.measuring import warm_up
from ...analysis.measure.model_under_test import ModelUnderTest, NotFinite
from ...analysis.measure.own_metrics import from_code
from ...analysis.measure.placement import measuring_on
from ...analysis.measure.real_images import Reference
from ...analysis.measure.trained_run import data_of, measure_run, objective_of, reference_of
from ...core.data.dataset import Data
from ...core.data.labelled import as_trained_on
from ...core.data.loading import data_for
from ...core.errors import DISK_FULL, CodeFailed, InputError
from ...core.settings import Settings
from ...core.store.study import Run, Study
from ...core.training import cuda
from ...core.training.engine import Engine
from ...core.training.lanes import GraphError, Lane
from ...core.user_code.code import untrusted
from ...core.user_code.importing import their_traceback
from ...core.user_code.scripts import NeverRecords
from .messages import (
    Done,
    Failed,
    MakeJudges,
    Measure,
    MeasureMidway,
    OnEpoch,
    Remeasure,
    RunStep,
    Step,
    Stops,
    Train,
    WarmUp,
)
from .stored_work import finished

_loading = threading.Lock()  # lanes share one copy of the data


def perform(
    step: Step, on_epoch: OnEpoch = None, stops: Stops = None, lane: Lane | None = None
) -> Done | Failed:
    run = Study(step.study).run(step.config.run_id)
    try:
        with measuring_on(_device_to_measure_on(step)):
            match step:
                case MakeJudges():
                    _make_judges(step, lane or Engine())
                case WarmUp():
                    _make_judges(step, Engine())
                    warm_up(_reference(step))
                case _:
                    with run.lock():
                        _perform_on_run(run, step, on_epoch, stops, lane)
    except (Exception, SystemExit) as error:
        return _failure(error, step, on_lane=lane is not None)
    return Done()


def _device_to_measure_on(step: Step) -> str:
    return "cpu" if step.card is None else cuda.device_of(step.card)


def _perform_on_run(
    run: Run, step: Step, on_epoch: OnEpoch, stops: Stops, lane: Lane | None
) -> None:
    try:
        match step:
            case Train():
                _train(run, step, on_epoch, stops, lane)
            case Measure():
                _measure(run, step)
            case MeasureMidway():
                _measure_midway(run, step)
            case Remeasure():
                _remeasure(run, step)
    except NotFinite:
        run.end("diverged", "the trained model's output is not finite")
    except Pruned:
        pass  # whoever asked for the stop records it


def _failure(error: BaseException, step: Step, *, on_lane: bool) -> Failed:
    if isinstance(error, CodeFailed):
        return Failed(error=str(error), traceback=error.output)
    if isinstance(error, InputError):
        return Failed(error=str(error), hits_every_run=isinstance(error, NeverRecords))
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return Failed(error=str(error), errno=error.errno)
    stored = (Study(step.study).code(code.version) for code in step.config.code.values())
    codes = [*filter(None, stored), *getattr(step, "metrics", ())]
    failed = Failed(
        error=f"{type(error).__name__}: {error}", traceback=their_traceback(error, *codes)
    )
    if on_lane and isinstance(error, GraphError):
        failed.trouble, failed.error = "graphs", str(error)
    elif on_lane and re.search("out of memory|ALLOC_FAILED", str(error)):
        failed.trouble = "memory"
    elif on_lane and re.search("CUDA error|cuDNN error", str(error)):  # which spoils the process
        failed.trouble = "card"
    return failed


@lru_cache(maxsize=2)
def _loaded(settings: Settings, data_dir: Path | None, fingerprint: str) -> Data:
    return as_trained_on(data_for(settings, data_dir), fingerprint)


def _data(step: RunStep) -> Data:
    chosen, fingerprint = step.config.data_settings, step.config.data.fingerprint
    with _loading:
        data = _loaded(chosen, step.data_dir, fingerprint)
        changed = data.info.fingerprint != fingerprint
    if changed:
        raise InputError(f"{chosen.dataset} changed while the sweep ran")
    return data


def _reference(step: RunStep) -> Reference:
    return reference_of(step.config, _data(step), Study(step.study))


def _make_judges(step: RunStep, engine: Engine) -> None:
    data = _data(step)
    with engine.locked(), measuring_on(engine.device):
        start_judges(data, Study(step.study), step.config.settings["val_fraction"])


def _train(run: Run, step: Train, on_epoch: OnEpoch, stops: Stops, lane: Lane | None) -> None:
    config = step.config
    if config.data.is_read or not finished(run, full=False):  # else the stored one has the data
        run.store(config)  # which also mends a damaged one
    for draft in run.path.glob(".*.part"):
        draft.unlink()
    if finished(run, step.full, step.metrics):
        return

    def objective(tested: ModelUnderTest) -> float:
        assert step.watch
        own = [from_code(code) for code in step.metrics]
        return objective_of(tested, _reference(step), step.watch.objective, own)

    watched = step.live or bool(step.until and not lane)
    request = Request(
        previews=Previews(run.study.training(config), watched=watched),
        device=step.device,
        lane=lane,
        until=step.until,
        keep=step.keep,
        full=step.full,
        variables=step.variables,
        on_epoch=on_epoch or (lambda _: None),
    )
    if step.watch and stops:
        request.early_stopping = EarlyStopping(step.watch.epochs, objective, stops)
    loop = loop_of(run, config, partial(_data, step), trust_code=True)
    tested = loop.train(request)
    if tested:
        own = [from_code(code) for code in step.metrics]
        measure_run(run, loop, tested, _data(step), full=step.full, own=own)


def _measure(run: Run, step: Measure) -> None:
    if not finished(run, step.full, step.metrics):
        loop = loop_of(run, step.config, partial(_data, step), trust_code=True)
        own = [from_code(code) for code in step.metrics]
        measure_run(run, loop, loop.load({}), _data(step), full=step.full, own=own)


def _measure_midway(run: Run, step: MeasureMidway) -> None:
    loop = CondlabLoop(run, step.config, partial(_data, step), trust_code=True)
    tested = loop.load_midway(step.epoch)
    if tested and run.outcome().status != "diverged":
        own = [from_code(code) for code in step.metrics]
        value = objective_of(tested, _reference(step), step.objective, own)
        if math.isfinite(value):
            midway = current_midway(run)
            midway.values.setdefault(step.objective, {})[step.epoch] = value
            run.store(midway)


def _remeasure(run: Run, step: Remeasure) -> None:
    if step.config.judge and not step.trust_code:
        raise untrusted(step.config.settings["judge"])
    data = lru_cache(partial(data_of, run, step.data_dir))
    loop = loop_of(run, step.config, data, trust_code=step.trust_code)
    measure_run(run, loop, loop.load({}), data(), full=step.full)
