"""Clusters, the hosted W&B service, Windows and macOS, with their behaviour put in."""

import errno
import hashlib
import io
import json
import os
import signal
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import psutil
import pytest
from helpers import TINY, definition, sweep_file, wait_for, weights
from test_data import mirror  # noqa: F401 - a fixture
from test_wandb import METRIC, server  # noqa: F401 - a fixture

from condlab.ablations import pull, train
from condlab.ablations.execute.executor import Executor
from condlab.ablations.execute.options import Options
from condlab.ablations.execute.pool import worker_environment
from condlab.ablations.tracking import interruptions, pacing
from condlab.analysis import load_results
from condlab.analysis.compare.entries import Entry
from condlab.core import InputError, Study, load_data

# ruff: noqa: F811 - pytest passes the imported fixtures by their names
HYPERBAND = {"early_terminate": {"type": "hyperband", "min_iter": 10_000}}


def start_trial(server, monkeypatch, top=METRIC, run="r", **settings):
    """As an agent would."""
    if not server.sweep:
        server.UpsertSweep({"config": json.dumps(definition(top=top, seed=(0, 1, 2, 3)))})
        server.waiting.clear()
    server.runs[run] |= {"order": {}, "sweep": "s1", "config": dict(settings)}
    for name, value in {"ENTITY": "team", "PROJECT": "lab", "SWEEP_ID": "s1"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    return subprocess.Popen(
        ["condlab", "trial", json.dumps(TINY | settings)],
        env=os.environ | {"WANDB_RUN_ID": run},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # also under nohup
    )


def is_training():
    return list(Path().glob("studies/*/trainings/*/samples-8.png"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "everyone", "top"),
    [
        (signal.SIGTERM, True, METRIC),
        (signal.SIGTERM, True, METRIC | HYPERBAND),
        (signal.SIGHUP, False, METRIC),
        (signal.SIGUSR1, True, METRIC),
    ],
)
def test_a_time_limit_or_a_closed_terminal_puts_the_trial_back(
    server, monkeypatch, ending, everyone, top
):
    trial = start_trial(server, monkeypatch, top, epochs=50_000)
    wait_for(is_training)
    process = psutil.Process(trial.pid)
    for one in [process, *(process.children(recursive=True) if everyone else ())]:
        one.send_signal(ending)
    said = trial.communicate(timeout=60)[1]
    assert trial.returncode == 130 and "Traceback" not in said, said
    assert server.runs["r"]["state"] == "preempted" and len(server.waiting) == 1
    assert Study(Path("studies/digits")).runs()[0].outcome().status == "unfinished"


def test_ctrl_c_on_windows_is_heard_too(monkeypatch):
    monkeypatch.setattr(signal, "SIGBREAK", signal.SIGWINCH, raising=False)
    with interruptions.Interruptions() as heard, pytest.raises(KeyboardInterrupt), heard.allowed():
        signal.raise_signal(signal.SIGBREAK)


@pytest.mark.slow
def test_a_stop_in_the_file_streams_reply_ends_the_work(server, monkeypatch):
    server.tells_stops, server.stops = True, lambda run: run["history"]
    trial = start_trial(server, monkeypatch, epochs=100_000, hidden=[512, 512])
    try:
        assert trial.wait(90) == 0
    finally:
        trial.kill()
    assert Study(Path("studies/digits")).runs()[0].outcome().status == "pruned"


def test_waiting_for_the_work_can_be_interrupted_without_a_signal():
    """As on Windows, where a signal does not end a wait on a lock."""
    executor = Executor(Study(Path("s")), Options(workers=1))
    threading.Timer(0.3, __import__("_thread").interrupt_main).start()
    woken = []
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        executor.each(lambda _: woken.append(executor.pool.closed.wait(20)), [0])
    signal.signal(signal.SIGINT, handler)
    assert woken == [True]


def test_a_trial_that_ends_before_hyperband_looks_is_measured_once(server, monkeypatch):
    monkeypatch.delenv("CONDLAB_SOONEST_STOP")
    server.looks_after, server.stops = 120, lambda _: True
    trial = start_trial(server, monkeypatch, METRIC | HYPERBAND, epochs=5)
    assert "measured only once" in trial.communicate(timeout=90)[1]
    assert len([row for row in server.runs["r"]["history"] if "val_quality" in row]) == 1


@pytest.mark.slow
def test_pull_outlasts_bad_runs_and_keeps_to_the_rate(server, monkeypatch, capsys):
    import wandb

    for seed in range(4):
        assert start_trial(server, monkeypatch, run=f"r{seed}", seed=seed).wait(90) == 0
    monkeypatch.delenv("WANDB_SWEEP_ID")
    of_run = {
        a["runName"]: n for n, a in server.artifacts.items() if "condlab" in a["artifactTypeName"]
    }
    server.deleted = {"r0"}
    manifest = server.files.pop(f"/manifest/{of_run['r1']}")
    server.artifacts[of_run["r2"]]["committed"] = False
    try:
        problems = pull("team/lab/s1", out="all", workers=1)[1]
        assert problems == {f"seed={n}": "could not be downloaded" for n in range(3)}
        assert len(weights("all")) == 1 and "Run" not in {name for _, name in server.calls}

        server.deleted, server.files[f"/manifest/{of_run['r1']}"] = set(), manifest
        server.artifacts[of_run["r2"]]["committed"] = True
        (cut,) = Study(Path("all")).runs()
        cut.weights.write_bytes(cut.weights.read_bytes()[:-100])
        monkeypatch.setattr(pacing, "CALLS", 3)
        monkeypatch.setattr(pacing, "SECONDS", 1.5)
        server.calls, server.most_calls = [], (11, 1)
        assert pull("team/lab/s1", out="all", workers=1)[1] == {} and not server.refused
        assert weights("all") == weights("studies/digits")

        server.most_calls, server.ended = None, True
        server.runs["late"] |= {"sweep": "s1", "state": "preempted", "config": {"seed": 9}}
        assert pull("team/lab/s1", out="all", workers=1)[1] == {"seed=9": "waiting to go on"}
        assert "wandb sweep --resume team/lab/s1" in capsys.readouterr().err
        assert load_results("all")[0]["quality"].count() == 4
    finally:
        wandb.teardown()


def test_one_whole_and_one_decimal_bound_mean_the_same_on_wandb(condlab):
    name = sweep_file(method="random", dropout={"min": 0, "max": 0.5})
    assert "refuses" not in condlab("sweep", name, "--dry-run")


def test_an_interrupted_download_of_cifar10_is_tried_again(mirror, monkeypatch):
    import pickle

    import numpy as np
    from torchvision.datasets import CIFAR10, KMNIST

    batch = pickle.dumps({"data": np.zeros((10, 3072), np.uint8), "labels": list(range(10))})
    files = {"a": batch, "b": batch, "batches.meta": pickle.dumps({"label_names": []})}
    with tarfile.open(archive := mirror / CIFAR10.filename, "w:gz") as tar:
        for name, content in files.items():
            (info := tarfile.TarInfo(f"{CIFAR10.base_folder}/{name}")).size = len(content)
            tar.addfile(info, io.BytesIO(content))
    whole = archive.read_bytes()
    md5 = {name: hashlib.md5(content).hexdigest() for name, content in files.items()}
    for name, value in {
        "url": KMNIST.mirrors[0] + CIFAR10.filename,
        "tgz_md5": hashlib.md5(whole).hexdigest(),
        "train_list": [["a", md5["a"]]],
        "test_list": [["b", md5["b"]]],
        "meta": CIFAR10.meta | {"md5": md5["batches.meta"]},
    }.items():
        monkeypatch.setattr(CIFAR10, name, value)
    archive.write_bytes(whole[:100])
    with pytest.raises(InputError, match="downloading it failed"):
        load_data("cifar10", data_dir="d")
    archive.write_bytes(whole)
    assert len(load_data("cifar10", data_dir="d").test) == 10
    assert Path("d", CIFAR10.base_folder, "a").exists()


def test_each_mirror_says_why_it_failed(mirror, monkeypatch):
    from torchvision.datasets import KMNIST

    secure = KMNIST.mirrors[0].replace("http", "https")  # which the mirror does not speak
    monkeypatch.setattr(KMNIST, "mirrors", [secure, KMNIST.mirrors[0] + "dead/"])
    with pytest.raises(InputError, match=r"SSL.*404"):
        load_data("kmnist", data_dir="d")


def test_any_letter_passes_through_pipes_that_are_not_utf_8():
    Path("m.py").write_text("def fit(task): raise ValueError('8\\xd78 \\u732b')")
    narrow = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    done = subprocess.run(
        ["condlab", "train", "--model", "m.py:fit", "--dataset", "digits"],
        env=os.environ | narrow | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
    )
    assert "failed. ValueError: 8×8 \\u732b" in done.stdout.decode("cp1252"), done.stderr


def test_printed_commands_run_in_cmd_exe(tasks, monkeypatch):
    entry = Entry.read(train(**TINY | {"hidden": [8, 8]}, out="R&D 100%PATH%"))
    monkeypatch.setattr(sys, "platform", "win32")
    command = entry.command({})
    assert "'" not in command and '--hidden "[8,8]"' in command
    assert command.endswith('--out "R&D 100"^%"PATH"^%""')


def test_workers_keep_to_one_thread_on_macos():
    assert worker_environment()["VECLIB_MAXIMUM_THREADS"] == "1"


def test_a_file_system_without_locks_is_refused(monkeypatch):
    def missing(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", missing)
    with pytest.raises(InputError, match="has no locks"):
        Study(Path("s")).run("a").lock()
