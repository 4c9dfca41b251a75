"""The record of a study's answers, and its words, against made-up studies with a known truth."""

import ast
import re
from dataclasses import replace

import numpy as np
import pytest
from fake_study import entry, grid, manifest
from helpers import ROOT
from planted import STYLE, Planted
from test_statistics import said

from condlab.analysis import diagnose
from condlab.analysis.answers.record import answers_of
from condlab.analysis.answers.settling import wanted_seeds
from condlab.analysis.compare.experiments import Experiment
from condlab.analysis.compare.results import results_table
from condlab.analysis.measure.meanings import MEANINGS
from condlab.analysis.measure.metrics import METRICS
from condlab.core.store.measurements import Finding
from condlab.core.store.run_records import TrainingLog
from condlab.core.store.sweep_records import Objective, Trial
from condlab.reports import write_report, write_run_report
from condlab.reports.paper_tables import latex_files
from condlab.reports.render.blocks import Bars, Map, Table, every
from condlab.reports.render.canvas import styled
from condlab.reports.render.page import Page
from condlab.reports.sections.comparisons import conditioning
from condlab.reports.sections.failure_map import failure_map
from condlab.reports.summary import what_matters
from condlab.reports.summary.answers import summary
from condlab.reports.view import View

METHODS = ("concat", "embedding", "film")


def noise(*key):
    return np.random.default_rng([round(1000 * part) for part in key]).normal(0, 0.004)


def like_mnist(weights):
    def truth(kl_weight, conditioning, latent_dim, seed):
        gain = 0.15 * (conditioning != "concat") - 0.3 * (latent_dim == 2)
        wobble = noise(kl_weight, METHODS.index(conditioning), latent_dim, seed)
        return (0.5 + gain if kl_weight in (0.5, 1) else 0.02) + wobble

    def fails(kl_weight, latent_dim, **_):
        return ["poor_samples"] if kl_weight not in (0.5, 1) or latent_dim == 2 else []

    return grid(truth, fails=fails, kl_weight=weights, conditioning=METHODS, latent_dim=(2, 16))


def test_ruinous_levels_change_no_effect_of_another_factor():
    few, many = (
        [
            e
            for e in answers_of(like_mnist(weights), {}).matters.grid_effects
            if e.factor != "kl_weight"
        ]
        for weights in ((0.5, 1), (0, 0.5, 1, 16, 64))
    )
    assert [(e.estimate, e.test) for e in few] == [(e.estimate, e.test) for e in many]
    assert [e.estimate.mean for e in many] == pytest.approx([0.15, 0.15, -0.3], abs=0.005)
    assert [len(e.pairs) for e in many] == [2, 2, 6]


def test_the_card_has_one_sentence_the_bars_and_one_caveat():
    sentence, bars, caveat = what_matters.card(View(like_mnist((0, 0.5, 1, 16)), {}))
    assert re.fullmatch(
        r"Among the settings that work, kl_weight changes quality by up to 0\.5\d+, latent_dim by "
        r"0\.\d+ and conditioning by up to 0\.1[45]\d\.",
        sentence.words,
    )
    assert len(bars.rows) == 6 and len(caveat.words) < 120


def test_which_settings_work_is_decided_on_validation_images():
    x = like_mnist((1, 16))
    for run in x.entries:
        run.measured.findings = [Finding(name="poor_samples", evidence="", advice="")] * (
            run.settings["kl_weight"] == 1
        )
    assert answers_of(x, {}).matters.worth[-1].size == pytest.approx(0.15, abs=0.01)


def test_if_nothing_works_the_first_card_opens_with_that():
    x = like_mnist((0, 16))
    for run in x.entries:
        run.measured.findings = [
            Finding(name="poor_samples", evidence="Bad.", advice="Wait.", change={"epochs": 150})
        ]
    assert answers_of(x, {}).matters.grid_effects == []
    words = said(x)
    assert (
        "What to use No setting works. The one below shows poor samples. "
        "These figures are from the first seed that fails. Bad. Wait. Try "
        "--epochs 150." in words
    )
    assert "Recommended" not in words and "as good" not in words


@pytest.mark.parametrize(
    ("embedding", "scaled", "spread", "words"),
    [
        (0.6, 0.6, 0.002, "the label's scale explains the gap"),
        (0.6, 0.7, 0.002, "the order of the two depends on the label's scale"),
        (0.6, 0.5, 0.002, "a part of it and the method the rest"),
        (
            0.6,
            0.3,
            0.002,
            "is +0.200. With concat's label scaled up it is +0.300 ± 0.005, so the gap is due",
        ),
        (0.368, 0.303, 0.05, None),  # the gap is not established
    ],
)
def test_only_an_established_gap_is_credited_to_the_scale_or_the_method(
    embedding, scaled, spread, words
):
    def truth(conditioning, label_scale, seed):
        if conditioning == "embedding":
            return embedding + (seed - 1) * spread
        return scaled if label_scale > 1 else 0.4

    told = said(grid(truth, conditioning=("concat", "embedding"), label_scale=(1, 3.16)))
    assert words in told if words else "scaled up" not in told


