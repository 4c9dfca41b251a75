import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prdc import compute_prdc
from scipy.linalg import sqrtm
from sklearn.metrics.pairwise import polynomial_kernel

from condlab.analysis.measure.distances import (
    Cloud,
    Comparison,
    farther_share,
    frechet_distance,
    kernel_distance,
)
from condlab.analysis.measure.probes import Probe
from condlab.core.data.strokes import strokes

NAMES = ("precision", "recall", "density", "coverage", "kid")


@given(st.integers(0, 1000), st.floats(0, 2), st.floats(0.3, 2))
def test_distances_match_independent_implementations(seed, shift, scale):
    random = np.random.default_rng(seed)
    real, fake = random.normal(size=(40, 5)), shift + scale * random.normal(size=(30, 5))
    ours = Comparison(Cloud(real), Cloud(fake))
    for name, value in compute_prdc(real, fake, 5).items():
        assert getattr(ours, name) == pytest.approx(value)
    a, b = np.cov(real.T), np.cov(fake.T)
    fid = np.square(real.mean(0) - fake.mean(0)).sum() + np.trace(a + b - 2 * sqrtm(a @ b).real)
    inner = sum(polynomial_kernel(x)[~np.eye(len(x), dtype=bool)].mean() for x in (real, fake))
    assert frechet_distance(ours.real, ours.fake) == pytest.approx(fid)
    kid = inner - 2 * polynomial_kernel(real, fake).mean()
    assert (ours.kid, kernel_distance(real, fake)) == pytest.approx((kid, kid))


@pytest.mark.parametrize("constant", [(), (0,), (1,), (0, 1)])
def test_distances_stay_finite_with_constant_and_few_points(constant):
    sets = np.random.default_rng(0).normal(size=(2, 10, 128))
    sets[list(constant)] = 1
    found = Comparison(*map(Cloud, sets))
    assert all(math.isfinite(getattr(found, name)) for name in NAMES)
    assert math.isfinite(frechet_distance(found.real, found.fake))


def test_the_mann_whitney_share():
    assert farther_share(np.array([1.0, 2]), np.array([2.0, 3])) == 0.125


def test_the_probe_reaches_the_best_possible_accuracy_where_a_linear_one_cannot():
    random = np.random.default_rng(0)
    x = random.normal(size=(8000, 8)).astype(np.float32)
    y = ((x[:, 0] * x[:, 1] > 0) ^ (random.random(8000) < 0.1)).astype(int)  # 0.9 at best
    scores = [
        (
            Probe(1e-4 * x[:6000], y[:6000], 2, linear=linear)
            .probabilities(1e-4 * x[6000:])
            .argmax(1)
            == y[6000:]
        ).mean()
        for linear in (False, True)
    ]
    assert scores[0] > 0.85 and scores[1] < 0.6


def test_strokes_of_drawn_bars():
    images = np.zeros((4, 1, 60, 60))
    images[0, 0, 10:50, 10:12] = images[1, 0, 14:54, 10:14] = 1
    images[2] = images[1] / 3
    for row in range(10, 50):
        images[3, 0, row, 40 - row // 2 : 43 - row // 2] = 1
    found = strokes(images)
    assert found["thickness"][:3] == pytest.approx([2, 4, 4], rel=0.1)
    assert found["slant"] == pytest.approx([0, 0, 0, 0.5], abs=0.01)
    assert found["position"] == pytest.approx([30, 34, 34, 30], abs=0.01)
