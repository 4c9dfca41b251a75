"""Variants, effects over a whole grid, added seeds, and the tables for a paper."""

import math
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fake_study import grid
from helpers import definition
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests
from test_statistics import said

from condlab.ablations import check_claims, sweep
from condlab.analysis import load_results
from condlab.analysis.compare import effects
from condlab.analysis.compare.entries import read_entries
from condlab.analysis.compare.grouping import experiments
from condlab.analysis.compare.inference import Estimate, decide, plan_looks, share_of
from condlab.core import InputError, Study
from condlab.reports import write_report

AWKWARD = ("full_model & 100% #1", "w/o β--$x^2$ {é} ~\\ [a]", "=猫 <ñ> | þ")


def experiments_in(folder):
    return experiments(Study(Path(folder)), read_entries(Study(Path(folder))))


@given(st.integers(0, 10_000), st.integers(2, 8), st.booleans())
def test_a_verdict_its_interval_and_its_p_agree(seed, n, settled):
    random, margin = np.random.default_rng(seed), 0.03
    centres, spreads = random.choice([0, 0.02, 0.1, -0.3], 6), random.choice([0.002, 0.02, 0.1], 6)
    estimates = [Estimate.of(row) for row in random.normal(centres, spreads, (n, 6)).T]
    for test in decide(estimates, margin, [2, 5, 8] if settled else []):
        inside = -margin < test.low and test.high < margin
        side = "higher" if test.low > 0 else "lower" if test.high < 0 else "inconclusive"
        assert test.outcome == ("equivalent" if inside else side)
        assert (test.p < 0.05) == (test.outcome != "inconclusive")
    theirs = multipletests([estimate.p for estimate in estimates], method="holm")[0]
    assert [test.p < 0.05 for test in decide(estimates, 0)] == list(theirs)


def test_the_looks_share_one_error_rate():
    assert plan_looks(3, 20) == plan_looks(1, 20) == [3, 5, 8, 13, 20]
    for start, most in ((1, 2), (3, 3), (3, 4), (5, 6), (2, 100)):
        looks = plan_looks(start, most)
        assert looks[-1] == most and sum(share_of(looks, n) for n in looks) == pytest.approx(1)


def false_verdicts(draw, truths, looks, tested_as, studies=1000):
    """The share of studies that end with any wrong verdict, when open ones get more seeds."""
    random, wrong = np.random.default_rng(0), 0
    for _ in range(studies):
        base, *others = draw(random, (len(truths) + 1, looks[-1]))
        steps = [0] * len(truths)
        while True:
            gaps = zip(others, truths, steps, strict=True)
            estimates = [Estimate.of((row + t - base)[: looks[step]]) for row, t, step in gaps]
            outcomes = [test.outcome for test in decide(estimates, 0.03, tested_as)]
            before = list(steps)
            for index, outcome in enumerate(outcomes):
                steps[index] += outcome == "inconclusive" and steps[index] + 1 < len(looks)
            if steps == before:
                break
        wrong += any(
            {"higher": t <= 0, "lower": t >= 0, "equivalent": abs(t) >= 0.03}.get(outcome, False)
            for outcome, t in zip(outcomes, truths, strict=True)
        )
    return wrong / studies


def unequal(random, shape):
    return random.normal(0, np.array([0.01, 0.002, 0.03, 0.1, 0.01])[:, None], shape)


def collapsing(random, shape):
    return unequal(random, shape) - 0.5 * (random.random(shape) < 0.15)


@pytest.mark.parametrize("draw", [unequal, collapsing])
@pytest.mark.parametrize("truths", [(0, 0, 0, 0), (0.03, 0, 0, -0.03), (0.2, 0, 0, -0.2)])
def test_repeated_looks_keep_false_verdicts_under_five_percent(draw, truths):
    looks = plan_looks(3, 20)
    assert false_verdicts(draw, truths, looks, looks) <= 0.05


def test_looks_with_no_allowance_would_not():
    assert false_verdicts(unequal, (0.03, 0, 0, -0.03), plan_looks(3, 20), [], 400) > 0.09


