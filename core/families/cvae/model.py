"""The CVAE's networks and losses. Losses are in nats per image."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...data.dataset import Indices, Split
from ...data.info import DataInfo
from ...models import kernels
from ...models.conditioning.base import Conditioning, find_method
from ...models.model import Losses, Model
from ...models.network import Network
from ...store.measurements import ACTIVE_VARIANCE
from . import CVAE, prior


def sample(mean: Tensor, log_var: Tensor) -> Tensor:
    return torch.addcmul(mean, torch.randn_like(mean), (0.5 * log_var).exp())


def divergence(mean: Tensor, log_var: Tensor) -> Tensor:
    """KL(q(z | x, y) || N(0, I)) for each image and dimension."""
    return 0.5 * (mean * mean + log_var.exp() - log_var - 1)


class CVAEModel(Model):
    settings: CVAE

    def __init__(self, settings: CVAE, data: DataInfo, code: type[Conditioning] | None) -> None:
        super().__init__(settings, data, code)
        s, classes = settings, sum(self.sizes)
        self.latent_dim, method = s.latent_dim, code or find_method(s.conditioning)
        self.encoder = Network(
            data.shape,
            s.hidden,
            (2 * s.latent_dim,),
            method if s.encoder_sees_label else Conditioning,
            classes,
            s,
            torch.relu,
        )
        self.decoder = Network(
            (s.latent_dim,), s.hidden[::-1], data.shape, method, classes, s, torch.relu
        )
        if s.adversary_weight:
            self.adversary = nn.Sequential(
                nn.Linear(s.latent_dim, 128), nn.ReLU(), nn.Linear(128, classes)
            )

    def parameter_groups(self) -> list[list[Tensor]]:
        groups: list[list[nn.Module]] = [[self.encoder, self.decoder]]
        groups += [[self.adversary]] if self.settings.adversary_weight else []
        return [[p for network in group for p in network.parameters()] for group in groups]

    def pixels(self, x: Tensor) -> Tensor:
        return x.round() if self.settings.binarize else x

    def encode(self, x: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_var = self.encoder(self.pixels(x), label).chunk(2, dim=1)
        # With no KL term nothing else stops the variance on its way to zero.
        return mean, F.hardtanh(log_var, -30, 20)

    def fit_sampler(self, train: Split, rows: Indices) -> dict[str, Tensor]:
        def encoded(some: Indices) -> Tensor:
            answers = []
            for part in train.chunks(rows[some]):
                x = torch.from_numpy(part.images).flatten(1) / 255
                answers.append(self.encode(x, self.one_hot(torch.from_numpy(part.labels))))
            return sample(*map(torch.cat, zip(*answers, strict=True)))

        return prior.fit(train.labels[rows], self.sizes, encoded)

    def draw(self, noise: Tensor, label: Tensor) -> Tensor:
        return prior.draw(self.sampler, noise, label) if self.sampler else noise[:, :-1]

    def generate(self, z: Tensor, label: Tensor) -> Tensor:
        out: Tensor = self.decoder(z, label)
        return out.sigmoid() if self.settings.likelihood == "bernoulli" else out.clamp(0, 1)

    def recon_loss(self, z: Tensor, label: Tensor, x: Tensor, *, each: bool = False) -> Tensor:
        out: Tensor = self.decoder(z, label)
        x = self.pixels(x)
        if self.settings.likelihood == "gaussian":
            variance = self.settings.noise_variance
            nats = 0.5 * ((out - x).square() / variance + math.log(2 * math.pi * variance))
            return nats.sum(1) if each else nats.sum() / len(x)
        return (
            kernels.cross_entropy_rows(out, x) if each else kernels.cross_entropy(out, x) / len(x)
        )

    def kl_weight(self, epoch: Tensor) -> Tensor | float:
        s = self.settings
        weight: Tensor | float = s.kl_weight
        if s.kl_warmup:  # Bowman et al. 2016
            weight = weight * (epoch / s.kl_warmup).clamp(max=1)
        if s.kl_cycles:  # Fu et al. 2019
            weight = weight * (2 * (epoch * s.kl_cycles / s.epochs % 1)).clamp(max=1)
        return weight

    def losses(self, x: Tensor, label: Tensor, epoch: Tensor) -> Losses:
        s = self.settings
        mean, log_var = self.encode(x, label)
        z = sample(mean, log_var)
        loss = recon = self.recon_loss(z, label, x)
        kl_by_unit = divergence(mean, log_var).mean(0)
        kl = kl_by_unit.sum()
        if s.kl_weight:  # left out at 0, because 0 × infinity is NaN
            # Free bits (Kingma et al. 2016): no gain from going below the allowance.
            charged = kl_by_unit.clamp(min=s.free_bits).sum() if s.free_bits else kl
            loss = loss + self.kl_weight(epoch) * charged
        if s.adversary_weight:  # smallest when the adversary can only guess
            loss = loss - s.adversary_weight * sum(p.mean() for p in self.guesses(z))
        yield loss, {"loss": loss, "recon": recon, "kl": kl}

        if s.adversary_weight:
            miss = -(torch.cat(self.guesses(z.detach()), 1) * label).sum(1).mean()
            yield miss, {"adversary_loss": miss}

    def guesses(self, z: Tensor) -> list[Tensor]:
        """The adversary's log-probabilities for each attribute."""
        return [F.log_softmax(part, 1) for part in self.adversary(z).split(self.sizes, 1)]

    def monitor(self, x: Tensor, label: Tensor, *, held_out: bool) -> dict[str, Tensor]:
        mean, log_var = self.encode(x, label)
        figures = {"active_units": (mean.var(0, correction=0) > ACTIVE_VARIANCE).sum()}
        if held_out:
            figures["val_recon"] = self.recon_loss(sample(mean, log_var), label, x)
            figures["val_kl"] = divergence(mean, log_var).sum(1).mean()
        return figures
