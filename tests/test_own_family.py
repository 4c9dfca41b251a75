"""A user's family gets checkpoints, sampling settings and the fast paths."""

import shutil
from pathlib import Path

import pytest
from helpers import ROOT, TINY, definition, trials, weights

from condlab.ablations import sweep, train
from condlab.analysis import diagnose, load
from condlab.core import InputError
from condlab.core.training.recorded_epoch import RecordedEpoch
from condlab.reports import write_report

SMALL = {"dataset": "digits", "width": 64, "depth": 2, "steps": 6, "learning_rate": 0.005}
TWEAKED = """
import itertools, random, threading, types
from condlab.core.families.cvae import CVAE
from condlab.core.families.cvae.model import CVAEModel

COUNTER, LOCK = itertools.count(), threading.Lock()

class Mine(CVAE):
    pull: float = 1.0
    {declared}

class MineModel(CVAEModel):
    settings: Mine
    steps = 0

    def __init__(self, *given):
        super().__init__(*given)
        self.helper = types.SimpleNamespace(steps=0, owner=self)

    def losses(self, x, label, epoch):
        {line}
        for loss, figures in super().losses(x * factor, label, epoch):
            yield loss, figures
"""
# Each would be frozen by a replay, or lost at a checkpoint. None has to be declared.
LINES = [
    "self.steps += 1; factor = 1 if self.steps < 30 else 0.5",
    "factor = random.random()",
    "factor = 1 if x.mean().item() > 0.3 else 0.5",
    "self.helper.steps += 1; factor = 1 if self.helper.steps < 30 else 0.5",
    "factor = 1 if epoch.tolist() < 3 else 0.5",
    "factor = 1 if next(COUNTER) < 30 else 0.5",
    "factor = 1 - epoch / self.settings.model_dump()['epochs']",
]
ALL = "replayable = resumable = shares_lengths = True"


def family(line, declared=""):
    Path("mine.py").write_text(TWEAKED.format(line=line, declared=declared))


@pytest.fixture
def recordings(monkeypatch):
    made, run = [], RecordedEpoch.run
    monkeypatch.setattr(RecordedEpoch, "run", lambda *given: made.append(run(*given)))
    return made


def test_guidance_trades_variety_for_label_accuracy_from_one_training(epochs, recordings):
    result = sweep(ROOT / "examples/flow.yaml", pins=SMALL | {"epochs": 60, "seed": 0}, out="s")
    table = result.results.sort_values("guidance")
    assert epochs == list(range(1, 61)) and len(table) == 5 and recordings
    accuracy, variety = table["label_accuracy"].tolist(), table["variety"].tolist()
    assert accuracy[0] + 0.1 < accuracy[1] <= accuracy[2] and variety[0] > variety[1] > variety[2]
    model = load("best", study="s")
    assert diagnose(model).metrics == model.run.measurements().metrics


def test_the_flow_example_learns_with_its_unet(tasks):
    given = {"architecture": "unet", "channels": 8, "steps": 6, "samples": 20, "epochs": 30}
    run = train(
        model=f"{ROOT}/examples/flow.py:Flow", dataset="digits", learning_rate=0.005, **given
    )
    assert run.measurements().metrics["label_accuracy"] > 0.4  # chance is 0.1


def test_one_sweep_compares_several_families(tasks):
    for name in ("flow.py", "cvae.py"):
        shutil.copy(ROOT / "examples" / name, name)
    models = "cvae", "flow.py:Flow", "cvae.py:fit"
    table = sweep(definition(model=models, width=8, steps=(1, 2), beta=2), out="s").results
    assert sorted(table["model"]) == ["cvae", "cvae.py:fit", "flow.py:Flow", "flow.py:Flow"]
    assert set(table["status"]) == {"complete"}
    assert "against Flow on digits" in write_report("s").read_text()


@pytest.mark.parametrize("line", LINES)
def test_a_family_that_declares_nothing_is_neither_replayed_nor_resumed(epochs, recordings, line):
    family(line)
    for out, sweeps in (("straight", [8]), ("later", [2, 8]), ("together", [(2, 8)])):
        for lengths in sweeps:
            assert not sweep(definition(model="mine.py:Mine", epochs=lengths), out=out).failed
    assert weights("straight").items() < weights("later").items() == weights("together").items()
    assert len(epochs) == 8 + 10 + 10 and not recordings


