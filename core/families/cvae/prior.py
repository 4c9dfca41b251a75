"""A prior fitted after training: a Gaussian mixture over the z of each class's training images."""

import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ...data.dataset import Indices

MOST_COMPONENTS = 10
FEWEST_IMAGES, MOST_IMAGES = 20, 3000
MOST_COMBINATIONS = 200
MOST_FULL = 128  # dimensions, above which covariances are diagonal


def fit(
    labels: Indices, sizes: list[int], encode: Callable[[Indices], Tensor]
) -> dict[str, Tensor]:
    """A mixture for each class of the first attribute, and for common combinations of several."""
    groups = [np.array([index]) for index in np.unique(labels[:, 0])]
    if len(sizes) > 1:
        combinations, counts = np.unique(labels, axis=0, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:MOST_COMBINATIONS]
        groups += [combinations[index] for index in commonest if counts[index] >= FEWEST_IMAGES]
    fitted = {"groups": torch.zeros(len(groups), sum(sizes))}
    for number, group in enumerate(groups):
        fitted["groups"][number, group + np.cumsum([0, *sizes])[: len(group)]] = 1
        rows = np.flatnonzero((labels[:, : len(group)] == group).all(1))[:MOST_IMAGES]
        fitted |= {f"{number}.{name}": part for name, part in _mixture(encode(rows)).items()}
    return fitted


def _mixture(z: Tensor) -> dict[str, Tensor]:
    """Few images get few components, which could otherwise memorise them."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    count, size = z.shape
    components = int(np.clip(count // max(100, 16 * size), 1, MOST_COMPONENTS))
    full = size <= MOST_FULL and count > size
    mixture = GaussianMixture(
        components, covariance_type="full" if full else "diag", max_iter=20, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture.fit(z.double().repeat(2 if count == 1 else 1, 1).numpy())
    roots = np.linalg.cholesky(mixture.covariances_) if full else np.sqrt(mixture.covariances_)
    parts = {"edges": mixture.weights_.cumsum()[:-1], "means": mixture.means_, "roots": roots}
    return {
        name: torch.tensor(part, dtype=torch.float32).contiguous() for name, part in parts.items()
    }


def draw(fitted: dict[str, Tensor], noise: Tensor, label: Tensor) -> Tensor:
    """`noise` is standard normal, with one more column that picks the component.

    Each label takes the group that matches most of its attributes, and contradicts none.
    """
    groups = fitted["groups"]
    matches = label @ groups.T
    chosen = (matches * (matches == groups.sum(1))).argmax(1)
    z = noise[:, :-1].clone()
    for group in chosen.unique().tolist():
        edges, means, roots = (fitted[f"{group}.{name}"] for name in ("edges", "means", "roots"))
        components = torch.bucketize(torch.special.ndtr(noise[:, -1]), edges)
        for component, (mean, root) in enumerate(zip(means, roots, strict=True)):
            rows = (chosen == group) & (components == component)
            z[rows] = mean + (z[rows] @ root.T if root.dim() == 2 else z[rows] * root)
    return z