def test_the_whole_grid_decides_what_one_contrast_cannot():
    random = np.random.default_rng(0)
    x = grid(
        lambda latent_dim, **_: 0.5 - 0.1 * (latent_dim == 2) + random.normal(0, 0.05),
        latent_dim=(2, 16),
        learning_rate=(0.001, 0.002, 0.003, 0.004, 0.005, 0.006),
        batch_size=tuple(range(128, 138)),
    )
    alone, overall = (find(x, 0.03)[0] for find in (effects.contrasts, effects.grid_effects))
    by_hand = [
        np.mean(
            [c.by_seed("quality")[s] * (2 if c.levels["latent_dim"] == 2 else -2) for c in x.cells]
        )
        for s in range(3)
    ]
    assert overall.estimate.values == pytest.approx(by_hand) and len(overall.pairs) == 60
    assert alone.verdict == "inconclusive" and overall.estimate.p < 0.01
    assert effects.dependence(x, overall, 0.03) is None


def test_an_average_that_hides_opposite_effects_is_called_misleading():
    def truth(latent_dim, kl_weight, seed):
        return 0.5 + (latent_dim == 2) * (0.2 if kl_weight else -0.2) + seed * latent_dim / 9000

    words = said(grid(truth, latent_dim=(2, 16), kl_weight=(0, 1)))
    assert (
        "kl_weight changes quality by 0.200, while latent_dim has an effect that depends" in words
    )
    assert "depends on kl_weight: it is −0.202 at 0 and +0.198 at 1" in words


def test_settings_as_good_as_the_best():
    gaps = {1: [0, 0, 0], 2: [0.01, 0.011, 0.009], 4: [0.2, 0.21, 0.19], 8: [0, 0.2, 0.05]}
    x = grid(lambda kl_weight, seed: 0.8 - gaps[kl_weight][seed], kl_weight=tuple(gaps))
    standing = {c.levels["kl_weight"]: s for c, s in effects.against_best(x, 0.03).items()}
    assert standing == {2: "as good", 4: "worse", 8: "open"}


def test_variants_cross_with_other_factors_and_keep_their_order(tasks):
    listed = (
        {"name": "zeta", "kl_warmup": "1e0"},
        {"Name": "no warm-up"},
        {"name": "gan", "model": "cgan", "Hidden": 8},
    )
    table = sweep(definition(variant=listed, kl_weight=(0, 1)), out="s").results
    assert sorted(table["variant"]) == ["gan", "no warm-up", "zeta", "zeta;no warm-up"]
    (x,) = experiments_in("s")
    assert x.levels == {"variant": ["zeta", "no warm-up", "gan"], "kl_weight": [0, 1]}
    assert x.baseline == {"variant": "zeta", "kl_weight": 1}
    assert x.cell().entries[0].settings["kl_warmup"] == 1
    assert x.cell(variant="gan").entries[0].settings["hidden"] == [8]
    assert "CVAE" in write_report("s").read_text()
    for wrong, words in [
        ({"dropout": 0}, "needs a name"),
        ({"name": "a", "dropout": 0.1}, "two are named"),
        ({"name": "b", "dropout": 0}, "a and b are the same model"),
        ({"name": "b", "droput": 0.1}, "variant b: 'droput' is not a setting"),
        ({"name": "b", "kl_weight": 2}, "also varies"),
        ({"name": "b", "seed": 2}, "same in every variant"),
    ]:
        with pytest.raises(InputError, match=words):
            sweep(definition(variant=({"name": "a"}, wrong), kl_weight=(0, 1)))


def test_a_comparison_has_the_seeds_of_every_sweep(tasks):
    sweep(definition(kl_weight=(0.1, 1), seed=(0, 1)), out="s")
    sweep(definition(kl_weight=(0.1, 1), seed=(7,)), out="s")
    sweep(definition(kl_weight=(0.1, 1, 3), epochs=1, seed=(8,)), out="s")
    seeds = sorted(effects.contrasts(x, 0.03)[0].estimate.n for x in experiments_in("s"))
    assert seeds == [1, 3]


