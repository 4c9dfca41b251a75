"""How a label enters a network. One implementation serves every network."""

import linecache
import sys
import types

from torch import Tensor, nn

from ...errors import InputError
from ...files import digest
from ...user_code.code import untrusted
from ..family import defined_in
from ..network_family import NetworkFamily


class Conditioning(nn.Module):
    """Ignores the label. Subclasses override `join` (and set `joined`), `modulate`, or both.

    `label` is one-hot, `classes` wide; with several attributes their one-hot vectors stand side
    by side. `widths` has the width of each hidden layer.
    """

    joined = 0

    def __init__(self, classes: int, widths: list[int], settings: NetworkFamily) -> None:
        super().__init__()

    def join(self, label: Tensor) -> Tensor | None:
        """`joined` more features for the network's input."""
        return None

    def modulate(self, layer: int, hidden: Tensor, label: Tensor) -> Tensor:
        """A hidden layer before its activation. Features come last, and `label` broadcasts."""
        return hidden


def find_method(name: str, source: str | None = None) -> type[Conditioning]:
    """A built-in method, or the class `FILE.py:CLASS`, for which `source` is executed."""
    if ":" not in name:
        return defined_in(f"{__package__}.{'base' if name == 'none' else name}", Conditioning)
    file, _, title = name.rpartition(":")
    if source is None:
        raise untrusted(name)
    module = types.ModuleType(f"condlab_user_{digest(source)}")
    sys.modules[module.__name__] = module  # dataclasses look their module up
    # So that a traceback shows the lines that ran, wherever the file is now.
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), vars(module))
    found = getattr(module, title, None)
    if not (isinstance(found, type) and issubclass(found, Conditioning)):
        raise InputError(f"{file} has no subclass of condlab.core.Conditioning named {title}")
    return found
