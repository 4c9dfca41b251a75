"""A scale and a shift for each class and unit (Perez et al. 2018), starting as the identity."""

import torch
from torch import Tensor, nn

from ..network_family import NetworkFamily
from .base import Conditioning


class FiLM(Conditioning):
    def __init__(self, classes: int, widths: list[int], settings: NetworkFamily) -> None:
        super().__init__(classes, widths, settings)
        self.scales = nn.ParameterList(torch.zeros(classes, width) for width in widths)
        self.shifts = nn.ParameterList(torch.zeros(classes, width) for width in widths)

    def modulate(self, layer: int, hidden: Tensor, label: Tensor) -> Tensor:
        return torch.addcmul(label @ self.shifts[layer], hidden, 1 + label @ self.scales[layer])
