"""A worker process: a task on each line of its input, an answer on each line of its output."""

import os
import queue
import sys
import threading


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # a user's print must not pass for an answer
    lines: queue.Queue[bytes] = queue.Queue()

    def listen() -> None:
        for line in sys.stdin.buffer:
            lines.put(line)
        os._exit(0)  # the input closes when the sweep ends, however it ends

    threading.Thread(target=listen, daemon=True).start()
    from .steps import perform
    from .tasks import Task

    while True:
        answer = perform(Task.model_validate_json(lines.get()))
        os.write(answers.fileno(), answer.model_dump_json().encode() + b"\n")


if __name__ == "__main__":
    try:
        main()
    except BrokenPipeError:
        os._exit(0)
