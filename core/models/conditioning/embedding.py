"""Joins a learnt vector to the input."""

import torch
from torch import Tensor, nn

from ..network_family import NetworkFamily
from .base import Conditioning


class Embedding(Conditioning):
    def __init__(self, classes: int, widths: list[int], settings: NetworkFamily) -> None:
        super().__init__(classes, widths, settings)
        self.joined = settings.embedding_dim
        self.table = nn.Parameter(torch.randn(classes, self.joined))  # as nn.Embedding starts

    def join(self, label: Tensor) -> Tensor:
        return label @ self.table
