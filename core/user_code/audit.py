"""An audit hook that lists the files that a user's code opens, and keeps a load away from them.

Variables of the environment steer it, so that it does the same in the code's child processes.
"""

import importlib.util
import json
import os
import re
import shutil
import sys
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import cache_dir, digest

LOG = "CONDLAB_OPENED"  # a file that gets a line for each file that is read or written
SCRATCH = "CONDLAB_SCRATCH"  # during a load, the folder that stands in for the file system's root
WORKSPACE = ".condlab-"  # starts the name of a run's temporary folder. Hidden ones are no inputs
MISSED = "missed"  # a line of that file: the code had been running before the hook was there
SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr", "/bin", "/lib", "/run", "/System", "/Library")
HOME = ("~/Library", "~/AppData")
FOLDERS = ("site-packages", "dist-packages", "wandb")
COPY_BYTES = 1_000_000
_made: set[Path] = set()  # what loads have made outside their scratch folders, as temporary files


@cache
def follow() -> None:
    """Python cannot remove a hook, so it stays, and does nothing while neither variable is set."""
    sys.addaudithook(_hook)


def is_following() -> bool:
    return follow.cache_info().currsize > 0


def _hook(event: str, given: tuple[Any, ...]) -> None:
    if event == "open":
        writes = given[2] & (os.O_WRONLY | os.O_RDWR)
        on_file(given[0], "append" if given[2] & os.O_APPEND else "write" if writes else "read")
    elif event == "os.rename":
        on_file(given[0], "write")
        on_file(given[1], "write")
    elif event == "os.mkdir":
        on_file(given[0], "make")
    elif _destroys(event, given):
        on_file(given[0], "write")
    elif event in ("os.system", "subprocess.Popen") and SCRATCH in os.environ:
        # Nobody knows what another program does with the whole paths that it is given.
        for name in re.findall(r"""(?<![\w./])/[^\s'";,|&*)\]]+""", repr(given[:2])):
            on_file(name, "write")


def _destroys(event: str, given: tuple[Any, ...]) -> bool:
    if event in ("os.remove", "os.rmdir"):
        return bool(given[1] == -1)  # else the name is one inside a tree that is being removed
    return event in ("os.truncate", "shutil.rmtree")


def on_file(name: Any, action: str) -> None:
    scratch, log = os.environ.get(SCRATCH), os.environ.get(LOG)
    if not (log and isinstance(name, str | bytes | os.PathLike)):
        return
    name = os.fsdecode(name)
    path = Path(os.path.abspath(name))  # noqa: PTH100 - a link keeps its own name
    if path.is_relative_to(Path(log).parent) and not (scratch and path.is_relative_to(scratch)):
        return
    if path.name.startswith(WORKSPACE):  # an earlier one, which is removed when its model is
        return
    if path.parent.name == "__pycache__":  # Python reads this in place of a module
        with suppress(ValueError):
            if action == "read":
                on_file(importlib.util.source_from_cache(str(path)), action)
    elif scratch and path.is_relative_to(scratch):
        real = Path(path.anchor, path.relative_to(scratch))
        if not path.exists() and real.parent.is_dir():
            if action == "read" and is_users(real):
                _note(log, real, action, relative=not Path(name).is_absolute())
            path.parent.mkdir(parents=True, exist_ok=True)
            if action == "read" and real.is_file():
                shutil.copyfile(real, path)
    elif scratch and action != "read":
        _guard(path, action)
    elif action != "make" and is_users(path):
        _note(log, path, action, relative=not Path(name).is_absolute())


def _guard(path: Path, action: str) -> None:
    """During a load, outside its scratch folder."""
    in_cache = any(p.parent == Path.home() and p.name[0] == "." for p in path.parents)
    in_cache = in_cache or path.is_relative_to(cache_dir()) or path.name == ".lock"
    if in_cache or str(path).startswith(_libraries(_working())) or _made & {path, *path.parents}:
        return
    if not path.exists():
        _made.add(path)
    elif action == "write":
        raise InputError(
            f"while its model was being loaded, the code tried to change {path}. Put that line "
            "under `if not task.loading:`, or give it a relative path."
        )


def _working() -> Path:
    """The real folder, also during a load."""
    here, scratch = Path.cwd(), os.environ.get(SCRATCH)
    inside = scratch and here.is_relative_to(scratch)
    return Path(here.anchor, here.relative_to(scratch)) if scratch and inside else here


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
    working = _working()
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
    with suppress(OSError):  # the run has ended
        stamp = stamp_of(path) if action == "read" else None
        line, lines = json.dumps([str(path), relative, stamp]), _lines_in(log, os.getpid())
        if line in lines:
            return
        lines.add(line)
        with Path(log).open("a", encoding="ascii") as file:
            file.write(line + "\n")
        # Code may write its configuration back as it was, which leaves that an input.
        read = [json.dumps([str(path), way, stamp_of(path)]) for way in (True, False)]
        if not stamp and lines & {*read} and path.stat().st_size <= COPY_BYTES:
            shutil.copyfile(path, copy_before_writing(Path(log), path))


def copy_before_writing(log: Path, path: Path) -> Path:
    return log.with_name(digest(str(path)) + path.suffix)


def stamp_of(path: Path) -> list[int]:
    """Its size and its time, or two zeros if there is no such file."""
    try:
        found = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return [0, 0]
    return [found.st_size, found.st_mtime_ns]


def stand_in(scratch: Path, path: Path) -> Path:
    """Where a file or a folder lies during a load."""
    return scratch.joinpath(*path.absolute().parts[1:])
