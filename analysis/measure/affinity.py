"""How alike real images and samples are, in a way that does not depend on their counts.

It is the cosine between the two sets' mean embeddings under the kernel exp(-8 d / s), where s is
the median distance between two real images. No image is paired with itself, so each of the three
means is unbiased.
"""

import math

import numpy as np

from .distances import Floats

SHARPNESS = 8
# Of a set's mean distance: nearer pairs count as that far apart. Else one pair of equal images
# would outweigh hundreds of others, and the score would depend on whether a small set has one.
NEAREST = 0.25
# But a pair may always weigh as much as so many average pairs of real images. Where features have
# few dimensions, many pairs are near, and repeats would not show among them.
LEAST_WEIGHT = 30
MOST_DIVERSE = 1.0  # else one class of noise would hide the uniform ones in a mean
TINY = 1e-3  # a distance in features of unit size, below which two images are the same


def _distances(these: Floats, those: Floats) -> Floats:
    a, b = (points.astype(np.float64) for points in (these, those))
    squares = np.square(a).sum(1)[:, None] + np.square(b).sum(1) - 2 * a @ b.T
    return np.asarray(np.sqrt(squares.clip(0).astype(np.float32)))


def _mean_over_others(kernel: Floats) -> Floats:
    np.fill_diagonal(kernel, 0)
    return np.asarray(kernel.sum(1, dtype=float) / (len(kernel) - 1))


class RealSide:
    """What depends on the real images alone."""

    def __init__(self, features: Floats) -> None:
        self.features, distances = features, _distances(features, features)
        self.scale = max(TINY, float(np.median(distances[np.triu_indices(len(features), 1)])))
        self.limit = math.inf
        mean = _mean_over_others(self.kernel(distances, self.nearest_in(distances))).mean()
        self.limit = self.scale / SHARPNESS * max(0, -math.log(LEAST_WEIGHT * mean))
        self.nearest = self.nearest_in(distances)
        self.within = _mean_over_others(self.kernel(distances, self.nearest))

    def nearest_in(self, distances: Floats) -> float:
        pairs = len(distances) * (len(distances) - 1)
        return min(self.limit, NEAREST * float(distances.sum(dtype=float)) / pairs)

    def kernel(self, distances: Floats, nearest: float) -> Floats:
        return np.asarray(np.exp(distances.clip(nearest) * np.float32(-SHARPNESS / self.scale)))


class Affinity:
    def __init__(self, real: RealSide, samples: Floats) -> None:
        self.real, distances = real, _distances(samples, samples)
        nearest = real.nearest_in(distances)
        self.within = _mean_over_others(real.kernel(distances, nearest)) + 1e-30
        across = real.kernel(_distances(real.features, samples), math.sqrt(nearest * real.nearest))
        self.of_real = across.mean(1, dtype=float) + 1e-30
        self.of_samples = across.mean(0, dtype=float) + 1e-30

    @property
    def cosine(self) -> float:
        """Bad samples lower the mean across the sets, and samples that huddle raise their own.

        A ratio of means is too high with few samples. The jackknife takes that out, from how the
        ratio moves as each sample is left out.
        """

        def ratio(across: Floats, within: Floats) -> Floats:
            product = self.real.within.mean() * within.clip(1e-30)
            return np.asarray((across / np.sqrt(product)).clip(0, 1))

        count = len(self.within)
        whole = ratio(self.of_samples.mean(), self.within.mean())
        without_each = ratio(
            (self.of_samples.sum() - self.of_samples) / (count - 1),
            (self.within.sum() - 2 * self.within) / (count - 2),
        )
        corrected = count * whole - (count - 1) * without_each.mean()
        # Below half, the correction would be noise, and would hide the order of poor models.
        return float(np.clip(corrected, whole / 2, 1)) if whole < 1 else 1.0

    @property
    def diversity(self) -> float:
        """As a share of the real images'. One over the kernel's mean counts the distinct images."""
        return min(MOST_DIVERSE, float(self.real.within.mean() / self.within.mean()))

    @property
    def relative_error_of_diversity(self) -> float:
        """Each image is in both places of a pair, which doubles its part."""
        sides = self.real.within, self.within
        return 2 * math.hypot(*(one.std() / one.mean() / math.sqrt(len(one)) for one in sides))

    @property
    def relative_error(self) -> float:
        """Of the cosine, from how much each image moves its logarithm."""
        variance = 0.0
        for across, within in ((self.of_real, self.real.within), (self.of_samples, self.within)):
            moves = across / across.mean() - within / within.mean()
            variance += float(moves.var(ddof=1)) / len(moves)
        return math.sqrt(variance)
