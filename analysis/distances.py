"""Distances between a set of real vectors and a set of generated ones."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
K = 5


class Inner(NamedTuple):
    radii: Floats  # each point's squared distance to its K-th neighbour
    kernel: float  # the mean over all pairs
    # How far a typical point must reach to take in a quarter of the set. Unlike a standard
    # deviation, it is near 0 for two or three repeated images, and for one with a few strays.
    width: float


class Cloud:
    """A set of vectors, with what depends on it alone."""

    def __init__(self, points: Floats) -> None:
        self.points = points.astype(np.float64)
        self.norms = np.square(self.points).sum(1)

    def __len__(self) -> int:
        return len(self.points)

    def compare(self, other: "Cloud") -> tuple[Floats, Floats]:
        """Squared distances, and the cubic kernel of Bińkowski et al. (2018)."""
        dots = self.points @ other.points.T
        kernel = dots / self.points.shape[1] + 1
        return (self.norms[:, None] + other.norms - 2 * dots).clip(0), kernel * kernel * kernel

    @cached_property
    def inner(self) -> "Inner":
        distances, kernel = self.compare(self)
        ordered = np.sort(distances, axis=1)
        return Inner(
            radii=ordered[:, K].copy(),
            kernel=float(kernel.sum() - kernel.trace()) / (len(self) * (len(self) - 1)),
            width=float(np.sqrt(np.median(ordered[:, len(self) // 4]))),
        )

    @cached_property
    def root(self) -> Floats:
        """R with R.T @ R equal to the covariance, also when that is singular."""
        centred = self.points - self.points.mean(0)
        values, vectors = np.linalg.eigh(centred.T @ centred / (len(self) - 1))
        return np.asarray((vectors * np.sqrt(values.clip(0))).T)


class Comparison:
    """Precision and recall follow Kynkäänniemi et al. (2019), the others Naeem et al. (2020)."""

    def __init__(self, real: Cloud, fake: Cloud) -> None:
        self.real, self.fake = real, fake
        distances, kernel = real.compare(fake)
        inside = distances < real.inner.radii[:, None]
        self.precision = float(inside.any(0).mean())
        self.recall = float((distances < fake.inner.radii).any(1).mean())
        self.density = float(inside.sum(0).mean() / K)
        self.coverage = float(inside.any(1).mean())
        self.kid = real.inner.kernel + fake.inner.kernel - 2 * float(kernel.mean())

    @property
    def fid(self) -> float:
        real, fake = self.real, self.fake
        shift = np.square(real.points.mean(0) - fake.points.mean(0)).sum()
        shared = np.linalg.norm(real.root @ fake.root.T, "nuc")
        return max(0.0, float(shift + np.square([real.root, fake.root]).sum() - 2 * shared))


def farther_share(these: Floats, those: Floats) -> float:
    """The Mann–Whitney share: how often one of these exceeds one of those, ties counting half."""
    return float(np.sign(these[:, None] - those).mean() / 2 + 0.5)
