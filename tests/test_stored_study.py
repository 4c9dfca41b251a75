"""Studies as releases stored them. Every later release must open them whole.

Never edit one. When `FORMAT` rises, `python tests/test_stored_study.py` adds the new one.
"""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import definition, trials, weights

from condlab.ablations import analyze, check_claims, sweep
from condlab.analysis import diagnose, generate, load_results
from condlab.core import Study
from condlab.core.store.records import FORMAT
from condlab.reports import write_report

STORED = Path(__file__).parent / "stored"
SMALL = {"hidden": [8], "epochs": 2, "val_fraction": 0.25}
COVERAGE = {"name": "val_coverage", "goal": "maximize"}
GRID = definition(
    top={"name": "grid", "metric": COVERAGE},
    model=("cvae", "cgan"),
    learning_rate=(0.01, 1e30),
    **SMALL,
)
HYPERBAND = {"type": "hyperband", "min_iter": 1, "eta": 2, "strict": True}
SEARCH = definition(
    "random",
    {"name": "search", "run_cap": 3, "early_terminate": HYPERBAND, "metric": {"name": "val_recon"}},
    conditioning="film",
    learning_rate={"min": 0.001, "max": 0.1},
    **SMALL,
)
OWN_CODE = """
import torch


def fit(task, noise=0.1):
    means = torch.nn.Embedding(task.classes, 16)
    for _ in task.epochs(1, means):
        for c in range(task.classes):
            means.weight.data[c] = task.images[task.labels == c].mean(0).flatten()
    return dict(decode=lambda z, y: (means(y) + noise * z).clamp(0, 1), latent_dim=16)


def ink(samples, real):
    return samples.mean()
"""
# What format 2 added: shared trainings, priors, variants, added seeds and users' code.
VARIANTS = {"name": "plain"}, {"name": "fitted", "prior": "fitted"}
ABLATION = definition(
    top={"name": "ablation"}, variant=VARIANTS, seed=(0, 1), latent_dim=3, **SMALL
)
OWN = {
    "name": "own",
    "method": "grid",
    "parameters": {"model": {"value": "mine.py:fit"}, "metrics": {"value": ["mine.py:ink"]}},
}


def sweep_since_format_2(**shared):
    Path("mine.py").write_text(OWN_CODE)
    sweep(ABLATION, settle=3, **shared)
    sweep(OWN, **shared)


def bars():
    """A bright row or a bright column on a speckled ground."""
    random = np.random.RandomState(0)
    images = random.randint(0, 60, (160, 4, 4)).astype(np.uint8)
    images[::2, 1], images[1::2, :, 2] = 255, 255
    return images, np.array(["row", "column"] * 80)


def store(target):
    assert not target.exists(), f"{target} is released, and stays as it is"
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as copy:
        shared = {"dataset": bars(), "out": scratch, "workers": 1, "wandb": "disabled"}
        check_claims("scalar-label", "shared-style", pins=SMALL | {"repeats": 1}, **shared)
        own = diagnose(decode=lambda z, y: torch.sigmoid(z), latent_dim=16, dataset=bars())
        own.save(scratch, {"variant": "noise"})
        sweep(GRID, SEARCH, **shared)
        with contextlib.chdir(scratch):
            sweep_since_format_2(**shared)
        drawn = (
            "*.py",
            "*.html",
            "*.md",
            ".report.json",
            "figures",
            "tables",
            "locks",
            "*.journal*",
        )
        shutil.copytree(scratch, copy, ignore=shutil.ignore_patterns(*drawn), dirs_exist_ok=True)
        for path in (*Path(copy).rglob("*.json"), *Path(copy).glob("*.csv")):
            path.write_text(text := path.read_text().replace(scratch, "moved"))
            if path.parent == Path(copy):  # so that it still counts as condlab's own
                Study(Path(copy)).outputs().adopt(path, text.encode())
        shutil.make_archive(target.with_suffix(""), "zip", copy)


@pytest.fixture(params=sorted(path.name for path in STORED.glob("format-?.zip")))
def study(request):
    shutil.unpack_archive(STORED / request.param, "study")
    return Path("study").absolute()


def test_the_format_of_this_release_is_among_them():
    assert (STORED / f"format-{FORMAT}.zip").exists()


