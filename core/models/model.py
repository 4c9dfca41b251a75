"""What training and measuring ask of a family's networks."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from ..data.dataset import Indices, Split
from ..data.info import DataInfo
from .family import Family

Losses = Iterator[tuple[Tensor, dict[str, Tensor]]]


class Model(nn.Module):
    """Images are flat and in 0..1. Labels are the vectors that `one_hot` makes."""

    betas = (0.9, 0.999)
    latent_dim: int
    starts: Tensor  # of each attribute in a label vector

    def __init__(self, settings: Family, data: DataInfo, code: type | None) -> None:
        """`code` is the user's conditioning class, if the settings name one."""
        super().__init__()
        self.settings = settings
        self.sampler: dict[str, Tensor] = {}
        self.sizes = [len(attribute.classes) for attribute in data.attributes]
        self.register_buffer("starts", torch.tensor([0, *self.sizes[:-1]]).cumsum(0), False)

    def one_hot(self, labels: Tensor) -> Tensor:
        """From class indices, (batch,) or (batch, attributes)."""
        # Not `F.one_hot`, which on a CPU reads the labels back to check them.
        zeros = torch.zeros(len(labels), sum(self.sizes), device=labels.device)
        return zeros.scatter_(1, labels.reshape(len(labels), -1) + self.starts, 1)

    def parameter_groups(self) -> list[list[Tensor]]:
        """The parameters of each optimiser."""
        return [list(self.parameters())]

    def losses(self, x: Tensor, label: Tensor, epoch: Tensor) -> Losses:
        """Each group's loss and figures to log. A group is updated before the next is asked.

        `epoch` is how far training has come: 2.5 is halfway through the third. In a family
        that is `replayable`, branch on settings, and never on a tensor's value.
        """
        raise NotImplementedError

    def fit_sampler(self, train: Split, rows: Indices) -> dict[str, Tensor]:
        """If the family `fits_sampler`: what `draw` will find in `sampler`, from these rows."""
        raise NotImplementedError

    def draw(self, noise: Tensor, label: Tensor) -> Tensor:
        """z for these labels, from `latent_dim` + 1 standard normal values each."""
        return noise[:, :-1]

    def generate(self, z: Tensor, label: Tensor) -> Tensor:
        raise NotImplementedError

    def encode(self, x: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        """With an encoder: the mean and the log-variance of z."""
        raise NotImplementedError

    def recon_loss(self, z: Tensor, label: Tensor, x: Tensor, *, each: bool = False) -> Tensor:
        """With an encoder: -log p(x | z, y), as the batch's mean or for `each` image."""
        # In bfloat16, a pixel near 1 would be rounded to 1, and get no gradient.
        with torch.autocast(x.device.type, enabled=False):
            p = self.generate(z.float(), label).clamp(1e-7, 1 - 1e-7)
            nats = nn.functional.binary_cross_entropy(p, x, reduction="none").sum(1)
        return nats if each else nats.mean()

    def monitor(self, x: Tensor, label: Tensor, *, held_out: bool) -> dict[str, Tensor]:
        """More figures for the history, taken after each epoch."""
        return {}
