"""Results that mathematics or other people's logs fix beforehand, through the real trainer."""

import math

import numpy as np
import pytest

from condlab.ablations import train
from condlab.analysis.measure.distances import Cloud, Comparison
from condlab.core import load_data

pytestmark = pytest.mark.slow


def measured(data, **given):
    return train(dataset=data, val_fraction=0, **given).measurements()


@pytest.mark.parametrize("weight", [2.1, 0.5, 2.9, 10])
def test_the_linear_vae_is_probabilistic_pca(weight):
    """A direction of variance v has KL ln(v / (b s)) / 2, and none from v = b s on."""
    random, noise = np.random.default_rng(0), 0.004
    axes = np.linalg.qr(random.normal(size=(36, 4)))[0].T
    y = np.arange(10_000) % 2
    # Well apart: between two similar variances the loss hardly fixes the axes, and they drift.
    x = 0.5 + random.normal(size=(10_000, 3)) * np.sqrt([0.032, 0.01, 0.0035]) @ axes[:3]
    images = x + np.outer(y - 0.5, 0.5 * axes[3]), y
    data = load_data({"train": images, "test": images})  # the formula is exact for these alone
    x, y = data.train.images.reshape(-1, 36) / 255, data.train.labels[:, 0]
    within = x - np.stack([x[y == c].mean(0) for c in (0, 1)])[y]
    variances = np.linalg.eigvalsh(np.cov(within.T))[::-1][:4]
    expected = [max(0, math.log(v / (weight * noise)) / 2) for v in variances]

    linear = dict(hidden=[], latent_dim=4, likelihood="gaussian", noise_variance=noise)
    linear |= dict(kl_weight=weight, batch_size=2000, learning_rate=0.01)
    # Adam jitters around the optimum, so several late epochs of the one training are averaged.
    late = [measured(data, epochs=epochs, **linear) for epochs in range(3600, 4001, 100)]
    profile, found = np.mean([sorted(m.kl_profile, reverse=True) for m in late], 0), late[-1]
    print(weight, np.round(profile, 3), np.round(expected, 3))
    assert profile == pytest.approx(expected, abs=0.03)
    assert found.metrics["active_units"] == sum(kl > 0 for kl in expected)


def test_a_collapsed_cvae_scores_the_class_mean_loss(mnist):
    found = measured(mnist, kl_weight=64, epochs=10)
    print(found.metrics["recon"])
    assert found.metrics["recon"] == pytest.approx(171.6, abs=0.7)
    assert [finding.name for finding in found.findings] == ["posterior_collapse"]


def test_the_vae_of_pytorch_examples_scores_its_published_loss(mnist):
    values = measured(mnist, conditioning="none", hidden=[400], latent_dim=20, epochs=10).metrics
    print(values["recon"] + values["kl"])
    assert values["recon"] + values["kl"] == pytest.approx(105.6, abs=0.7)


def test_the_figures_of_the_prdc_package():
    real, fake = np.random.default_rng(0).normal(size=(2, 10_000, 1000))
    found = Comparison(Cloud(real), Cloud(fake))
    print(found.precision, found.recall, found.density, found.coverage)
    assert (found.precision, found.recall) == pytest.approx((0.47, 0.47), abs=0.03)
    assert found.density == pytest.approx(1, abs=0.1)
    assert found.coverage == pytest.approx(0.97, abs=0.015)
