"""`quality` against real images that were spoilt in known ways."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist, pdist

from condlab.analysis.measure import metrics
from condlab.analysis.measure.affinity import Affinity, RealSide
from condlab.analysis.measure.distances import Cloud, Comparison
from condlab.analysis.measure.model_outputs import Samples
from condlab.analysis.measure.real_images import reference_for
from condlab.core import load_data
from condlab.core.data.dataset import floats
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


def blanks(x, others, amount):
    return x * (np.arange(len(x))[:, None, None, None] % 20 >= 5 * amount)


FAULTS = [blur, noise, wrong_labels, dropped_styles, repeats, blanks]


def quality(data, split, fault, amount):
    classes = reference_for(data, None, 0.1).splits[split].classes[0]
    images = [data.train.images[real.train_rows[:2000]] for real in classes]
    scores = []
    for real, own, others in zip(classes, images, images[1:] + images[:1], strict=True):
        spoilt = fault(own.astype(np.float32), np.resize(others, own.shape), amount).clip(0, 255)
        scores.append(metrics.quality(Samples.of(real, floats(spoilt[: real.draws]))))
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
    assert scores[0] > 0.9 and scores[-1] < scores[0] - 0.03 and (np.diff(scores) < 0).all()


@pytest.mark.parametrize("fault", FAULTS)
def test_it_ranks_clearly_different_models_at_14_images_a_class(digits, fault):
    amounts = (0, 2.4, 3.2) if fault is repeats else (0, 0.9, 1.25)  # 11 and 3 images, repeated
    scores = [quality(digits, "val_", fault, amount) for amount in amounts]
    assert scores[0] > scores[1] > scores[2] and scores[0] > max(0.9, scores[2] + 0.1)


@pytest.mark.parametrize("source", ["bars", pytest.param("mnist", marks=pytest.mark.slow)])
@pytest.mark.parametrize("fault", FAULTS)
def test_its_expectation_is_the_same_from_20_to_500_images_on_either_side(request, source, fault):
    data, random = request.getfixturevalue(source), np.random.default_rng(0)
    real, other = reference_for(data, None, 0.1).splits[""].classes[0][:2]
    own, others = (data.train.images[one.train_rows[:2000]] for one in (real, other))
    spoilt = fault(own.astype(np.float32), others, 0.7).clip(0, 255)
    drawn = Samples.of(real, floats(spoilt))

    def score(reals, samples):
        some = random.permutation(len(real.features))[:reals]
        rows = random.permutation(len(drawn.features))[:samples]
        obeyed = (drawn.seen[rows] == real.index).mean() / real.judge_accuracy
        return Affinity(RealSide(real.features[some]), drawn.features[rows]).cosine * min(1, obeyed)

    def expected(reals, samples):
        return np.mean([score(reals, samples) for _ in range(3 if reals + samples > 900 else 100)])

    scores = [expected(*counts) for counts in ((500, 500), (20, 500), (500, 20))]
    print(source, fault.__name__, np.round(scores, 2))
    assert np.abs(np.subtract(scores, scores[0])).max() < 0.05


def test_it_orders_models_that_are_all_poor(digits):
    scores = [quality(digits, "", noise, amount) for amount in (1.5, 2, 3, 5)]
    assert scores[0] < 0.3 and scores[-1] > 0 and (np.diff(scores) < 0).all()


def test_the_affinity_against_its_formula():
    real, fake = (
        np.random.default_rng(0).normal(size=(30, 3)),
        np.random.default_rng(1).normal(0.7, 0.5, (20, 3)),
    )
    distances = pdist(real), pdist(fake)
    floors = [d.mean() / 4 for d in distances]
    scale = np.median(distances[0])
    usual = np.exp(-8 * distances[0].clip(floors[0]) / scale).mean()
    floors = [min(low, scale / 8 * -np.log(30 * usual)) for low in floors]
    floors.append(np.prod(floors) ** 0.5)

    def means(samples):
        pairs = zip((pdist(real), pdist(samples), cdist(real, samples)), floors, strict=True)
        return [np.exp(-8 * d.clip(low) / np.median(pdist(real))).mean() for d, low in pairs]

    def cosine(samples):
        rr, ss, rs = means(samples)
        return rs / (rr * ss) ** 0.5

    jackknife = 20 * cosine(fake) - 19 * np.mean([cosine(np.delete(fake, i, 0)) for i in range(20)])
    found, (rr, ss, _) = Affinity(RealSide(real), fake), means(fake)
    assert (found.cosine, found.diversity) == pytest.approx((jackknife, rr / ss), 1e-4)


def test_a_perfect_copy_of_identical_images_scores_one():
    same = np.ones((20, 4))
    found, affinity = Comparison(Cloud(same), Cloud(same)), Affinity(RealSide(same), same)
    scores = affinity.cosine, affinity.diversity, found.coverage, found.recall
    assert scores == pytest.approx((1, 1, 1, 1))


def test_it_is_the_affinity_times_the_share_of_obeyed_labels(digits):
    real = reference_for(digits, None, 0.1).splits[""].classes[0][3]
    samples = Samples.of(real, floats(digits.train.images[real.train_rows]))
    samples.seen = np.array([3, 5, 5, 5])
    expected = samples.affinity.cosine * 0.25 / real.judge_accuracy
    assert metrics.quality(samples) == pytest.approx(expected)
