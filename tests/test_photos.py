"""The pretrained judge on CIFAR-10. `make photos` runs these."""

import io
import tarfile
from collections import defaultdict

import numpy as np
import pytest
from conftest import REAL_DATA
from helpers import ROOT
from PIL import Image
from scipy import ndimage

from condlab.ablations import train
from condlab.analysis import diagnose
from condlab.analysis.measure import extractors, metrics, pretrained_weights
from condlab.analysis.measure.model_outputs import Samples
from condlab.analysis.measure.real_images import reference_for
from condlab.core import InputError, load_data
from condlab.core.data.dataset import floats

pytestmark = pytest.mark.pretrained
FOLDER = ROOT / (REAL_DATA or "none")
EACH = {"train": 700, "test": 200}  # images of a class. The last 100 to train on are kept aside


@pytest.fixture(scope="module")
def photos():
    """A part of CIFAR-10, and 100 other photos of each class."""
    if not (FOLDER / "cifar10-jpeg.tar.xz").exists():
        pytest.skip("needs cifar10-jpeg.tar.xz in CONDLAB_DATA")
    found = {split: defaultdict(list) for split in EACH}
    with tarfile.open(FOLDER / "cifar10-jpeg.tar.xz") as archive:
        for member in (member for member in archive if member.name.endswith(".jpg")):
            split, name = member.name.split("/")[-3:-1]
            if len(found[split][name]) < EACH[split]:
                content = io.BytesIO(archive.extractfile(member).read())
                found[split][name].append(np.asarray(Image.open(content)))
    names = sorted(found["test"])

    def part(split, rows):
        images = np.concatenate([found[split][name][rows] for name in names])
        return images, np.repeat(names, len(images) // 10)

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(pretrained_weights.FOLDER)
        try:
            pretrained_weights.weights_of("dinov2")
        except InputError as error:
            pytest.skip(str(error))
        data = load_data({"train": part("train", slice(600)), "test": part("test", slice(None))})
        yield data, *part("train", slice(600, None))


def test_the_default_judge_reads_photos_and_passes_real_ones(photos):
    data, images, labels = photos
    found = diagnose(samples=(images, labels), dataset=data)
    print({k: round(v, 3) for k, v in found.metrics.items() if "val_" not in k})
    assert found.measurements.judge_title == "dinov2" and not found.measurements.weak_judge
    assert found.metrics["judge_accuracy"] >= 0.82
    assert found.metrics["quality"] > 0.85 and found.findings == []


def blur(x, random):
    return ndimage.gaussian_filter(x, (0, 1, 1, 0))


def noise(x, random):
    return x + random.normal(0, 0.05 * 255, x.shape)


def warp(x, random):
    def one(image):
        moves = ndimage.gaussian_filter(random.normal(size=(2, 32, 32)), (0, 2, 2))
        places = np.mgrid[:32, :32] + 2 * moves / moves.std()
        return np.dstack(
            [ndimage.map_coordinates(p, places, mode="reflect") for p in np.moveaxis(image, 2, 0)]
        )

    return np.stack([one(image) for image in x])


def collage(x, random):
    mixed = x.copy()
    mixed[:, :16, 16:] = np.roll(x, 1, 0)[:, :16, 16:]
    mixed[:, 16:, :16] = np.roll(x, 2, 0)[:, 16:, :16]
    mixed[:, 16:, 16:] = np.roll(x, 3, 0)[:, 16:, 16:]
    return mixed


@pytest.mark.parametrize("fault", [blur, noise, warp, collage])
def test_each_fault_lowers_quality_clearly(photos, fault):
    data, images, _ = photos
    scores, random = [], np.random.default_rng(0)
    for real in reference_for(data, None, 0.1).splits[""].classes[0]:
        spoilt = fault(images[100 * real.index :][:20].astype(np.float32), random).clip(0, 255)
        scores.append(metrics.quality(Samples.of(real, floats(np.moveaxis(spoilt, 3, 1)))))
    print(fault.__name__, round(np.mean(scores), 2))
    assert np.mean(scores) < 0.7


def test_the_given_samples_come_out_in_their_order_and_blobs_get_a_finding(photos):
    paths = [FOLDER / f"cifar10-samples/{n}.npz" for n in ("default-cvae", "conv-gan", "conv-cvae")]
    found = [diagnose(samples=path, dataset=photos[0]) for path in paths]
    for one in found:
        print(
            [round(one.metrics[k], 3) for k in ("quality", "realism", "label_accuracy", "kd")], one
        )
    assert (np.diff([one.metrics["quality"] for one in found]) > 0).all()
    assert (np.diff([one.metrics["kd"] for one in found]) < 0).all()
    assert [one.findings for one in found] == [["poor_samples"]] * 3


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x[..., ::-1],
        lambda x: np.pad(x, [(0, 0), (0, 0), (2, 0), (3, 0)], "reflect")[..., :32, :32],
    ],
    ids=["flipped", "shifted"],
)
def test_a_flipped_or_shifted_copy_shows(photos, change):
    data = photos[0]
    copied = data.train[data.hold_out(0.1)[0][-300:]]
    names = np.array(data.attributes[0].classes)[copied.labels[:, 0]]
    found = diagnose(samples=(np.ascontiguousarray(change(copied.images)), names), dataset=data)
    print(found.metrics["copying"], found.metrics["near_copies"])
    assert found.findings == ["memorisation"]


def test_real_photos_under_any_label_ignore_it(photos):
    data, images, labels = photos
    found = diagnose(
        samples=(images[::4], np.random.default_rng(0).permutation(labels[::4])), dataset=data
    )
    print(found.metrics["realism"])
    assert found.findings == ["label_ignored"]


def test_the_default_cvae_is_not_told_to_blur_more(photos, tasks, monkeypatch):
    data, images, labels = photos
    diagnose(samples=(images[::10], labels[::10]), dataset=data)  # the real images are now cached
    sent, features = [], extractors.Extractor.features

    def counted(self, some, shape):
        sent.append(len(found := features(self, some, shape)))
        return found

    monkeypatch.setattr(extractors.Extractor, "features", counted)
    reference = reference_for(data, None, 0.1)
    for held in reference.splits.values():
        assert all(len(real.own_nearness) for real in held.classes[0])
    sent.clear()
    found = train(dataset=data, epochs=30).measurements()
    print(
        sum(sent),
        found.sentences(),
        {k: round(v, 2) for k, v in found.metrics.items() if "val_" not in k},
    )
    assert 1000 < sum(sent) <= 2500 and "style_slant" not in found.metrics
    assert [(f.name, f.change) for f in found.findings] == [
        ("poor_samples", {"architecture": "conv"})
    ]
