"""The one place that trains and measures runs: for sweeps, agents, single runs and the claims."""

import math
import os
import statistics
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, Self, TypeVar

from ...analysis.compare.same_model import SeedWatch
from ...analysis.measure.freshness import current_midway
from ...core.errors import InputError
from ...core.files import data_folder
from ...core.process import WAKING
from ...core.store.config import Config
from ...core.store.inputs import SINCE
from ...core.store.study import Study
from ...core.user_code.code import Code
from ...core.user_code.importing import recorded
from .devices import Devices
from .messages import (
    Failed,
    MakeJudges,
    Measure,
    MeasureMidway,
    OnEpoch,
    Remeasure,
    Result,
    Step,
    Stops,
    Train,
    WarmUp,
    Watch,
)
from .options import Options
from .pool import Pool, Stopped
from .progress import say
from .stored_work import finished, trained

Item = TypeVar("Item")


class Executor:
    def __init__(
        self,
        study: Study,
        options: Options,
        lengths: Collection[int] = (),
        metrics: Collection[Code] = (),
    ) -> None:
        """`lengths` are the epochs at which runs will be asked for, and `metrics` are a user's."""
        self.study, self.options, self.lengths = study, options, tuple(lengths)
        self.metrics, self.errors = list(metrics), dict[str, Failed]()
        self.variables: Mapping[str, str] = {}  # for the environment of a user's loop
        self.workers = options.worker_count()
        self.pool = Pool(self.workers)
        self.devices = Devices(self.pool, options.device, self.workers)
        self._always = {
            "CONDLAB_DATA": str(data_folder(options.data_dir)),
            SINCE: str(time.time_ns()),
        }
        self._seeds = SeedWatch(study)
        self._stored_code: set[str] = set()
        self._said = {""}
        self._cause: BaseException | None = None
        # A run that waits for another's training does so here, and leaves the worker free.
        self._trainings: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.devices.close()

    @property
    def width(self) -> int:
        """How many runs to have under way. A GPU goes on while others wait to be measured."""
        return 2 * self.devices.gpus.lanes + self.workers

    def start(self, configs: Iterable[Config]) -> None:
        """Gets the judges, the workers and the GPUs ready for these runs, all at the same time."""
        self.each(self._start, [configs])

    def _start(self, configs: Iterable[Config]) -> None:
        waiting = [config for config in configs if not self.finished(config)]
        self.devices.prepare(waiting, [c for c in waiting if not trained(self.study, c)])
        gpus, waiting = self.devices.gpus, [c for c in waiting if c.data.is_read]
        by_judge = {(c.data.fingerprint, c.settings["val_fraction"]): c for c in waiting}
        for judge, config in by_judge.items():
            if self.study.judge(*judge).exists():
                continue
            if gpus.cards:  # every measurement waits for the judge
                gpus.perform(MakeJudges(**self._about(config)), lambda: gpus.working)
            else:
                self._in_background(MakeJudges(**self._about(config)))
        for config in waiting[: self.devices.sharing] if gpus.cards else ():
            self.warm_up(config)

    def warm_up(self, config: Config) -> None:
        """Has a worker read the real images now, while the caller is busy with something else."""
        if not self.finished(config):
            self._in_background(WarmUp(**self._about(config)))

    def _in_background(self, step: Step) -> None:
        def perform() -> None:
            with suppress(Stopped):  # any error shows again when a run is measured
                self.devices.measure(step)

        threading.Thread(target=perform, daemon=True).start()

    def finished(self, config: Config) -> bool:
        return finished(self.study.run(config.run_id), self.options.full, self.metrics)

    def finish(self, config: Config, on_epoch: OnEpoch = None) -> None:
        if self.finished(config) or config.run_id in self.errors:
            return
        if self._train(config, on_epoch) and not self.finished(config):
            step = Measure(**self._about(config), full=self.options.full, metrics=self.metrics)
            self._succeeded(config, self.devices.measure(step))
        self._watch_seeds(config)

    def _watch_seeds(self, config: Config) -> None:
        warning = self._seeds.warning_on(config)
        if warning:
            self._say_once(warning, key=f"seeds of {config.version}")

    def stopped_early(
        self,
        configs: list[Config],
        objective: str,
        epochs: Iterable[int] | None,
        stops: Callable[[int, float], bool],
        on_epoch: OnEpoch = None,
    ) -> bool:
        """Trains a trial's runs, and asks `stops` with the objective at these epochs, or at all."""
        first, answers = configs[0], list[bool]()
        if first.allows("resumable"):
            every = range(1, first.settings["epochs"])
            for epoch in every if epochs is None else (epoch for epoch in epochs if epoch in every):
                value = self.value_at(epoch, objective, configs)
                if value is not None and stops(epoch, value):
                    return True
            return False

        def asked(epoch: int, value: float) -> bool:
            answers.append(stops(epoch, value))
            return answers[-1]

        # This training cannot be paused while the others catch up, so the first seed decides.
        watch = Watch(objective=objective, epochs=None if epochs is None else tuple(epochs))
        if not self.finished(first):
            self._train(first, on_epoch, watch=watch, stops=asked)
            self._watch_seeds(first)
            if not answers and self.finished(first):
                self._say_once(
                    "note: early_terminate stopped nothing, as it needs a function that shows its "
                    "model with task.hand_over"
                )
        return any(answers)

    def value_at(self, epoch: int, objective: str, configs: list[Config]) -> float | None:
        """The objective's mean at an earlier epoch. None if a run has no weights there."""

        def value(config: Config) -> float:
            stored = current_midway(self.study.run(config.run_id)).values
            return stored.get(objective, {}).get(epoch, math.nan)

        def measure(config: Config) -> None:
            if self._train(config, until=epoch):
                about = self._about(config) | {"epoch": epoch, "objective": objective}
                step = MeasureMidway(**about, metrics=self.metrics)
                self._succeeded(config, self.devices.measure(step))

        self.each(measure, [config for config in configs if math.isnan(value(config))])
        mean = statistics.fmean(map(value, configs))
        return None if math.isnan(mean) else mean

    def measure_again(self, config: Config, *, trust_code: bool) -> str | None:
        """Why it could not be measured, if so."""
        step = Remeasure(**self._about(config), full=self.options.full, trust_code=trust_code)
        failed = self._failure_in(self.devices.measure(step))
        return failed.error if failed else None

    def _train(
        self,
        config: Config,
        on_epoch: OnEpoch = None,
        *,
        until: int | None = None,
        watch: Watch | None = None,
        stops: Stops = None,
    ) -> bool:
        """Whether it went well."""
        for code in config.code.values():  # for the workers, and for later
            if code.version not in self._stored_code:
                self.study.store_code(code.version, recorded[code.meaning])
                self._stored_code.add(code.version)
        step = Train(
            **self._about(config),
            until=until,
            keep=self.lengths if config.allows("shares_lengths") else (),
            watch=watch,
            live=on_epoch is not None,
            variables={**self.variables, **self._always},
            full=self.options.full,
            metrics=self.metrics,
        )
        with self._trainings[config.training_id]:
            result = self.devices.train(step, on_epoch, stops, trained=trained(self.study, config))
        return self._succeeded(config, result)

    def _about(self, config: Config) -> dict[str, Any]:
        return {"study": self.study.path, "config": config, "data_dir": self.options.data_dir}

    def _failure_in(self, result: Result) -> Failed | None:
        """What would hit every run is raised."""
        if not isinstance(result, Failed):
            return None
        if result.errno:
            raise OSError(result.errno, os.strerror(result.errno), str(self.study.path))
        if result.hits_every_run:
            raise InputError(result.error)
        return result

    def _succeeded(self, config: Config, result: Result) -> bool:
        """Records a failure, unless the run has its result and only lacks some measurement."""
        failed = self._failure_in(result)
        if failed:
            run, self.errors[config.run_id] = self.study.run(config.run_id), failed
            with run.lock():
                if not finished(run, full=False):
                    run.store(config)
                    run.end("failed", failed.error, failed.traceback)
        return not failed

    def told_errors(self, configs: Iterable[Config]) -> list[str]:
        """Why these runs failed. A traceback through a user's code is printed, but only once."""
        errors = []
        for config in configs:
            failed = self.errors.get(config.run_id)
            if failed:
                errors.append(failed.error)
                if config.code or self.metrics:
                    self._say_once(failed.traceback.rstrip())
        return errors

    def _say_once(self, text: str, key: str | None = None) -> None:
        if (key or text) not in self._said:
            self._said.add(key or text)
            say(text)

    def each(self, function: Callable[[Item], object], items: Iterable[Item]) -> None:
        """Calls it for `width` items at a time. The first error, or Ctrl-C, stops them all."""
        with ThreadPoolExecutor(self.width) as threads:
            try:
                waiting = {threads.submit(function, item) for item in items}
                while waiting:
                    done, waiting = wait(waiting, WAKING, FIRST_EXCEPTION)
                    for future in done:
                        future.result()
            except BaseException as error:
                self._cause = self._cause or error  # the others only follow from it
                threads.shutdown(wait=False, cancel_futures=True)
                self.devices.close()
                raise self._cause from self._cause.__cause__
