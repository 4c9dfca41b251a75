"""What all of a study's JSON files share. Reading one needs neither torch nor a user's code."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ..errors import InputError
from ..files import publish

FORMAT = 3  # of the files. `migrations` has the way here from the earlier ones
MATHEMATICS = 1  # of training: raise it when the same settings would train another model


class Record(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings", defer_build=True)

    format: int = FORMAT
    # From an earlier format. Most records only lack fields that have a default.
    migration: ClassVar[Callable[[dict[str, Any], Path], dict[str, Any]] | None] = None

    def write(self, path: Path) -> None:
        publish(path, self.model_dump_json())

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None for a file that is missing or damaged: its work counts as not done."""
        try:
            content = path.read_bytes()
            stored = Record.model_validate_json(content).format
            if stored > FORMAT:
                raise InputError(f"{path} was written by a newer condlab; please upgrade")
            if stored < FORMAT and cls.migration:
                content = json.dumps(cls.migration(json.loads(content), path)).encode()
            record = cls.model_validate_json(content)
            record.format = FORMAT
            return record
        except (FileNotFoundError, NotADirectoryError, ValidationError, KeyError):
            return None
