import math

import numpy as np
import pytest
from fake_study import entry, grid, manifest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.weightstats import DescrStatsW

from condlab.analysis.compare import effects
from condlab.analysis.compare.experiments import Experiment
from condlab.analysis.compare.inference import Estimate
from condlab.analysis.compare.selection import best_trials
from condlab.core.store.measurements import Finding
from condlab.core.store.sweep_records import Objective, Trial
from condlab.reports.render.canvas import styled
from condlab.reports.render.page import plain_text
from condlab.reports.sections.comparisons import conditioning
from condlab.reports.summary.answers import summary
from condlab.reports.view import View

FACTORS = {"latent_dim": (2, 16), "kl_weight": (0, 1, 4)}


def verdicts(experiment, margin=0.03):
    return {(c.factor, c.level): c.verdict for c in effects.contrasts(experiment, margin)}


@given(st.integers(0, 10_000), st.integers(2, 9))
def test_inference_matches_scipy_and_statsmodels(seed, n):
    random = np.random.default_rng(seed)
    values = random.normal(0.3, 1, n)
    ours, theirs = Estimate.of(values), stats.ttest_1samp(values, 0)
    assert (ours.p, *ours.interval) == pytest.approx((theirs.pvalue, *theirs.confidence_interval()))
    assert ours.p_within(1.5) == pytest.approx(DescrStatsW(values).ttost_mean(-1.5, 1.5)[0])


def simulate(effect, count):
    """Studies in which each seed has a large offset of its own, and cells differ in their noise."""
    random = np.random.default_rng(0)
    experiment = grid(lambda **_: 0.0, **FACTORS)
    for _ in range(count):
        offsets = random.normal(0, 1, 3)
        for e in experiment.entries:
            weight = e.settings["kl_weight"]
            noise = random.normal(0, 0.01 * (1 + weight))
            e.metrics["quality"] = effect * (weight == 4) + offsets[e.settings["seed"]] + noise
        yield experiment


def test_intervals_cover_at_their_stated_rate():
    hits = []
    for experiment in simulate(0.2, 1000):
        for contrast in effects.contrasts(experiment, 0.03):
            low, high = contrast.estimate.interval
            hits.append(
                low <= 0.2 * ((contrast.factor, contrast.level) == ("kl_weight", 4)) <= high
            )
    assert np.mean(hits) == pytest.approx(0.95, abs=0.015)


def test_pure_noise_gives_no_more_findings_than_the_rate():
    found = [
        (
            bool({"better", "worse"} & {*verdicts(x, 1e-9).values()}),
            any(i.test.p < 0.05 for i in effects.interactions(x)),
        )
        for x in simulate(0, 1500)
    ]
    for rate in np.mean(found, 0):
        assert 0.02 < rate < 0.05 + 2 * math.sqrt(0.05 * 0.95 / 1500)


def test_a_true_difference_at_the_margin_is_rarely_called_equivalent():
    assert (
        np.mean([verdicts(x, 0.2)["kl_weight", 4] == "equivalent" for x in simulate(0.2, 600)])
        < 0.07
    )


def test_the_four_verdicts():
    by_weight = {
        0: [-0.5, -0.51, -0.52],
        1: [0, 0, 0],
        2: [0.001, 0, -0.001],
        4: [0.3, 0.31, 0.32],
        8: [0.3, -0.1, 0.1],
    }
    x = grid(lambda kl_weight, seed: by_weight[kl_weight][seed] + seed, kl_weight=tuple(by_weight))
    assert list(verdicts(x).values()) == ["worse", "equivalent", "better", "inconclusive"]
    x.baseline["kl_weight"] = 4
    assert verdicts(x)["kl_weight", 1] == "worse"


def test_unfinished_studies_compare_only_matched_seeds():
    x = grid(
        lambda kl_weight, seed: 100 * seed + kl_weight,
        4,
        lambda kl_weight, seed: (kl_weight, seed) in {(1, 0), (4, 3)},
        kl_weight=(1, 4),
    )
    assert effects.contrasts(x, 0.03)[0].estimate.values == (3, 3)
    assert effects.variance_shares(x)[1] == 2
    (alone,) = effects.contrasts(grid(lambda kl_weight, seed: kl_weight, 1, kl_weight=(1, 4)), 0.03)
    assert alone.verdict == "inconclusive" and math.isnan(alone.estimate.interval[0])


def test_diverged_seeds_are_counted_and_win_nothing():
    x = grid(
        lambda kl_weight, seed: None if (kl_weight, seed) == (4, 0) else kl_weight + seed / 100,
        5,
        kl_weight=(1, 4),
    )
    assert verdicts(x) == {("kl_weight", 4): "inconclusive"}
    assert x.cell(kl_weight=4).diverged == 1 and x.ranked == [x.cell()]


