"""Sampling errors, and what follows for a setting at the line."""

import numpy as np
import pytest
import torch
from fake_study import entry, manifest
from planted import STYLE, Planted

from condlab.analysis import diagnose, load_results
from condlab.analysis.compare import grouping
from condlab.analysis.compare.experiments import Experiment
from condlab.analysis.measure import findings
from condlab.analysis.measure.affinity import Affinity, RealSide
from condlab.analysis.measure.reading import Reading
from condlab.reports import write_report


def found(swaps, error, wary):
    values = {"kl": 9, "probe_z_balanced": 0.7, "swap_accuracy": swaps, "judge_accuracy": 1.0}
    whole = Reading(values | {"label_accuracy": 0.9}, {"swap_accuracy": error}, wary)
    classes = {str(c): Reading({}) for c in range(10)}
    return findings.find(whole, classes, conditional=True)


@pytest.mark.parametrize(
    ("swaps", "error", "clear", "possible"),
    [
        (0.7, 0.004, 1, 1),
        (0.79, 0.004, 0, 1),
        (0.81, 0.004, 0, 1),
        (0.9, 0.004, 0, 0),
        (0.7, 0.05, 0, 1),
    ],
)
def test_a_finding_needs_a_measurement_that_is_clearly_past_its_line(swaps, error, clear, possible):
    assert [len(found(swaps, error, wary)) for wary in (False, True)] == [clear, possible]


def test_a_borderline_finding_gives_its_figure():
    (finding,) = found(0.79, 0.004, wary=True)
    assert finding.evidence == "Its swap_accuracy is 0.790 ± 0.004, and the line is 0.800."


@pytest.mark.parametrize(("real", "drawn"), [(30, 200), (200, 20), (100, 100)])
def test_the_errors_are_near_the_spread_over_fresh_images(real, drawn):
    random, rows = np.random.default_rng(0), []
    for _ in range(150):
        side = RealSide(random.normal(size=(real, 12)))
        one = Affinity(side, 0.3 + 0.7 * random.normal(size=(drawn, 12)))
        errors = one.cosine * one.relative_error, one.diversity * one.relative_error_of_diversity
        rows.append([one.cosine, one.diversity, *errors])
    values, errors = np.split(np.array(rows), 2, 1)
    ratios = errors.mean(0) / values.std(0)
    assert ((ratios > 0.7) & (ratios < 2)).all(), ratios


def test_a_model_at_the_line_is_shown_as_such_and_is_not_ranked_as_failing(digits):
    planted = Planted(digits)

    def fickle(z, y):  # a fifth of the time, it obeys the label that z holds
        held = z[:, STYLE : STYLE + 10]
        leaks = (held.max(1).values > 4) & (torch.special.ndtr(z[:, -1]) < 0.2)
        return planted.draw(z, torch.where(leaks, held.argmax(1), y))

    def encode(x, y):
        mean, log_var = planted.models()["label in z"]["encode"](x, y)
        return (torch.cat([part, torch.zeros(len(x), 1)], 1) for part in (mean, log_var))

    near = diagnose(
        decode=fickle,
        encode=lambda x, y: tuple(encode(x, y)),
        latent_dim=STYLE + 11,
        dataset=digits,
    )
    assert (near.findings, near.borderline) == ([], ["label_leakage"])
    assert 0 < near.measurements.errors["swap_accuracy"] < 0.03
    near.save("s", {"kind": "near"})
    diagnose(**planted.models()["blurred generator"], dataset=digits).save("s", {"kind": "blur"})
    assert set(load_results("s")[0]["borderline"]) == {"", "label_leakage"}
    page = write_report("s").with_suffix(".md").read_text()
    assert "kind=near" in page.partition("has the best val")[0].splitlines()[-1]
    assert "borderline for label leakage in 1 of 1 seed" in page and "the line is" in page


@pytest.mark.parametrize(
    ("score", "faults", "taken"),
    [
        (0.56, ["label_leakage"], 1),
        (0.24, ["label_leakage"], 8),
        (0.56, ["label_leakage", "memorisation"], 8),
    ],
)
def test_leakage_alone_does_not_cost_generate_a_much_better_generator(score, faults, taken):
    runs = {1: entry({"kl_weight": 1}, score, faults), 8: entry({"kl_weight": 8}, 0.22)}
    together = Experiment(list(runs.values()), manifest("grid", ["kl_weight"]))
    assert together.recommended.levels == {"kl_weight": 8}
    apart = [Experiment([run], manifest("grid", [])) for run in runs.values()]
    assert (
        grouping._best_generator([together]) == grouping._best_generator(apart) == runs[taken].run
    )


def test_where_every_class_is_poor_none_is_nearly_weak():
    values = {"quality": 0.001, "real_quality": 1.0, "judge_accuracy": 1.0}
    classes = {str(c): Reading(values, {"quality": 0.01}, wary=True) for c in range(10)}
    found = findings.find(Reading(values, wary=True), classes, conditional=True)
    assert [finding.name for finding in found] == ["poor_samples"]


@pytest.mark.parametrize(
    ("realism", "label_accuracy", "expected"),
    [
        (0.61, 0.33, "poor_samples"),  # a small cGAN on CIFAR-10, which does use its label
        (0.8, 0.1, "label_ignored"),
        (0.99, 0.33, "label_ignored"),
        (float("nan"), 0.33, "label_ignored"),  # the small judge measures no realism
    ],
)
def test_half_formed_objects_are_not_taken_for_an_ignored_label(realism, label_accuracy, expected):
    values = {"realism": realism, "label_accuracy": label_accuracy, "judge_accuracy": 0.84}
    whole = Reading(values | {"quality": 0.2, "real_quality": 1.0})
    classes = {str(c): Reading({}) for c in range(10)}
    assert [found.name for found in findings.find(whole, classes, conditional=True)] == [expected]
