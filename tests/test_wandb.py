"""The real `wandb` commands, against the stand-in server."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import ROOT, TINY, definition, hear_ctrl_c, sweep_file, trials, wait_for, weights
from wandb_server import Server

from condlab.ablations import sweep
from condlab.ablations.tracking import logged_content
from condlab.analysis import load_results
from condlab.core import Study

METRIC = {"metric": {"name": "val_quality", "goal": "maximize"}}
AGENT = ["wandb", "agent", "team/lab/s1"]


@pytest.fixture
def server(monkeypatch, tmp_path):
    server = Server()
    if "wandb" in sys.modules:  # the client keeps the address that an earlier test gave it
        sys.modules["wandb"].teardown()
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setenv("WANDB_BASE_URL", server.url)
    monkeypatch.setenv("WANDB_API_KEY", "k" * 40)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CONDLAB_SOONEST_STOP", "0")  # as this server looks at once
    yield server
    print("operations with no answer:", server.unknown)
    server.shutdown()
    server.server_close()


def wandb(*words):
    done = subprocess.run(["wandb", *map(str, words)], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def uploaded(server):
    """The files of each run folder that arrived as an artifact."""
    ours = [name for name, a in server.artifacts.items() if a["artifactTypeName"] == "condlab-run"]
    assert all(server.artifacts[name].get("committed") for name in ours)
    return [set(server.stored(name)) for name in ours]


def test_agents_on_two_machines_log_everything_and_pull_gathers_it(server, condlab):
    wandb("sweep", "-e", "team", "-p", "lab", sweep_file(top=METRIC, kl_weight=(0, 1), seed=(0, 1)))
    agents = [
        subprocess.Popen(
            [*AGENT, "--count", "2"], env=os.environ | {"CONDLAB_OUT": name, "CONDLAB_CACHE": cache}
        )
        for name, cache in (("a", os.environ["CONDLAB_CACHE"]), ("b", another_judge()))
    ]
    assert [agent.wait(180) for agent in agents] == [0, 0]

    assert sorted(server.runs) == ["run1", "run2", "run3", "run4"]
    stored = {run.id: run for name in "ab" for run in Study(Path(name)).runs()}
    for run in server.runs.values():
        measured = stored[run["config"]["run_id"]].measurements()
        assert (run["sweep"], run["exit"], run["config"]["batch_size"]) == ("s1", 0, 128)
        assert [row["epoch"] for row in run["history"] if "train/loss" in row] == [1, 2]
        assert {name: run["summary"][name] for name in measured.metrics} == pytest.approx(
            measured.metrics
        )
        kinds = {
            name: run["summary"][name]["_type"] for name in ("samples", "per_class", "confusion")
        }
        assert kinds == {
            "samples": "image-file",
            "per_class": "table-file",
            "confusion": "table-file",
        }
    groups = {(run["config"]["kl_weight"], run["groupName"]) for run in server.runs.values()}
    assert len(groups) == len({group for _, group in groups}) == 2
    for run in server.runs.values():
        curves = {key for row in run["history"] for key in row}
        assert {"val/recon", "train/val_recon", "train/samples", "val_quality"} <= curves
        assert not {"recon", "quality", "val_recall"} & curves
        assert {*run["tags"]} == {
            "s1",
            "cvae",
            *filter(None, run["summary"]["findings"].split(";")),
        }
    assert len(uploaded(server)) == 4
    assert all(
        {"config.json", "weights.safetensors", "status.json"} <= files for files in uploaded(server)
    )
    assert len({run.measurements().judge for run in stored.values()}) == 2

    server.page = 3
    assert "no result" not in condlab("pull", "team/lab/s1", "--out", "all")
    assert len(server.runs) == 4
    assert weights("all") == weights("a") | weights("b")
    assert len({run.measurements().judge for run in Study(Path("all")).runs()}) == 1
    assert load_results("all")[0]["quality"].notna().sum() == 4
    assert Study(Path("all")).manifests()[0].factors == ["kl_weight"]
    assert "Effects" in Path("all/report.md").read_text()

    before = server.downloads
    assert "Pulled 0 new" in condlab("pull", "team/lab/s1", "--out", "all", "--wandb", "online")
    (study,) = (run for run in server.runs.values() if run.get("jobType") == "study")
    assert (
        server.downloads == before and {"results", "effects", "report"} <= study["summary"].keys()
    )


def another_judge():
    """A cache whose judge differs a little, as one trained on another processor would."""
    import safetensors.torch

    from condlab.analysis.measure.judge import judge_for
    from condlab.core import load_data

    data = load_data("digits")
    state = judge_for(data).state_dict()
    state["scale"] = state["scale"] * 1.01
    Path("cache/judges").mkdir(parents=True)
    safetensors.torch.save_file(state, f"cache/judges/{data.info.fingerprint}-1.safetensors")
    return "cache"


def test_repeats_and_hyperband_under_an_agent_match_the_local_driver(server, tasks):
    early = {"early_terminate": {"type": "hyperband", "min_iter": 1}}
    name = sweep_file(top=METRIC | early, repeats=2, epochs=3)
    wandb("sweep", "-e", "team", "-p", "lab", name)
    subprocess.run(AGENT, check=True, timeout=120)
    (run,) = server.runs.values()
    watched = [row["val_quality"] for row in run["history"] if "val_quality" in row]
    local = sweep(name, out="local", wandb="disabled").results
    assert len(watched) == 3 and len(local) == len(uploaded(server)) == 2
    assert watched[-1] == pytest.approx(local["val_quality"].mean())
    assert weights("studies/digits") == weights("local")
    assert trials("studies/digits")[0].values == [pytest.approx(watched[-1])]


def test_offline_by_default_then_sync_and_a_stored_run_is_logged_untrained(server, condlab):
    condlab("train", *(f"--{k}={v}" for k, v in TINY.items()), "--out", "s")
    assert server.bodies == []
    (run,) = Study(Path("s")).runs()
    wandb("sync", "--yes", *Path("s/wandb").glob("offline-run-*"))
    (synced,) = server.runs.values()
    assert synced["summary"]["kl"] == pytest.approx(run.measurements().metrics["kl"])
    assert len(uploaded(server)) == 1

    before = run.weights.stat().st_mtime_ns
    condlab("trial", json.dumps(TINY), "--out", "s", "--wandb", "online")
    assert run.weights.stat().st_mtime_ns == before
    assert [r["summary"]["kl"] for r in server.runs.values()] == [synced["summary"]["kl"]] * 2
    assert [
        len([row for row in r["history"] if "train/loss" in row]) for r in server.runs.values()
    ] == [2, 2]


@pytest.mark.slow
@pytest.mark.parametrize("down_from", ["", "train/loss"])
def test_an_outage_costs_no_run_and_hangs_nothing(server, condlab, monkeypatch, down_from):
    server.down_from = down_from
    monkeypatch.setenv("CONDLAB_WANDB_TIMEOUT", "4")
    start = time.monotonic()
    said = condlab("sweep", sweep_file(seed=(0, 1)), "--wandb", "online", "--out", "s")
    assert time.monotonic() - start < 120  # W&B alone would retry for ten minutes
    assert "logging offline" in said and server.down
    assert [run.outcome().status for run in Study(Path("s")).runs()] == ["complete"] * 2
    assert len(list(Path("s/wandb").glob("offline-run-*"))) == 2 + 1  # and the study's own


def test_an_agent_trains_once_for_all_lengths_and_priors(server):
    name = sweep_file(top=METRIC, epochs=(3, 1), prior=("fitted",), model="cvae")
    wandb("sweep", "-e", "team", "-p", "lab", name)
    subprocess.run([*AGENT, "--count", "1"], check=True, timeout=120)
    study = Study(Path("studies/digits"))
    (run,) = study.runs()
    assert run.config().settings["epochs"] == 3 and study.training(run.config()).kept() == [1, 3]
    assert "sampler.safetensors" in uploaded(server)[0]


def test_a_users_function_goes_from_an_agent_to_a_report_and_its_code_stays_here(server, condlab):
    shutil.copy(ROOT / "examples/cvae.py", "cvae.py")
    early = "early_terminate: {type: hyperband, min_iter: 1}\nparameters:\n  epochs: {value: 3}"
    Path("s.yaml").write_text(
        (ROOT / "examples/cvae.yaml").read_text().replace("parameters:", early)
    )
    wandb("sweep", "-e", "team", "-p", "lab", "s.yaml")
    subprocess.run([*AGENT, "--count", "1"], check=True, timeout=120)
    (run,) = server.runs.values()
    assert [row["epoch"] for row in run["history"] if "train/recon" in row] == [1, 2, 3]
    assert len([row for row in run["history"] if "val_quality" in row]) == 3
    assert not any(b"class CVAE" in body for body in server.bodies)
    Path("cvae.py").write_text("raise SystemExit")
    condlab("pull", "team/lab/s1", "--out", "all")
    assert load_results("all")[0]["quality"][0] == pytest.approx(run["summary"]["quality"])
    assert "cvae.py:fit on digits" in Path("all/report.html").read_text()


def agent(*more, **options):
    command = [*AGENT[:2], "--forward-signals", *more, AGENT[2]]
    return subprocess.Popen(command, preexec_fn=hear_ctrl_c, **options)


@pytest.mark.slow
def test_an_interrupted_and_a_stopped_trial_are_accounted_for(server, condlab, tasks):
    early = {"early_terminate": {"type": "hyperband", "min_iter": 1000}}
    name = sweep_file(
        top=METRIC | early,
        variant=(
            {"name": "interrupted", "epochs": 60},
            {"name": "stopped", "epochs": 900, "kl_weight": 2},
            {"name": "plain", "kl_weight": 0.5},
            {"name": "crashed", "kl_weight": 3},
            {"name": "absent", "kl_weight": 4},
        ),
    )
    wandb("sweep", "-e", "team", "-p", "lab", name)
    server.stops = lambda run: run["config"]["variant"]["name"] == "stopped" and run["history"]
    first = agent()
    wait_for(lambda: server.handed)
    second = agent("--count", "3")
    wait_for(lambda: list(Path("studies/digits/trainings").glob("*/samples-8.png")))
    first.send_signal(signal.SIGINT)
    first.wait(60)
    assert second.wait(200) == 0
    lost = server.waiting.pop(0)["args"]
    server.runs["lost"] |= {"sweep": "s1", "state": "crashed"}
    server.runs["lost"]["config"] = {key: spec["value"] for key, spec in lost.items()}

    resumed = server.runs["run1"]
    assert (resumed["state"], resumed["order"]["type"]) == ("finished", "resume")
    for key in ("val_quality", "train/loss"):
        assert [row["epoch"] for row in resumed["history"] if key in row] == [*range(1, 61)]
    said = condlab("pull", "team/lab/s1", "--out", "all", expect=1)
    report = Path("all/report.md").read_text()
    for words in ("1 crashed: variant=crashed.", "1 not started: variant=absent."):
        assert words in said and words in report
    pulled = load_results("all")[0].set_index("variant")
    assert pulled["status"].to_dict() == {
        "interrupted": "complete",
        "plain": "complete",
        "stopped": "pruned",
    }

    sweep(name, trials=1, out="local", wandb="disabled")
    (local,) = load_results("local")[0].to_dict("records")
    assert weights("local").items() < weights("all").items()
    assert local["quality"] == pulled["quality"]["interrupted"]
    command = shlex.split(re.search("run: (condlab sweep .*)", said)[1])
    assert "3 to train" in condlab(*command[1:], "--dry-run")


@pytest.mark.slow
def test_a_widened_grid_is_pulled_whole_even_if_its_definition_cannot_be_read(server, condlab):
    stepped = {"distribution": "q_uniform", "min": 0.1, "max": 0.35, "q": 0.2}
    wandb("sweep", "-e", "team", "-p", "lab", sweep_file(top=METRIC, kl_weight=(0.1,)))
    server.failing = {"GetSweep"}
    subprocess.run([*AGENT, "--count", "1"], check=True, timeout=120)
    assert "val_quality" in server.runs["run1"]["summary"]
    server.failing = set()
    wandb("sweep", "-e", "team", "-p", "lab", name := sweep_file(top=METRIC, kl_weight=stepped))
    subprocess.run(["wandb", "agent", "team/lab/s2", "--count", "2"], check=True, timeout=120)
    condlab("pull", "team/lab/s2", "--out", "all")
    assert sorted(load_results("all")[0]["kl_weight"]) == [0.1, 0.3]
    assert "2 runs, 0 to train" in condlab("sweep", name, "--dry-run", "--out", "all")


@pytest.mark.parametrize("goal", ["maximise", "minimize"])
def test_an_agent_does_not_search_toward_the_wrong_goal(server, condlab, monkeypatch, goal):
    top = {"metric": {"name": "val_quality", "goal": goal}}
    server.UpsertSweep({"config": json.dumps(definition("bayes", top, kl_weight=(0, 1)))})
    for name, value in (("ENTITY", "team"), ("PROJECT", "lab"), ("SWEEP_ID", "s1")):
        monkeypatch.setenv(f"WANDB_{name}", value)
    assert "would go the wrong way" in condlab("trial", json.dumps(TINY), expect=2)
    assert not list(Path().glob("studies/*/runs/*/weights*"))


def test_a_fault_of_ours_is_not_blamed_on_wandb_and_costs_only_its_part(
    server, tasks, monkeypatch, capsys
):
    import wandb as client

    client.teardown()  # an earlier test's client has another server's address
    sweep(definition(kl_weight=7), out="s", wandb="disabled")
    monkeypatch.setattr(logged_content, "_media", lambda _: 1 / 0)
    sweep(definition(), out="s", wandb="online")
    said = capsys.readouterr().err
    assert "ZeroDivisionError" in said and "W&B failed" not in said
    run, study = server.runs.values()
    assert "val_quality" in run["summary"] and study["summary"]["results"]["nrows"] == 1
    other = load_results("s")[0].set_index("kl_weight")["run_id"][7]
    assert not any(other.encode() in body for body in server.bodies)  # nobody asked to send it
    client.teardown()


@pytest.mark.parametrize(("stopped", "state"), [(True, "finished"), (False, "preempted")])
def test_sigterm_is_a_stop_only_if_the_server_means_one(server, monkeypatch, stopped, state):
    server.UpsertSweep({"config": json.dumps(definition(top=METRIC))})
    server.runs["r"]["order"], server.stops = {}, lambda _: stopped
    for name, value in {
        "ENTITY": "team",
        "PROJECT": "lab",
        "SWEEP_ID": "s1",
        "RUN_ID": "r",
    }.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    trial = subprocess.Popen(["condlab", "trial", json.dumps(TINY | {"epochs": 50_000})])
    wait_for(lambda: list(Path().glob("studies/*/trainings/*/samples-8.png")))
    trial.terminate()
    assert trial.wait(60) == (0 if stopped else 130)
    (run,) = Study(Path("studies/digits")).runs()
    assert server.runs["r"]["state"] == state
    assert run.outcome().status == ("pruned" if stopped else "unfinished")
