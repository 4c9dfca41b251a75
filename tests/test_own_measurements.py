"""Samples alone, learned priors, users' metrics, saved runs, and using the winner."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY, definition

from condlab.ablations import analyze, cli, sweep, train
from condlab.analysis import diagnose, generate, load, load_results
from condlab.analysis.compare.entries import read_entries
from condlab.analysis.compare.grouping import experiments
from condlab.analysis.measure.metrics import metric
from condlab.core import InputError, Study, load_data
from condlab.reports import write_report, write_run_report

INK = "def Ink(samples, real):\n    assert samples.shape == real.shape\n    return {}\n"


def first(split, count):
    rows = np.concatenate([np.flatnonzero(split.labels[:, 0] == c)[:count] for c in range(10)])
    return split.images[rows], split.labels[rows, 0]


def test_real_images_as_samples_score_as_real_images_do_at_any_count(digits):
    for count in (12, 30):
        unseen = digits.train[digits.hold_out(0.3)[1]]
        found = diagnose(samples=first(unseen, count), dataset="digits", val_fraction=0.3)
        assert found.metrics["quality"] > 0.8 and found.findings == []
        assert set(found.per_class["samples"]) == {count} and found.metrics["sample_count"] == count
        assert "diversity 1.0" not in str(found) and "quality 1.0" not in str(found)
    assert not {"style_slant", "kl"} & found.metrics.keys() and "fixed_z" not in found.gallery


def test_a_perfect_generator_with_a_hundred_samples_a_class_on_mnist(mnist):
    found = diagnose(samples=first(mnist.train[mnist.hold_out(0.1)[1]], 100), dataset=mnist)
    assert found.metrics["quality"] > 0.9 and found.findings == []


def test_faulty_samples_are_found_and_missing_classes_named(digits):
    images, labels = first(digits.train[digits.hold_out(0.1)[0]], 40)
    for samples, expected in [
        ((images, labels), "memorisation"),
        ((images[::40].repeat(40, 0), labels), "mode_collapse"),
        ((images, (labels + 1) % 10), "labels_permuted"),
        ((images, np.arange(400) % 10), "label_ignored"),
    ]:
        assert expected in diagnose(samples=samples, dataset="digits").findings
    found = diagnose(samples=(images[:323], labels[:323]), dataset="digits")
    assert "too few images for a score: 8, 9" in str(found)
    assert "8" in write_run_report(found).read_text()
    found.save("s")
    assert write_report("s").exists()
    with pytest.raises(InputError, match="class '10'"):
        diagnose(samples=(images, labels + 1), dataset="digits")


def test_a_learned_prior_changes_nothing_once_it_is_named(tasks):
    sound = load(
        train(
            **TINY
            | {
                "epochs": 60,
                "hidden": 64,
                "latent_dim": 4,
                "kl_weight": 0.3,
                "learning_rate": 0.005,
            }
        )
    )
    centres = 4 * torch.randn(10, 4, generator=torch.Generator().manual_seed(0))

    def encode(x, y):
        mean, log_var = sound.encode(x, y)
        return centres[y] + 3 * mean, log_var + np.log(9)

    def prior(y):
        return centres[y], torch.full((len(y), 4), np.log(9))

    moved = {"decode": lambda z, y: sound.decode((z - centres[y]) / 3, y), "latent_dim": 4}
    moved["dataset"] = "digits"
    plain = diagnose(decode=sound.decode, encode=sound.encode, latent_dim=4, dataset="digits")
    named = diagnose(**moved, encode=encode, prior=prior)
    for name in ("kl", "quality", "swap_accuracy", "recon"):
        assert named.metrics[name] == pytest.approx(plain.metrics[name], abs=0.01)
    assert named.findings == [] and "prior=" not in str(named) + str(plain)
    unnamed = diagnose(**moved, encode=encode)
    assert unnamed.metrics["kl"] > 3 * plain.metrics["kl"] and "pass prior=" in str(unnamed)
    collapsed = moved | {"encode": lambda x, y: prior(y)}
    assert "posterior_collapse" in diagnose(**collapsed, prior=prior).findings
    with pytest.raises(InputError, match="pass prior="):
        diagnose(**collapsed)


def test_a_metric_is_a_column_and_an_objective_and_costs_no_training(epochs):
    grid = definition(kl_weight=(0.1, 1))
    sweep(grid, out="s")
    Path("m.py").write_text(INK.format("samples.mean() / real.mean()"))
    goal = {"metric": {"name": "val_ink", "goal": "minimize"}}
    result = sweep(definition(top=goal, kl_weight=(0.1, 1), metrics=["m.py:Ink"]), out="s")
    assert len(epochs) == 4 and result.results["val_Ink"].notna().all()
    runs, classes = load_results("s")
    model = load(runs["run_id"][0], study="s")
    assert classes.groupby("run_id")["Ink"].mean()[model.run.id] == pytest.approx(runs["Ink"][0])
    assert diagnose(model, metrics=["m.py:Ink"]).metrics["Ink"] == runs["Ink"][0]
    assert "best val_Ink" in write_report("s", margins={"ink": 0.1}).read_text()
    analyze("s")
    assert load_results("s")[0]["Ink"].equals(runs["Ink"])

    Path("m.py").write_text(INK.format("7"))
    assert set(sweep(grid, metrics="m.py:Ink", out="s").results["Ink"]) == {7}
    Path("m.py").write_text(INK.format("1 / (len(real) > 50)"))  # it passes on training images
    assert len(sweep(grid, metrics="m.py:Ink", out="s").failed) == 2
    for body, words in (("samples", "not one number"), ("nothing", "NameError")):
        Path("m.py").write_text(INK.format(body))
        with pytest.raises(InputError, match=words):
            sweep(grid, metrics=["m.py:Ink"], out="other")
    assert len(epochs) == 4
    with pytest.raises(InputError, match="list it under `metrics`"):
        metric("class")(first)


def test_saved_runs_keep_their_contrasts_and_a_search_is_drawn_as_one(digits):
    def saved(study, points):
        for settings in points:
            size = settings["latent"]
            if size not in found:
                found[size] = diagnose(
                    decode=lambda z, y: z[:, :1].sigmoid().expand(-1, 64),
                    latent_dim=size,
                    dataset=digits,
                )
            found[size].save(study, settings)
        return experiments(Study(Path(study)), read_entries(Study(Path(study))))[0]

    found, stream = {}, random.Random(0)
    grid = saved("grid", [{"latent": n, "beta": b} for n in (2, 3) for b in (1, 2, 3)])
    assert set(grid.factors) == {"latent", "beta"} and not grid.adaptive and not grid.tied
    assert grid.cell(latent=2) and grid.cell(latent=3)
    star = [{"latent": 2, "a": 0, "b": 0, "c": 0} | {k: v} for k in "abc" for v in (0, 1, 2)]
    assert not saved("star", star).adaptive
    points = [{"latent": 2, "beta": stream.random(), "lr": stream.random()} for _ in range(12)]
    assert saved("search", points).adaptive
    page = write_report("search").read_text()
    assert "How the search went" in page and "Map of failures" not in page


@pytest.mark.parametrize("dataset", ["digits", "digits-style", "awkward"])
def test_the_winner_writes_images_that_load_again(tasks, digits, dataset, capsys):
    if dataset == "awkward":
        names = np.array(["T-shirt/top", "=1+1", "..", "a", "A"])[digits.train.labels[:, 0] % 5]
        np.savez(dataset := "awkward.npz", images=digits.train.images, labels=names)
    result = sweep(definition(dataset=dataset, kl_weight=(0.1, 1)))
    real, drawn = load_data(dataset), generate(result.best["run_id"], count=200)
    for out in ("aug.npz", "aug"):
        assert cli.main(["generate", "best", "--count", "200", "--out", out]) == 0
        again = load_data(out)
        images = np.concatenate([again.train.images, again.test.images])
        assert sorted(x.tobytes() for x in images) == sorted(x.tobytes() for x in drawn)
        assert [set(a.classes) for a in again.attributes] == [
            set(a.classes) for a in real.attributes
        ]
        assert cli.main(["generate", "best", "--out", out]) == 2
    capsys.readouterr()
    assert cli.main(["diagnose", "aug", "--dataset", dataset]) == 0
    said, found = capsys.readouterr().out, diagnose(samples="aug.npz", dataset=dataset)
    assert str(found) in said and Path("aug-diagnosis.html").exists()
