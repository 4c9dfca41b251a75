"""Worker processes with one thread each, started when needed and replaced when they die.

They are plain subprocesses, so a user's script needs no `__main__` guard, and one that is killed
takes no other with it.
"""

import itertools
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue

from ...core.store.records import History
from .tasks import Answer, OnEpoch, Reply, Stops, Task

ATTEMPTS = 3
# Huge pages, as a step touches more memory than the TLB covers. And glibc must not hand each
# step's buffers back to the system, only to ask for them again.
MALLOC = {"hugetlb": 1, "mxfast": 0, "trim_threshold": 128 << 20, "mmap_threshold": 32 << 20}


def worker_environment() -> dict[str, str]:
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    tunables = ":".join(f"glibc.malloc.{name}={value}" for name, value in MALLOC.items())
    return {"GLIBC_TUNABLES": tunables} | dict(os.environ) | one_thread


class Stopped(Exception):
    """The pool was closed under a waiting thread."""


class Worker:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=worker_environment(),
            process_group=0 if os.name == "posix" else None,  # Ctrl-C is the sweep's to handle
        )
        self._waiting: dict[int, SimpleQueue[Answer | None]] = {}
        self._numbers, self._writing, self.dead = itertools.count(), threading.Lock(), False
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines, suppress(ValueError):  # half a line, as it died
            for answer in map(Answer.model_validate_json, lines):
                self._waiting[answer.number].put(answer)
        self.kill()
        for answers in list(self._waiting.values()):
            answers.put(None)

    def perform(self, task: Task, on_epoch: OnEpoch = None, stops: Stops = None) -> Answer | None:
        """None if the process died."""
        task = task.model_copy(update={"number": next(self._numbers), "live": bool(on_epoch)})
        answers = self._waiting[task.number] = SimpleQueue()
        self._send(task)
        history: History = []
        answer = None if self.dead else answers.get()
        while answer and (answer.epochs or answer.asks):
            if answer.epochs and on_epoch:
                history += answer.epochs
                on_epoch(history)
            if answer.asks:
                self._send(Reply(stop=bool(stops and stops(*answer.asks))))
            answer = answers.get()
        del self._waiting[task.number]
        return answer

    def _send(self, message: Task | Reply) -> None:
        assert self.process.stdin
        with self._writing, suppress(OSError, ValueError):
            self.process.stdin.write(message.model_dump_json().encode() + b"\n")
            self.process.stdin.flush()

    def kill(self) -> None:
        assert self.process.stdin
        self.dead = True
        self.process.kill()
        self.process.wait()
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

    def perform(self, task: Task, on_epoch: OnEpoch = None, stops: Stops = None) -> Answer:
        with self._places:
            for _ in range(ATTEMPTS):
                if answer := (worker := self.borrow()).perform(task, on_epoch, stops):
                    self.give_back(worker)
                    return answer
        if self.closed.is_set():
            raise Stopped
        code = worker.process.wait()
        return Answer(
            error=f"its worker died {ATTEMPTS} times (exit status {code}); out of memory?"
        )

    def close(self) -> None:
        with self._mutex:
            self.closed.set()
        for worker in self._all:  # all at once, as each takes a while to go
            worker.process.kill()
        for worker in self._all:
            worker.kill()
