"""Conditional flow matching (Lipman et al. 2023) with classifier-free guidance (Ho and Salimans
2022), as a family: it gets checkpoints, shared trainings and the fast training paths.
"""

import copy
import math
from typing import Annotated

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

    width: int = Field(512, ge=1)
    depth: int = Field(3, ge=1)
    label_dropout: float = Field(0.1, ge=0, lt=1)
    # These two change only how the model is sampled, so all their values share one training.
    guidance: Annotated[float, SAMPLING] = Field(1.0, ge=0)
    steps: Annotated[int, SAMPLING] = Field(16, ge=1)


class Denoiser(nn.Module):
    """A residual MLP that predicts the clean image, with FiLM on the label and the time."""

    def __init__(self, pixels, classes, width, depth):
        super().__init__()
        self.first, self.last = nn.Linear(pixels, width), nn.Linear(width, pixels)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))
        self.films = nn.ModuleList(
            nn.Linear(classes + FREQUENCIES, 2 * width) for _ in range(depth)
        )
        self.register_buffer("frequencies", math.pi * torch.arange(1.0, FREQUENCIES + 1))

    def forward(self, x, time, label):
        context = torch.cat([label, (time * self.frequencies).cos()], 1)
        hidden = self.first(x)
        for layer, film in zip(self.layers, self.films, strict=True):
            scale, shift = film(context).chunk(2, 1)
            steered = F.layer_norm(hidden, hidden.shape[1:]) * (1 + scale) + shift
            hidden = hidden + layer(F.silu(steered))
        return self.last(F.silu(hidden))


class FlowModel(Model):
    settings: Flow

    def __init__(self, settings, data, code):
        super().__init__(settings, data, code)
        self.latent_dim = math.prod(data.shape)  # z is the noise image that the flow starts from
        self.network = Denoiser(self.latent_dim, sum(self.sizes), settings.width, settings.depth)
        self.average = copy.deepcopy(self.network).requires_grad_(False)
        # A buffer and not a Python number, so that checkpoints and recorded steps include it.
        self.register_buffer("updates", torch.zeros(()))

    def parameter_groups(self):
        return [list(self.network.parameters())]

    def losses(self, x, label, epoch):
        clean, time = 2 * x - 1, torch.rand(len(x), 1, device=x.device)
        noisy = torch.lerp(torch.randn_like(clean), clean, time)
        # Without its label now and then, so that it also learns the images of all classes at once.
        shown = label * (torch.rand_like(time) >= self.settings.label_dropout)
        loss = F.mse_loss(self.network(noisy, time, shown), clean)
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
            clean = self.average(x, time, label)
            if guidance != 1:  # away from what it would draw with no label
                clean = torch.lerp(self.average(x, time, torch.zeros_like(label)), clean, guidance)
            x = x + (clean - x) / (steps - step)  # an Euler step along the straight path
        return ((x + 1) / 2).clamp(0, 1)
