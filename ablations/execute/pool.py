"""Worker processes with one thread each, started when needed and replaced when they die.

They are plain subprocesses, so a user's script needs no `__main__` guard, and one that is killed
takes no other with it.
"""

import os
import subprocess
import sys
import threading
from contextlib import suppress

from .tasks import Answer, Task

ATTEMPTS = 3
Worker = subprocess.Popen[bytes]


def worker_environment() -> dict[str, str]:
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    # Huge pages for the heap: a step touches more memory than the TLB covers.
    return {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"} | dict(os.environ) | one_thread


class Stopped(Exception):
    """The pool was closed under a waiting thread."""


class Pool:
    def __init__(self) -> None:
        self._idle: list[Worker] = []
        self._all: list[Worker] = []
        self._mutex = threading.Lock()
        self.closed = threading.Event()

    def _borrow(self) -> Worker:
        with self._mutex:
            if self.closed.is_set():
                raise Stopped
            if self._idle:
                return self._idle.pop()
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "condlab.ablations.execute.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=worker_environment(),
                process_group=0 if os.name == "posix" else None,  # Ctrl-C is the sweep's to handle
            )
            self._all.append(worker)
            return worker

    def perform(self, task: Task) -> Answer:
        for _ in range(ATTEMPTS):
            worker = self._borrow()
            assert worker.stdin and worker.stdout
            with suppress(BrokenPipeError, ValueError):
                worker.stdin.write(task.model_dump_json().encode() + b"\n")
                worker.stdin.flush()
                answer = Answer.model_validate_json(worker.stdout.readline())
                self._idle.append(worker)
                return answer
            worker.kill()
            code = worker.wait()
        if self.closed.is_set():
            raise Stopped
        return Answer(
            error=f"its worker died {ATTEMPTS} times (exit status {code}); out of memory?"
        )

    def close(self) -> None:
        with self._mutex:
            self.closed.set()
        for worker in self._all:
            worker.kill()
            worker.wait()
            for pipe in filter(None, (worker.stdin, worker.stdout)):
                with suppress(OSError):
                    pipe.close()
