"""A user's family gets checkpoints, sampling settings and the fast paths."""

import shutil
from pathlib import Path

import pytest
from helpers import ROOT, definition, weights

from condlab.ablations import sweep
from condlab.ablations.spec.configs import Configs
from condlab.analysis import diagnose, load
from condlab.core.models.vocabulary import Vocabulary
from condlab.core.training.graph_check import replayable
from condlab.reports import write_report

SMALL = {"dataset": "digits", "width": 64, "depth": 2, "steps": 6, "learning_rate": 0.005}
TWEAKED = """
import itertools, random, threading, types
from condlab.core.families.cvae import CVAE
from condlab.core.families.cvae.model import CVAEModel

COUNTER, LOCK = itertools.count(), threading.Lock()

class Mine(CVAE):
    pull: float = 1.0

class MineModel(CVAEModel):
    settings: Mine
    steps = 0

    def __init__(self, *given):
        super().__init__(*given)
        self.helper = types.SimpleNamespace(steps=0, owner=self)

    def monitor(self, x, label, *, held_out):
        return {watched}

    def losses(self, x, label, epoch):
        {line}
        for loss, figures in super().losses(x * factor, label, epoch):
            yield loss, figures
"""
LINES = {
    "factor = self.settings.pull": True,
    "self.steps += 1; factor = 1 if self.steps < 30 else 0.5": False,
    "factor = random.random()": False,
    "factor = 1 if x.mean().item() > 0.3 else 0.5": False,
    "self.helper.steps += 1; factor = 1 if self.helper.steps < 30 else 0.5": False,
    "factor = 1 if epoch.tolist() < 3 else 0.5": False,
}
# These change what is reported, or only what happens after the few steps that are compared.
UNSEEN = [
    ("factor = 1 if next(COUNTER) < 900 else 0.5", "{}"),
    ("MineModel.steps += 1; factor = 1 if self.steps < 900 else 0.5", "{}"),
    ("factor = 1 if epoch.numpy() < 9 else 0.5", "{}"),
    ("factor = 1 / (1 + len(epoch[epoch > 9]))", "{}"),
    ("factor = 1", "{'size': x.new_tensor(next(self.parameters()).detach().numpy().std())}"),
    ("factor = 1 if random.random() < 0.9999 else 0.5", "{}"),
    ("factor = x.new_tensor([1.0, (epoch - 9).clamp(0, 1)]).sum()", "{}"),
    ("factor = 1", "{'luck': x.new_tensor(random.random())}"),
    ("factor = 1", "{'ink': x.new_tensor(x.mean().item())} if held_out else {}"),
]


def family(line, watched="{}"):
    Path("mine.py").write_text(TWEAKED.format(line=line, watched=watched))
    given = {"model": "mine.py:Mine", "dataset": "digits", "hidden": 8}
    (config,) = Configs(None, Vocabulary(["mine.py:Mine"]))(given)
    return config


def test_guidance_trades_variety_for_label_accuracy_from_one_training(epochs):
    result = sweep(ROOT / "examples/flow.yaml", pins=SMALL | {"epochs": 60, "seed": 0}, out="s")
    table = result.results.sort_values("guidance")
    assert epochs[6:] == list(range(1, 61)) and len(table) == 4  # six check the replay
    accuracy, variety = table["label_accuracy"].tolist(), table["variety"].tolist()
    assert accuracy[0] + 0.1 < accuracy[1] <= accuracy[2] and variety[0] > variety[1] > variety[2]
    model = load("best", study="s")
    assert replayable(model.config, model.data)
    assert diagnose(model).metrics == model.run.measurements().metrics


def test_one_sweep_compares_several_families(tasks):
    for name in ("flow.py", "cvae.py"):
        shutil.copy(ROOT / "examples" / name, name)
    models = "cvae", "flow.py:Flow", "cvae.py:fit"
    table = sweep(definition(model=models, width=8, steps=(1, 2), beta=2), out="s").results
    assert sorted(table["model"]) == ["cvae", "cvae.py:fit", "flow.py:Flow", "flow.py:Flow"]
    assert set(table["status"]) == {"complete"}
    assert "against Flow on digits" in write_report("s", workers=1).read_text()


@pytest.mark.parametrize("line", LINES)
def test_state_in_python_is_neither_replayed_nor_lost_at_a_checkpoint(tasks, digits, line):
    assert replayable(family(line), digits) == LINES[line]
    for out, lengths in (("straight", (4,)), ("resumed", (2, 4))):
        for length in lengths:
            assert not sweep(definition(model="mine.py:Mine", epochs=length), out=out).failed
    assert weights("straight").items() < weights("resumed").items()


@pytest.mark.parametrize("line, watched", UNSEEN)
def test_a_step_that_a_replay_would_freeze_is_not_replayed(digits, line, watched):
    assert not replayable(family(line, watched), digits)


def test_no_run_inherits_a_global_from_another(tasks):
    family("factor = min(1, next(COUNTER) / 40)")
    for out, seeds in (("alone", 1), ("second", (0, 1))):
        assert not sweep(definition(model="mine.py:Mine", seed=seeds), out=out).failed
    assert weights("alone").items() < weights("second").items()


def test_a_model_that_would_be_measured_without_its_state_is_refused(tasks):
    family("self.helper.steps += 1; factor = 1")
    with Path("mine.py").open("a") as file:
        file.write("    def generate(self, z, label):\n")
        file.write("        return super().generate(z, label) / (1 + self.helper.steps)\n")
    (run,) = sweep(definition(model="mine.py:Mine")).results.itertuples()
    assert run.status == "failed" and "register_buffer" in run.note


def test_a_family_that_reads_its_length_shares_no_lengths(epochs):
    family("factor = 1 - epoch / self.settings.epochs")
    sweep(definition(model="mine.py:Mine", epochs=(2, 3)))
    assert epochs.count(3) == 4 + 1  # four check the replay
    assert len(list(Path("studies/digits/trainings").iterdir())) == 2
