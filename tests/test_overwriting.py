"""condlab changes only files that it wrote, and trusts no stored file that is damaged."""

import dataclasses
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, definition, weights
from test_own_function import spec, write
from test_stored_study import STORED

from condlab.ablations import check_claims, cli, sweep, train
from condlab.analysis import diagnose, load
from condlab.core import Data, InputError, Study
from condlab.reports import write_report, write_run_report


def precious(name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("precious")


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("results.csv", lambda: train(**TINY, out=".")),
        ("claims.json", lambda: check_claims("scalar-label", dataset="digits", out=".")),
        *(
            (name, lambda: sweep(definition(), out="."))
            for name in ("per_class.csv", "effects.csv", "report.md", "figures/models.png")
        ),
    ],
)
def test_a_users_file_is_refused_before_any_work(tasks, name, command):
    precious(name)
    with pytest.raises(InputError, match=f"{name} is not as condlab wrote it"):
        command()
    assert Path(name).read_text() == "precious" and not tasks


def test_a_report_replaces_itself_but_not_an_edit(tasks):
    precious("notes.md")
    sweep(definition(), out=".")
    write_report(".")
    precious("tables/all.aux")
    Path("report.md").write_bytes(Path("report.md").read_bytes().replace(b"\n", b"\r\n"))
    sweep(definition(seed=1), out=".")
    write_report(".")
    assert len(pd.read_csv("results.csv")) == 2
    for name in ("report.md", "tables/all.tex"):
        written = Path(name).read_bytes()
        precious(name)
        for command in (lambda: write_report("."), lambda: sweep(definition(seed=2), out=".")):
            with pytest.raises(InputError, match=name):
                command()
        assert Path(name).read_text() == "precious" and len(tasks) == 2
        Path(name).write_bytes(written)


def test_an_earlier_study_keeps_a_file_that_condlab_did_not_write():
    shutil.unpack_archive(STORED / "format-2.zip", "s")
    precious("s/report.md")
    with pytest.raises(InputError, match=r"report\.md"):
        write_report("s")


def test_pictures_and_pages_replace_only_their_own_kind(tasks, digits):
    run = train(**TINY)
    np.savez("x.npz", images=digits.test.images, labels=digits.test.labels[:, 0])
    for words, name in [
        (["generate", str(run.path), "--out", "a.png"], "a.png"),
        (["data", "digits", "--out", "b.png"], "b.png"),
        (["data", "digits"], "digits-sheet.png"),
        (["diagnose", "x.npz", "--dataset", "digits", "--out", "c.html"], "c.html"),
    ]:
        assert cli.main(words) == cli.main(words) == 0
        precious(name)
        assert cli.main(words) == 2 and Path(name).read_text() == "precious"
    precious("report.html")
    with pytest.raises(InputError, match=r"report\.html"):
        write_run_report(diagnose(load(run)))


def test_a_table_that_is_open_in_excel_costs_no_report(tasks, monkeypatch, capsys):
    train(**TINY, out="s")
    replace = Path.replace

    def as_on_windows(self, target):
        if target.name == "results.csv":
            raise PermissionError(13, "Access is denied")
        return replace(self, target)

    sweep(definition(seed=1), out="s")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", as_on_windows)
        assert write_report("s").exists()
    assert "results.csv could not be replaced" in capsys.readouterr().err
    write_report("s")
    assert len(pd.read_csv("s/results.csv")) == 2


def zero_a_stretch(path):
    content = bytearray(path.read_bytes())
    middle = len(content) * 3 // 4
    content[middle - 2000 : middle + 2000] = bytes(4000)
    assert content != path.read_bytes()
    path.write_bytes(content)


def test_a_snapshot_with_a_zeroed_stretch_is_not_resumed_from(epochs):
    sweep(definition(epochs=(1, 2)), out="s")
    zero_a_stretch(next(Path("s").glob("trainings/*/epoch-2.*")))
    for out in ("s", "clean"):
        sweep(definition(epochs=3), out=out)
    assert epochs[:4] == [1, 2, 2, 3] and weights("clean").items() < weights("s").items()


@pytest.mark.parametrize("file", ["runs/*/weights.*", "runs/*/samples.*", "judges/[!.]*"])
def test_a_damaged_file_of_a_finished_run_is_mended_without_training(epochs, file):
    before = sweep(definition(), out="s").results
    (path,) = Path("s").glob(file)
    whole = path.read_bytes()
    zero_a_stretch(path)
    if "weights" in file:
        with pytest.raises(InputError, match="damaged"):
            load("best", study="s")
    after = sweep(definition(), out="s").results
    assert path.read_bytes() == whole and len(epochs) == 2 and after.equals(before)


def test_a_copy_of_a_study_recommends_what_the_study_does(tasks):
    for noise in ("0.1", "0.9"):
        write(noise=noise)
        latest = sweep(spec(), out="s").best["run_id"]
    for times in ((1, 2), (2, 1)):
        for file, seconds in zip(Path("s").glob("sweeps/*/manifest.json"), times, strict=True):
            os.utime(file, (seconds, seconds))
        assert load("best", study="s").run.id == latest
    write(noise="0.1")  # the first code becomes the latest again
    assert sweep(spec(), out="s").best["run_id"] == load("best", study="s").run.id != latest


def test_the_looks_of_an_earlier_settle_keep_their_share(tasks):
    given = definition(kl_weight=(0.1, 0.1001), seed=(0, 1))
    for limit, looks in ((5, [3, 5]), (3, [3, 5]), (4, [3, 4, 5])):
        sweep(given, settle=limit, out="s")
        assert Study(Path("s")).manifests()[0].looks == looks


def test_stored_data_keeps_its_validation_images(digits):
    groups = np.arange(len(digits.train)) % 700
    known = dataclasses.replace(digits, known_copies=groups)
    known.write(Path("d.safetensors"))
    held = Data.read(Path("d.safetensors")).hold_out(0.1)[1]
    assert np.array_equal(held, known.hold_out(0.1)[1]) and len(held) < 100
