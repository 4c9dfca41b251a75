"""Each rule against evidence for it and evidence against it."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from helpers import definition
from planted import Planted

from condlab.ablations import check_claims, sweep
from condlab.ablations.claims.catalogue import CLAIMS
from condlab.ablations.claims.rules import verdict, why
from condlab.ablations.claims.weight_experiments import WeightExperiments
from condlab.analysis.measure.model_under_test import ModelUnderTest
from condlab.core import Study
from condlab.reports.study_report import write_report

FID = dict(zip("1072364589", range(1, 11), strict=True))  # 1, 0 and 7 best; 4, 5, 8 and 9 worst
GOOD = {"label_accuracy": 0.9, "quality": 0.8, "parameters": 100}
# A world in which every claim is true.
WORLD = {
    "CVAE": GOOD
    | {"label_accuracy": 0.85, "kl": 16, "swap_accuracy": 0.9, "distinct": 0.9, "variety": 0.9}
    | {"recon": 80, "probe_z": 0.3, "mode_noise": 0.1}
    | {f"style_{trait}": 0.8 for trait in ("thickness", "slant", "position")}
    | {f"class_fid@{digit}": value for digit, value in FID.items()}
    | {f"label_accuracy@{digit}": 1 - value / 100 for digit, value in FID.items()},
    "KL weight 64": {"kl": 0, "from_mean": 0.05},
    "KL weight 0": {"swap_accuracy": 0.01, "probe_z": 0.95, "distinct": 0.2},
    "KL weight 0.1": {"swap_accuracy": 0.1, "probe_z": 0.9, "distinct": 0.3},
    "latent 64": {"active_units": 2, "kl": 2, "quality": 0.2},
    "latent 2": {"quality": 0.4, "variety": 0.6, "recon": 120},
    "plain VAE": {
        "label_accuracy": 0.1,
        "own_centres": 0.9,
        "borrowed_centres": 0.1,
        "probe_z": 0.95,
    },
    "blind encoder": {"probe_z": 0.9},
    "cGAN": GOOD,
    "plain GAN": {"label_accuracy": 0.1},
    "blind discriminator": {"label_accuracy": 0.1},
    "FiLM": {"label_accuracy": 0.95, "quality": 0.9, "parameters": 200},
    "scaled concat": GOOD,
    "embedding": GOOD,
    "cross-attention": GOOD,
    "pairs, 50-wide embedding": GOOD | {"parameters": 50},
    "pairs, 10-wide embedding": GOOD | {"parameters": 40},
    "pairs, scaled concat": GOOD,
    "dropout 0.2": {"mode_noise": 0.1},
    "batch norm": {"mode_noise": 0.1},
    "mistake": {"dim0_equal": 1, "dim0_default": 1, "scalar_column": 1, "scalar_flat": 1},
}
# For each deciding rule, in order: an arm, and values that speak against the rule.
CONTRARY = {
    "posterior-collapse": [
        ("KL weight 64", {"kl": 9}),
        ("KL weight 64", {"from_mean": 0.9}),
        ("CVAE", {"kl": 0.1}),
    ],
    "label-leakage": [
        ("KL weight 0", {"swap_accuracy": 0.85}),
        ("KL weight 0", {"probe_z": 0.2}),
        ("KL weight 0.1", {"swap_accuracy": 0.9}),
        ("KL weight 0.1", {"probe_z": 0.2}),
        ("CVAE", {"swap_accuracy": -0.1}),
    ],
    "fixed-z-test": [("KL weight 0", {"distinct": 0.9}), ("KL weight 0.1", {"distinct": 0.9})],
    "large-latent": [("latent 64", {"active_units": 60}), ("latent 64", {"kl": 16})],
    "tiny-latent": [
        ("latent 2", {"quality": 0.9}),
        ("latent 2", {"variety": 1}),
        ("latent 2", {"recon": 70}),
    ],
    "takes-requests": [
        ("CVAE", {"label_accuracy": 0.2}),
        ("cGAN", {"label_accuracy": 0.2}),
        ("plain VAE", {"label_accuracy": 0.8}),
        ("plain GAN", {"label_accuracy": 0.8}),
    ],
    "centroids": [("plain VAE", {"own_centres": 0.1}), ("plain VAE", {"borrowed_centres": 0.9})],
    "shared-style": [
        ("CVAE", {f"style_{trait}": 0}) for trait in ("thickness", "slant", "position")
    ],
    "latent-overlap": [
        ("CVAE", {"probe_z": 0.95}),
        ("plain VAE", {"probe_z": 0.53}),
        ("CVAE", {"probe_z": 0.7}),
        ("blind encoder", {"probe_z": 0.35}),
    ],
    "digit-difficulty": [
        ("CVAE", {"class_fid@1": 99}),
        ("CVAE", {"label_accuracy@1": 0.1}),
        ("CVAE", {"class_fid@7": 5.5, "class_fid@0": 5.6}),
        ("CVAE", {"class_fid@2": 20, "class_fid@3": 20}),
    ],
    "film-power": [
        ("FiLM", {"label_accuracy": 0.5}),
        ("scaled concat", {"label_accuracy": 0.99}),
        ("scaled concat", {"quality": 0.99}),
        ("FiLM", {"parameters": 90}),
    ],
    "embedding-scales": [
        (f"pairs, {width}-wide embedding", v)
        for width in (50, 10)
        for v in ({"label_accuracy": 0.5}, {"quality": 0.5}, {"parameters": 150})
    ],
    "discriminator-label": [
        ("blind discriminator", {"label_accuracy": value}) for value in (0.9, 0.5)
    ],
    "concat-dim0": [("mistake", {"dim0_equal": 0}), ("mistake", {"dim0_default": 0})],
    "scalar-label": [("mistake", {"scalar_column": 0}), ("mistake", {"scalar_flat": 0})],
    "eval-mode": [(arm, {"mode_noise": 0}) for arm in ("dropout 0.2", "batch norm", "CVAE")],
}


def checks(claim, changed_arm=None, changes=None, spread=(-0.001, 0, 0, 0, 0.001)):
    def evidence(arm, name):
        assert arm in (*CLAIMS[claim].arms, "mistake")
        if name.startswith(("judge_accuracy", "real_", "chance")):
            return pd.Series([0.1 if name == "chance" else 1.0] * len(spread))
        value = (WORLD[arm] | (changes if arm == changed_arm else {}))[name]
        return pd.Series([value + len(arm) / 10 * step for step in spread])

    return [rule.check(evidence) for rule in CLAIMS[claim].rules]


@pytest.mark.parametrize("claim", CLAIMS)
def test_contrary_evidence_turns_every_rule(claim):
    assert verdict(checks(claim)) == "reproduced"
    deciding = [rule for rule in CLAIMS[claim].rules if rule.side != "shown"]
    assert len(deciding) == len(CONTRARY[claim])
    for index, contrary in enumerate(CONTRARY[claim]):
        found = checks(claim, *contrary)
        assert found[index].result == "fails"
        assert verdict(found) == ("partly" if index else "not_reproduced")


@pytest.mark.parametrize(
    ("claim", "arm", "quality", "words"),
    [
        ("film-power", "FiLM", 0.81, "not true that FiLM's quality is over 0.03 above"),
        (
            "tiny-latent",
            "latent 2",
            0.79,
            "lowers the samples' quality by over 0.03, and it is not",
        ),
    ],
)
def test_a_real_gap_inside_the_margin_is_not_denied(claim, arm, quality, words):
    assert words in why(CLAIMS[claim], checks(claim, arm, {"quality": quality}))


@pytest.mark.parametrize("spread", [(-9, 0, 9), (0,), ()])
def test_noise_one_seed_and_no_runs_are_inconclusive(spread):
    assert verdict(checks("tiny-latent", spread=spread)) == "inconclusive"


def test_all_claims_run_and_one_alone_keeps_the_others(tasks):
    pins = {"epochs": 3, "hidden": [32], "repeats": 2}
    result = check_claims(dataset="digits", pins=pins, out="s")
    assert len(result.verdicts) == 16 and len(tasks) == 20 * 2 and not result.failed
    assert (result.verdicts["concat-dim0"], result.verdicts["scalar-label"]) == (
        "partly",
        "reproduced",
    )
    check_claims("eval-mode", dataset="digits", pins=pins, out="s")
    stored = {item["id"]: item for item in json.loads(Path("s/claims.json").read_text())}
    assert (
        len(tasks) == 40
        and {key: item["verdict"] for key, item in stored.items()} == result.verdicts
    )
    shifts = [check["mean"] for check in stored["eval-mode"]["checks"]]
    assert shifts[0] > 0 and shifts[1] > 0 and shifts[2] == 0
    for claim in CLAIMS.values():  # three epochs leave every control broken
        assert not claim.arms or result.verdicts[claim.id] == "inconclusive"
    assert (
        "The control, cGAN, does not work in 2 of 2"
        in result.broken_controls["discriminator-label"]
    )
    page = Path("s/claims.md").read_text()
    assert page.count("![") == 16 and "This setting differs" in page
    assert "five" not in page and page.count("**Inconclusive.** The control") == 14
    assert (
        "| KL weight 64 |  | model=cvae, dataset=digits, epochs=3," in page
        and "| CVAE | control |" in page
    )
    assert "in claims.html" in write_report("s").read_text()
    assert page.count("shapes cannot be multiplied") == 2
    assert re.search(r"\| CVAE \| control \|.*\| posterior collapse 2/2", page)
    assert "condlab claims centroids --set epochs=3" in page


def test_the_experiments_on_planted_models(tasks, digits, monkeypatch):
    (run,), planted = Study(sweep(definition(model="cgan")).study).runs(), Planted(digits)

    def trained(latent_dim, decode, encode=None):
        monkeypatch.setattr(
            ModelUnderTest, "of", lambda *_: ModelUnderTest(digits.info, latent_dim, decode, encode)
        )
        return WeightExperiments(run, digits)

    means, deaf, healthy = (
        trained(**planted.models()[name]) for name in ("class means", "deaf", "healthy")
    )
    assert (means.distinct(), deaf.distinct()) == pytest.approx((1, 0.1))
    assert means.from_mean() < 0.1 and 0.7 < healthy.from_mean() < 1.1

    def coded(shift):  # a plain VAE that gives each class an axis of its own
        def encode(x, y):
            return torch.eye(10)[(y + shift) % 10], torch.zeros(len(y), 10)

        return trained(10, lambda z, y: planted.means[(z.argmax(1) - shift) % 10], encode)

    first = coded(0)
    assert first.own_centres() == 1
    for shift, expected in ((0, 1), (3, 0)):
        first.other = coded(shift)
        assert first.borrowed_centres() == expected


def test_a_verdict_needs_a_control_that_works(tasks):
    def decide(**pins):
        pins |= {"repeats": 3, "hidden": [64]}
        return check_claims("posterior-collapse", dataset="digits", pins=pins, out="s")

    assert all(
        set(c.controls) <= set(c.arms) and (c.controls or not c.arms) for c in CLAIMS.values()
    )
    untrained, sound = (
        decide(epochs=1, learning_rate=1e-9),
        decide(epochs=60, kl_weight=0.3, learning_rate=0.005),
    )
    assert untrained.verdicts == {"posterior-collapse": "inconclusive"}
    assert "posterior collapse" in untrained.broken_controls["posterior-collapse"]
    assert sound.verdicts == {"posterior-collapse": "reproduced"}
    page = Path("s/claims.md").read_text()
    assert "**Reproduced.** The runs show that z goes unused at KL weight 64" in page
    assert not sound.broken_controls


@pytest.mark.parametrize("claim", CLAIMS.values(), ids=CLAIMS)
def test_every_verdict_has_its_sentence(claim):
    def said(*results):
        padded = [*results, *["holds"] * len(claim.rules)][: len(claim.rules)]
        return why(claim, [SimpleNamespace(result=result) for result in padded])

    assert all(rule.that for rule in claim.rules if rule.side != "shown")
    first, second, *_ = (rule.that for rule in claim.rules)
    assert "but" not in said() and first in said() and second in said()
    assert said("holds", "fails").endswith(f"but it is not true that {second}.")
    assert f"leave open whether {first}" in said("unclear") and "it is not." in said("fails")
    assert f"not true that {second}" in said("unclear", "fails")
