"""A worker process: a task on each line of its input, and answers on the lines of its output."""

import gc
import os
import queue
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import TypeAdapter

from ...core.store.records import History
from .tasks import Answer, Reply, Task


def main() -> None:
    lines, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a user's code must not read the tasks
    os.dup2(2, 1)  # a user's print must not pass for an answer
    gc.disable()  # else the collector goes through all of PyTorch again and again
    # Before the thread starts: on Windows, importing NumPy hangs while another reads the input.
    from .lane_threads import LaneThreads
    from .steps import perform

    gc.freeze()
    gc.enable()
    sending, lanes = threading.Lock(), None
    tasks: queue.Queue[Task] = queue.Queue()
    replies: queue.Queue[Reply] = queue.Queue()
    messages: TypeAdapter[Task | Reply] = TypeAdapter(Task | Reply)

    def listen() -> None:
        with suppress(ValueError):  # half a line
            for line in lines:
                message = messages.validate_json(line)
                tasks.put(message) if isinstance(message, Task) else replies.put(message)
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

        def stops(epoch: int, value: float) -> bool:
            send(task, Answer(asks=(epoch, value)))
            return replies.get().stop

        send(task, perform(task, on_epoch if task.live else None, stops, lane))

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