def test_every_record_is_read_as_it_was_stored(study):
    for name, table in zip(("results", "per_class"), load_results(study), strict=True):
        table.to_csv("now.csv", index=False)
        then = pd.read_csv(study / f"{name}.csv", dtype={"run_id": str})
        now = pd.read_csv("now.csv", dtype={"run_id": str})
        pd.testing.assert_frame_equal(now[then.columns], then, check_dtype=False)
    results = load_results(study)[0]
    assert set(results["status"]) == {"complete", "diverged", "pruned"}
    assert len(trials(study)) == len(list(study.glob("sweeps/*/trials/*.json"))) > 0
    page = write_report(study).with_suffix(".md").read_text()
    claims = (study / "claims.json").read_text()  # whose runs have a report of their own
    assert all((run_id in page) != (run_id in claims) for run_id in results["run_id"])
    assert "(sweep grid" in page and "(sweep search" in page and "Left out" not in page


def test_its_sweeps_and_claims_are_recognised_as_finished(study, tasks, monkeypatch):
    stored = weights(study)
    monkeypatch.setattr("condlab.core.training.loop.Trainer.epoch", None)
    before, verdicts = trials(study), json.loads((study / "claims.json").read_text())
    sweep(GRID, SEARCH, dataset=bars(), out=study)
    if (study / "trainings").exists():
        sweep_since_format_2(dataset=bars(), out=study)
    check_claims("scalar-label", dataset=bars(), pins=SMALL | {"repeats": 1}, out=study)
    assert weights(study) == stored  # measured again, under today's definitions
    assert [(t.key, t.status) for t in trials(study)] == [(t.key, t.status) for t in before]
    assert json.loads((study / "claims.json").read_text())[0].items() >= verdicts[0].items()


def test_its_weights_give_the_same_measurements_after_the_move(study, tasks, monkeypatch):
    monkeypatch.setattr("condlab.ablations.api.remeasuring.write_report", lambda study, **_: None)
    before = load_results(study)[0][["recon", "kl", "class_kid"]]
    assert analyze(study, trust_code=True) == {} and len(tasks) == len(weights(study)) > 0
    pd.testing.assert_frame_equal(load_results(study)[0][before.columns], before, rtol=0.01)
    for run in map(Study(study).run, weights(study)):
        assert generate(run, "row", trust_code=True).shape == (16, 1, 4, 4)


def test_its_pruned_run_goes_on_from_its_checkpoint(study, tasks):
    run = next(run for run in Study(study).runs() if run.outcome().status == "pruned")
    first, rate = run.training(), run.config().settings["learning_rate"]
    sweep(definition(conditioning="film", learning_rate=rate, **SMALL), dataset=bars(), out=study)
    assert run.outcome().status == "complete"
    assert run.training().history[:1] == first.history
    assert run.training().versions == first.versions


@pytest.mark.parametrize("edit", ["", "\n# A later comment.\n"])
def test_format_2_knows_a_users_function_family_and_conditioning_again(epochs, edit):
    shutil.unpack_archive(STORED / "format-2-own-code.zip", ".")
    stored, before = weights("study"), load_results("study")[0]
    assert len(before) == 8 and set(before["status"]) == {"complete"}
    for file in Path().glob("*.py"):
        file.write_text(file.read_text() + edit)
    sweep("function.yaml", "family.yaml", "gate.yaml", out="study")
    assert not epochs and not Path("trained.txt").exists() and weights("study") == stored
    assert len(Study(Path("study")).manifests()) == 3
    assert analyze("study", trust_code=True, workers=1) == {}
    compared = ["run_id", "class_kid", "ink"]
    pd.testing.assert_frame_equal(load_results("study")[0][compared], before[compared], rtol=0.01)


def test_the_code_in_a_format_2_study_loads_without_its_files(condlab):
    shutil.unpack_archive(STORED / "format-2-own-code.zip", ".")
    for file in Path().glob("*.py"):
        file.unlink()
    assert "--trust-code" in condlab("analyze", "study", "--workers", "1", expect=1)
    assert "not measured" not in condlab("analyze", "study", "--workers", "1", "--trust-code")


if __name__ == "__main__":
    store(STORED / f"format-{FORMAT}.zip")
