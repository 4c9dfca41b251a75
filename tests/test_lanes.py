"""The GPU's path on the CPU: real processes and lanes, with a stand-in for the CUDA calls."""

import json
import os
import signal
from collections import Counter
from pathlib import Path

import psutil
import pytest
import torch
from helpers import ROOT, SETTINGS_OF_EVERY_KIND, TINY, sweep_file, trials, wait_for, weights
from test_faults import gone, start

from condlab.ablations.execute import devices
from condlab.ablations.execute.executor import Executor
from condlab.ablations.execute.options import Options
from condlab.ablations.spec.configs import Configs
from condlab.core import Study, Trainer
from condlab.core.data.info import DataInfo
from condlab.core.errors import InputError
from condlab.core.models.building import build_model
from condlab.core.models.family import families, parse_settings
from condlab.core.store.config import Config
from condlab.core.training import checkpoints
from condlab.core.training.engine import Engine

NOISY = {"model": "cgan", "epochs": 12, "dropout": 0.2, "batch_size": 256}
CUDA = ("--device", "cuda", "--workers", "1")


@pytest.fixture
def cards(monkeypatch):
    before = os.environ.get("PYTHONPATH", "")
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join(filter(None, [str(ROOT / "tests/stand_in"), before]))
    )
    return lambda **asked: monkeypatch.setenv("FAKE_CUDA", json.dumps(asked))


@pytest.fixture
def on_lanes(cards, monkeypatch, capfd):
    """Runs a sweep here, with real workers and no report. Returns what it said."""
    monkeypatch.setattr(
        "condlab.ablations.api.sweeping.write_report", lambda study, **_: study.path
    )

    def run(out, device="cuda", expect=0, **given):
        from condlab.ablations.cli import main

        words = ["sweep", sweep_file(**given), "--out", out, "--workers", "1", "--device", device]
        assert main(words) == expect
        return capfd.readouterr().err

    return run


def logged(word):
    lines = [line.split() for line in Path("cuda.log").read_text().splitlines()]
    return [(int(pid), int(card)) for pid, what, card in lines if what == word]


def test_weights_depend_on_neither_neighbours_nor_cards_nor_graphs(cards, on_lanes):
    given = NOISY | {"seed": tuple(range(6))}
    cards(cards=3, too_new=[0])
    said = on_lanes("crowded", **given)
    assert said.count("GPU 0 is passed over: CUDA error: no kernel image") == 1
    assert "2 GPU(s), up to 8 runs" in said
    assert sorted(Counter(logged("lane")).values()) == [3, 3]
    assert {card for _, card in logged("capture")} == {1, 2}

    cards(memory=500_000_000, fault="capture")
    said = on_lanes("alone", **given)
    assert "up to 1 runs" in said and said.count("in the plain loop") == 1
    assert len(weights("alone")) == 6 and weights("alone") == weights("crowded")


def test_graphs_that_give_other_weights_are_not_trusted(cards, on_lanes):
    for out, fault in (("wrong", "wrong"), ("right", None)):
        cards(fault=fault)
        assert ("other weights than plain ones" in on_lanes(out, **NOISY)) == bool(fault)
    assert weights("wrong") == weights("right") != {}


def test_running_out_of_memory_means_fewer_lanes_and_no_failed_run(cards, on_lanes):
    cards(fault="memory", fit=2)
    assert "ran out of memory, and goes on with 2" in on_lanes("s", **NOISY, seed=(0, 1, 2, 3))
    assert [run.outcome().status for run in Study(Path("s")).runs()] == ["complete"] * 4


def test_auto_turns_to_the_cores_where_cuda_gives_up(cards, on_lanes, monkeypatch):
    monkeypatch.setattr(devices, "STEP_SECONDS", 1)
    cards(cards=0)
    assert "finds no 'cuda' device" in on_lanes("none", expect=2, **NOISY)
    assert "GPU" not in on_lanes("none", "auto", **NOISY)
    cards(fault="memory", fit=0)
    on_lanes("full", "auto", **NOISY)
    assert weights("full") == weights("none") != {}


def test_a_run_that_breaks_the_card_fails_alone_and_with_its_own_error(cards, on_lanes):
    Path("bad.py").write_text(
        "from condlab.core import Conditioning\n"
        "class Bad(Conditioning):\n"
        "    def join(self, label): raise RuntimeError('CUDA error: device-side assert')"
    )
    on_lanes("s", expect=1, **NOISY, conditioning=("bad.py:Bad", "concat", "film"))
    *sound, bad = sorted((run.outcome() for run in Study(Path("s")).runs()), key=lambda o: o.status)
    assert [outcome.status for outcome in sound] == ["complete"] * 2
    assert "device-side assert" in bad.reason and "in join" in bad.traceback


def test_cuda_is_refused_also_for_runs_that_were_not_foreseen(cards):
    cards(cards=0)
    with Executor(Study(Path("s").absolute()), Options(device="cuda")) as executor:
        executor.start([])
        with pytest.raises(InputError, match="finds no 'cuda' device"):
            executor.finish(*Configs(None)(TINY))


