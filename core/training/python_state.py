"""Notices state that a user's model keeps in Python, which replays and checkpoints would miss."""

import hashlib
import io
import pickle
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from torch import Tensor, nn

from ..models.family import Family
from ..models.model import Model


def python_state(model: Model) -> object:
    """Equal before and after an epoch, if only the weights and stored buffers have changed."""
    if not (code := model.settings.code):
        return None
    walker = _Walker(model, code.modules)
    try:
        walker.dump(model)
    except Exception:  # nothing can be said of it
        return object()
    return walker.hash.digest()


def _own(names: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in names.items() if not name.startswith("__")}


class _Walker(pickle.Pickler):
    """Pickling reaches helper objects. This also enters the user's classes, closures and globals.

    What it writes is only compared, and never loaded.
    """

    def __init__(self, model: Model, users_modules: Collection[str]) -> None:
        self.hash = hashlib.sha256()
        super().__init__(SimpleNamespace(write=self.hash.update))
        self.stored = {id(tensor) for tensor in model.state_dict(keep_vars=True).values()}
        self.users_modules = users_modules

    def reducer_override(self, value: Any) -> Any:
        if value is tuple:
            return NotImplemented
        # As a state, it is written after the object itself, so it may refer back to that.
        return tuple, (), self._content(value)

    def _content(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return None if id(value) in self.stored else repr(value.sum().item())
        if isinstance(value, Family):
            return None
        if isinstance(value, nn.Module):
            return type(value), vars(value) | {"training": None}
        if isinstance(value, ModuleType):
            return _own(vars(value)) if value.__name__ in self.users_modules else None
        if isinstance(value, type | FunctionType) and value.__module__ not in self.users_modules:
            return value.__qualname__
        if isinstance(value, type):
            return value.__bases__, _own(vars(value))
        if isinstance(value, FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return cells, value.__defaults__, vars(value), _own(value.__globals__)
        with suppress(TypeError):
            return [list(p) if isinstance(p, Iterator) else p for p in value.__reduce_ex__(4)]
        if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            raise TypeError("a generator does not show how far it has come")
        return None  # a lock, say, or a property
