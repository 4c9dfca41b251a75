"""The cGAN's networks and losses. The networks see pixels in -1..1."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from ...data.info import DataInfo
from ...models import kernels
from ...models.conditioning.base import Conditioning, find_method
from ...models.model import Losses, Model
from ...models.network import Network
from . import CGAN

leaky_relu = partial(F.leaky_relu, negative_slope=0.1)


@contextmanager
def frozen(network: nn.Module) -> Iterator[None]:
    """Gradients pass through its parameters, but none are computed for them."""
    network.requires_grad_(False)
    yield
    network.requires_grad_(True)


class CGANModel(Model):
    settings: CGAN
    betas = (0.5, 0.999)

    def __init__(self, settings: CGAN, data: DataInfo, code: type[Conditioning] | None) -> None:
        super().__init__(settings, data, code)
        s, classes = settings, sum(self.sizes)
        self.latent_dim, method = s.latent_dim, code or find_method(s.conditioning)
        self.generator = Network(
            (s.latent_dim,), s.hidden, data.shape, method, classes, s, leaky_relu
        )
        self.discriminator = Network(
            data.shape,
            s.discriminator_hidden,
            (1 + classes if s.projection else 1,),
            method if s.discriminator_sees_label and not s.projection else Conditioning,
            classes,
            # Batch statistics would let it judge an image by the others in its batch.
            s.model_copy(update={"batch_norm": False}),
            leaky_relu,
        )
        if s.spectral_norm:  # Miyato et al. 2018
            for layer in self.discriminator.layers:
                spectral_norm(layer)
            for block in self.discriminator.residuals.values():
                for layer in block.children():
                    spectral_norm(layer)

    def parameter_groups(self) -> list[list[Tensor]]:
        return [list(self.discriminator.parameters()), list(self.generator.parameters())]

    def generate(self, z: Tensor, label: Tensor) -> Tensor:
        return (kernels.tanh(self.generator(z, label)) + 1) / 2

    def score(self, x: Tensor, label: Tensor) -> Tensor:
        """High for an image that looks real and fits its label."""
        out: Tensor = self.discriminator(x, label)
        if self.settings.projection:  # Miyato and Koyama 2018, equation 3
            return out[:, 0] + (out[:, 1:] * label).sum(1) * self.settings.label_scale
        return out.squeeze(1)

    def losses(self, x: Tensor, label: Tensor, epoch: Tensor) -> Losses:
        hinge = self.settings.gan_loss == "hinge"
        z = torch.randn(len(x), self.settings.latent_dim, device=x.device)
        fake = kernels.tanh(self.generator(z, label))

        both = torch.cat([2 * x - 1, fake.detach()])
        on_real, on_fake = self.score(both, torch.cat([label, label])).chunk(2)
        wrong = torch.cat([-on_real, on_fake])
        loss = (F.relu(1 + wrong) if hinge else F.softplus(wrong)).sum() / len(x)
        yield loss, {"discriminator_loss": loss}

        with frozen(self.discriminator):
            wrong = -self.score(fake, label)
        loss = (wrong if hinge else F.softplus(wrong)).mean()
        yield loss, {"generator_loss": loss}
