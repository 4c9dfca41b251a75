"""How a label enters a network. One implementation serves all four networks."""

import sys
import types

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..files import digest
from ..settings import Settings


class Conditioning(nn.Module):
    """Ignores the label. Subclasses override `join` (and set `joined`), `modulate`, or both.

    `label` is one-hot, `classes` wide; with several attributes their one-hot vectors stand side
    by side. `widths` has the width of each hidden layer.
    """

    joined = 0

    def __init__(self, classes: int, widths: list[int], settings: Settings) -> None:
        super().__init__()

    def join(self, label: Tensor) -> Tensor | None:
        """`joined` more features for the network's input."""
        return None

    def modulate(self, layer: int, hidden: Tensor, label: Tensor) -> Tensor:
        """A hidden layer before its activation. Features come last, and `label` broadcasts."""
        return hidden


class Concat(Conditioning):
    def __init__(self, classes: int, widths: list[int], settings: Settings) -> None:
        super().__init__(classes, widths, settings)
        self.joined = classes

    def join(self, label: Tensor) -> Tensor:
        return label


class Embedding(Conditioning):
    def __init__(self, classes: int, widths: list[int], settings: Settings) -> None:
        super().__init__(classes, widths, settings)
        self.joined = settings.embedding_dim
        self.table = nn.Parameter(torch.randn(classes, self.joined))  # as nn.Embedding starts

    def join(self, label: Tensor) -> Tensor:
        return label @ self.table


class FiLM(Conditioning):
    """A scale and a shift for each class and unit (Perez et al. 2018), starting as the identity."""

    def __init__(self, classes: int, widths: list[int], settings: Settings) -> None:
        super().__init__(classes, widths, settings)
        self.scales = nn.ParameterList(torch.zeros(classes, width) for width in widths)
        self.shifts = nn.ParameterList(torch.zeros(classes, width) for width in widths)

    def modulate(self, layer: int, hidden: Tensor, label: Tensor) -> Tensor:
        return torch.addcmul(label @ self.shifts[layer], hidden, 1 + label @ self.scales[layer])


class CrossAttention(Conditioning):
    """Each hidden layer attends to several tokens of the label: one would only add a bias."""

    TOKENS, SIZE = 4, 16

    def __init__(self, classes: int, widths: list[int], settings: Settings) -> None:
        super().__init__(classes, widths, settings)
        self.keys = nn.ParameterList(torch.randn(classes, self.TOKENS * self.SIZE) for _ in widths)
        self.values = nn.ParameterList(torch.randn_like(keys) for keys in self.keys)
        self.queries = nn.ModuleList(nn.Linear(width, self.SIZE, bias=False) for width in widths)
        self.outputs = nn.ModuleList(nn.Linear(self.SIZE, width, bias=False) for width in widths)

    def modulate(self, layer: int, hidden: Tensor, label: Tensor) -> Tensor:
        keys = (label @ self.keys[layer]).unflatten(-1, (self.TOKENS, self.SIZE))
        values = (label @ self.values[layer]).unflatten(-1, (self.TOKENS, self.SIZE))
        query = self.queries[layer](hidden).unsqueeze(-2)
        attention = ((query * keys).sum(-1, keepdim=True) / self.SIZE**0.5).softmax(-2)
        out: Tensor = hidden + self.outputs[layer]((attention * values).sum(-2))
        return out


METHODS: dict[str, type[Conditioning]] = {
    "concat": Concat,
    "embedding": Embedding,
    "film": FiLM,
    "cross_attention": CrossAttention,
    "none": Conditioning,
}


def find_method(name: str, source: str | None = None) -> type[Conditioning]:
    """A built-in method, or the class `FILE.py:CLASS`, for which `source` is executed."""
    if name in METHODS:
        return METHODS[name]
    file, _, title = name.rpartition(":")
    if source is None:
        raise InputError(f"{name} is a user's code, which runs only when you ask: add --trust-code")
    module = types.ModuleType(f"condlab_user_{digest(source)}")
    sys.modules[module.__name__] = module  # dataclasses look their module up
    exec(compile(source, file, "exec"), vars(module))
    found = getattr(module, title, None)
    if not (isinstance(found, type) and issubclass(found, Conditioning)):
        raise InputError(f"{file} has no subclass of condlab.core.Conditioning named {title}")
    return found