def test_nothing_that_the_effects_call_worse_may_be_as_good():
    values = {
        "concat": [0.5, 0.52, 0.54],
        "embedding": [0.6, 0.5, 0.55],
        "film": [0.43, 0.451, 0.469],
    }
    x = grid(lambda conditioning, seed: values[conditioning][seed], conditioning=METHODS)
    assert [e.verdict for e in answers_of(x, {}).matters.contrasts] == ["inconclusive", "worse"]
    assert "It may be as good with conditioning=concat. " in said(x)


@pytest.mark.parametrize(("rest", "may_be"), [(0.5, False), (0.8, True)])
def test_a_setting_far_behind_over_its_own_seeds_may_not_be_as_good(rest, may_be):
    def truth(conditioning, seed):
        if conditioning == "film":  # its first seeds, which alone the best one shares, scatter
            return (0.4, 0.7, 0.5)[seed] if seed < 3 else rest + seed / 1000
        return (0.8 if conditioning == "embedding" else 0.5) + noise(seed, len(conditioning))

    def skip(conditioning, seed):
        return conditioning == "embedding" and seed >= 3

    x = grid(truth, seeds=20, skip=skip, conditioning=METHODS)
    assert ("may be as good with conditioning=film" in said(x)) == may_be


@pytest.mark.parametrize(("spread", "wanted"), [(0.002, []), (0.04, [5, 5])])
def test_settling_adds_seeds_where_the_cause_of_a_gap_is_open(spread, wanted):
    def truth(conditioning, label_scale, seed):
        if conditioning == "embedding":
            return 0.9 + (seed - 1) * spread / 2
        return 0.9 - (seed - 1) * spread / 2 if label_scale > 1 else 0.2

    def skip(conditioning, label_scale, seed):
        return conditioning == "embedding" and label_scale > 1

    x = grid(truth, skip=skip, conditioning=("concat", "embedding"), label_scale=(1, 3.16))
    x.looks = [3, 5, 8]
    assert list(wanted_seeds(x, 0.03, 8).values()) == wanted


def test_a_factor_is_worth_the_span_of_its_levels():
    x = grid(lambda kl_weight, seed: 0.6 + np.log2(kl_weight) / 5, kl_weight=(0.5, 1, 2))
    assert "kl_weight changes quality by up to 0.400" in said(x)


def test_an_equivalent_level_leaves_no_doubt_about_a_factors_worth():
    gains = {2: -0.2, 16: 0, 64: 0.001}
    x = grid(lambda latent_dim, seed: 0.6 + gains[latent_dim], latent_dim=tuple(gains))
    assert "latent_dim changes quality by up to 0.200" in said(x)


def test_lost_seeds_hide_no_factor():
    def truth(kl_weight, learning_rate, seed):
        lost = (kl_weight, seed) == (1, 0) or learning_rate == 1
        return None if lost else kl_weight + noise(kl_weight, seed)

    words = said(grid(truth, kl_weight=(0.1, 0.4, 1), learning_rate=(0.001, 1)))
    assert re.search("kl_weight changes quality by 0.[23].*learning_rate has no verdict", words)


def test_a_recommended_level_that_is_worse_on_average_is_told():
    def truth(conditioning, kl_weight, seed):
        film = {1: 0.3, 2: 0.8}[kl_weight]
        return (film if conditioning == "film" else 0.7) + noise(film, len(conditioning), seed)

    words = said(grid(truth, conditioning=("concat", "film"), kl_weight=(1, 2)))
    assert "Under “What matters”, its conditioning is worse than the baseline's" in words


def blocks_of(kind, blocks):
    with styled():
        return [block for block in every(blocks) if isinstance(block, kind)]


def test_the_map_counts_every_failing_seed():
    x = grid(lambda **_: 0.3, kl_weight=(1, 2))
    for run, name in zip(x.entries, ("label_leakage", "poor_samples"), strict=False):
        run.measured.findings = [Finding(name=name, evidence="", advice="")]
    (found,) = blocks_of(Map, failure_map(View(x, {})))
    assert [tile.words for tile in found.rows[0][1]] == ["fails 2/3", ""]


def test_an_interval_that_is_cut_is_marked_and_given_in_numbers():
    x = grid(
        lambda kl_weight, seed: 0.5 + (kl_weight == 2) * [-0.1, 0.1, 0.2][seed], kl_weight=(1, 2)
    )
    html = Page("", "", blocks_of(Bars, summary(View(x, {})))).html()
    assert "whisker cut-low cut-high" in html and "+0.067 ± 0.379" in html


