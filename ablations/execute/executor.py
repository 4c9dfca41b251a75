"""The one place that trains and measures runs: for sweeps, agents, single runs and the claims."""

import math
import os
import statistics
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

from ...core.store.records import Config
from ...core.store.study import Study
from .options import Options
from .pool import OnEpoch, Pool
from .tasks import Answer, Task, finished

Item = TypeVar("Item")


class Executor:
    def __init__(self, study: Study, options: Options, lengths: Collection[int] = ()) -> None:
        """`lengths` are the epochs at which runs will be asked for."""
        self.study, self.options, self.lengths = study, options, tuple(lengths)
        self.workers = options.worker_count()
        self.pool = Pool(self.workers)
        # A run that waits for another's training does so here, and leaves the worker free.
        self._trainings: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.close()

    def finished(self, config: Config) -> bool:
        return finished(self.study.run(config.run_id), config, self.options.full)

    def finish(self, config: Config, on_epoch: OnEpoch = None) -> None:
        if not self.finished(config):
            self._train_and_measure(config, on_epoch)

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
        keep = () if config.parsed.schedule_follows_epochs else self.lengths
        task = self._task("train", config, keep=keep, device=self.options.device, **more)
        with self._trainings[config.training_id]:
            answer = self._perform(task, on_epoch)
        if not answer.error:
            answer = self._perform(self._task("measure", config, **more))
        if answer.error:
            with (run := self.study.run(config.run_id)).lock():
                if not finished(run, config, full=False):
                    run.store(config)
                    run.end("failed", answer.error, answer.traceback)

    def _task(self, step: Any, config: Config, **more: Any) -> Task:
        more |= {"data_dir": self.options.data_dir, "full": self.options.full}
        return Task(step=step, study=self.study.path, config=config, **more)

    def _perform(self, task: Task, on_epoch: OnEpoch = None) -> Answer:
        answer = self.pool.perform(task, on_epoch)
        if answer.errno:  # it would hit every run
            raise OSError(answer.errno, os.strerror(answer.errno), str(task.study))
        return answer

    def each(self, function: Callable[[Item], object], items: Iterable[Item]) -> None:
        """Calls it on a thread for each worker. The first error, or Ctrl-C, stops them all."""
        with ThreadPoolExecutor(self.workers) as threads:
            try:
                futures = [threads.submit(function, item) for item in items]
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
            except BaseException:
                threads.shutdown(wait=False, cancel_futures=True)
                self.pool.close()
                raise
