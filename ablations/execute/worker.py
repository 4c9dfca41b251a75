"""A worker process: a task on each line of its input, and answers on the lines of its output."""

import gc
import os
import queue
import sys
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from ...core.store.records import History
from .tasks import Answer, Task


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # a user's print must not pass for an answer
    # Before the thread starts: on Windows, importing NumPy hangs while another reads the input.
    from .lane_threads import LaneThreads
    from .steps import perform

    gc.freeze()  # else the collector goes through all of PyTorch again and again
    sending, lanes = threading.Lock(), None
    tasks: queue.Queue[Task] = queue.Queue()

    def listen() -> None:
        with suppress(ValueError):  # half a line
            for line in sys.stdin.buffer:
                tasks.put(Task.model_validate_json(line))
        os._exit(0)  # the input closes when the sweep ends, however it ends

    def send(task: Task, answer: Answer) -> None:
        with sending, suppress(BrokenPipeError):
            answer.number = task.number
            print(answer.model_dump_json(), file=answers, flush=True)

    def serve(task: Task, lane: Any = None) -> None:
        sent = 0

        def on_epoch(history: History) -> None:
            nonlocal sent
            send(task, Answer(epochs=history[sent:]))
            sent = len(history)

        send(task, perform(task, on_epoch if task.live else None, lane))

    threading.Thread(target=listen, daemon=True).start()
    while True:
        if (task := tasks.get()).step == "open_card":
            send(task, (lanes := LaneThreads(task.card, graphs=task.graphs)).opened)
        elif lanes and lanes.opened.lanes:
            lanes.submit(partial(serve, task))
        else:
            serve(task)


if __name__ == "__main__":
    main()
