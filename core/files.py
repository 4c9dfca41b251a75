"""Files that are whole or absent, and the names and places that they get."""

import hashlib
import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs


def publish(path: Path, content: bytes | str) -> None:
    with drafting(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A path to write to. It is renamed to `path` at the end, so no reader meets half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        _replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _replace(draft: Path, path: Path) -> None:
    """Windows refuses while anybody has the target open, as a reader does for a moment."""
    for pause in (0.01, 0.1, 0.5):
        try:
            draft.replace(path)
            return
        except PermissionError:
            time.sleep(pause)
    draft.replace(path)


def digest(value: object) -> str:
    """A short, stable name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def cache_dir() -> Path:
    return Path(os.environ.get("CONDLAB_CACHE") or platformdirs.user_cache_dir("condlab"))


def data_folder(given: str | os.PathLike[str] | None = None) -> Path:
    """Where the built-in datasets lie."""
    folder = Path(given or os.environ.get("CONDLAB_DATA") or cache_dir() / "data")
    return folder.expanduser().absolute()
