"""Joins the one-hot vector to the input."""

from torch import Tensor

from ..network_family import NetworkFamily
from .base import Conditioning


class Concat(Conditioning):
    def __init__(self, classes: int, widths: list[int], settings: NetworkFamily) -> None:
        super().__init__(classes, widths, settings)
        self.joined = classes

    def join(self, label: Tensor) -> Tensor:
        return label
