"""Runs that differ in their length or their sampling share one training."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY, definition, weights

from condlab.ablations import sweep, train
from condlab.ablations.cli import main
from condlab.ablations.execute.executor import Executor
from condlab.ablations.execute.options import Options
from condlab.ablations.spec.configs import Configs
from condlab.analysis import generate
from condlab.core import InputError, Study
from condlab.core.families.cvae import prior
from condlab.core.training.engine import Engine

PRIORS = ("standard", "fitted")


def test_three_lengths_under_two_priors_cost_one_training(epochs):
    table = sweep(definition(epochs=(6, 2, 4), prior=PRIORS), out="s").results
    assert epochs == [1, 2, 3, 4, 5, 6] and table["quality"].count() == 6
    for length in (2, 4, 6):
        sweep(definition(epochs=length), out=f"alone{length}")
        ((run_id, alone),) = weights(f"alone{length}").items()
        assert weights("s")[run_id] == alone and [*weights("s").values()].count(alone) == 2
        assert len(Study(Path("s")).run(run_id).training().history) == length


def test_other_sweeps_and_single_trials_go_on_from_what_is_stored(epochs):
    sweep(definition(epochs=(2, 5)), out="s")
    epochs.clear()
    train(**TINY | {"epochs": 3}, out="s")
    assert main(["trial", json.dumps(TINY | {"epochs": 6, "prior": "fitted"}), "--out", "s"]) == 0
    assert epochs == [3, 6]
    shutil.rmtree("s/trainings")  # as in a study that was pulled
    sweep(definition(epochs=(2, 5), prior=PRIORS), out="s")
    assert epochs == [3, 6] and len(weights("s")) == 6


def test_a_schedule_that_follows_the_length_is_not_shared(epochs):
    sweep(definition(epochs=(2, 3), kl_cycles=1, prior=PRIORS), out="s")
    assert sorted(epochs) == [1, 1, 2, 2, 3]


def test_a_training_diverges_once(epochs):
    table = sweep(definition(epochs=(2, 3), learning_rate=1e30, prior=PRIORS), out="s").results
    assert epochs == [1] and list(table["status"]) == ["diverged"] * 4


def test_a_damaged_snapshot_is_trained_again(epochs):
    sweep(definition(epochs=(1, 2)), out="s")
    next(Path("s").glob("trainings/*/epoch-2.*")).write_bytes(b"?")
    sweep(definition(epochs=3), out="s")
    assert epochs == [1, 2, 2, 3]


def test_hyperband_and_shards_train_nothing_twice(epochs):
    top = {"metric": {"name": "val_recon"}, "early_terminate": {"type": "hyperband", "min_iter": 1}}
    sweep(definition(top=top, epochs=4, prior=PRIORS), out="s")
    assert epochs == [1, 2, 3, 4]
    for part in "12":
        sweep(definition(seed=(0, 1), prior=PRIORS), out=part, shard=f"{part}/2")
    assert epochs[4:] == [1, 2, 1, 2]


def test_a_fitted_prior_mends_the_samples_of_a_leaking_model_but_not_the_leak(tasks):
    given = {"dataset": "digits", "kl_weight": 0, "epochs": 40}
    standard, fitted = (train(**given, prior=name) for name in PRIORS)
    before, after = standard.measurements(), fitted.measurements()
    assert before.metrics["quality"] < 0.15 and after.metrics["quality"] > 0.6
    assert [f.name for f in after.findings] == ["label_leakage"]
    assert after.metrics["swap_accuracy"] == before.metrics["swap_accuracy"]
    assert "the prior misses" in " ".join(before.sentences())
    assert "the prior misses" not in " ".join(after.sentences())
    assert np.array_equal(generate(standard, 7, prior="Fitted"), generate(fitted, 7))
    assert np.array_equal(generate(fitted, 7, prior="standard"), generate(standard, 7))
    with pytest.raises(InputError, match="no choice of prior"):
        generate(train(**TINY, model="cgan"), prior="fitted")


def test_a_blurred_decoder_is_not_blamed_on_its_prior(tasks):
    (finding,) = train(dataset="digits", kl_weight=0.75).measurements().findings
    assert "the decoder is poor too" in finding.evidence and "prior" not in finding.change


def test_the_fitted_prior_recovers_known_mixtures():
    """Two modes for each combination of two attributes, and a class of one image."""
    torch.manual_seed(0)
    labels = np.stack([np.arange(4001) % 2, np.arange(4001) // 2 % 2], 1)
    labels[-1] = 2, 0
    modes = torch.where(torch.rand(4001) < 0.25, -5.0, 5.0)
    z = torch.stack([modes, 10 * torch.tensor(labels @ [1.0, 2.0]).float()], 1) + torch.randn(
        4001, 2
    )
    fitted = prior.fit(labels, [3, 2], lambda rows: z[rows])
    drawn = prior.draw(fitted, torch.randn(4000, 3), torch.tensor([[0.0, 1, 0, 0, 1]] * 4000))
    assert (drawn[:, 1].mean(), drawn[:, 1].std()) == pytest.approx((30, 1), abs=0.15)
    assert (drawn[:, 0] < 0).float().mean() == pytest.approx(0.25, abs=0.04)
    assert (drawn[:, 0].abs() < 1.5).float().mean() < 0.01
    alone = prior.draw(fitted, torch.randn(1, 3), torch.tensor([[0.0, 0, 1, 0, 1]]))
    assert torch.allclose(alone, z[-1], atol=0.01)


def test_a_short_run_leaves_the_checkpoint_of_a_longer_one(epochs, monkeypatch):
    def interrupt(history):
        if len(history) == 6:
            raise KeyboardInterrupt

    monkeypatch.setattr(Engine, "checkpoint_seconds", 0)
    with Executor(Study(Path("s")), Options()) as executor, pytest.raises(KeyboardInterrupt):
        executor.finish(*Configs(None)(TINY | {"epochs": 7}), interrupt)
    sweep(definition(epochs=(3, 7)), out="s")
    assert epochs[6:] == [1, 2, 3, 6, 7]


def test_a_users_conditioning_shares_no_lengths(digits):
    Path("own.py").write_text("from condlab.core import Conditioning\nclass X(Conditioning): ...")
    short, long = (
        Configs(None)(TINY | {"conditioning": "own.py:X", "epochs": n})[0] for n in (2, 4)
    )
    assert short.training_id != long.training_id == long.changed(prior="fitted").training_id


def test_new_weights_get_a_new_fitted_prior(tasks):
    run = Study(sweep(definition(prior="fitted")).study).runs()[0]
    right = run.sampler.read_bytes()
    run.sampler.write_bytes(b"of other weights")
    run.weights.unlink()
    assert not sweep(definition(prior="fitted")).failed and run.sampler.read_bytes() == right


def test_runs_that_share_a_training_store_its_weights_once(tasks):
    grid = definition(prior=("standard", "fitted"), samples=(10, 20), seed=(0, 1))
    runs = Study(sweep(grid, out="s").study).runs()
    assert len(runs) == 8 and len({run.weights.stat().st_ino for run in runs}) == 2
    whole = weights("s")
    shutil.rmtree("s/trainings")
    shutil.rmtree(runs[0].path)
    assert all(run.is_whole() for run in runs[1:])
    sweep(grid, out="s")
    assert weights("s") == whole


def test_weights_are_copied_where_the_file_system_has_no_links(tasks, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    sweep(definition(prior=("standard", "fitted")), out="s")
    first, second = weights("s").values()
    assert first == second
