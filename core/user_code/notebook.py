"""Writes a function or class from a notebook or a script out as a file that a worker can import.

The file has its text, the text of the functions and classes that it uses, and the present values
of the variables that they use. Nothing is pickled, so the file is also what identifies its runs.
"""

import argparse
import ast
import dataclasses
import enum
import inspect
import linecache
import math
import symtable
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

from ..errors import InputError
from ..files import cache_dir, digest, publish
from .importing import users_file

MAX_VALUES = 100_000  # in an array or a list that is written out
RESTORER = """def _restored(kind, values):
    made = object.__new__(kind)
    for name, value in values.items():
        object.__setattr__(made, name, value)
    return made"""
Definition = ast.FunctionDef | ast.ClassDef | ast.Lambda


def reference_to(target: Any, *beside: Any) -> str:
    """FILE.py:NAME for a function or a class. `beside` are others that have to be in the file."""
    if not (inspect.isfunction(inspect.unwrap(target)) or inspect.isclass(target)):
        raise InputError(f"give a function or a class, not a {type(target).__name__}")
    if not target.__name__.isidentifier():
        raise InputError("a lambda has no name for the results; write it with def")
    if _importable(target):
        return f"{inspect.getfile(inspect.unwrap(target))}:{target.__name__}"
    writer = _Writer()
    for one in (target, *beside):
        writer.bind(one.__name__, one)
    text = "\n\n".join(["from __future__ import annotations", *writer.statements]) + "\n"
    path = cache_dir() / "notebooks" / digest(text) / "notebook.py"
    publish(path, text)
    return f"{path}:{target.__name__}"


def _importable(value: Any) -> bool:
    home = getattr(value, "__module__", None) or ""
    found = getattr(sys.modules.get(home), getattr(value, "__name__", ""), None)
    return home != "__main__" and found is value


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return len(value) <= 100 and all(
            map(_is_plain, value.items() if type(value) is dict else value)
        )
    return value is None or type(value) in (bool, int, float, str)


def _functions_in(value: Any) -> Iterator[types.FunctionType]:
    for member in vars(value).values() if inspect.isclass(value) else [value]:
        member = getattr(member, "fget", getattr(member, "__func__", member))
        member = inspect.unwrap(member) if callable(member) else member
        if inspect.isfunction(member) and member.__module__ == value.__module__:
            yield member


def _definition(value: Any) -> Definition:
    """Found by the line of one of its functions, since a cell may have been run in many forms."""
    places = [(f.__code__.co_filename, f.__code__.co_firstlineno) for f in _functions_in(value)]
    # A class with no function of its own: the latest cell, or the script, that defines it.
    cells = [name for name, entry in linecache.cache.items() if entry[1:2] == (None,)]
    script = getattr(sys.modules.get(value.__module__), "__file__", "")
    anywhere = [(name, 0) for name in (script, *reversed(cells))] * inspect.isclass(value)
    for file, line in places + anywhere:
        try:
            nodes = ast.walk(ast.parse("".join(linecache.getlines(file))))
        except SyntaxError:
            continue
        found = [
            node
            for node in nodes
            if isinstance(node, Definition)
            and getattr(node, "name", "<lambda>") == value.__name__
            and (not line or _first_line(node) <= line <= (node.end_lineno or 0))
        ]
        if len(found) == 1:
            return found[0]
    raise InputError(f"condlab cannot find the text of {value.__name__}. Put it into a .py file.")


def _first_line(node: Definition) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _outer_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced())
    for inner in table.get_children():
        yield from _outer_names(inner)


