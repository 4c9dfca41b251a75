"""The commands on odd requests and odd studies."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, definition, sweep_file, weights

from condlab.ablations import analyze, sweep, train
from condlab.ablations.cli import main
from condlab.analysis import load_results
from condlab.core import InputError, Study
from condlab.reports import write_report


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


def test_a_dry_run_tells_training_from_measuring(tasks, capsys):
    sweep(definition(), out="s")
    name = sweep_file(prior=("standard", "fitted"), seed=(0, 1))
    assert main(["sweep", name, "--dry-run", "--out", "s"]) == 0
    assert "4 runs, 1 to train and 3 to measure" in capsys.readouterr().out
