"""`quality` against real images that were spoilt in known ways."""

import numpy as np
import pytest
from scipy import ndimage

from condlab.analysis.measure import metrics
from condlab.analysis.measure.distances import Cloud, Comparison
from condlab.analysis.measure.model_outputs import Samples
from condlab.analysis.measure.real_images import floats, reference_for
from condlab.core import load_data
from condlab.core.data.strokes import strokes


def blur(x, others, amount):
    return ndimage.gaussian_filter(x, (0, 0, *[1.5 * amount] * 2))


def noise(x, others, amount):
    return x + np.random.default_rng(0).normal(0, 100 * amount, x.shape)


def wrong_labels(x, others, amount):
    return np.where(np.arange(len(x))[:, None, None, None] % 10 < 7 * amount, others[: len(x)], x)


def dropped_styles(x, others, amount):
    slant = strokes(x)["slant"]
    return x[slant <= np.quantile(slant, 1 - 0.75 * amount)]


def repeats(x, others, amount):
    some = x[: round(500 * 0.2**amount)]
    return some[np.random.default_rng(0).integers(0, len(some), len(x))] if amount else x


FAULTS = [blur, noise, wrong_labels, dropped_styles, repeats]


def quality(data, split, fault, amount):
    classes = reference_for(data, None, 0.1).splits[split].classes[0]
    images = [data.train.images[real.train_rows[:2000]] for real in classes]
    scores = []
    for real, own, others in zip(classes, images, images[1:] + images[:1], strict=True):
        spoilt = fault(own.astype(np.float32), np.resize(others, own.shape), amount).clip(0, 255)
        scores.append(metrics.quality(Samples(real, floats(spoilt[: real.draws]))))
    return np.mean(scores)


@pytest.fixture(scope="module")
def bars():
    """Two classes of drawn strokes, with 500 test images each."""
    random = np.random.default_rng(0)
    slant, width, shift, light = random.uniform(-1, 1, (4, 6000, 1, 1))
    rows, columns = np.mgrid[-5.5:6, -5.5:6]
    images = (1.2 + 0.3 * width - abs(columns + 0.3 * slant * rows + shift)).clip(0, 1)
    images = images * (0.8 + 0.2 * light) + random.uniform(0, 0.1, images.shape)
    images[1::2] = images[1::2].swapaxes(1, 2)
    x, y = images.clip(0, 1), np.arange(6000) % 2
    return load_data({"train": (x[1000:], y[1000:]), "test": (x[:1000], y[:1000])})


@pytest.mark.parametrize("source", ["bars", pytest.param("mnist", marks=pytest.mark.slow)])
@pytest.mark.parametrize("fault", FAULTS)
def test_it_falls_steadily_at_500_images_a_class(request, source, fault):
    data = request.getfixturevalue(source)
    scores = [quality(data, "", fault, amount) for amount in (0, 0.4, 0.7, 1)]
    print(source, fault.__name__, np.round(scores, 2))
    assert scores[0] > 0.9 and scores[-1] < 0.7 and (np.diff(scores) < 0).all()


@pytest.mark.parametrize("fault", FAULTS)
def test_it_ranks_clearly_different_models_at_14_images_a_class(digits, fault):
    amounts = (0, 2.4, 3.2) if fault is repeats else (0, 0.9, 1.25)  # 11 and 3 images, repeated
    scores = [quality(digits, "val_", fault, amount) for amount in amounts]
    assert scores[0] > scores[1] > scores[2] and scores[0] > max(0.9, scores[2] + 0.1)


def test_mixing_against_counted_neighbours():
    real, fake = np.random.default_rng(0).normal(size=(2, 30, 3))
    both = np.concatenate([real, fake + 0.7])
    nearest = np.linalg.norm(both[:, None] - both, axis=2).argsort(1)[:, 1:6]
    counted = np.array([(nearest[:30] >= 30).mean(), (nearest[30:] < 30).mean()]) * 59 / 30
    assert Comparison(Cloud(real), Cloud(fake + 0.7)).mixing == pytest.approx(counted)


def test_a_perfect_copy_of_identical_images_scores_one():
    found = Comparison(Cloud(np.ones((20, 4))), Cloud(np.ones((20, 4))))
    assert (*found.mixing, found.coverage, found.recall) == pytest.approx((1, 1, 1, 1))


def test_it_is_the_mixing_times_the_share_of_obeyed_labels(digits):
    real = reference_for(digits, None, 0.1).splits[""].classes[0][3]
    samples = Samples(real, floats(digits.train.images[real.train_rows]))
    samples.mixing, samples.seen = (0.9, 0.4), np.array([3, 5, 5, 5])
    assert metrics.quality(samples) == pytest.approx(0.6 * 0.25 / real.judge_accuracy)
