"""Draws the sections of a page on several cores."""

import multiprocessing
import os
import pickle
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib import import_module
from multiprocessing import resource_tracker

import joblib
from joblib.externals.loky import ProcessPoolExecutor

from ...core.process import collect_seldom
from .blocks import Block

Section = Callable[[], Iterable[Block]]
MOST_PROCESSES = 10


def _drawn(section: Section) -> list[Block]:
    from .canvas import styled

    with styled():
        return list(section())


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """A child inherits this, and so cannot be interrupted before it has prepared itself."""
    if os.name != "posix":
        yield
        return
    resource_tracker.ensure_running()  # starting it later would undo the mask
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)


def _prepare(module: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the process that waits
    collect_seldom()
    import_module(module)


_unpacked = lru_cache(maxsize=1)(pickle.loads)  # so that sections share their statistics


def _drawn_by_helper(sections: bytes, index: int) -> list[Block]:
    return _drawn(_unpacked(sections)[index])


class Drawers:
    """This process and its helpers, which start at once on the seconds that `module` imports."""

    def __init__(self, module: str, workers: int | None) -> None:
        wanted = min(workers if workers and workers > 0 else joblib.cpu_count(), MOST_PROCESSES)
        alone = wanted < 2 or multiprocessing.current_process().daemon  # it may have no children
        self.helpers = 0 if alone else wanted - 1
        if self.helpers:  # not joblib's shared pool, which the caller may be using
            self.pool = ProcessPoolExecutor(
                self.helpers,
                initializer=_prepare,
                initargs=(module,),
                env=dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
            )
            with _ctrl_c_held_back():
                self.pool.submit(int)  # the first task starts them

    def close(self) -> None:
        if self.helpers:
            self.pool.shutdown(kill_workers=True)

    def draw(self, sections: list[Section]) -> list[list[Block]]:
        waiting, drawn = deque(range(len(sections))), dict[int, list[Block]]()
        packed = pickle.dumps(sections) if self.helpers else b""  # before drawing changes them

        def feed_helper() -> None:
            with suppress(IndexError, BrokenExecutor):  # none is left, or a helper was killed
                while True:
                    index = waiting.pop()
                    drawn[index] = self.pool.submit(_drawn_by_helper, packed, index).result()

        with ThreadPoolExecutor(MOST_PROCESSES) as threads:
            for _ in range(self.helpers):
                threads.submit(feed_helper)
            try:
                for index, section in enumerate(sections):
                    try:
                        waiting.remove(index)
                    except ValueError:  # the helpers, who start at the end, have come this far
                        break
                    drawn[index] = _drawn(section)
            finally:
                waiting.clear()
        return [drawn[i] if i in drawn else _drawn(section) for i, section in enumerate(sections)]
