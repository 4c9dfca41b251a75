import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from condlab.ablations.api import sweeping
from condlab.ablations.execute import devices, executor, messages, pool, steps
from condlab.core import load_data
from condlab.core.training.loop import Trainer

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)  # test processes that each take every core crawl
REAL_DATA = os.environ.get("CONDLAB_DATA")
# The real command, but its agent looks at a trial every half second, and not every five.
EAGER_WANDB = """
from wandb import wandb_agent
from wandb.cli.cli import cli
wandb_agent.Agent.POLL_INTERVAL = 0.5
cli()
"""


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """No test sees the user's cache, studies or W&B account."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("WANDB_", "CONDLAB_"))]:
            patch.delenv(name)
        for name in ("CONDLAB_CACHE", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR"):
            patch.setenv(name, str(shared / name.lower()))
        patch.setenv("CONDLAB_WEIGHTS", str(shared / "none"))  # so that nothing is downloaded
        patch.setenv("WANDB_MODE", "disabled")
        patch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        programs = tmp_path_factory.mktemp("programs")
        (programs / "wandb").write_text(f"#!{sys.executable}\n{EAGER_WANDB}")
        (programs / "wandb").chmod(0o755)
        for folder in (Path(sys.executable).parent, programs):
            patch.setenv("PATH", str(folder), prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def digits():
    return load_data("digits")


@pytest.fixture(scope="session")
def mnist():
    if not REAL_DATA:
        pytest.skip("set CONDLAB_DATA to a folder with MNIST")
    return load_data("mnist", data_dir=Path(__file__).parents[1] / REAL_DATA)


@pytest.fixture
def tasks(monkeypatch):
    """Sweeps run in this process, with one worker and no report. Lists each run taken up."""
    performed, one_at_a_time = [], threading.Lock()

    def perform(_, step, *callbacks):
        if isinstance(step, messages.Train | messages.Remeasure):
            performed.append(step)
        # Through its text, as it would reach a worker.
        sent = messages.ToWorker(number=0, message=step).model_dump_json()
        with one_at_a_time:
            return steps.perform(messages.ToWorker.model_validate_json(sent).message, *callbacks)

    monkeypatch.setattr(pool.Pool, "perform", perform)
    monkeypatch.setattr(devices, "worth_opening", lambda *_: False)
    monkeypatch.setattr(executor.Executor, "_in_background", lambda *_: None)
    monkeypatch.setattr("joblib.cpu_count", lambda **_: 1)
    monkeypatch.setattr(sweeping, "write_report", lambda study, **_: study.path / "report.html")
    return performed


@pytest.fixture
def condlab():
    def run(*words, expect=0, **options):
        done = subprocess.run(
            ["condlab", *map(str, words)], capture_output=True, text=True, timeout=240, **options
        )
        assert done.returncode == expect, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def epochs(tasks, monkeypatch):
    """Lists the number of every epoch that is trained in this process."""
    trained, epoch = [], Trainer.epoch

    def counted(self):
        trained.append(len(self.history) + 1)
        return epoch(self)

    monkeypatch.setattr(Trainer, "epoch", counted)
    return trained
