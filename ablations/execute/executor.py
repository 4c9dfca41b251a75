"""The one place that trains and measures runs: for sweeps, agents, single runs and the claims."""

import itertools
import math
import os
import statistics
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, Self, TypeVar

from ...core.errors import InputError
from ...core.models.user_family import trusted
from ...core.store.config import Config
from ...core.store.study import Study
from ...core.user_code.code import Code
from .gpus import Gpus
from .options import Options
from .placement import gains, worth_opening
from .pool import Pool, Stopped
from .progress import say
from .tasks import Answer, OnEpoch, Stops, Task, finished, trained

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
        self.metrics, self.errors = list(metrics), dict[str, Answer]()
        self._stored_code: set[str] = set()
        self._shown = {""}
        self._unwatched = itertools.count()
        self.study, self.options, self.lengths = study, options, tuple(lengths)
        self.workers = options.worker_count()
        self.pool = Pool(self.workers)
        self.gpus, self._sharing = Gpus(self.pool), 1
        self._opening, self._opened = threading.Lock(), False
        self._cause: BaseException | None = None
        # A run that waits for another's training does so here, and leaves the worker free.
        self._trainings: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.close()

    @property
    def width(self) -> int:
        """How many runs to have under way. A GPU goes on while others wait to be measured."""
        return 2 * self.gpus.lanes + self.workers

    def start(self, configs: Iterable[Config]) -> None:
        """Gets the judges, the workers and the GPUs ready for these runs, all at the same time."""
        waiting = [config for config in configs if not self.finished(config)]
        self._sharing = max(1, min(self.workers, len(waiting)))
        if waiting and self.options.device == "mps":
            import torch

            if not torch.backends.mps.is_available():
                raise InputError("device: PyTorch finds no 'mps' device here. Use --device cpu.")
        if self.options.device == "cuda" and any(config.is_function for config in waiting):
            import torch

            if not torch.cuda.is_available():
                raise InputError("device: PyTorch finds no 'cuda' device to use. Use --device cpu.")
        self._open_gpus([config for config in waiting if not trained(self.study, config)])
        by_judge = {(c.data.fingerprint, c.settings["val_fraction"]): c for c in waiting}
        unjudged = [c for judge, c in by_judge.items() if not self.study.judge(*judge).exists()]
        for task in (self._task("make_judges", config) for config in unjudged):
            if self.gpus.cards:  # every measurement waits for the judge
                self.gpus.train(task, None, lambda: self.gpus.working)
            else:
                self._meanwhile(task)
        for config in waiting[: self._sharing] if self.gpus.cards else ():
            self.warm_up(config)

    def warm_up(self, config: Config) -> None:
        """Has a worker read the real images now, while the caller is busy with something else."""
        if not self.finished(config):
            self._meanwhile(self._task("warm_up", config))

    def _open_gpus(self, configs: list[Config]) -> None:
        """Once, and under `auto` only if these runs are worth it."""
        forced, auto = self.options.device == "cuda", self.options.device == "auto"
        configs = [config for config in configs if not config.is_function]  # they choose their own
        with self._opening:
            wanted = configs and (forced or (auto and worth_opening(configs, self.workers)))
            if wanted and not self._opened:
                self._opened = True
                # They import PyTorch while the GPU's process does. With no GPU, it joins them.
                self.pool.fill(self._sharing - 1)
                self.gpus.open(self._task("open_card", configs[0]))
                self.pool.fill(self._sharing + len(self.gpus.cards))
        if wanted and forced and not self.gpus.cards:
            raise InputError("device: PyTorch finds no 'cuda' device to use. Use --device cpu.")

    def _meanwhile(self, task: Task) -> None:
        def perform() -> None:
            with suppress(Stopped):  # any error shows again when a run is measured
                self.pool.perform(task)

        threading.Thread(target=perform, daemon=True).start()

    def _train(self, task: Task, on_epoch: OnEpoch, stops: Stops) -> Answer:
        config, forced = task.config, self.options.device == "cuda"
        if config.is_function:
            return self.pool.perform(
                task.model_copy(update={"device": self.options.device}), on_epoch, stops
            )
        # By its whole length, so that a training stays on one device.
        whole = config.changed(epochs=max([config.settings["epochs"], *task.keep]))
        if not trained(self.study, config):
            self._open_gpus([whole])
            answer = self.gpus.train(task, on_epoch, lambda: forced or self._gains(whole))
            if answer and (forced or not answer.trouble):
                return answer
        device = "mps" if self.options.device == "mps" else "cpu"
        return self.pool.perform(task.model_copy(update={"device": device}), on_epoch)

    def _gains(self, config: Config) -> bool:
        return self.gpus.working and gains(config, self._sharing, graphs=self.gpus.graphs)

    def finished(self, config: Config) -> bool:
        return finished(self.study.run(config.run_id), config, self.options.full, self.metrics)

    def finish(self, config: Config, on_epoch: OnEpoch = None) -> None:
        if not (self.finished(config) or config.run_id in self.errors):
            self._train_and_measure(config, on_epoch)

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
        if not first.is_function:
            every = range(1, first.settings["epochs"])
            for epoch in every if epochs is None else (epoch for epoch in epochs if epoch in every):
                value = self.value_at(epoch, objective, configs)
                if value is not None and stops(epoch, value):
                    return True
            return False

        def asked(epoch: int, value: float) -> bool:
            answers.append(stops(epoch, value))
            return answers[-1]

        # A function cannot be paused while the others catch up, so the first seed decides.
        watch = objective, epochs and tuple(epochs)
        if not self.finished(first):
            self._note(
                first, self._perform(self._task("train", first, watch=watch), on_epoch, asked)
            )
            if not answers and self.finished(first) and next(self._unwatched) == 0:
                say("note: early_terminate stopped nothing, as task.hand_over showed it no model")
        return any(answers)

    def value_at(self, epoch: int, objective: str, configs: list[Config]) -> float | None:
        """The objective's mean at an earlier epoch. None if a run has no weights there."""

        def value(config: Config) -> float:
            stored = self.study.run(config.run_id).midway().values
            return stored.get(objective, {}).get(epoch, math.nan)

        self.each(
            lambda config: self._train_and_measure(config, midway=(epoch, objective)),
            [config for config in configs if math.isnan(value(config))],
        )
        return None if math.isnan(mean := statistics.fmean(map(value, configs))) else mean

    def measure_again(self, config: Config, *, trust_code: bool) -> str | None:
        """Why it could not be measured, if so."""
        return self._perform(self._task("remeasure", config, trust_code=trust_code)).error

    def _train_and_measure(self, config: Config, on_epoch: OnEpoch = None, **more: Any) -> None:
        keep = self.lengths if config.shares_lengths else ()
        task = self._task("train", config, keep=keep, **more)
        with self._trainings[config.training_id]:
            answer = self._perform(task, on_epoch)
        if not (answer.error or (config.is_function and self.finished(config))):
            answer = self._perform(self._task("measure", config, **more))
        self._note(config, answer)

    def told_errors(self, configs: Iterable[Config]) -> list[str]:
        """Why these runs failed. A traceback through a user's code is printed, but only once."""
        failed = [(c, self.errors[c.run_id]) for c in configs if c.run_id in self.errors]
        for traceback in {a.traceback for c, a in failed if c.user or self.metrics} - self._shown:
            self._shown.add(traceback)
            say(traceback.rstrip())
        return [answer.error or "" for _, answer in failed]

    def _note(self, config: Config, answer: Answer) -> None:
        if answer.error:
            self.errors[config.run_id] = answer
            with (run := self.study.run(config.run_id)).lock():
                if not finished(run, config, full=False):
                    run.store(config)
                    run.end("failed", answer.error, answer.traceback)

    def _task(self, step: Any, config: Config, **more: Any) -> Task:
        more |= {
            "data_dir": self.options.data_dir,
            "full": self.options.full,
            "metrics": self.metrics,
        }
        known = (
            config.user and config.user.code not in self._stored_code and trusted(config.user.code)
        )
        if known:  # for the workers, and for later
            self.study.store_code(known[1].code)
            self._stored_code.add(known[1].code.digest)
        return Task(step=step, study=self.study.path, config=config, **more)

    def _perform(self, task: Task, on_epoch: OnEpoch = None, stops: Stops = None) -> Answer:
        answer = (
            self._train(task, on_epoch, stops) if task.step == "train" else self.pool.perform(task)
        )
        if answer.errno:  # it would hit every run
            raise OSError(answer.errno, os.strerror(answer.errno), str(task.study))
        return answer

    def each(self, function: Callable[[Item], object], items: Iterable[Item]) -> None:
        """Calls it for `width` items at a time. The first error, or Ctrl-C, stops them all."""
        with ThreadPoolExecutor(self.width) as threads:
            try:
                futures = [threads.submit(function, item) for item in items]
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
            except BaseException as error:
                self._cause = self._cause or error  # the others only follow from it
                threads.shutdown(wait=False, cancel_futures=True)
                self.pool.close()
                raise self._cause from self._cause.__cause__
