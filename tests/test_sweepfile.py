import json
import math
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import ROOT, definition, sweep_file
from scipy import stats

from condlab.ablations import cli
from condlab.ablations.spec import space, sweepfile, yaml_file
from condlab.ablations.spec.configs import Configs
from condlab.ablations.spec.hyperband import Hyperband
from condlab.ablations.spec.plan import Plan
from condlab.core import InputError

CLEAN = """\
method: grid
parameters:
  dataset: {value: digits}
  learning_rate: {value: 0.001}
  latent_dim: {values: [2, 16]}
  kl_weight: {values: [0, 1]}
  conditioning: {values: [film, none]}
"""


def plan(source):
    return Plan(sweepfile.load(source, {}), Configs(None, load=False))


def runs(text):
    Path("s.yaml").write_bytes(text.encode())
    return {config.run_id for job in plan("s.yaml").jobs for config in job.configs}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("0.001", "1e-3")
        .replace("16", "16.0")
        .replace("[0, 1]", "[0, 1, 1.0, '1e0']"),
        CLEAN.replace("film", "FiLM").replace("none", "null").replace("grid", "Grid"),
        CLEAN.replace("kl_weight", "KL-weight").replace("parameters", "Parameters"),
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("kl_weight: {values: [0, 1]}", "kl_weight: {min: 0, max: 1}"),
        CLEAN.replace("{value: 0.001}", "&rate {value: 0.001}") + "  noise_variance: {<<: *rate}",
        CLEAN.replace(
            "learning_rate: {value: 0.001}", "adam: {parameters: {learning_rate: {value: 0.001}}}"
        ),
        json.dumps(yaml.safe_load(CLEAN), indent="\t"),
    ],
)
def test_files_as_people_write_them(text):
    assert runs(text) == runs(CLEAN) and len(runs(CLEAN)) == 8


BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}x]\n" for i in range(12)
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("kl_weight", "kl_wieght"), "Did you mean 'kl_weight'"),
        (CLEAN.replace("parameters", "paramters"), "Did you mean 'parameters'"),
        (CLEAN.replace("values: [0, 1]", "vaules: [0, 1]"), "Did you mean 'values'"),
        (CLEAN + "  kl-weight: {value: 2}", "line 8: 'kl-weight' is given twice"),
        (CLEAN.replace("[0, 1]", "[]"), "kl_weight: values should be a list"),
        (CLEAN.replace("[0, 1]", "[1, -1]"), "kl_weight: -1"),
        (CLEAN + "  epochs: 10", r"epochs: \{value: 10\}"),
        (CLEAN + "  dropout: {min: 0.0, max: 0.5}", "a grid cannot list"),
        (CLEAN + "  seed: {min: 0, max: 100000000000}", "the limit is 100,000"),
        (CLEAN + "  repeats: {value: 2}\n  seed: {values: [0, 1]}", "repeats already"),
        (CLEAN + "\tseed: 1", "line 8.*tabs"),
        (CLEAN + "#" * 300_000, "larger than the limit"),
        (BOMB, "expands to more"),
        ("[" * 5000, "nested deeper"),
        ("", "should be a mapping"),
    ],
    ids=lambda value: value[-30:],
)
def test_mistakes_are_refused_with_the_key_and_the_fix(text, words):
    with pytest.raises(InputError, match=words):
        runs(text)


def metric(name, **more):
    return {"metric": {"name": name, "goal": "maximize"} | more}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"top": metric("coverage")}, "test split.*val_coverage"),
        ({"top": metric("loss")}, "changes its meaning with the KL weight"),
        ({"top": metric("val_label_accuracy")}, "collapsed model"),
        ({"top": {"metric": {"name": "val_coverage"}}}, "Add goal: maximize"),
        ({"top": metric("val_recon"), "model": ("cvae", "cgan")}, "cGAN has none"),
        ({"top": metric("val_recon"), "binarize": (True, False)}, "changes its units"),
        ({"val_fraction": 0}, "ranks by validation"),
        (
            {"learning_rate": {"distribution": "log_uniform", "min": 1e-4, "max": 1e-2}},
            "log_uniform_values",
        ),
        (
            {"kl_weight": {"distribution": "log_uniform", "min": 0.1, "max": 10}},
            "log_uniform_values",
        ),
        ({"latent_dim": {"min": 2.0, "max": 8.0}}, "whole number"),
        ({"kl_weight": {"min": -1.0, "max": 1.0}}, "kl_weight: -1"),
    ],
)
def test_searches_that_cannot_work_are_refused(given, words):
    with pytest.raises(InputError, match=words):
        plan(definition("bayes", **given))


