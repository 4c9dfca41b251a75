"""Worker processes with one thread each, started when needed and replaced when they die.

They are plain subprocesses, so a user's script needs no `__main__` guard, and one that is killed
takes no other with it.
"""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue

from ...core.process import TEMPORARY, kill_with_children
from ...core.store.run_records import History
from .messages import (
    Epochs,
    Failed,
    FromWorker,
    OnEpoch,
    OpenCard,
    Question,
    Result,
    Step,
    StopOrGo,
    Stops,
    ToWorker,
)

ATTEMPTS = 3
RETIRING_SECONDS = 10  # that a worker has to end by itself
# Huge pages, as a step touches more memory than the TLB covers. And glibc must not hand each
# step's buffers back to the system, only to ask for them again.
MALLOC = {"hugetlb": 1, "mxfast": 0, "trim_threshold": 128 << 20, "mmap_threshold": 32 << 20}


def worker_environment() -> dict[str, str]:
    counts = (
        "OMP_NUM_THREADS",
        "MKL_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
    )
    one_thread = dict.fromkeys(counts, "1")
    tunables = ":".join(f"glibc.malloc.{name}={value}" for name, value in MALLOC.items())
    return {"GLIBC_TUNABLES": tunables} | dict(os.environ) | one_thread


class Stopped(Exception):
    """The pool was closed under a waiting thread."""


class Worker:
    def __init__(self) -> None:
        self.temporary = tempfile.mkdtemp(prefix=".condlab-")
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=worker_environment() | {TEMPORARY: self.temporary},
            process_group=0 if os.name == "posix" else None,  # Ctrl-C is the sweep's to handle
        )
        self._waiting: dict[int, SimpleQueue[FromWorker | None]] = {}
        self._numbers, self._writing, self.dead = itertools.count(), threading.Lock(), False
        self._killing, self._killed = threading.Lock(), False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines, suppress(ValueError):  # half a line, as it died
            for answer in map(FromWorker.model_validate_json, lines):
                self._waiting[answer.number].put(answer)
        self.kill()
        for answers in list(self._waiting.values()):
            answers.put(None)

    def perform(
        self, step: Step | OpenCard, on_epoch: OnEpoch = None, stops: Stops = None
    ) -> Result | None:
        """None if the process died."""
        number = next(self._numbers)
        answers = self._waiting[number] = SimpleQueue()
        self._send(number, step)
        history: History = []
        answer = None if self.dead else answers.get()
        while answer:
            message = answer.message
            if isinstance(message, Epochs):
                history += message.rows
                if on_epoch:
                    on_epoch(history)
            elif isinstance(message, Question):
                stop = bool(stops and stops(message.epoch, message.value))
                self._send(number, StopOrGo(stop=stop))
            else:
                del self._waiting[number]
                if answer.retiring:
                    self._reader.join(RETIRING_SECONDS)
                    self.kill()
                return message
            answer = answers.get()
        return None

    def _send(self, number: int, message: Step | OpenCard | StopOrGo) -> None:
        assert self.process.stdin
        line = ToWorker(number=number, message=message).model_dump_json()
        with self._writing, suppress(OSError, ValueError):
            self.process.stdin.write(line.encode() + b"\n")
            self.process.stdin.flush()

    def start_dying(self) -> None:
        self.dead = True
        with self._killing:
            if not self._killed:  # once, as its number may go to another process afterwards
                self._killed = True
                kill_with_children(self.process.pid)

    def kill(self) -> None:
        assert self.process.stdin
        self.start_dying()
        self.process.wait()
        shutil.rmtree(self.temporary, ignore_errors=True)
        with suppress(OSError):
            self.process.stdin.close()


_spare: list[Worker] = []


@contextmanager
def head_start() -> Iterator[None]:
    """Starts a worker for the next pool. It imports PyTorch while a command reads its request."""
    _spare.append(Worker())
    try:
        yield
    finally:
        while _spare:
            _spare.pop().kill()


class Pool:
    def __init__(self, size: int) -> None:
        self._idle: list[Worker] = []
        self._all: list[Worker] = []
        self._mutex, self._places = threading.Lock(), threading.Semaphore(size)
        self.closed = threading.Event()

    def give_back(self, worker: Worker) -> None:
        if not worker.dead:
            self._idle.append(worker)

    def fill(self, count: int) -> None:
        """Starts workers before they are needed."""
        for _ in range(count - len(self._all)):
            self.give_back(self.borrow(new=True))

    def borrow(self, *, new: bool = False) -> Worker:
        with self._mutex:
            if self.closed.is_set():
                raise Stopped
            if self._idle and not new:
                return self._idle.pop()
            self._all.append(_spare.pop() if _spare else Worker())
            return self._all[-1]

    def perform(self, step: Step, on_epoch: OnEpoch = None, stops: Stops = None) -> Result:
        with self._places:
            for _ in range(ATTEMPTS):
                worker = self.borrow()
                result = worker.perform(step, on_epoch, stops)
                if result:
                    self.give_back(worker)
                    return result
        if self.closed.is_set():
            raise Stopped
        code = worker.process.wait()
        return Failed(
            error=f"its worker died {ATTEMPTS} times (exit status {code}); out of memory?"
        )

    def close(self) -> None:
        with self._mutex:
            self.closed.set()
        for worker in self._all:  # all at once, as each takes a while to go
            worker.start_dying()
        for worker in self._all:
            worker.kill()
