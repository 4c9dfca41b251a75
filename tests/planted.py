"""Models whose truth is known, built by hand on part of the digits."""

import numpy as np
import torch
from torch.nn import functional as F

from condlab.core import load_data

STYLE = 12


class Planted:
    def __init__(self, data=None):
        self.data = data or load_data("digits")
        kept = self.data.train[self.data.hold_out(0.1)[0]]
        x, y = torch.from_numpy(kept.images).flatten(1) / 255, torch.from_numpy(kept.labels[:, 0])
        self.train = [x[y == c] for c in range(10)]
        self.means = torch.stack([images.mean(0) for images in self.train])
        parts = [torch.linalg.svd(t - t.mean(0), full_matrices=False) for t in self.train]
        # Each class's principal directions, scaled by their standard deviations.
        self.axes = torch.stack([p.Vh[:STYLE] * p.S[:STYLE, None] / len(p.U) ** 0.5 for p in parts])
        self.inverse = torch.linalg.pinv(self.axes)

    def draw(self, z, y):
        return (self.means[y] + torch.einsum("nk,nkd->nd", z[:, :STYLE], self.axes[y])).clamp(0, 1)

    def style(self, x, y):
        mean = torch.einsum("nd,ndk->nk", x.flatten(1) - self.means[y], self.inverse[y])
        return mean, torch.full_like(mean, np.log(0.4))

    def pick(self, z, count):
        return (torch.special.ndtr(z[:, 0]) * count).long().clamp(max=count - 1)

    def replay(self, z, y):
        return torch.stack(
            [
                self.train[c][self.pick(row[None], len(self.train[c]))[0]]
                for row, c in zip(z, y, strict=True)
            ]
        )

    def models(self):
        def silent(x, y, size=0.0):
            mean = size * F.one_hot(y, STYLE).float()
            return mean, torch.zeros_like(mean)

        def telling(x, y):
            mean = torch.cat([self.style(x, y)[0], 8 * F.one_hot(y, 10)], 1)
            return mean, torch.full_like(mean, -1.0)

        def speckled(images, size):
            return (images + size * torch.randn_like(images)).clamp(0, 1)

        def other(z):
            return (torch.special.ndtr(z[:, STYLE]) * 10).long().clamp(max=9)

        one = torch.ones(1, STYLE) * 0.7
        vae, gan = {"latent_dim": STYLE}, {"latent_dim": STYLE + 1}
        return {
            "healthy": vae | {"decode": self.draw, "encode": self.style},
            "healthy generator": gan | {"decode": self.draw},
            "blurred generator": gan | {"decode": lambda z, y: self.draw(0.6 * z, y)},
            "class means": vae | {"decode": lambda z, y: self.means[y], "encode": silent},
            "whispering means": vae
            | {"decode": lambda z, y: self.means[y], "encode": lambda x, y: silent(x, y, 0.01)},
            "label in z": {
                "latent_dim": STYLE + 10,
                "decode": lambda z, y: self.draw(z, z[:, STYLE:].argmax(1)),
                "encode": telling,
            },
            "label in z, unused": {
                "latent_dim": STYLE + 10,
                "decode": self.draw,
                "encode": telling,
            },
            "deaf": gan | {"decode": lambda z, y: self.draw(z, other(z))},
            "one image": gan | {"decode": lambda z, y: self.draw(one.expand(len(z), -1), y)},
            "one speckled image": gan
            | {"decode": lambda z, y: speckled(self.draw(one.expand(len(z), -1), y), 0.03)},
            "two images": gan | {"decode": lambda z, y: self.draw(one * z[:, :1].sign(), y)},
            "one image, some strays": gan
            | {
                "decode": lambda z, y: self.draw(one.expand(len(z), -1), (y + (z[:, 0] > 1.6)) % 10)
            },
            "half replay": gan
            | {
                "decode": lambda z, y: torch.where(
                    z[:, STYLE:] > 0, self.replay(z, y), self.draw(z, y)
                )
            },
            "replay": gan | {"decode": self.replay},
            "speckled replay": gan | {"decode": lambda z, y: speckled(self.replay(z, y), 0.05)},
            "one image of 8": gan
            | {"decode": lambda z, y: self.draw(torch.where(y[:, None] == 8, 0.7, z), y)},
            "one image of six": gan
            | {"decode": lambda z, y: self.draw(torch.where(y[:, None] < 6, 0.7, z), y)},
            "smeared": gan | {"decode": lambda z, y: self.draw(0.35 * z, y)},
            "snowy": gan | {"decode": lambda z, y: speckled(0.6 * self.draw(z, y), 0.25)},
            "a third blank": gan
            | {"decode": lambda z, y: self.draw(z, y) * (torch.special.ndtr(z[:, STYLE:]) > 1 / 3)},
            "two styles": gan | {"decode": lambda z, y: self.draw(z * (torch.arange(13) < 2), y)},
            "draws 3 for 8": gan | {"decode": lambda z, y: self.draw(z, torch.where(y == 8, 3, y))},
        }


TRUTH = {
    "healthy": [],
    "healthy generator": [],
    "blurred generator": [],
    "class means": ["posterior_collapse"],
    "whispering means": ["posterior_collapse"],
    "label in z": ["label_leakage"],
    "label in z, unused": [],
    "deaf": ["label_ignored"],
    "one image": ["mode_collapse"],
    "one speckled image": ["mode_collapse"],
    "two images": ["mode_collapse"],
    "one image, some strays": ["mode_collapse"],
    "half replay": ["memorisation"],
    "replay": ["memorisation"],
    "speckled replay": ["memorisation"],
    "draws 3 for 8": ["weak_classes"],
    "one image of 8": ["weak_classes"],
    "one image of six": ["weak_classes"],
    "smeared": ["poor_samples"],
    "two styles": ["poor_samples"],
    "a third blank": ["poor_samples"],
    "snowy": ["poor_samples", "weak_classes"],
}