def test_variance_shares_and_interactions_of_a_known_design():
    def truth(latent_dim, kl_weight, seed):
        a, b = (1 if latent_dim == 16 else -1), (1 if kl_weight == 1 else -1)
        return 3 * a + 2 * b + a * b + seed * 1e-6

    x = grid(truth, latent_dim=(2, 16), kl_weight=(0, 1))
    expected = {
        "latent_dim": 9 / 14,
        "kl_weight": 4 / 14,
        "latent_dim × kl_weight": 1 / 14,
        "seeds": 0,
    }
    assert effects.variance_shares(x)[0] == pytest.approx(expected, abs=1e-6)
    assert effects.interactions(x)[0].estimate.mean == pytest.approx(4)
    random = np.random.default_rng(0)
    assert (
        effects.variance_shares(grid(lambda **_: random.normal(), 20, **FACTORS))[0]["seeds"] > 0.9
    )


def test_runs_that_differ_in_anything_but_the_seed_are_not_pooled():
    x = Experiment(
        [
            entry({"epochs": 5}, 0.1),
            entry({"epochs": 9, "seed": 1}, 0.2),
            entry({"epochs": 5, "seed": 1}, 0.3),
        ]
    )
    assert x.factors == ["epochs"] and [len(cell.entries) for cell in x.cells] == [2, 1]


def test_a_factor_that_does_not_apply_matches_any_level():
    points = [{"conditioning": "none"}, {"label_scale": 1}, {"label_scale": 3}]
    x = Experiment([entry(point, 0.5) for point in points])
    assert x.cell(conditioning="none", label_scale=3) is x.cell(conditioning="none") is not None


def said(experiment):
    return " ".join(plain_text(summary(View(experiment, {}))).split())


def test_the_end_of_a_range_is_told():
    def truth(kl_weight, seed):  # the baseline's own seeds are far apart
        return {1: [0.3, 0.5, 0.7][seed], 2: 0.1, 4: 0.1, 8: 0.9}[kl_weight] + seed / 100

    words = said(grid(truth, kl_weight=(1, 2, 4, 8)))
    assert "kl_weight has too few seeds for a verdict" in words and "--settle" in words
    assert "an end of the range of kl_weight" in words
    assert "an end of the range" not in said(
        grid(lambda kl_weight, seed: 0.5 - abs(kl_weight - 2) / 10, kl_weight=(1, 2, 4))
    )


@pytest.mark.parametrize(("level", "told"), [("film", True), ("none", False)])
def test_a_gap_to_concat_is_not_credited_without_the_scale_control(level, told):
    def truth(conditioning, seed):
        return 0.5 + (conditioning == level) * (0.2 + seed / 100)

    assert ("its weaker label" in said(grid(truth, conditioning=("concat", level)))) == told


def test_collapsed_runs_are_not_passed_off_as_free_of_poor_samples():
    x = grid(lambda **_: 0.1, seeds=2, kl_weight=(1, 4, 64))
    for run in x.entries:
        weight, seed = run.settings["kl_weight"], run.settings["seed"]
        names = ["posterior_collapse"] if weight == 64 else ["poor_samples"] * seed
        run.measured.findings += [Finding(name=name, evidence="", advice="") for name in names]
    assert "2 of 4 runs with no deeper failure showed this." in said(x)


def test_a_recommendation_says_when_it_leaves_out_seeds():
    x = grid(
        lambda kl_weight, seed: 0.5 / kl_weight,
        5,
        lambda kl_weight, seed: kl_weight == 2 and seed > 2,
        kl_weight=(1, 2),
    )
    assert "0.500 over the 3 seeds that the settings share (it has 5)" in said(x)


def test_the_recommendation_goes_by_validation_and_passes_over_collapse():
    runs = [
        entry({"kl_weight": 1}, 0.9, val_quality=0.5),
        entry({"kl_weight": 2}, 0.1, val_quality=0.6),
        entry({"kl_weight": 64}, 0.9, val_quality=0.7, val_findings=["posterior_collapse"]),
    ]
    words = said(Experiment(runs))
    assert "kl_weight=2 has the best val_quality of the settings that do not fail" in words
    assert "One seed gives no interval" in words


@pytest.mark.parametrize(
    ("coverage", "recall", "told"), [(0.8, 0.1, True), (0.8, 0.7, False), (0.2, 0.1, False)]
)
def test_a_loss_of_recall_is_told_when_coverage_hides_it(coverage, recall, told):
    runs = [
        entry({"kl_weight": weight, "seed": seed}, c + seed * weight / 1000, recall=r)
        for weight, c, r in ((1, 0.8, 0.7), (4, coverage, recall))
        for seed in range(3)
    ]
    words = said(Experiment(runs, manifest("grid", ["kl_weight"], "val_coverage")))
    assert ("hides a loss" in words) == told
    assert ("hides a loss of variety: kl_weight=4 changes recall by −0.600" in words) == told
    assert ("just as good, to within 0.03, with kl_weight=1." in words) == (coverage == 0.8)


def test_a_near_tie_with_poor_recall_is_flagged():
    runs = [entry({"kl_weight": w}, 0.9 - w / 1000, val_recall=r) for w, r in ((1, 0.6), (4, 0.1))]
    assert "with kl_weight=4 (but val_recall 0.100 against 0.600)." in said(
        Experiment(runs, manifest("grid", ["kl_weight"], "val_coverage"))
    )


