"""Each hidden layer attends to several tokens of the label: one would only add a bias."""

import torch
from torch import Tensor, nn

from ..network_family import NetworkFamily
from .base import Conditioning


class CrossAttention(Conditioning):
    TOKENS, SIZE = 4, 16

    def __init__(self, classes: int, widths: list[int], settings: NetworkFamily) -> None:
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
