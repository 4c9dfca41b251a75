"""A user's script, swept locally and under an agent."""

import json
import math
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from conftest import REAL_DATA
from helpers import ROOT, trials
from test_wandb import AGENT, server, wandb  # noqa: F401 - a fixture

from condlab.ablations import record, sweep
from condlab.ablations.api.sweeping import dry_run
from condlab.ablations.execute.options import Options
from condlab.analysis import load_results
from condlab.analysis.measure.real_images import reference_for
from condlab.core import InputError, Study
from condlab.core.user_code.code import Script
from condlab.core.user_code.scripts import command_line
from condlab.reports import write_report

# Each class's mean image, moved a little by the seed, with noise.
SCRIPT = """
import argparse, json, sys
import torch
from condlab.core import load_data
{top}

parser = argparse.ArgumentParser()
parser.add_argument("--noise", type=float, default=0.1)
parser.add_argument("--seed", type=int, default=0)
args, _ = parser.parse_known_args()
with open("calls.txt", "a") as file:
    print(json.dumps(sys.argv[1:]), file=file)
{middle}
torch.manual_seed(args.seed)
train = load_data("digits").train
means = [torch.tensor(train.images[train.labels[:, 0] == c].mean(0)) for c in range(10)]
means = torch.stack(means).flatten(1).float() / 255 + 0.02 * torch.randn(10, 64)
{bottom}
decode = lambda z, y: (means[y] + args.noise * z).clamp(0, 1)
record(decode=decode, latent_dim=64, dataset={dataset})
"""
IMPORT = "from condlab.ablations import record"
METRIC = {"name": "val_quality", "goal": "maximize"}


def script(top=IMPORT, middle="", bottom="", dataset="'digits'"):
    Path("train.py").write_text(SCRIPT.format(**locals()))


def sweep_file(top=None, **values):
    parameters = {k: v if isinstance(v, dict) else {"values": v} for k, v in values.items()}
    whole = {"program": "train.py", "method": "grid", "metric": METRIC, "parameters": parameters}
    Path("s.yaml").write_text(yaml.safe_dump(whole | (top or {}), sort_keys=False))
    return "s.yaml"


def calls():
    lines = Path("calls.txt").read_text().splitlines() if Path("calls.txt").exists() else []
    Path("calls.txt").unlink(missing_ok=True)
    return [json.loads(line) for line in lines]


def to_train(name="s.yaml", out=None):
    lines = list(dry_run(name, pins={}, trials=None, shard=None, options=Options(out=out)))
    return int(re.search(r"(\d+) to train", lines[-1])[1])


def test_a_script_gets_the_whole_report_and_trains_only_what_is_missing(tasks):
    script(middle="assert args.noise < 1 or args.seed, 'too noisy'\njson.load(open('conf.json'))")
    Path("conf.json").write_text("{}")
    loss = {"metric": {"name": "val_loss", "goal": "minimize"}}
    result = sweep(sweep_file(loss, noise=["1e-1", 2], seed=[0, 1]))
    assert result.study.name == "train" and len(result.failed) == 1
    assert calls()[0] == ["--noise=0.1", "--seed=0"]
    assert result.best["noise"] == 0.1 and result.best["dataset"] == "digits"
    page = write_report(result.study).with_suffix(".md").read_text()
    assert "failed 1/2" in page and "one half of the test images" in page
    assert "4 runs as trained" in page  # the failed run is among the others
    failed = Study(result.study).run(result.failed[0]).outcome()
    assert "AssertionError: too noisy" in failed.traceback and "exit status 1" in failed.reason

    assert to_train() == 1
    Path("train.py").write_text("# A comment.\n" + Path("train.py").read_text())
    assert to_train() == 1
    Path("conf.json").write_text("[]")
    assert to_train() == 4


def test_any_parameter_reaches_the_script_and_wandb_config(tasks):
    middle = "import wandb\njson.dump(dict(wandb.init().config), open('config.json', 'w'))"
    script(middle=middle + "\nassert wandb.run.offline")
    given = {"Model": ["007"], "dataset": ["x"], "repeats": [2.0], "norm": ["none"]}
    given |= {"on": [True], "sizes": [[1, 2]], "optimiser": {"parameters": {"lr": {"value": 1}}}}
    pins = {"optimiser.lr": "1e-3", "own_dataset": "y", "more": "3"}
    result = sweep(sweep_file(**given, block=[{"a": 1}]), pins=pins, wandb="offline")
    expected = {"Model": "007", "dataset": "y", "repeats": 2, "norm": "none", "on": True}
    expected |= {"sizes": [1, 2], "optimiser": {"lr": 0.001}, "block": {"a": 1}, "more": 3}
    assert calls() == [[f"--{name}={value}" for name, value in expected.items()]]
    assert json.loads(Path("config.json").read_text()) == expected
    assert result.best["own_Model"] == "007" and result.best["optimiser.lr"] == 0.001
    assert write_report(result.study).exists()
    with pytest.raises(InputError, match="parameter named seed"):
        sweep("s.yaml", settle=3)