@pytest.fixture
def settled(tasks):
    changes = [{}, {"learning_rate": 1e-6}, {"hidden": 33}]
    listed = tuple({"name": name} | change for name, change in zip(AWKWARD, changes, strict=True))
    spec = definition(variant=listed, epochs=12, hidden=32, learning_rate=0.01, kl_weight=0.2)
    goal = {"metric": {"name": "val_class_fid", "goal": "minimize"}}
    sweep(spec | goal, settle=8, out="s")
    return spec | goal


def test_only_open_verdicts_get_seeds_and_the_table_compiles(settled, tasks):
    seeds = load_results("s")[0]["variant"].value_counts()
    assert seeds[AWKWARD[1]] == 3 and seeds[AWKWARD[0]] == seeds[AWKWARD[2]] > 3
    tasks.clear()
    sweep(settled, settle=8, out="s")
    sweep(settled, out="s")
    assert not tasks and experiments_in("s")[0].looks == [3, 5, 8]

    write_report("s", columns="class_fid, Recall,parameters")
    rows = pd.read_csv("s/effects.csv")
    assert rows["verdict"][0] == "worse" and rows["low"][0] > 0 and rows["seeds"][0] == 3
    text = Path("s/tables/sweep-cvae-effects.tex").read_text()
    assert "Baseline" in text and "Recall" in text and "Label accuracy" not in text
    assert "(learning rate 1e-06)" in text and set(rows["changes"]) > {"hidden=[33]"}
    assert re.search(r"\\textbf", text) and "3, 5 and 8 seeds" in text
    write_report("s", metric="kl")
    rows = pd.read_csv("s/effects.csv")
    assert set(rows["metric"]) == {"kl"} and rows["verdict"][0] in ("lower", "inconclusive")
    assert math.copysign(1, rows["difference"][0]) == -1
    if shutil.which("pdflatex"):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "s/tables/all.tex"]
        done = subprocess.run(command, capture_output=True)
        assert done.returncode == 0, done.stdout[-2000:]
    with pytest.raises(InputError, match="needs a grid"):
        sweep(definition("random", kl_weight=(0.1, 1)), settle=5)


def test_claims_get_seeds_only_while_they_are_open(tasks):
    pins = {"epochs": 25, "hidden": 64, "kl_weight": 0.3, "learning_rate": 0.01, "repeats": 2}
    result = check_claims("posterior-collapse", dataset="digits", pins=pins, settle=20, out="s")
    assert result.verdicts == {"posterior-collapse": "reproduced"} and 6 <= len(tasks) <= 16


def test_added_seeds_that_fail_count_and_other_sweeps_keep_their_verdicts(tasks):
    Path("m.py").write_text(
        "def fit(task, a=0):\n    assert (a, task.seed) != (1, 3), 'lost it'\n    import torch\n "
        "   noise = 9 if a == 2 else 0.05 + torch.rand(2)[a] / 4\n    means = "
        "torch.stack([task.images[task.labels == c].mean(0).flatten() for c in range(10)])\n    "
        "return dict(decode=lambda z, y: (means[y] + noise * z).clamp(0, 1), latent_dim=64)"
    )

    def spec(*levels):
        listed = {"a": {"values": levels}, "seed": {"values": [0, 1, 2]}}
        return {"method": "grid", "parameters": listed}

    shared = {"model": "m.py:fit", "dataset": "digits", "out": "s"}
    sweep(spec(0, 2), **shared)
    assert len(sweep(spec(0, 1), settle=8, **shared).failed) == 1
    by_level = {x.levels["a"][1]: x for x in experiments_in("s")}
    assert by_level[1].cell(a=1).lost == 1 and by_level[1].looks and not by_level[2].looks


def test_an_edited_metric_is_not_mixed_with_its_earlier_values(tasks):
    for seeds, scale in (((0, 1, 2), 1), ((0, 1), 1e-6)):
        Path("m.py").write_text(f"def ink(samples, real): return samples.mean() * {scale}")
        sweep(definition(epochs=(1, 9), seed=seeds), metrics=["m.py:ink"], out="s")
    (x,) = experiments_in("s")
    assert list(x.cell().by_seed("ink")) == [0, 1] and len(x.cell().by_seed("quality")) == 3
    assert effects.difference(*x.cells, "ink").sd < 1e-6
