"""Findings on rare classes, dependent attributes and data with copies."""

import numpy as np
import pytest
import torch
from planted import Planted
from test_advice import findings
from test_diagnose import result

from condlab.analysis import diagnose
from condlab.core import load_data


def test_poor_samples_say_how_and_weak_classes_say_which():
    smeared, snowy = (result(name).evidence[0].evidence for name in ("smeared", "snowy"))
    assert "too alike" in smeared and "unlike them" not in smeared and "unlike them" in snowy
    assert "fail: 8 (label accuracy 0.0" in result("draws 3 for 8").evidence[0].evidence
    assert "fail: 8 (quality 0." in result("one image of 8").evidence[0].evidence


def test_a_class_too_small_to_score_can_still_be_named_as_weak(digits):
    rows = np.flatnonzero((digits.train.labels[:, 0] != 8) | (np.arange(len(digits.train)) < 300))
    data = load_data((digits.train.images[rows], digits.train.labels[rows]))
    found = diagnose(**Planted(digits).models()["draws 3 for 8"], dataset=data)
    assert found.findings == ["weak_classes"] and "too few images for a score: 8" in str(found)


def test_a_model_without_labels_is_judged_on_all_classes_together():
    models = Planted().models()
    snow = {"decode": lambda z, y: torch.rand(len(z), 64), "latent_dim": 2}
    assert diagnose(**models["deaf"], dataset="digits", conditional=False).findings == []
    assert diagnose(**snow, dataset="digits", conditional=False).findings == ["poor_samples"]


def test_leakage_shows_with_a_rare_class(tasks, digits):
    x, y = digits.train.images.repeat(4, 0), digits.train.labels[:, 0].repeat(4)
    x = (x + np.random.default_rng(0).normal(0, 30, x.shape)).clip(0, 255).astype(np.uint8)
    rare = (y == 9) & (np.arange(len(y)) % 4 == 0)
    keep = rare | (y < 6)
    found = findings(dataset=(x[keep], rare[keep]), kl_weight=0, epochs=10)
    assert found["label_leakage"].change["kl_weight"] > 0 and "label_ignored" not in found


def test_swaps_ask_for_no_odd_four(digits):
    planted, asked = Planted(digits), []

    def decode(z, y):
        asked.append(y)
        return planted.draw(z, y[:, 0])

    def pairs(split):
        return split.images, np.concatenate([split.labels, split.labels % 2], 1)

    data = {"train": pairs(digits.train), "test": pairs(digits.test)}
    found = diagnose(
        decode=decode, encode=lambda x, y: planted.style(x, y[:, 0]), latent_dim=12, dataset=data
    )
    digit, parity = torch.cat(asked).T
    assert torch.equal(digit % 2, parity) and found.findings == []
    assert found.metrics["swap_accuracy.1"] > 0.9


@pytest.mark.parametrize("times", [2, 8])
def test_copies_in_the_data_hide_no_memorisation(digits, times):
    data = load_data((digits.train.images.repeat(times, 0), digits.train.labels.repeat(times, 0)))
    models = Planted(data).models()
    copier, healthy = (diagnose(**models[n], dataset=data) for n in ("replay", "healthy generator"))
    assert (copier.findings, healthy.findings) == (["memorisation"], [])
    assert healthy.measurements.real["quality"] > 0.9


def test_a_cvae_that_draws_legible_but_uniform_digits_has_a_finding(tasks):
    small = {"hidden": [128], "latent_dim": 8, "epochs": 80, "val_fraction": 0.25}
    found = findings(dataset="digits", **small, conditioning="embedding", kl_weight=0.6)
    assert "too alike" in found["poor_samples"].evidence
