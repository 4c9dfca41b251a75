"""Runs many runs of one study at once, and says how far it has come."""

import datetime
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from ..core.errors import InputError
from ..core.records import Config
from ..core.study import Study
from .pool import Pool
from .tasks import Answer, Task, finished

GPU_WORKERS = 4  # each holds its own CUDA context
Item = TypeVar("Item")


@dataclass(frozen=True)
class Options:
    """What the commands share."""

    out: str | os.PathLike[str] | None = None
    data_dir: str | os.PathLike[str] | None = None
    device: str = "auto"
    wandb: str | None = None
    workers: int | None = None
    full: bool = False

    def task(self, study: Study, config: Config, **more: Any) -> Task:
        folder = None if self.data_dir is None else os.fspath(self.data_dir)
        return Task(
            study=study.path,
            config=config,
            data_dir=folder,
            device=self.device,
            full=self.full,
            **more,
        )

    def worker_count(self) -> int:
        """Also checks the device, importing torch only where there may be a GPU."""
        on_gpu = False
        if self.device != "cpu" and (self.device != "auto" or shutil.which("nvidia-smi")):
            from ..core.training import pick_device

            on_gpu = pick_device(self.device).type != "cpu"
        if self.workers is not None:
            if self.workers < 1:
                raise InputError("--workers should be 1 or more")
            return self.workers
        from joblib import cpu_count  # heeds affinity and container limits

        return int(min(cpu_count(), GPU_WORKERS) if on_gpu else cpu_count())


def say(text: str) -> None:
    sys.stderr.write(text + "\n")


class Progress:
    def __init__(self, total: int, done: int) -> None:
        self.total, self.done, self.worked = total, done, 0
        self._start, self._mutex = time.monotonic(), threading.Lock()

    def step(self, text: str, *, runs: int = 1) -> None:
        with self._mutex:
            self.done, self.worked = self.done + runs, self.worked + runs
            left = (time.monotonic() - self._start) / self.worked * max(0, self.total - self.done)
            say(
                f"[{self.done}/{self.total} runs, {datetime.timedelta(seconds=round(left))} left] "
                f"{text}"
            )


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


class Runner:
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


def check_code(configs: Iterable[Config]) -> None:
    """Runs users' conditioning files once, so that a mistake in one shows before any training."""
    for name, source in {
        (c.settings["conditioning"], c.source) for c in configs if c.source is not None
    }:
        from ..core.conditioning import find_method

        try:
            find_method(name, source)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"conditioning: {name}: {type(error).__name__}: {error}") from None