@pytest.mark.parametrize("fresh", [(None, None), (None, 0.5)])
def test_fresh_seeds_that_diverge_are_told(fresh):
    runs = [entry({"kl_weight": 1}, 0.8), entry({"kl_weight": 2}, 0.7)]
    runs += [entry({"seed": 1000 + i}, value) for i, value in enumerate(fresh)]
    trials = [
        Trial(key=f"{n}", number=n, params={}, run_ids=[e.run.id], confirms="0" if n > 1 else None)
        for n, e in enumerate(runs)
    ]
    words = said(Experiment(runs, manifest("random", ["kl_weight"]), trials))
    assert f"Fresh seeds fail: diverged {fresh.count(None)}/2." in words
    assert "test quality is 0.800" not in words


def test_a_gan_grid_with_nothing_measured_compares_no_conditioning():
    runs = [entry({"model": "cgan", "conditioning": c}, math.nan) for c in ("concat", "film")]
    assert list(conditioning(View(Experiment(runs), {}))) == []


def test_the_recommendation_compares_matched_seeds():
    def truth(kl_weight, seed):
        return [0.8, 0.5, 0.5][seed] - 0.1 * (kl_weight == 4)

    x = grid(truth, skip=lambda kl_weight, seed: kl_weight == 4 and seed > 0, kl_weight=(1, 4))
    assert x.ranked[0].levels == {"kl_weight": 1}


def test_seeds_that_tie_by_one_image_establish_nothing():
    x = grid(lambda kl_weight, seed: 0.5 + (kl_weight == 4) / 1000, 2, kl_weight=(1, 4))
    assert verdicts(x, 1e-9) == {("kl_weight", 4): "inconclusive"}


@pytest.mark.parametrize("scale", [3.16, 0.1])
def test_only_a_label_as_long_as_an_embedding_is_a_scale_control(scale):
    runs = [
        entry(
            {"conditioning": method, "label_scale": size, "seed": seed},
            0.5,
            label_accuracy=0.8 if (method, size) == ("concat", 1) else 0.9,
        )
        for method in ("concat", "embedding")
        for size in (1, scale)
        for seed in (0, 1)
    ]
    with styled():
        blocks = list(conditioning(View(Experiment(runs), {})))
    assert ("concat ×3.16" in [row[0] for row in blocks[-1].rows]) == (scale == 3.16)


@pytest.mark.parametrize("method", ["grid", "bayes"])
def test_grids_and_searches_pass_over_a_failing_setting_alike(method):
    runs = [entry({"kl_weight": 1}, 0.5), entry({"kl_weight": 64}, 0.9, ["posterior_collapse"])]
    x = Experiment(runs, manifest(method, ["kl_weight"]))
    assert x.recommended.levels == {"kl_weight": 1}
    assert "kl_weight=64 scores 0.900, but is passed over" in said(x)
    trials = [
        Trial(key=f"{n}", number=n, params={}, run_ids=[], status="complete", values=[v], fails=f)
        for n, (v, f) in enumerate([(0.5, False), (0.9, True)])
    ]
    assert best_trials(trials, [Objective()], 1) == trials[:1]


@pytest.mark.parametrize("status", ["pruned", "failed"])
def test_lost_seeds_win_nothing_and_are_told(status):
    def truth(kl_weight, seed):
        lost = kl_weight == 8 or (kl_weight == 4 and seed > 1)
        return status if lost else 0.5 + kl_weight / 10 + seed / 1000

    x = grid(truth, 4, kl_weight=(1, 4, 8))
    assert [cell.levels["kl_weight"] for cell in x.ranked] == [1, 4]
    assert len(x.scores[x.ranked[0]]) == 4 and set(verdicts(x).values()) == {"inconclusive"}
    words = said(x)
    assert f"passed over: {status} 2/4" in words and "6 of 12 runs" in words
    lack = {"pruned": "never measured", "failed": "have no result"}[status]
    assert f"{lack}: kl_weight=8." in words


def test_runs_of_other_mathematics_share_no_cell():
    runs = [entry({"seed": seed}, 0.5) for seed in (0, 1)]
    runs[1].config.mathematics += 1
    assert Experiment(runs).factors == ["mathematics"]


@pytest.mark.parametrize("late", [0.2, -0.2])
def test_verdicts_that_change_with_training_length_are_told(late):
    def truth(epochs, kl_weight, seed):
        return 0.5 + (kl_weight == 4) * ((0.2 if epochs == 5 else late) + seed / 1000)

    words = said(grid(truth, epochs=(5, 20), kl_weight=(1, 4)))
    assert ("kl_weight=4 is better at 5 epochs and worse at 20 epochs" in words) == (late < 0)
    assert ("No verdict changes with training length" in words) == (late > 0)


def test_fewer_validation_images_win_nothing():
    x = grid(lambda val_fraction, seed: 1 - val_fraction, val_fraction=(0.05, 0.3))
    assert x.recommended.levels == {"val_fraction": 0.3} and "most validation images" in said(x)