@pytest.mark.parametrize(
    ("spec", "law"),
    [
        ({"min": 1.0, "max": 3.0}, stats.uniform(1, 2)),
        ({"min": 1, "max": 3}, stats.randint(1, 4)),
        (
            {"distribution": "log_uniform", "min": -3, "max": 1},
            stats.loguniform(math.exp(-3), math.e),
        ),
        (
            {"distribution": "log_uniform_values", "min": "1e-3", "max": 2},
            stats.loguniform(1e-3, 2),
        ),
        (
            {"distribution": "inv_log_uniform", "min": -3, "max": 1},
            stats.loguniform(1 / math.e, math.exp(3)),
        ),
        (
            {"distribution": "inv_log_uniform_values", "min": 0.1, "max": 2},
            stats.loguniform(0.1, 2),
        ),
        ({"distribution": "normal", "mu": 2, "sigma": 3}, stats.norm(2, 3)),
        ({"distribution": "log_normal", "mu": 1}, stats.lognorm(1, scale=math.e)),
        ({"distribution": "beta", "a": 2, "b": 5}, stats.beta(2, 5)),
        ({"values": [0, 1], "probabilities": [0.2, 0.8]}, stats.bernoulli(0.8)),
    ],
)
def test_each_distribution_has_its_meaning(spec, law):
    levels = np.linspace(0.013, 0.983, 21)
    assert [space.parameter("x", spec).draw(u) for u in levels] == pytest.approx(law.ppf(levels))
    kind = spec.get("distribution", "inv")
    if not kind.startswith("inv"):
        rounded = space.parameter("x", spec | {"distribution": f"q_{kind}", "q": 0.25})
        assert [rounded.draw(u) for u in levels] == pytest.approx(np.round(law.ppf(levels) * 4) / 4)


def test_hyperband_bands_and_rule():
    by_least = Hyperband.parse({"type": "hyperband", "min_iter": 3})
    assert by_least.bands[:3] == (3, 9, 27)
    lenient = Hyperband.parse({"type": "hyperband", "max_iter": 27, "s": 2, "strict": False})
    assert lenient.bands == (3, 9)
    assert [by_least.stops([0, cost], [1, 2, 3, 4, 5, 6]) for cost in (3, 4)] == [False, True]
    assert not lenient.stops([0, 4], [1, 2, 3, 4, 5, 6])


def test_the_built_in_sweeps():
    sizes = {name: len(plan(name).jobs) for name in yaml_file.built_in()}
    assert (sizes["cvae"], sizes["cgan"]) == (162, 54)
    assert sizes["quick"] == 27 + 9  # the cGAN is not crossed with the KL weights
    assert yaml_file.built_in()["cvae"].samefile(ROOT / "sweep.yaml")


def test_a_grid_over_q_uniform_has_the_points_of_wandb():
    stepped = {"distribution": "q_uniform", "min": 2, "max": 26, "q": 8}
    found = sweepfile.load(definition(latent_dim=stepped), {}).varied["latent_dim"]
    assert list(found.values) == np.arange(2, 26, 8).tolist()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"top": {"metric": {"name": "val_quality", "goal": "maximise"}}}, "minimises under any"),
        ({"top": {"metric": {"name": "Val-Quality", "goal": "maximize"}}}, "exactly as it is"),
        ({"method": "bayes", "kl_weight": (0, 1)}, "no metric to follow"),
        ({"method": "Grid"}, "knows 'Grid' only as 'grid'"),
        ({"method": "random", "kl_weight": {"min": "1e-3", "max": 4.0}}, "as a text"),
        ({"top": {"command": "condlab trial"}}, "An agent needs command"),
        ({"dataset": "d.npz"}, "start it in sub"),
        ({}, "means the same on W&B"),
    ],
)
def test_a_dry_run_says_what_wandb_would_do_otherwise(given, words, digits, capsys):
    Path("sub").mkdir()
    np.savez("sub/d.npz", images=digits.test.images, labels=digits.test.labels)
    assert cli.main(["sweep", sweep_file("sub/s.json", **given), "--dry-run"]) == 0
    assert words in "".join(capsys.readouterr())


def test_planning_grows_in_proportion_to_the_variants(monkeypatch):
    from condlab.ablations.spec import sweepfile
    from condlab.ablations.spec.configs import Configs
    from condlab.ablations.spec.plan import Plan

    made, job = [], Plan.job
    monkeypatch.setattr(Plan, "job", lambda *given: made.append(1) or job(*given))
    many = tuple({"name": f"v{n}", "kl_weight": n} for n in range(50))
    plan = Plan(sweepfile.load(definition(variant=many), {}), Configs(None, load=False))
    plan.check_variants_differ()
    assert len(plan.jobs) == 50 and len(made) == 100
