"""An audit hook that lists the files that a user's code opens, and keeps a load away from them.

Variables of the environment steer it, so that it does the same in the code's child processes.
"""

import importlib.util
import json
import os
import shutil
import sys
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from ..errors import InputError

LOG = "CONDLAB_OPENED"  # a file that gets a line for each file that is read or written
SCRATCH = "CONDLAB_SCRATCH"  # during a load, the folder that stands in for the file system's root
MISSED = "missed"  # a line of that file: the code had been running before the hook was there
SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr", "/lib", "/run", "/System", "/Library")
HOME = ("~/Library", "~/AppData")
FOLDERS = ("site-packages", "dist-packages", "wandb")


@cache
def follow() -> None:
    """Python cannot remove a hook, so it stays, and does nothing while neither variable is set."""
    sys.addaudithook(_hook)


def is_following() -> bool:
    return follow.cache_info().currsize > 0


def _hook(event: str, given: tuple[Any, ...]) -> None:
    if event == "open":
        writes = given[2] & (os.O_WRONLY | os.O_RDWR)
        _on_file(given[0], "append" if given[2] & os.O_APPEND else "write" if writes else "read")
    elif event == "os.rename":
        _on_file(given[0], "write")
        _on_file(given[1], "write")
    elif _destroys(event, given):
        _on_file(given[0], "write")


def _destroys(event: str, given: tuple[Any, ...]) -> bool:
    if event in ("os.remove", "os.rmdir"):
        return bool(given[1] == -1)  # else the name is one inside a tree that is being removed
    return event in ("os.truncate", "shutil.rmtree")


def _on_file(name: Any, action: str) -> None:
    scratch, log = os.environ.get(SCRATCH), os.environ.get(LOG)
    if isinstance(name, int) or not (scratch or log):
        return
    name = os.fsdecode(name)
    path = Path(os.path.abspath(name))  # noqa: PTH100 - a link keeps its own name
    if path.parent.name == "__pycache__":  # Python reads this in place of a module
        with suppress(ValueError):
            if action == "read":
                _on_file(importlib.util.source_from_cache(str(path)), action)
    elif scratch:
        _keep_apart(path, action, Path(scratch))
    elif log and is_users(path):
        _note(log, path, action, relative=not Path(name).is_absolute())


@lru_cache(maxsize=8)
def _libraries(working: Path) -> tuple[str, ...]:
    """The folders of the system, of Python and of condlab, but for any that holds the project."""
    own = [
        Path(__file__).parents[2] / name for name in ("ablations", "analysis", "core", "reports")
    ]
    others = [Path(name).expanduser() for name in (*SYSTEM, *HOME, sys.prefix, sys.base_prefix)]
    others = [folder for folder in others if not working.is_relative_to(folder)]
    return tuple(f"{folder}{os.sep}" for folder in (*own, Path(os.__file__).parent, *others))


def is_users(path: Path) -> bool:
    """Whether it belongs to the user's project, and not to a library, a cache or the system."""
    working = Path.cwd()
    if str(path).startswith(_libraries(working)):
        return False
    if path.parent == working:
        return True
    for part in set(path.parts) - set(working.parts):
        if part in FOLDERS or part.startswith(".") or part.endswith((".egg-info", ".dist-info")):
            return False
    return True


@lru_cache(maxsize=4)
def _lines_in(log: str, _process: int) -> set[str]:
    """A DataLoader starts new processes in each epoch, which must not repeat the lines."""
    return set(Path(log).read_text("ascii").splitlines())


def _note(log: str, path: Path, action: str, *, relative: bool) -> None:
    with suppress(OSError):  # there is no such file, or the run has ended
        stamp = stamp_of(path) if action == "read" else None
        line, lines = json.dumps([str(path), relative, stamp]), _lines_in(log, os.getpid())
        if line not in lines:
            lines.add(line)
            with Path(log).open("a", encoding="ascii") as file:
                file.write(line + "\n")


def stamp_of(path: Path) -> list[int]:
    found = path.stat()
    return [found.st_size, found.st_mtime_ns]


def stand_in(scratch: Path, path: Path) -> Path:
    """Where a file or a folder lies during a load."""
    return scratch.joinpath(*path.absolute().parts[1:])


def _keep_apart(path: Path, action: str, scratch: Path) -> None:
    if not path.is_relative_to(scratch):
        if action == "write" and is_users(path) and path.exists() and _is_older(path, scratch):
            raise InputError(
                f"while its model was being loaded, the code tried to change {path}. Put that "
                "line under `if not task.loading:`, or give it a relative path."
            )
        return
    real = Path(path.anchor, path.relative_to(scratch))
    if not path.exists() and real.parent.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
        if action == "read" and real.is_file():
            shutil.copyfile(real, path)


def _is_older(path: Path, scratch: Path) -> bool:
    """If not, it is a temporary file of this very load."""
    return path.stat().st_ctime_ns < scratch.stat().st_ctime_ns
