"""Images above 64×64, and datasets that must not be copied."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from sklearn.datasets import load_digits

from condlab.ablations import train
from condlab.analysis import diagnose
from condlab.analysis.measure import real_images
from condlab.analysis.measure.judge import Judge
from condlab.core import InputError, load_data
from condlab.core.data import dataset, labelled, pixels
from condlab.core.data.array_files import save_arrays


def stripes(count, side):
    """Two classes: stripes across, and stripes down."""
    random = np.random.default_rng(0)
    rates, phases = random.uniform(0.05, 0.3, (count, 1)), random.uniform(0, 6, (count, 1))
    waves = np.sin(np.arange(side) * rates + phases) * 100 + 128
    images = np.repeat(waves[:, :, None], side, 2).astype(np.uint8)
    images[1::2] = images[1::2].transpose(0, 2, 1)
    return images, np.arange(count) % 2


def pooled(images):
    return torch.nn.functional.adaptive_avg_pool2d(images, 8)


@pytest.mark.slow
def test_the_largest_images_are_trained_on_and_diagnosed(tasks):
    given = {"architecture": "conv", "channels": [2, 2, 2], "hidden": [], "judge": "small"}
    run = train(dataset=stripes(400, 256), epochs=1, samples=10, **given)
    assert run.config().data.shape == (1, 256, 256)
    assert run.measurements().metrics["judge_accuracy"] == 1
    found = diagnose(samples=stripes(40, 256), dataset=stripes(400, 256), judge=pooled)
    assert found.metrics["label_accuracy"] == 1


def test_the_small_judge_does_not_grow_with_images_above_its_size():
    def weights(side):
        return sum(map(torch.numel, Judge(load_data(stripes(20, side)).info).parameters()))

    assert weights(32) < weights(64) == weights(100) == weights(256)


def test_the_limits_admit_celeba_and_refuse_larger_images():
    pixels.check_size(202_599 * 3 * 128 * 128, "CelebA")
    assert load_data(stripes(20, 256)).info.shape == (1, 256, 256)
    with pytest.raises(InputError, match="above 256×256"):
        load_data(stripes(20, 257))


def test_decoded_images_are_mapped_from_a_file_that_others_can_read():
    images, labels = stripes(40, 20)
    np.savez("mine.npz", images=images, labels=labels)
    data = load_data("mine.npz")
    owner = data.train.images
    while not isinstance(owner, np.memmap):
        owner = owner.base
    stored = safetensors.numpy.load_file(owner.filename)
    assert np.array_equal(stored["train_images"], load_data((images, labels)).train.images)
    data.train.images[:] = 0  # which must stay in this process
    assert load_data("mine.npz").train.images.any()


def test_a_large_set_is_split_as_a_small_one_is(monkeypatch):
    images, labels = stripes(60, 20)
    images[:6] = images[6:12]
    small = load_data((images, labels))
    monkeypatch.setattr(labelled, "LARGE", 0)
    large = load_data((images, labels))
    assert large.train.copies is not None and large.info == small.info
    large.write(Path("again.safetensors"))
    assert load_data("again.safetensors").info == small.info


def test_measurements_do_not_depend_on_how_many_images_are_taken_at_a_time(digits, monkeypatch):
    usual = diagnose(samples=digits, dataset=digits).metrics
    monkeypatch.setattr(dataset, "CHUNK_VALUES", 7 * 64)
    assert diagnose(samples=digits, dataset=digits).metrics == pytest.approx(usual, abs=2e-3)


def test_digits_are_those_of_scikit_learn(digits):
    theirs = load_digits()
    ours = np.concatenate([digits.train.images, digits.test.images]).reshape(-1, 64)
    labels = np.concatenate([digits.train.labels, digits.test.labels])
    rows = np.column_stack([np.round(ours / 255 * 16), labels])
    assert sorted(rows.tolist()) == sorted(np.column_stack([theirs.data, theirs.target]).tolist())


def test_a_state_of_every_type_is_stored_as_the_library_would():
    kinds = torch.bool, torch.int8, torch.int64, torch.float16, torch.float64, torch.complex64
    state = {str(kind): torch.arange(3).to(kind) for kind in kinds}
    state |= {"count": torch.tensor(2.5), "empty": torch.zeros(0, 4)}
    save_arrays({name: tensor.numpy() for name, tensor in state.items()}, {}, Path("state"))
    torch.testing.assert_close(safetensors.torch.load_file("state"), state, rtol=0, atol=0)


def test_fewer_large_samples_are_kept_and_copies_among_them_still_show(digits, monkeypatch):
    assert [real_images.kept_count((3, side, side)) for side in (64, 128, 256)] == [100, 40, 20]
    monkeypatch.setattr(real_images, "KEPT_VALUES", 0)
    monkeypatch.setattr(real_images, "_latest", {})
    copies = digits.train.images, digits.train.labels[:, 0]
    assert diagnose(samples=copies, dataset=digits).findings == ["memorisation"]
