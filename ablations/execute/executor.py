"""Runs many runs of one study at once."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

from ...core.store.records import Config
from ...core.store.study import Study
from .options import Options
from .pool import Pool
from .tasks import Answer, Task, finished

Item = TypeVar("Item")


def settle(task: Task, answer: Answer) -> None:
    """Records a failure in the run's folder, and raises one that would hit every run."""
    if answer.errno:
        raise OSError(answer.errno, os.strerror(answer.errno), str(task.study))
    if answer.error and not task.only_measure:
        run = Study(task.study).run(task.config.run_id)
        with run.lock():
            if not finished(run, task.config, full=False):
                run.store(task.config)
                run.end("failed", answer.error)


class Executor:
    def __init__(self, study: Study, options: Options) -> None:
        self.study, self.options = study, options
        self.workers = options.worker_count()
        self.pool = Pool()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.close()

    def finished(self, config: Config) -> bool:
        return finished(self.study.run(config.run_id), config, self.options.full)

    def perform(self, config: Config, **more: Any) -> Answer:
        task = self.options.task(self.study, config, **more)
        if not task.only_measure and self.finished(config):
            return Answer()
        answer = self.pool.perform(task)
        settle(task, answer)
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
