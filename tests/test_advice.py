"""With default settings, the findings and the recommendation are those that a reader would give."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY, definition, sweep_file, weights
from planted import Planted
from test_diagnose import result

from condlab.ablations import analyze, sweep, train
from condlab.ablations.cli import main
from condlab.analysis import diagnose, load_results
from condlab.analysis.compare.entries import Entry
from condlab.analysis.measure import judge
from condlab.analysis.measure.findings import NAMES
from condlab.core import InputError, Study, load_data
from condlab.core.models.family import parse_settings
from condlab.reports import write_report

FULL_SIZE = {"epochs": 50, "hidden": [256, 256], "latent_dim": 16}


def findings(**settings):
    return {f.name: f for f in train(**settings).measurements().findings}


def test_a_blurred_model_is_not_recommended_and_neither_is_one_without_labels(tasks):
    found = sweep(definition(kl_weight=(0.1, 0.6), **FULL_SIZE), out="s")
    assert found.best["kl_weight"] == 0.1 and found.best["findings"] == ""
    assert (
        sweep(definition(conditioning=("none", "concat"), **FULL_SIZE), out="s").best.conditioning
        == "concat"
    )
    assert sweep(definition(val_fraction=0), out="s").best is None


def test_poor_samples_say_how_and_weak_classes_say_which():
    smeared, snowy = (result(name).evidence[0].evidence for name in ("smeared", "snowy"))
    assert "too alike" in smeared and "unlike them" not in smeared and "unlike them" in snowy
    assert "fail: 8 (label accuracy 0.0" in result("draws 3 for 8").evidence[0].evidence
    assert "fail: 8 (quality 0." in result("one image of 8").evidence[0].evidence


def test_a_class_too_small_to_score_can_still_be_named_as_weak(digits):
    rows = np.flatnonzero((digits.train.labels[:, 0] != 8) | (np.arange(len(digits.train)) < 300))
    data = load_data((digits.train.images[rows], digits.train.labels[rows]))
    found = diagnose(**Planted(digits).models()["draws 3 for 8"], dataset=data)
    assert found.findings == ["weak_classes"] and "too few images for a score: 8" in str(found)


def test_a_model_without_labels_is_judged_on_all_classes_together():
    models = Planted().models()
    snow = {"decode": lambda z, y: torch.rand(len(z), 64), "latent_dim": 2}
    assert diagnose(**models["deaf"], dataset="digits", conditional=False).findings == []
    assert diagnose(**snow, dataset="digits", conditional=False).findings == ["poor_samples"]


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


def test_leakage_shows_with_a_rare_class(tasks, digits):
    x, y = digits.train.images.repeat(4, 0), digits.train.labels[:, 0].repeat(4)
    x = (x + np.random.default_rng(0).normal(0, 30, x.shape)).clip(0, 255).astype(np.uint8)
    rare = (y == 9) & (np.arange(len(y)) % 4 == 0)
    keep = rare | (y < 6)
    found = findings(dataset=(x[keep], rare[keep]), kl_weight=0, epochs=10)
    assert found["label_leakage"].change["kl_weight"] > 0 and "label_ignored" not in found


def test_swaps_ask_for_no_odd_four(digits):
    planted, asked = Planted(digits), []

    def decode(z, y):
        asked.append(y)
        return planted.draw(z, y[:, 0])

    def pairs(split):
        return split.images, np.concatenate([split.labels, split.labels % 2], 1)

    data = {"train": pairs(digits.train), "test": pairs(digits.test)}
    found = diagnose(
        decode=decode, encode=lambda x, y: planted.style(x, y[:, 0]), latent_dim=12, dataset=data
    )
    digit, parity = torch.cat(asked).T
    assert torch.equal(digit % 2, parity) and found.findings == []
    assert found.metrics["swap_accuracy.1"] > 0.9


@pytest.mark.parametrize("times", [2, 8])
def test_copies_in_the_data_hide_no_memorisation(digits, times):
    data = load_data((digits.train.images.repeat(times, 0), digits.train.labels.repeat(times, 0)))
    models = Planted(data).models()
    copier, healthy = (diagnose(**models[n], dataset=data) for n in ("replay", "healthy generator"))
    assert (copier.findings, healthy.findings) == (["memorisation"], [])
    assert healthy.measurements.real["quality"] > 0.9


@pytest.mark.parametrize(("each", "recommends"), [(100, True), (50, False)])
def test_small_classes_get_a_recommendation_or_are_told_first(
    tasks, digits, capsys, each, recommends
):
    rows = np.concatenate([np.flatnonzero(digits.train.labels == c)[:each] for c in range(3)])
    data = digits.train.images[rows], digits.train.labels[rows]
    assert (sweep(definition(kl_weight=(0.1, 1)), dataset=data).best is not None) == recommends
    first = capsys.readouterr().err.partition("[1/2 runs")[0]
    assert ("recommend no setting" in first and "val_fraction to 0.25" in first) != recommends


def test_no_judge_reads_validation_images_that_it_learnt_from(tasks, monkeypatch):
    learnt, real = [], judge.train_judge
    monkeypatch.setenv("CONDLAB_CACHE", "cache")
    monkeypatch.setattr(judge, "train_judge", lambda i, s, _: learnt.append(s) or real(i, s))
    data = load_data((np.random.default_rng(0).random((200, 6, 6)), np.arange(200) % 2))
    sweep(definition(val_fraction=0.3), dataset=data, out="s")
    held = {image.tobytes() for image in data.train.images[data.hold_out(0.3)[1]]}
    assert [bool(held & {x.tobytes() for x in split.images}) for split in learnt] == [True, False]
    study = Study(Path("s"))
    second = judge.judge_for(data, study, 0.3)
    assert study.runs()[0].measurements().val_judge == second.hash != judge.judge_for(data).hash


def test_a_judge_that_another_machine_stored_meanwhile_is_kept(digits, monkeypatch):
    study, real = Study(Path("s")), judge.lock
    path = study.judge(digits.info.fingerprint)
    theirs = judge.safetensors.torch.save(judge.Judge(digits.info).state_dict())

    def arrives_first(place):
        if not path.exists():
            judge.publish_checked(path, theirs)
        return real(place)

    monkeypatch.setattr(judge, "lock", arrives_first)
    assert judge.judge_for(digits, study).hash == judge.judge_hash(theirs)
    assert path.read_bytes() == theirs


@pytest.mark.parametrize(
    ("top", "words"),
    [
        ({"program": "train.py", "command": None}, "there is no script train.py"),
        (
            {"program": "a.py", "command": ["python", "${program}", "${args}"]},
            "there is no script a.py",
        ),
        ({"command": ["condlab", "trial", "${args_json}", "--epochs", 3]}, "no option '--epochs'"),
    ],
)
def test_a_command_that_cannot_run_is_refused(top, words):
    with pytest.raises(InputError, match=words):
        sweep(definition(top=top))


def test_the_commands_flags_count_locally_too(tasks):
    command = ["${env}", "condlab", "trial", "--out", "there", "${args_json}", "--full"]
    assert sweep(definition(top={"command": command})).results["nll"].notna().all()
    assert weights("there")


def test_generate_writes_labelled_arrays_and_refuses_other_files(tasks):
    words = ["generate", str(train(**TINY).path), "--count", "100", "--out"]
    assert [main([*words, name]) for name in ("aug.npz", "aug.npz", "aug.jpg")] == [0, 2, 2]
    stored = np.load("aug.npz")
    assert (
        stored["images"].shape == (100, 1, 8, 8) and "".join(stored["labels"][:11]) == "01234567890"
    )
    assert [path.name for path in Path().glob("*.*")] == ["aug.npz"]


def test_fewer_trials_keep_the_grid(tasks):
    for cap in (None, 1):
        sweep(definition(model="cgan", seed=(0, 1, 2)), out="s", trials=cap)
    assert [len(manifest.planned) for manifest in Study(Path("s")).manifests()] == [3]


def test_odd_records_and_a_renamed_folder_lose_nothing(tasks, digits):
    Path("old").mkdir()
    np.savez("old/set.npz", images=digits.train.images, labels=digits.train.labels)
    name = sweep_file("old/s.json", model="cgan", dataset="set.npz", seed=(0, 1))
    first, second = Study(sweep(name, out="old/s").study).runs()
    stored, whole = weights("old/s"), (first.path / "config.json").read_text()
    (first.path / "config.json").write_text(whole[:40])
    sweep(name, out="old/s")
    assert (first.path / "config.json").read_text() == whole and weights("old/s") == stored

    config = json.loads((second.path / "config.json").read_text())
    config["settings"]["from_the_future"] = 3
    (second.path / "config.json").write_text(json.dumps(config))
    assert load_results("old/s")[0]["from_the_future"].count() == 1 and write_report("old/s")

    shutil.move("old", "new")
    assert list(analyze("new/s")) == [second.id]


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


def test_a_dry_run_tells_training_from_measuring(tasks, capsys):
    sweep(definition(), out="s")
    name = sweep_file(prior=("standard", "fitted"), seed=(0, 1))
    assert main(["sweep", name, "--dry-run", "--out", "s"]) == 0
    assert "4 runs, 1 to train and 3 to measure" in capsys.readouterr().out
