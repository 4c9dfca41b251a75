"""Conditional flow matching (Lipman et al. 2023) with classifier-free guidance (Ho and Salimans
2022), as a family: it gets checkpoints, shared trainings and the fast training paths.
"""

import copy
import math
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import nn
from torch.nn import functional as F

from condlab.core import SAMPLING, Family, Model

FREQUENCIES = 8  # of the waves that tell the network the time


class Flow(Family):
    title = "Flow"
    axes = ("guidance", "steps")
    # Its step never looks at a value, all its state is in buffers, and nothing depends on `epochs`.
    replayable = resumable = shares_lengths = True

    architecture: Literal["mlp", "unet"] = "mlp"  # the UNet suits photos
    width: int = Field(512, ge=1)  # of the MLP
    depth: int = Field(3, ge=1)  # of the MLP
    channels: int = Field(32, ge=1)  # of the UNet, where its images are largest
    label_dropout: float = Field(0.1, ge=0, lt=1)
    # These two change only how the model is sampled, so all their values share one training.
    guidance: Annotated[float, SAMPLING] = Field(1.0, ge=0)
    steps: Annotated[int, SAMPLING] = Field(16, ge=1)

    def work_per_image(self, data):
        """Roughly, in multiplications. condlab goes by it when it chooses a device."""
        if self.architecture == "unet":
            return 100 * self.channels**2 * math.prod(data.shape[1:])
        return self.width * (2 * math.prod(data.shape) + self.depth * self.width)


class MLP(nn.Module):
    """A residual MLP that predicts the clean image, with FiLM on the label and the time."""

    def __init__(self, pixels, classes, width, depth):
        super().__init__()
        self.first, self.last = nn.Linear(pixels, width), nn.Linear(width, pixels)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))
        self.films = nn.ModuleList(
            nn.Linear(classes + FREQUENCIES, 2 * width) for _ in range(depth)
        )

    def forward(self, x, context):
        hidden = self.first(x)
        for layer, film in zip(self.layers, self.films, strict=True):
            scale, shift = film(context).chunk(2, 1)
            steered = F.layer_norm(hidden, hidden.shape[1:]) * (1 + scale) + shift
            hidden = hidden + layer(F.silu(steered))
        return self.last(F.silu(hidden))


class Block(nn.Module):
    """Two convolutions beside a shortcut, with FiLM between them."""

    def __init__(self, channels, classes):
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)
        self.film = nn.Linear(classes + FREQUENCIES, 2 * channels)

    def forward(self, x, context):
        scale, shift = self.film(context)[:, :, None, None].chunk(2, 1)
        steered = F.group_norm(self.first(F.silu(x)), 1) * (1 + scale) + shift
        return x + self.second(F.silu(steered))


class UNet(nn.Module):
    """Halves the image twice and enlarges it again. Each size is added back on the way up."""

    def __init__(self, shape, classes, channels):
        super().__init__()
        self.shape, widths = shape, [channels, 2 * channels, 4 * channels]
        self.first = nn.Conv2d(shape[0], channels, 3, padding=1)
        self.before = nn.ModuleList(Block(width, classes) for width in widths[:2])
        self.down = nn.ModuleList(nn.Conv2d(w, 2 * w, 3, stride=2, padding=1) for w in widths[:2])
        self.middle = Block(widths[2], classes)
        self.up = nn.ModuleList(nn.Conv2d(2 * width, width, 1) for width in widths[:2])
        self.after = nn.ModuleList(Block(width, classes) for width in widths[:2])
        self.last = nn.Conv2d(channels, shape[0], 3, padding=1)

    def forward(self, x, context):
        hidden, skips = self.first(x.unflatten(1, self.shape)), []
        for level in (0, 1):
            skips.append(self.before[level](hidden, context))
            hidden = self.down[level](skips[level])
        hidden = self.middle(hidden, context)
        for level in (1, 0):
            larger = F.interpolate(self.up[level](hidden), skips[level].shape[2:])
            hidden = self.after[level](larger + skips[level], context)
        return self.last(F.silu(hidden)).flatten(1)


class FlowModel(Model):
    settings: Flow

    def __init__(self, settings, data, code):
        super().__init__(settings, data, code)
        self.latent_dim = math.prod(data.shape)  # z is the noise image that the flow starts from
        if settings.architecture == "unet":
            self.network = UNet(data.shape, sum(self.sizes), settings.channels)
        else:
            self.network = MLP(self.latent_dim, sum(self.sizes), settings.width, settings.depth)
        self.register_buffer("frequencies", math.pi * torch.arange(1.0, FREQUENCIES + 1))
        self.average = copy.deepcopy(self.network).requires_grad_(False)
        # A buffer and not a Python number, so that checkpoints and recorded steps include it.
        self.register_buffer("updates", torch.zeros(()))

    def parameter_groups(self):
        return [list(self.network.parameters())]

    def context(self, time, label):
        return torch.cat([label, (time * self.frequencies).cos()], 1)

    def losses(self, x, label, epoch):
        clean, time = 2 * x - 1, torch.rand(len(x), 1, device=x.device)
        noisy = torch.lerp(torch.randn_like(clean), clean, time)
        # Without its label now and then, so that it also learns the images of all classes at once.
        shown = label * (torch.rand_like(time) >= self.settings.label_dropout)
        loss = F.mse_loss(self.network(noisy, self.context(time, shown)), clean)
        yield loss, {"loss": loss}
        # The weights have been updated by now. Their running average draws cleaner images.
        with torch.no_grad():
            self.updates += 1
            share = 9 / (self.updates + 8)
            for mean, now in zip(self.average.parameters(), self.network.parameters(), strict=True):
                mean.lerp_(now, share)

    def generate(self, z, label):
        guidance, steps, x = self.settings.guidance, self.settings.steps, z
        for step in range(steps):
            time = torch.full((len(x), 1), step / steps, device=x.device)
            clean = self.average(x, self.context(time, label))
            if guidance != 1:  # away from what it would draw with no label
                any_class = self.average(x, self.context(time, torch.zeros_like(label)))
                clean = torch.lerp(any_class, clean, guidance)
            x = x + (clean - x) / (steps - step)  # an Euler step along the straight path
        return ((x + 1) / 2).clamp(0, 1)