def test_a_study_in_which_every_run_failed_has_a_report_before_and_after_the_cure(tasks):
    name = sweep_file(noise=[0.1, 0.2], seed=[0, 1], **{"data.seed": [7], "clip": [math.inf]})
    Path("train.py").write_text(f"{IMPORT}\nraise SystemExit('a typo')\nrecord()")
    assert len(sweep(name, out="s").failed) == 4 and write_report("s").exists()
    script()
    assert not sweep(name, out="s", trials=1).failed and write_report("s").exists()
    assert calls() == [["--noise=0.1", "--seed=0", "--data.seed=7", "--clip=inf"]]


def test_a_shell_script_and_its_variables_belong_to_the_run(tasks, monkeypatch):
    script(middle="open('given.txt').read()")
    Path("run.sh").write_text('echo "$@" > given.txt\nPYTHONPATH=$PYTHONPATH python train.py "$@"')
    monkeypatch.setenv("K", "1")
    command = {"command": ["bash", "run.sh", "--k=${envvar:K}", "${args}"]}
    assert not sweep(sweep_file(command, noise=[0.1, 0.2])).failed and to_train() == 0
    monkeypatch.setenv("K", "2")
    assert to_train() == 2
    monkeypatch.setenv("K", "1")
    Path("run.sh").write_text(Path("run.sh").read_text() + " --more")
    assert to_train() == 2


def test_every_macro_means_what_it_does_to_wandb(monkeypatch):
    from wandb.sdk.launch.sweeps import utils

    monkeypatch.setenv("NODES", "4")
    given = {"lr": 1e-5, "on": True, "off": False, "name": "a b", "none": None, "group": {"a": [1]}}
    theirs = utils.create_sweep_command_args({"args": {k: {"value": v} for k, v in given.items()}})
    ours = Script(program="t.py", folder="", parameters={})
    for macro in theirs.keys() - {"args_dict"}:
        assert command_line(ours, [f"${{{macro}}}"], given, Path()) == theirs[macro], macro
    words = ["-n${envvar:NODES}", "${envvar:UNSET}", "a${args}"]
    assert command_line(ours, words, given, Path()) == utils.create_sweep_command(list(words))


def test_a_script_that_never_records_fails_at_once(tasks):
    name = sweep_file(noise=[0.1, 0.2])
    for text in ("print('trains')", IMPORT, "def record(): ...\nrecord()"):
        Path("train.py").write_text(text)
        with pytest.raises(InputError, match=f"(?s)never calls record.*{IMPORT}"):
            sweep(name)
    assert not tasks
    script(middle="sys.exit()")
    with pytest.raises(InputError, match=f"(?s)ended without calling record.*{IMPORT}"):
        sweep(name)
    assert len(calls()) == 1
    for top, words in [
        ({"program": "other.py"}, "there is no script other.py"),
        ({"command": ["${interpreter}", "${program}", "${arg}"]}, "Did you mean 'args'"),
        ({"program": None, "command": ["make", "train"]}, "names no script"),
    ]:
        with pytest.raises(InputError, match=words):
            sweep(sweep_file(top, noise=[0.1]))


def test_the_two_halves_of_the_test_images_share_none(digits):
    splits = reference_for(digits, None, 0.0, halve_test=True).splits
    chosen, reported = ({x.tobytes() for x in splits[k].whole.images} for k in ("val_", ""))
    assert not chosen & reported and abs(len(chosen) - len(reported)) <= 10
    assert chosen | reported == {x.tobytes() for x in digits.test.images}

    model = {"decode": lambda z, y: z.sigmoid(), "latent_dim": 64, "dataset": "digits"}
    halved, held = record(**model), record(**model, val_fraction=0.2)
    assert (
        halved.per_class["test_images"].sum() == len(reported) and "val_quality" in halved.metrics
    )
    assert held.per_class["test_images"].sum() == len(digits.test) and not list(Path().iterdir())


def test_settling_adds_seeds_and_a_changed_dataset_gives_new_runs(tasks, digits):
    images, labels = digits.train.images, digits.train.labels[:, 0]
    np.savez("mine.npz", images=images, labels=labels)
    script(dataset="'mine.npz'")
    sweep(sweep_file(noise=[0.1, 0.1001], seed=[0]), settle=2)
    assert sorted(seed for _, seed in calls()) == ["--seed=0"] * 2 + ["--seed=1"] * 2
    assert to_train() == 0 and len(trials("studies/train")) == 2
    np.savez("mine.npz", images=images[1:], labels=labels[1:])
    assert to_train() == 2


