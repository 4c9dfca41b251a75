"""What condlab changes in a process, and how it ends one."""

import gc
import os
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

# The main thread waits in slices of so many seconds. On Windows, and for a stop that W&B asks
# for, nothing would wake it otherwise.
WAKING = 0.2
TEMPORARY = "CONDLAB_TEMPORARY"  # names a worker's own folder, which goes when the worker does


def collect_seldom() -> None:
    """Importing and drawing make many objects, and Python would go through them again and again."""
    gc.set_threshold(50_000)


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """With these variables set, and as they were afterwards."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def started_by(leader: int) -> list[int]:
    """A process's descendants, and the orphans that are still in its process group."""
    import psutil

    found = set()
    with suppress(psutil.Error):
        found = {child.pid for child in psutil.Process(leader).children(recursive=True)}
    for pid in psutil.pids() if os.name == "posix" else ():
        with suppress(OSError):
            if pid not in (0, leader) and os.getpgid(pid) == leader:
                found.add(pid)
    return sorted(found)


def kill_with_children(leader: int) -> None:
    for pid in (*started_by(leader), leader):
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL if os.name == "posix" else signal.SIGTERM)
