"""A user's function or class, with the text of every module of theirs that it needs."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..errors import InputError
from ..files import digest


class Module(BaseModel):
    path: str
    text: str


class Code(BaseModel):
    name: str  # FILE.py:NAME, with the file's whole path
    main: str  # the name under which that file is imported
    modules: dict[str, Module] = {}

    @cached_property
    def digest(self) -> str:
        """The same wherever the files lie."""
        return digest([label_of(self.name), {k: m.text for k, m in self.modules.items()}])


def is_reference(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch(r".+\.py:\w+", value) is not None


def file_of(reference: str) -> Path:
    return Path(reference.rpartition(":")[0])


def title_in(reference: str) -> str:
    return reference.rpartition(":")[2]


def label_of(reference: str) -> str:
    """Without the folders, which differ between machines."""
    return f"{file_of(reference).name}:{title_in(reference)}"


def untrusted(name: str) -> InputError:
    return InputError(f"{name} is a user's code, which runs only when you ask: add --trust-code")
