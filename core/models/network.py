"""A conditioned network, and what the training loop asks of a model made of them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..settings import Settings
from ..store.records import DataInfo
from .conditioning import Conditioning
from .layers import Shape, stack


class Network(nn.Module):
    """Encoder, decoder, generator or discriminator: layers that a label can steer."""

    def __init__(
        self,
        source: Shape,
        hidden: Shape,
        target: Shape,
        method: type[Conditioning],
        classes: int,
        settings: Settings,
        activation: Callable[[Tensor], Tensor],
    ) -> None:
        super().__init__()
        channels = settings.channels if settings.architecture == "conv" else ()
        widths = [*channels, *hidden] if len(source) == 3 else [*hidden, *channels[::-1]]
        self.conditioning = method(classes, widths, settings)
        self.layers = nn.ModuleList(
            stack(source, hidden, target, channels, self.conditioning.joined)
        )
        self.norms = nn.ModuleList(nn.BatchNorm1d(w) for w in widths if settings.batch_norm)
        self.settings, self.activation = settings, activation

    def forward(self, x: Tensor, label: Tensor) -> Tensor:
        conditioning, norms, settings = self.conditioning, self.norms, self.settings
        if settings.label_scale != 1:
            label = label * settings.label_scale
        first, *rest = self.layers
        h: Tensor = first(x, conditioning.join(label))
        for index, layer in enumerate(rest):
            if norms:
                h = norms[index](h.flatten(0, -2)).view(h.shape)
            h = conditioning.modulate(index, h, label if h.dim() == 2 else label[:, None, None])
            h = self.activation(h)
            if settings.dropout:
                h = F.dropout(h, settings.dropout, self.training)
            h = layer(h)
        return h


Losses = Iterator[tuple[Tensor, dict[str, Tensor]]]


class Model(nn.Module):
    """Images are flat and in 0..1. Labels are the vectors that `one_hot` makes."""

    betas = (0.9, 0.999)

    def __init__(self, settings: Settings, data: DataInfo) -> None:
        super().__init__()
        self.settings = settings
        self.sizes = [len(attribute.classes) for attribute in data.attributes]

    def one_hot(self, labels: Tensor) -> Tensor:
        """From class indices, (batch,) or (batch, attributes)."""
        columns = labels.reshape(len(labels), -1).unbind(1)
        parts = [F.one_hot(column, n) for column, n in zip(columns, self.sizes, strict=True)]
        return torch.cat(parts, 1).float()

    def parameter_groups(self) -> list[list[Tensor]]:
        """The parameters of each optimiser."""
        raise NotImplementedError

    def losses(self, x: Tensor, label: Tensor, epoch: Tensor) -> Losses:
        """Each group's loss and figures to log. A group is updated before the next is asked.

        `epoch` is how far training has come: 2.5 is halfway through the third. The step is
        recorded once and replayed, so branch on settings, never on a tensor's value.
        """
        raise NotImplementedError

    def generate(self, z: Tensor, label: Tensor) -> Tensor:
        raise NotImplementedError

    def monitor(self, x: Tensor, label: Tensor, *, held_out: bool) -> dict[str, Tensor]:
        """More figures for the history, taken after each epoch."""
        return {}


@contextmanager
def frozen(parameters: list[Tensor]) -> Iterator[None]:
    """Gradients pass through these parameters, but none are computed for them."""
    for parameter in parameters:
        parameter.requires_grad = False
    yield
    for parameter in parameters:
        parameter.requires_grad = True