def test_a_front_is_shown_without_failing_trials_and_says_so():
    points = [(10, 0.2, ["label_leakage"]), (20, 0.9, []), (30, 0.99, []), (40, 0.5, [])]
    runs = [
        entry({"kl_weight": recon}, swaps / 2, faults, val_recon=recon, val_swap_accuracy=swaps)
        for recon, swaps, faults in points
    ]
    trials = [
        Trial(
            key=f"{n}",
            number=n,
            params={},
            run_ids=[runs[n].run.id],
            status="complete",
            values=[a, b],
            fails=bool(f),
        )
        for n, (a, b, f) in enumerate(points)
    ]
    runs.append(entry({"kl_weight": 30, "seed": 1000}, None))
    trials.append(Trial(key="a", number=4, params={}, run_ids=[runs[-1].run.id], confirms="2"))
    search = manifest("bayes", ["kl_weight"])
    search.objectives = [
        Objective(name="val_recon", goal="minimize"),
        Objective(name="val_swap_accuracy"),
    ]
    x = Experiment(runs, search, trials)
    (table,) = blocks_of(Table, summary(View(x, {})))
    assert [row[0] for row in table.rows] == ["1", "2"] and len(table.links) == 2
    assert table.columns[1:3] == ["findings", "quality"]
    assert [row[1] for row in table.rows] == ["none", "fresh seeds: diverged 1/1"]
    assert "leaves out 1 failing trial" in said(x) and "best" not in said(x)


@pytest.mark.parametrize(
    ("devices", "shown"),
    [(("cpu", "cpu"), True), (("cpu", "cuda"), False), (("cuda", "cuda"), False)],
)
def test_training_times_are_compared_only_on_one_clock(devices, shown):
    runs = [
        replace(entry({"conditioning": way}, 0.5), training=TrainingLog(seconds=7, device=device))
        for way, device in zip(METHODS, devices, strict=False)
    ]
    view = View(Experiment(runs), {}, "x")
    (table,) = blocks_of(Table, conditioning(view))
    assert ("seconds of training (one core)" in table.columns) == shown
    assert ("Training (s)" in latex_files([view], ["train_seconds"])["tables/x-cells.tex"]) == shown
    assert results_table(runs)["train_clock"].iloc[1] == ("one core" if shown else "shared GPU")


def test_each_attribute_gets_a_row(digits):
    planted, random = Planted(digits), np.random.default_rng(0)

    def labelled(split):
        bright = np.arange(len(split)) % 2
        images = split.images // (2 - bright[:, None, None, None]).astype(np.uint8)
        return images, np.stack([split.labels[:, 0], bright, random.integers(0, 2, len(split))], 1)

    data = {"train": labelled(digits.train), "test": labelled(digits.test)}
    found = diagnose(decode=lambda z, y: planted.draw(z, y[:, 0]), latent_dim=STYLE, dataset=data)
    found.save("s")
    page = write_report("s").with_suffix(".md").read_text().partition("### Notes")[0]
    rows = re.findall(r"^\| (\d) \| (obeyed|ignored|leaks) \| (yes|no) ", page, re.MULTILINE)
    assert rows[:2] == [("0", "obeyed", "yes"), ("1", "ignored", "yes")] and rows[2][2] == "no"
    assert "judge trusted" in write_run_report(found, "one.html").read_text()


@pytest.mark.parametrize("swaps", [[0.802], [0.802, 0.785, 0.765]])
def test_one_seeds_figure_is_not_given_as_that_of_the_setting(swaps):
    runs = []
    for seed, swap in enumerate(swaps):
        run = entry({"kl_weight": 0.5, "seed": seed}, 0.9, swap_accuracy=swap)
        near = Finding(name="label_leakage", evidence=f"Its swap_accuracy is {swap}.", advice="")
        run.measured.borderline.append(near)
        runs += [run, entry({"kl_weight": 1, "seed": seed}, 0.8)]
    words = said(Experiment(runs, manifest("grid", ["kl_weight"])))
    before = "from the first such seed." if len(swaps) > 1 else "does not count as failing."
    assert f"{before} Its swap_accuracy is 0.802." in words


def test_every_measurement_has_a_meaning():
    assert METRICS.keys() <= MEANINGS.keys()


def test_reports_run_no_hypothesis_test():
    tests = {"decide", "contrasts", "grid_effects", "dependence", "against_best", "interactions"}
    tests |= {"verdicts_by_length", "p_above", "p_below", "p_within"}
    for path in (ROOT / "reports").rglob("*.py"):
        calls = (
            node.func
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.Call)
        )
        assert not tests & {getattr(call, "id", getattr(call, "attr", "")) for call in calls}, path
