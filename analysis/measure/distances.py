"""Distances between a set of real vectors and a set of generated ones."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
K = 5
MIN_CLASS = 10  # test or training images below which a class is not scored
MIN_VALIDATION = K + 1  # the fewest that have K neighbours each
TIE = 1e-6  # squared distances that differ by less are equal, as those of identical images are


class Inner(NamedTuple):
    distances: Floats  # squared, and infinite from a point to itself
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
        np.fill_diagonal(distances, np.inf)
        return Inner(
            distances=distances.astype(np.float32),
            radii=ordered[:, K].clip(TIE),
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
        self.distances = distances
        inside = distances < real.inner.radii[:, None]
        self.precision = float(inside.any(0).mean())
        self.recall = float((distances < fake.inner.radii).any(1).mean())
        self.density = float(inside.sum(0).mean() / K)
        self.coverage = float(inside.any(1).mean())
        self.kid = real.inner.kernel + fake.inner.kernel - 2 * float(kernel.mean())

    @property
    def mixing(self) -> tuple[float, float]:
        """How many of a real point's neighbours are fake, and of a fake point's real.

        Each is 1 for two sets that cannot be told apart, and 0 for two that lie apart.
        """
        return (
            _foreign_share(self.real.inner.distances, self.distances),
            _foreign_share(self.fake.inner.distances, self.distances.T),
        )

    @property
    def fid(self) -> float:
        real, fake = self.real, self.fake
        shift = np.square(real.points.mean(0) - fake.points.mean(0)).sum()
        shared = np.linalg.norm(real.root @ fake.root.T, "nuc")
        return max(0.0, float(shift + np.square([real.root, fake.root]).sum() - 2 * shared))


def _foreign_share(own: Floats, foreign: Floats) -> float:
    """The other set's share of each point's K nearest neighbours, over its share of all points."""
    both = np.concatenate([own, foreign], 1, dtype=np.float32)
    edge = np.partition(both, K - 1, 1)[:, K - 1 : K]
    nearer, tied = both < edge - TIE, np.abs(both - edge) <= TIE
    # Points that tie for the last places share them.
    places = (K - nearer.sum(1)) / tied.sum(1)
    found = nearer[:, len(own) :].sum(1) + places * tied[:, len(own) :].sum(1)
    return float(found.mean() / K * (both.shape[1] - 1) / foreign.shape[1])


def farther_share(these: Floats, those: Floats) -> float:
    """The Mann–Whitney share: how often one of these exceeds one of those, ties counting half."""
    return float(np.sign(these[:, None] - those).mean() / 2 + 0.5)