class _Writer:
    def __init__(self) -> None:
        self.statements: list[str] = []
        self.bound: dict[str, Any] = {}

    def bind(self, name: str, value: Any) -> None:
        if name in self.bound:
            if self.bound[name] is not value:
                raise InputError(
                    f"'{name}' stands for two things here. Run the cells that use it again."
                )
            return
        self.bound[name] = value
        if inspect.ismodule(value):
            self.statements.append(f"import {value.__name__} as {name}")
            if users_file(value.__spec__):  # a cell may have changed its settings
                self._assign(name, {k: v for k, v in vars(value).items() if _is_plain(v)})
        elif self._is_theirs(value) and value.__name__ == name:
            self.statements.append(self._text_of(value))
            if type(value) is type:  # a cell may have changed it since it was defined
                own = {
                    f for f in _functions_in(value) if f.__qualname__.startswith(value.__qualname__)
                }
                self._assign(
                    name,
                    {
                        k: v
                        for k, v in vars(value).items()
                        if _is_plain(v) or (inspect.isfunction(v) and inspect.unwrap(v) not in own)
                    },
                )
        else:
            self.statements.append(f"{name} = {self._expression(value, name)}")

    def _assign(self, owner: str, values: Mapping[str, Any]) -> None:
        for key, value in values.items():
            if not key.startswith("_"):
                expression = self._expression(value, f"{owner}.{key}")
                self.statements.append(f"{owner}.{key} = {expression}")

    @staticmethod
    def _is_theirs(value: Any) -> bool:
        defined = inspect.isclass(value) or inspect.isfunction(value)
        return defined and not _importable(value)

    def _text_of(self, value: Any) -> str:
        """Its definition, after those of everything that it uses."""
        node = _definition(value)
        text = ast.unparse(node)
        known = dict(vars(sys.modules[value.__module__])) if value.__module__ in sys.modules else {}
        for function in _functions_in(value):
            cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            known |= function.__globals__ | {name: cell.cell_contents for name, cell in cells}
        for name in dict.fromkeys(_outer_names(symtable.symtable(text, "<cell>", "exec"))):
            if name in known and not name.startswith("__"):
                self.bind(name, known[name])
                self._import_submodules(name, node)
        return text

    def _import_submodules(self, name: str, node: ast.AST) -> None:
        """`a.b.c` needs `import a.b`, which binds only `a`."""
        module = self.bound[name]
        if not inspect.ismodule(module):
            return
        for used in (ast.unparse(n) for n in ast.walk(node) if isinstance(n, ast.Attribute)):
            whole = module.__name__ + used.removeprefix(name)
            if used.startswith(f"{name}.") and whole in sys.modules:
                self._import(whole)

    def _import(self, module: str) -> str:
        """Under a name that none of the user's can hide."""
        alias = "_" + module.replace(".", "_")
        statement = f"import {module} as {alias}"
        if statement not in self.statements:
            self.statements.append(statement)
        return alias

    def _expression(self, value: Any, name: str) -> str:
        def inner(item: Any) -> str:
            return self._expression(item, name)

        def keywords(given: Mapping[str, Any]) -> str:
            return ", ".join(f"{key}={inner(item)}" for key, item in given.items())

        kind = type(value)
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or kind in (bool, int, float, str, bytes, range):
            return repr(value)
        if kind in (list, tuple, set, dict) and len(value) <= MAX_VALUES:
            items = [inner(item) for item in (value.items() if kind is dict else value)]
            return f"{kind.__name__}([{', '.join(sorted(items) if kind is set else items)}])"
        if self._is_theirs(value):
            if value.__name__ == "<lambda>":
                return self._text_of(value)
            self.bind(value.__name__, value)
            return str(value.__name__)
        if _importable(value):
            return f"{self._import(value.__module__)}.{value.__name__}"
        if isinstance(value, enum.Enum):
            return f"{inner(kind)}.{value.name}"
        if isinstance(value, PurePath):
            return f"{inner(Path)}({str(value)!r})"
        if kind in (argparse.Namespace, types.SimpleNamespace):
            return f"{inner(kind)}({keywords(vars(value))})"
        if dataclasses.is_dataclass(value):
            # Not through __init__, which would not know what has been set since.
            names = (*(f.name for f in dataclasses.fields(value)), *getattr(value, "__dict__", ()))
            if RESTORER not in self.statements:
                self.statements.append(RESTORER)
            return f"_restored({inner(kind)}, {inner({k: getattr(value, k) for k in names})})"
        if kind.__module__ == "torch" and kind.__name__ in ("device", "dtype", "Size"):
            return f"{self._import('torch')}.{repr(value).removeprefix('torch.')}"
        maker = {"torch": "tensor", "numpy": "array"}.get(kind.__module__)
        if maker and hasattr(value, "tolist") and math.prod(value.shape) <= MAX_VALUES:
            dtype = inner(value.dtype) if maker == "tensor" else repr(str(value.dtype))
            return (
                f"{self._import(kind.__module__)}.{maker}({inner(value.tolist())}, dtype={dtype})"
            )
        for home in ("typing", "torch", "torch.nn.functional", "condlab.core"):
            key = getattr(value, "__name__", name)
            if getattr(sys.modules.get(home), key, 0) is value:
                return f"{self._import(home)}.{key}"
        raise InputError(
            f"'{name}' holds a {kind.__name__} that was made outside your function, and runs in "
            "other processes cannot share it. Make it inside; the images are in task.images."
        )
