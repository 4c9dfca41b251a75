"""Files of tensors, each with its checksum beside it, so that a damaged one is never trusted."""

import hashlib
from functools import lru_cache
from pathlib import Path

import safetensors

from .files import publish


def checksum_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def _accepted(path: Path) -> list[str]:
    try:
        return checksum_file(path).read_text("ascii", "replace").split()
    except FileNotFoundError:
        return []


def publish_checked(path: Path, content: bytes) -> None:
    # The earlier checksum stays, as a kill between the two writes leaves the earlier file.
    accepted = [hashlib.sha256(content).hexdigest(), *_accepted(path)[:1]]
    publish(checksum_file(path), "\n".join(accepted))
    publish(path, content)


def remove_checked(path: Path) -> None:
    path.unlink(missing_ok=True)
    checksum_file(path).unlink(missing_ok=True)


@lru_cache(maxsize=4096)
def _checksum(path: Path, *_stamps: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_whole(path: Path) -> bool:
    """A file that formats 1 and 2 stored has no checksum, and only has to have its length."""
    try:
        accepted, found = _accepted(path), path.stat()
        if accepted:
            stamps = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
            return _checksum(path, *stamps) in accepted
        with safetensors.safe_open(path, "np"):
            return True
    except (FileNotFoundError, NotADirectoryError, safetensors.SafetensorError):
        return False
