"""Reports, tables and pictures. They replace only a file that is just as condlab wrote it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from .errors import InputError
from .files import cache_dir, digest, publish


@dataclass(frozen=True)
class Outputs:
    marks: Path  # has an empty file for each name and content that condlab has written

    @classmethod
    def anywhere(cls) -> "Outputs":
        """For files outside a study."""
        return cls(cache_dir() / "written")

    def _mark(self, path: Path, content: bytes) -> Path:
        # Git may change the ends of lines, which makes no file the user's.
        checksum = hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]
        return self.marks / f"{digest(path.name)}-{checksum}"

    def is_ours(self, path: Path) -> bool:
        return path.is_file() and self._mark(path, path.read_bytes()).exists()

    def has_written(self, path: Path) -> bool:
        """A file of this name, whatever it holds now."""
        return any(self.marks.glob(f"{digest(path.name)}-*"))

    def check(self, path: Path) -> None:
        if (path.exists() or path.is_symlink()) and not self.is_ours(path):
            raise InputError(
                f"{path} is not as condlab wrote it, so it may be your work, and was left as it "
                "is. Move it away, or choose another place with --out."
            )

    def adopt(self, path: Path, content: bytes) -> None:
        self.marks.mkdir(parents=True, exist_ok=True)
        self._mark(path, content).touch()

    def write(self, path: Path, content: bytes | str) -> None:
        self.check(path)
        content = content.encode() if isinstance(content, str) else content
        earlier = self._mark(path, path.read_bytes() if path.exists() else content)
        self.adopt(path, content)
        publish(path, content)
        if earlier != self._mark(path, content):
            earlier.unlink(missing_ok=True)