def test_declarations_save_time_and_change_no_weight(epochs, recordings):
    for out, declared in (("plain", ""), ("fast", ALL)):
        family("factor = self.settings.pull", declared)
        sweep(definition(model="mine.py:Mine", epochs=(8, 10)), out=out)
    assert len(epochs) == 18 + 10 and recordings
    assert sorted(weights("plain").values()) == sorted(weights("fast").values())


@pytest.mark.parametrize(
    "line",
    [
        "factor = 1 if x.mean().item() > 0.3 else 0.5",
        "factor = 1 if epoch.tolist() < 3 else 0.5",
        "factor = 1 if epoch.numpy() < 9 else 0.5",
        "factor = 1 / (1 + len(epoch[epoch > 9]))",
        "factor = x.new_tensor([1.0, (epoch - 9).clamp(0, 1)]).sum()",
    ],
)
def test_a_step_that_reads_a_value_is_refused_if_it_is_declared_replayable(tasks, line):
    family(line, ALL)
    (run,) = sweep(definition(model="mine.py:Mine", epochs=8)).results.itertuples()
    assert run.status == "failed" and "do not declare it replayable" in run.note


def test_hyperband_trains_no_epoch_twice_for_a_family_that_cannot_be_resumed(epochs):
    family("factor = 1")
    top = {"metric": {"name": "val_recon"}, "early_terminate": {"type": "hyperband", "min_iter": 1}}
    given = definition(top=top, model="mine.py:Mine", epochs=5, learning_rate=(0.01, 1e-6))
    sweep(given, out="s")
    assert [trial.status for trial in trials("s")] == ["complete", "pruned"]
    assert epochs == [1, 2, 3, 4, 5, 1]
    sweep(definition(model="mine.py:Mine", epochs=5, learning_rate=0.01), out="alone")
    assert weights("s") == weights("alone")


def test_no_run_inherits_a_global_from_another(tasks):
    family("factor = min(1, next(COUNTER) / 40)")
    for out, seeds in (("alone", 1), ("second", (0, 1))):
        assert not sweep(definition(model="mine.py:Mine", seed=seeds), out=out).failed
    assert weights("alone").items() < weights("second").items()


@pytest.mark.parametrize("state", ["self.helper.steps", "MineModel.steps"])
@pytest.mark.parametrize("method", ["generate", "encode"])
def test_a_model_that_would_be_measured_without_its_state_is_refused(tasks, state, method):
    family(f"{state} += 1; factor = 1", "resumable = True")
    late = {
        "generate": f"super().generate(x, label) / (1 + ({state} > 20))",
        "encode": f"[part + ({state} > 20) for part in super().encode(x, label)]",
    }
    with Path("mine.py").open("a") as file:
        file.write(f"    def {method}(self, x, label):\n        return {late[method]}\n")
    (run,) = sweep(definition(model="mine.py:Mine"), out="s").results.itertuples()
    assert run.status == "failed" and "register_buffer" in run.note and weights("s")
    with pytest.raises(InputError, match="register_buffer"):
        load(run.run_id, study="s")


def test_a_conditioning_is_loaded_and_proven_as_a_family_is(tasks):
    gate = """
import torch, speed
from condlab.core import Conditioning
class Gate(Conditioning):
    def __init__(self, classes, widths, settings):
        super().__init__(classes, widths, settings)
        self.tables = torch.nn.ParameterList(torch.randn(classes, width) for width in widths)
        {start}
    def modulate(self, layer, hidden, label):
        self.steps += self.training
        return hidden + min(1, self.steps / speed.STEPS) * (label @ self.tables[layer])
"""
    Path("speed.py").write_text("STEPS = 20")
    buffer = "self.register_buffer('steps', torch.zeros(()))"
    for start, status in (("self.steps = 0", "failed"), (buffer, "complete")):
        Path("gate.py").write_text(gate.format(start=start))
        assert train(**TINY, conditioning="gate.py:Gate").outcome().status == status
    first = train(**TINY, conditioning="gate.py:Gate")
    Path("speed.py").write_text("STEPS = 30")
    assert train(**TINY, conditioning="gate.py:Gate") != first
    assert "class Gate" not in (first.path / "config.json").read_text()
