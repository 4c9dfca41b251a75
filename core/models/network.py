"""A network that a label can steer."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional as F

from .conditioning.base import Conditioning
from .layers import Residual, Shape, stack
from .network_family import NetworkFamily


class Network(nn.Module):
    """Encoder, decoder, generator or discriminator: layers that a label can steer."""

    def __init__(
        self,
        source: Shape,
        hidden: Shape,
        target: Shape,
        method: type[Conditioning],
        classes: int,
        settings: NetworkFamily,
        activation: Callable[[Tensor], Tensor],
    ) -> None:
        super().__init__()
        channels = settings.channels if settings.architecture == "conv" else ()
        widths = [*channels, *hidden] if len(source) == 3 else [*hidden, *channels[::-1]]
        self.conditioning = method(classes, widths, settings)
        nearest = settings.upsampling == "nearest"
        self.layers = nn.ModuleList(
            stack(source, hidden, target, channels, self.conditioning.joined, nearest=nearest)
        )
        self.residuals = nn.ModuleDict()  # by the number of the hidden layer that each follows
        first_image = 0 if len(source) == 3 else len(hidden)
        if settings.residual:
            for index in range(first_image, first_image + len(channels)):
                self.residuals[str(index)] = Residual(widths[index], activation)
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
            if str(index) in self.residuals:
                h = self.residuals[str(index)](h)
            h = self.activation(h)
            if settings.dropout:
                h = F.dropout(h, settings.dropout, self.training)
            h = layer(h)
        return h.float()  # so that losses are in float32 under any `precision`
