"""The layers of a network. One that can come first takes `extra` features to join.

Images travel flat between networks. Inside one, features come last: (batch, width) or
(batch, height, width, channels), so that conditioning need not know which it has.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from . import kernels

Shape = tuple[int, ...]


class Dense(nn.Linear):
    def __init__(self, inputs: int, shape: Shape) -> None:
        super().__init__(inputs, math.prod(shape))
        self.shape = shape

    def forward(self, x: Tensor, extra: Tensor | None = None) -> Tensor:
        x = kernels.linear(x.flatten(1), extra, self.weight, self.bias)
        return x if len(self.shape) == 1 else x.unflatten(1, self.shape)


class Down(nn.Conv2d):
    """Halves the height and width, rounding up."""

    def __init__(self, inputs: int, width: int, image: Shape) -> None:
        super().__init__(inputs, width, 3, stride=2, padding=1)
        self.image = image

    def forward(self, x: Tensor, extra: Tensor | None = None) -> Tensor:
        if x.dim() == 2:
            x = x.unflatten(1, self.image).movedim(1, -1)
        _, height, width, channels = x.shape
        kernel = self.weight  # read once: under spectral norm, each reading is a step
        weight = kernel[:, :channels].to(memory_format=torch.channels_last)
        image = x.movedim(-1, 1).to(memory_format=torch.channels_last)
        x = F.conv2d(image, weight, self.bias, 2, 1).movedim(1, -1)
        if extra is None or not extra.shape[1]:
            return x
        # Each extra feature joins as a flat plane. What the kernel makes of such a plane is the
        # same for every image, so it is computed once and then scaled.
        taps = kernel[:, channels:].reshape(-1, 1, 3, 3)
        planes = F.conv2d(x.new_ones(1, 1, height, width), taps, None, 2, 1)
        table = planes.reshape(self.out_channels, extra.shape[1], -1).movedim(0, -1).flatten(1)
        return torch.addmm(x.flatten(1), extra, table).view(x.shape)


class Up(nn.ConvTranspose2d):
    """Doubles the height and width, and crops to `size`."""

    def __init__(self, inputs: int, width: int, size: Shape, *, last: bool, nearest: bool) -> None:
        super().__init__(inputs, width, 3 if nearest else 4)
        self.size, self.last, self.nearest = size, last, nearest

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        kernel = after_repeating(self.weight) if self.nearest else self.weight
        x = F.conv_transpose2d(x.movedim(-1, 1), kernel, self.bias, stride=2, padding=1)
        x = x[:, :, : self.size[0], : self.size[1]]
        return x.flatten(1) if self.last else x.movedim(1, -1)


def after_repeating(kernel: Tensor) -> Tensor:
    """The 4×4 kernel that repeats each pixel 2×2 times and then applies this 3×3 one.

    That leaves no chequerboard (Odena et al. 2016). Taps that meet the same repeated pixel are
    added here, so that each output pixel takes 4 products and not 9.
    """
    kernel = F.pad(kernel, (1, 1, 1, 1))
    kernel = kernel[:, :, 1:] + kernel[:, :, :-1]
    return kernel[..., 1:] + kernel[..., :-1]


class Residual(nn.Module):
    """Adds a correction to an image's features (He et al. 2016)."""

    def __init__(self, width: int, activation: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.wide = nn.Conv2d(width, math.ceil(width / 2), 3, padding=1)
        self.narrow = nn.Conv2d(math.ceil(width / 2), width, 1)
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        inner = self.wide(self.activation(x).movedim(-1, 1))
        correction: Tensor = self.narrow(self.activation(inner))
        return x + correction.movedim(1, -1)


def halved(image: Shape, times: int) -> Shape:
    return tuple(math.ceil(side / 2**times) for side in image[1:])


def stack(
    source: Shape, hidden: Shape, target: Shape, channels: Shape, joined: int, *, nearest: bool
) -> list[Dense | Down | Up]:
    """Layers from `source` to `target`, with convolutions on whichever side is an image."""
    layers: list[Dense | Down | Up] = []
    inputs = math.prod(source) + joined
    if channels and len(source) == 3:
        for before, after in zip((source[0] + joined, *channels), channels, strict=False):
            layers.append(Down(before, after, source))
        inputs = channels[-1] * math.prod(halved(source, len(channels)))
    for width in hidden:
        layers.append(Dense(inputs, (width,)))
        inputs = width
    if not (channels and len(target) == 3):
        return [*layers, Dense(inputs, (math.prod(target),))]
    layers.append(Dense(inputs, (*halved(target, len(channels)), channels[-1])))
    widths = (target[0], *channels)
    for level in reversed(range(len(channels))):
        size = halved(target, level)
        layers.append(Up(widths[level + 1], widths[level], size, last=level == 0, nearest=nearest))
    return layers