@pytest.mark.parametrize("name", ["lit", "app"])
def test_the_recipes_for_lightning_and_hydra(tasks, name):
    for file in ("train.py", "cvae.py"):
        shutil.copy(ROOT / "examples" / file, file)
    page = (ROOT / "docs/scripts.md").read_text()
    for file, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.S):
        Path(file).write_text(text)
    table = sweep(f"{name}.yaml").results
    beta = table["beta" if name == "lit" else "model.beta"]
    assert dict(zip(beta, table["findings"], strict=True)) == {0.2: "", 4: "posterior_collapse"}
    assert to_train(f"{name}.yaml") == 0
    Path("config.yaml").write_text(Path("config.yaml").read_text().replace("30", "20"))
    assert to_train(f"{name}.yaml") == (2 if name == "app" else 0)


def test_under_an_agent_a_script_gives_the_runs_that_it_gives_locally(server, condlab, tasks):  # noqa: F811
    middle = """json.load(open("conf.json"))
if args.noise > 0.1:
    import wandb
    wandb.init().log({"own_loss": 1})
    if args.noise > 0.2:
        wandb.finish()"""
    script(middle=middle)
    Path("conf.json").write_text("{}")
    wandb("sweep", "-e", "team", "-p", "lab", sweep_file(noise=[0.1, 0.2, 0.3, 0.4], seed=[0]))
    subprocess.run([*AGENT, "--count", "3"], check=True, timeout=200)
    assert sorted(server.runs) == ["run1", "run2", "run3"]
    assert [run["exit"] for run in server.runs.values()] == [0] * 3
    assert ["own_loss" in run["summary"] for run in server.runs.values()] == [False, True, True]
    assert not any(b"conf.json" in body for body in server.bodies)

    assert "1 not started: noise=0.4" in condlab("pull", "team/lab/s1", "--out", "all")
    pulled = load_results("all")[0].set_index("noise")
    for run in server.runs.values():
        assert run["summary"]["val_quality"] == pulled["val_quality"][run["config"]["noise"]]
    assert "train.py on digits" in Path("all/report.md").read_text()
    assert to_train(out="all") == to_train(out="studies/train") == 1
    local = sweep("s.yaml", trials=1, out="local", wandb="disabled").best
    assert (local["run_id"], local["quality"]) == tuple(pulled.loc[0.1, ["run_id", "quality"]])

    Path("conf.json").write_text("[]")
    assert to_train(out="all") == 4
    sweep("s.yaml", trials=1, out="edited", wandb="disabled")  # under the same id, as it is first
    condlab("pull", "team/lab/s1", "--out", "edited")
    assert len(load_results("edited")[0]) == 4


@pytest.mark.slow
def test_the_example_goes_from_an_agent_to_a_report(server, condlab, mnist, monkeypatch):  # noqa: F811
    monkeypatch.setenv("CONDLAB_DATA", str(ROOT / REAL_DATA))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # another test has the other core
    for name in ("cvae.py", "train.py", "train.yaml"):
        shutil.copy(ROOT / "examples" / name, name)
    wandb("sweep", "-e", "team", "-p", "lab", "train.yaml")
    subprocess.run([*AGENT, "--count", "9"], check=True, timeout=900)
    condlab("pull", "team/lab/s1", "--out", "all")
    runs = load_results("all")[0]
    quality = runs.groupby("beta")["quality"].mean()
    print(quality)
    assert len(runs) == 9 and quality.idxmax() == 1
    assert all("posterior_collapse" in found for found in runs[runs["beta"] == 32]["findings"])
    assert "train.py on mnist" in Path("all/report.md").read_text()


def test_a_script_that_imports_record_last_is_stored_but_never_reused(server, condlab):  # noqa: F811
    script(top="", bottom=IMPORT)
    wandb("sweep", "-e", "team", "-p", "lab", sweep_file(noise=[0.1]))
    done = subprocess.run([*AGENT, "--count", "1"], capture_output=True, text=True, timeout=200)
    assert "no other sweep will reuse this run" in done.stderr, done.stderr
    condlab("pull", "team/lab/s1")
    assert load_results("studies/train")[0]["status"].tolist() == ["complete"]
    assert to_train() == 1


def test_started_by_hand_a_script_prints_its_findings_and_stores_nothing():
    script()
    done = subprocess.run([sys.executable, "train.py"], capture_output=True, text=True, check=True)
    assert "weak_classes" in done.stderr and not Path("studies").exists()
