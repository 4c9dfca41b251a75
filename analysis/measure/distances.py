"""Distances between a set of real vectors and a set of generated ones."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
K = 5
MIN_CLASS = 10  # test or training images below which a class is not scored
MIN_VALIDATION = K + 1  # the fewest that have K neighbours each
BLOCK, MOST_BLOCKS = 1000, 50
TIE = 1e-6  # squared distances that differ by less are equal, as those of identical images are


class Inner(NamedTuple):
    radii: Floats  # each point's squared distance to its K-th neighbour
    kernel: float  # the mean over all pairs
    reaches: Floats  # how far each point must reach to take in a quarter of the set

    @property
    def width(self) -> float:
        """Unlike a standard deviation, it is near 0 for one image with a few strays."""
        return float(np.median(self.reaches))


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
            radii=ordered[:, K].clip(TIE),
            kernel=float(kernel.sum() - kernel.trace()) / (len(self) * (len(self) - 1)),
            reaches=np.sqrt(ordered[:, len(self) // 4]),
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


def frechet_distance(real: Cloud, fake: Cloud) -> float:
    shift = np.square(real.points.mean(0) - fake.points.mean(0)).sum()
    shared = np.linalg.norm(real.root @ fake.root.T, "nuc")
    return max(0.0, float(shift + np.square([real.root, fake.root]).sum() - 2 * shared))


def kernel_distance(real: Floats, fake: Floats) -> float:
    """The unbiased squared MMD, averaged over blocks of up to 1,000 shuffled points a side."""

    def mean(these: Floats, those: Floats) -> float:
        kernel = these @ those.T / these.shape[1] + 1
        kernel *= kernel * kernel
        if these is those:
            np.fill_diagonal(kernel, 0)
        return float(kernel.sum(dtype=float)) / (len(these) * (len(those) - (these is those)))

    blocks = min(MOST_BLOCKS, -(-min(len(real), len(fake)) // BLOCK))
    stream = np.random.RandomState(0)
    sides = [np.array_split(stream.permutation(x)[: blocks * BLOCK], blocks) for x in (real, fake)]
    pairs = zip(*sides, strict=True)
    return float(np.mean([mean(a, a) + mean(b, b) - 2 * mean(a, b) for a, b in pairs]))


def farther_share(these: Floats, those: Floats) -> float:
    """The Mann–Whitney share: how often one of these exceeds one of those, ties counting half."""
    return float(np.sign(these[:, None] - those).mean() / 2 + 0.5)
