"""A user's function, class or script, with the text of every module of theirs that it imports."""

import ast
import re
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..errors import InputError
from ..files import digest


class Module(BaseModel):
    path: str
    text: str


class Code(BaseModel):
    name: str  # FILE.py:NAME, or a script's file, with the whole path
    main: str  # the name under which that file is imported
    modules: dict[str, Module] = {}
    folder: str = ""  # the working folder, from which its relative paths start
    command: list[str] = []  # that starts a script, with W&B's macros
    version: str = ""  # what a study calls a metric, where that is not its meaning

    @cached_property
    def meaning(self) -> str:
        """The same wherever the files lie, and whatever their comments and docstrings say."""
        modules = {name: meaning_of(module.text) for name, module in self.modules.items()}
        return digest([label_of(self.name), modules, self.command])

    @property
    def text_digest(self) -> str:
        """What format 2 called this code."""
        return digest([label_of(self.name), {k: m.text for k, m in self.modules.items()}])


class Script(BaseModel):
    """How a user's script is started."""

    program: str
    folder: str
    parameters: dict[str, list[str]]  # for each setting, its keys in the sweep's `parameters`


@lru_cache(maxsize=4096)
def meaning_of(text: str) -> str:
    """A digest of Python text without its comments, docstrings and layout."""
    try:
        tree = ast.parse(text)
        if "docopt" not in text:  # which reads a script's defaults from its docstring
            for node in ast.walk(tree):
                if isinstance(getattr(node, "body", None), list):
                    vars(node)["body"] = [s for s in vars(node)["body"] if not _is_docstring(s)]
        return digest(ast.unparse(tree))
    except (SyntaxError, ValueError, RecursionError):  # as for a shell script
        return digest(text)


def _is_docstring(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def is_reference(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch(r".+\.py:\w+", value) is not None


def file_of(name: str) -> Path:
    return Path(name.rpartition(":")[0] if is_reference(name) else name)


def title_in(reference: str) -> str:
    return reference.rpartition(":")[2]


def label_of(name: str) -> str:
    """Without the folders, which differ between machines."""
    return Path(name).name


def untrusted(name: str) -> InputError:
    return InputError(f"{name} is a user's code, which runs only when you ask: add --trust-code")
