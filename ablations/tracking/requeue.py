"""Puts an agent's trial back into the queue."""

import os
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import wandb

PROGRESS = ("requeued/rows", "requeued/epoch")  # in the summary of a trial that is to go on
SECONDS = 25  # Slurm kills after 30


def requeue(run: "wandb.Run", progress: Iterable[int]) -> bool:
    """Only a run that is marked so, and then fails, is handed out again."""
    run.summary.update(dict(zip(PROGRESS, progress, strict=True)))
    run.mark_preempting()
    run.finish(exit_code=1)
    return True


def requeue_from_outside(progress: tuple[int, int]) -> bool:
    """From a process of its own. Returns whether W&B has heard of it.

    A time limit or a shutdown signals every process, and W&B's helper process then stops at once.
    The trial's own client cannot start another.
    """
    variables = {name: value for name, value in os.environ.items() if name != "WANDB_SERVICE"}
    with suppress(subprocess.TimeoutExpired):
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__, *map(str, progress)],
            env=variables,
            capture_output=True,
            timeout=SECONDS,
            start_new_session=True,
        )
        return done.returncode == 0
    return False


if __name__ == "__main__":
    import wandb

    from .tracker import QUIET

    resumed = wandb.init(resume="allow", mode="online", settings=wandb.Settings(**QUIET))
    requeue(resumed, map(int, sys.argv[1:]))
