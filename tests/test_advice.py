"""The advice that comes with a finding, and the command that follows it."""

import shlex
from pathlib import Path

import pytest
from helpers import TINY

from condlab.ablations import train
from condlab.ablations.cli import main
from condlab.analysis.compare.entries import Entry
from condlab.analysis.measure.findings import NAMES
from condlab.core.models.family import parse_settings

FULL_SIZE = {"epochs": 50, "hidden": [256, 256], "latent_dim": 16}


def findings(**settings):
    return {f.name: f for f in train(**settings).measurements().findings}


@pytest.mark.parametrize("model", ["cvae", "cgan"])
def test_an_exploding_loss_is_named_and_its_advice_runs(tasks, capsys, model):
    assert main(f"train --dataset digits --epochs 8 --learning-rate 1 --model {model}".split()) == 0
    said = capsys.readouterr().out
    assert "unstable_training" in said and "Try --learning-rate 0.001." in said
    assert main(shlex.split(said.partition("Next: condlab")[2].splitlines()[0])) == 0
    assert "unstable_training" not in capsys.readouterr().out


@pytest.mark.parametrize("model", ["cvae", "cgan"])
@pytest.mark.parametrize("more", [{}, {"kl_weight": 0}, {"latent_dim": 2, "conditioning": "none"}])
def test_advice_changes_only_settings_that_the_model_has(digits, model, more):
    settings = parse_settings({"model": model} | more)
    for symptom in (*NAMES, "too_alike", "unlike_real"):
        change = settings.remedy(symptom, digits.info)
        assert change and all(settings.resolved()[name] != value for name, value in change.items())


@pytest.mark.parametrize("weight", [0, 0.05, 0.2, 16])
def test_following_the_advice_ends_in_a_usable_model(tasks, weight):
    settings = {"dataset": "digits", "epochs": 15, "kl_weight": weight}
    for _ in range(4):
        if not (found := findings(**settings)):
            return
        settings |= next(iter(found.values())).change
    pytest.fail(f"it led to {settings}")


def test_the_next_command_finds_a_users_conditioning(tasks):
    Path("mine").mkdir()
    Path("mine/own.py").write_text(
        "from condlab.core import Conditioning\nclass X(Conditioning): ..."
    )
    run = train(**TINY, conditioning="mine/own.py:X")
    assert main(shlex.split(Entry.read(run).next_command)[1:]) == 0
    assert len(run.study.runs()) == 2