def test_a_search_with_pruning_and_repeats_uses_the_lanes(cards, on_lanes):
    top = {"run_cap": 3, "early_terminate": {"type": "hyperband", "min_iter": 2}}
    rate = {"distribution": "log_uniform_values", "min": 1e-4, "max": 0.03}
    on_lanes("s", method="bayes", top=top, repeats=2, learning_rate=rate, **NOISY | {"epochs": 4})
    assert len(logged("lane")) > 1 and all(t.bands for t in trials("s") if not t.confirms)


@pytest.mark.slow
def test_a_killed_process_and_ctrl_c_lose_nothing(cards, on_lanes):
    given = NOISY | {"epochs": (5, 60, 120), "seed": (0, 1)}
    process = start(sweep_file(**given), "--out", "s", *CUDA)
    wait_for(lambda: list(Path("s").glob("trainings/*/epoch-5.*")))
    psutil.Process(logged("opened")[0][0]).kill()
    wait_for(lambda: list(Path("s").glob("trainings/*/epoch-60.*")))
    children = psutil.Process(process.pid).children()
    process.send_signal(signal.SIGINT)
    said = process.communicate(timeout=20)[1]
    assert process.returncode == 130 and "Traceback" not in said and gone(children)
    assert said.count("gets a new process") == 1 and len(logged("opened")) == 2
    for out in ("s", "twin"):
        on_lanes(out, **given)
    assert len(weights("s")) == 6 and weights("s") == weights("twin")


def test_a_lane_goes_on_from_a_checkpoint_between_snapshots(digits, monkeypatch):
    from stand_in import fake_cuda

    from condlab.core.training import lanes

    monkeypatch.setattr(lanes, "cuda", fake_cuda)
    monkeypatch.setattr(lanes.Lane, "checkpoint_seconds", 0)
    config = Config.of(parse_settings(NOISY | {"epochs": 4}), digits.info)
    lane, seen = lanes.Lane(0), []

    def fit(folder, die_at=None):
        def on_epoch(history):
            seen.append(len(history))
            if len(history) == die_at:
                raise KeyboardInterrupt

        with torch.random.fork_rng(), lane.locked():
            trainer = Trainer(build_model(config), digits, lane, replay=True)
            checkpoints.fit(trainer, Study(Path(folder)).training(config), 4, (), on_epoch)
            return trainer.history

    with pytest.raises(KeyboardInterrupt):
        fit("a", die_at=3)
    assert fit("a") == fit("b") and seen[:5] == [1, 2, 3, 3, 4]


def read_back(digits, given):
    """Takes steps on tensors that have no values, and no other precision."""
    config = Config.of(
        parse_settings(given | {"batch_size": 39, "precision": "float32"}), digits.info
    )
    trainer = Trainer(build_model(config), digits, Engine("meta"))
    trainer.train_on(trainer.kept[:78].to("meta"), torch.zeros(2, device="meta"))
    trainer.monitor()
    return trainer.sums


@pytest.mark.parametrize(
    "given", [*SETTINGS_OF_EVERY_KIND, *({"model": m} for m in families())], ids=str
)
def test_no_step_reads_a_value_back_to_python(digits, given):
    assert len(read_back(digits, given)) > 1


def test_that_check_catches_a_step_that_does(digits, monkeypatch):
    monkeypatch.setattr(
        "condlab.core.families.cvae.model.CVAEModel.kl_weight", lambda _, e: float(e)
    )
    with pytest.raises(RuntimeError, match="meta"):
        read_back(digits, {})


def test_tiny_runs_stay_on_the_cores(digits):
    mnist = DataInfo(**digits.info.model_dump() | {"shape": (1, 28, 28), "train_size": 60_000})

    def opens(data, runs, cores, **given):
        configs = [Config.of(parse_settings(given | {"seed": s}), data) for s in range(runs)]
        return devices.worth_opening(configs, cores)

    assert not opens(digits.info, 36, 2, epochs=80, hidden=[128])
    assert not opens(mnist, 1, 16, epochs=1) and not opens(mnist, 16, 16, epochs=2)
    assert opens(mnist, 1, 16, epochs=10) and opens(mnist, 162, 16, epochs=2)


def test_runs_are_measured_on_every_card_and_on_a_core_if_that_fails(cards, on_lanes):
    cards(cards=2)
    on_lanes("s", seed=(0, 1))
    assert {card for _, card in logged("measuring")} == {0, 1}
    cards(fault="measuring")
    assert on_lanes("twin", seed=(0, 1)).count("could not measure, so a core did") == 1
    first, second = (
        [r.measurements().metrics for r in Study(Path(s)).runs()] for s in ("s", "twin")
    )
    assert str(first) == str(second)


def test_only_what_is_slow_on_the_cores_is_measured_on_a_card(digits):
    def on_card(shape, cores, **given):
        data = DataInfo(**digits.info.model_dump() | {"shape": shape})
        return devices.gains_in_measuring(Config.of(parse_settings(given), data), cores)

    assert not on_card((1, 28, 28), 16) and on_card((1, 28, 28), 2)
    assert on_card((3, 32, 32), 16) and on_card((1, 28, 28), 16, judge="dinov2")
    assert on_card((1, 28, 28), 16, architecture="conv", channels=[64, 128])
