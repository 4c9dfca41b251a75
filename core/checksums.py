"""Files of tensors, each with its checksum beside it, so that a damaged one is never trusted."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import safetensors

from .files import drafting, publish


def checksum_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def _accepted(path: Path) -> list[str]:
    try:
        return checksum_file(path).read_text("ascii", "replace").split()
    except FileNotFoundError:
        return []


@contextmanager
def drafting_checked(path: Path) -> Iterator[Path]:
    """As `drafting`, for a file that is too large to be held in memory twice."""
    with drafting(path) as draft:
        yield draft
        # The earlier checksum stays, as a kill between the two writes leaves the earlier file.
        publish(checksum_file(path), "\n".join([_current_checksum(draft), *_accepted(path)[:1]]))


def publish_checked(path: Path, content: bytes) -> None:
    with drafting_checked(path) as draft:
        draft.write_bytes(content)


def publish_shared(path: Path, content: bytes, shared: Path) -> None:
    """`path` and `shared` become two names of one file, where the file system has links."""
    with drafting_checked(path) as draft:
        with suppress(OSError):
            draft.hardlink_to(shared)
        if draft.exists() and draft.read_bytes() == content:
            return
        draft.unlink(missing_ok=True)
        draft.write_bytes(content)
        with suppress(OSError):
            shared.parent.mkdir(parents=True, exist_ok=True)
            shared.unlink(missing_ok=True)
            shared.hardlink_to(draft)


def remove_checked(path: Path) -> None:
    path.unlink(missing_ok=True)
    checksum_file(path).unlink(missing_ok=True)


@lru_cache(maxsize=4096)
def _checksum(path: Path, *_stamps: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _current_checksum(path: Path) -> str:
    found = path.stat()
    return _checksum(path, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def is_whole(path: Path) -> bool:
    """A file that formats 1 and 2 stored has no checksum, and only has to have its length."""
    try:
        accepted = _accepted(path)
        if accepted:
            return _current_checksum(path) in accepted
        with safetensors.safe_open(path, "np"):
            return True
    except (FileNotFoundError, NotADirectoryError, safetensors.SafetensorError):
        return False
