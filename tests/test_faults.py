"""Real processes, killed at bad moments."""

import contextlib
import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from helpers import hear_ctrl_c, sweep_file, trials, wait_for, weights

from condlab.ablations import sweep
from condlab.ablations.execute.executor import Executor
from condlab.ablations.execute.options import Options
from condlab.ablations.execute.pool import Stopped
from condlab.core import Study

SLOW = {"model": "cgan", "epochs": 150, "batch_size": 32, "seed": (0, 1, 2)}


def start(*words):
    command = ["condlab", "sweep", *words]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c)


def workers(process):
    return [
        child for child in psutil.Process(process.pid).children() if "worker" in child.cmdline()[-1]
    ]


def gone(processes):
    return wait_for(
        lambda: all(not p.is_running() or p.status() == "zombie" for p in processes), 20
    )


def stamps(folder):
    return {
        path: path.stat().st_mtime_ns for path in Path(folder).glob("runs/*/weights.safetensors")
    }


def measurements(folder):
    return {run.id: run.measurements().metrics for run in Study(Path(folder)).runs()}


@pytest.mark.slow
def test_kills_interrupts_and_a_full_disk_lose_nothing(tasks, condlab):
    name = sweep_file(**SLOW)
    sweep(name, out="twin")
    words = (name, "--out", "s", "--workers", "2")

    def small_disk():  # files past this size fail as on a full disk
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    assert "make room" in condlab("sweep", *words, expect=1, preexec_fn=small_disk)

    process = start(*words)
    wait_for(lambda: list(Path("s").glob("trainings/*/checkpoint.safetensors")))
    children = workers(process)
    process.kill()
    assert len(children) == 2 and gone(children)

    process = start(*words)
    wait_for(lambda: workers(process))[0].kill()
    wait_for(lambda: stamps("s"))
    children = workers(process)
    process.send_signal(signal.SIGINT)
    said = process.communicate(timeout=20)[1]
    assert process.returncode == 130 and "Traceback" not in said and gone(children)

    finished = stamps("s")
    other = start(
        sweep_file("other.json", **SLOW | {"seed": (2, 1)}), "--out", "s"
    )  # it shares the folder
    condlab("sweep", *words)
    assert other.wait(120) == 0
    assert not list(Path("s").glob("[rt]*/*/*.part"))  # a killed writer's draft goes on resuming
    assert finished.items() <= stamps("s").items()
    assert weights("s") == weights("twin") and measurements("s") == measurements("twin")


@pytest.mark.slow
def test_many_kills_at_random_moments(tasks):
    name = sweep_file(**SLOW | {"model": ("cvae", "cgan"), "epochs": 80, "seed": tuple(range(6))})
    sweep(name, out="twin")
    chance, kills, studies, finished = random.Random(0), 0, 0, {}
    process = None
    while kills < 24 or process.returncode:  # a study is killed until it ends; then the next
        out, count = f"s{studies}", str(chance.randint(1, 3))
        process = start(name, "--out", out, "--workers", count, "--wandb", "offline")
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(chance.uniform(0.5, 9) if kills < 24 else 200)
        if process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                if chance.random() < 0.3 and (some := workers(process)):
                    chance.choice(some).kill()
                    time.sleep(chance.uniform(0, 2))
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(
                chance.choice([signal.SIGKILL] * 2 + [signal.SIGTERM, signal.SIGINT])
            )
            process.wait(60)
            assert gone(children)
        assert finished.items() <= stamps(out).items()
        if process.returncode:
            assert process.returncode not in (1, 2), process.stderr.read()
            kills, finished = kills + 1, stamps(out)
        else:
            assert weights(out) == weights("twin") and measurements(out) == measurements("twin")
            studies, finished = studies + 1, {}
    print(f"{kills} kills over {studies} studies")


@pytest.fixture
def storage():
    if not (url := os.environ.get("TEST_POSTGRES_URL")):
        pytest.skip("set TEST_POSTGRES_URL to a PostgreSQL database")
    return url


@pytest.mark.slow
def test_machines_share_a_sweep_and_take_over_from_a_dead_one(storage, monkeypatch, condlab):
    import optuna
    import sqlalchemy

    monkeypatch.setenv("CONDLAB_HEARTBEAT", "1")
    name = sweep_file(
        top={"name": f"t{time.time_ns()}"}, **SLOW | {"epochs": 40, "seed": (0, 1, 2, 3)}
    )
    words = (name, "--storage", storage, "--workers", "1", "--wandb", "offline", "--out")
    dying = start(*words, "dead")
    (held,) = wait_for(lambda: wait_for(lambda: workers(dying)) and trials("dead"))
    dying.kill()
    others = [start(*words, folder) for folder in "ab"]
    said = "".join(process.communicate(timeout=180)[1] for process in others)
    assert [process.returncode for process in others] == [0, 0], said

    assert len(weights("a")) + len(weights("b")) == len(weights("a") | weights("b")) == 4
    assert held.run_ids[0] in weights("a") | weights("b")
    shared = optuna.load_study(study_name=Study(Path("a")).manifests()[0].sweep_id, storage=storage)
    assert sorted(trial.state.name for trial in shared.trials) == ["COMPLETE"] * 4 + ["FAIL"]

    password = sqlalchemy.make_url(storage).password
    assert password not in said
    assert not [p for p in Path().rglob("*") if p.is_file() and password.encode() in p.read_bytes()]
    wrong = storage.replace(password, "wr0ng-s3cret")
    assert "wr0ng-s3cret" not in condlab("sweep", name, "--storage", wrong, expect=2)


def test_a_search_goes_on_across_machines(storage, tasks):
    name = sweep_file(
        method="bayes",
        top={"name": f"t{time.time_ns()}"},
        model="cgan",
        dropout={"min": 0.0, "max": 0.5},
    )
    sweep(name, out="a", storage=storage, trials=2)
    sweep(name, out="b", storage=storage, trials=4)
    assert len({t.key for t in trials("b") if not t.confirms}) == 4
    assert not weights("a").keys() & weights("b").keys()


def test_the_first_error_is_the_one_that_is_raised():
    def outer(number):
        if number:
            executor.pool.closed.wait()
            raise Stopped
        try:
            executor.each(lambda _: 1 / 0, [0])
        finally:
            time.sleep(0.2)

    executor = Executor(Study(Path("s")), Options(workers=2))
    with pytest.raises(ZeroDivisionError):
        executor.each(outer, [0, 1])
