"""A worker process: a message on each line of its input, and answers on the lines of its output."""

import gc
import multiprocessing
import os
import shutil
import threading
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from ...core.process import TEMPORARY, kill_with_children, started_by
from ...core.store.run_records import History
from .messages import (
    Epochs,
    Failed,
    FromWorker,
    OpenCard,
    Question,
    Step,
    StopOrGo,
    ToWorker,
    Train,
)


class Channel:
    """The sweep's two pipes, which a user's code cannot reach through its input and output."""

    def __init__(self) -> None:
        self.lines, self.answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        os.dup2(2, 1)
        if os.name == "posix":  # a child that held the pipe open would hide this process's death
            os.register_at_fork(after_in_child=partial(os.dup2, nothing, self.answers.fileno()))
        self.steps: SimpleQueue[tuple[int, Step | OpenCard]] = SimpleQueue()
        self._decisions: dict[int, SimpleQueue[bool]] = {}
        self._sending = threading.Lock()

    def listen(self) -> None:
        with suppress(ValueError):  # half a line
            for got in map(ToWorker.model_validate_json, self.lines):
                if isinstance(got.message, StopOrGo):
                    self._decisions[got.number].put(got.message.stop)
                else:
                    self.steps.put((got.number, got.message))
        # The input closes when the sweep ends, however it ends.
        shutil.rmtree(os.environ[TEMPORARY], ignore_errors=True)
        kill_with_children(os.getpid())

    def send(self, number: int, message: Any, *, retiring: bool = False) -> None:
        line = FromWorker(number=number, message=message, retiring=retiring).model_dump_json()
        with self._sending, suppress(BrokenPipeError):
            self.answers.write(line.encode() + b"\n")
            self.answers.flush()

    def ask(self, number: int, epoch: int, value: float) -> bool:
        self._decisions[number] = SimpleQueue()
        self.send(number, Question(epoch=epoch, value=value))
        return self._decisions[number].get()


def main() -> None:
    channel = Channel()
    gc.disable()  # else the collector goes through all of PyTorch again and again
    # Before the thread starts: on Windows, importing NumPy hangs while another reads the input.
    from .lane_threads import LaneThreads
    from .steps import perform

    gc.freeze()
    gc.enable()

    def serve(number: int, step: Step, lane: Any = None) -> bool:
        """Whether this process should end, and take the run's child processes with it."""
        sent = 0

        def on_epoch(history: History) -> None:
            nonlocal sent
            channel.send(number, Epochs(rows=history[sent:]))
            sent = len(history)

        live = isinstance(step, Train) and step.live
        result = perform(step, on_epoch if live else None, partial(channel.ask, number), lane)
        retiring = step.card is not None and isinstance(result, Failed)  # CUDA may be spoilt
        if step.config.code and not lane:
            gc.collect()  # which ends an abandoned DataLoader, and removes the scratch folders
            retiring = retiring or bool(started_by(os.getpid()))
        channel.send(number, result, retiring=retiring)
        return retiring

    threading.Thread(target=channel.listen, daemon=True).start()
    lanes = None
    while True:
        number, step = channel.steps.get()
        if isinstance(step, OpenCard):
            lanes = LaneThreads(step.card, graphs=step.graphs)
            channel.send(number, lanes.opened)
        elif lanes and lanes.count:
            lanes.submit(partial(serve, number, step))
        elif serve(number, step):
            break
    # An ordinary exit, so that a library such as wandb can finish its work.
    for child in multiprocessing.active_children():
        child.terminate()


if __name__ == "__main__":
    main()
