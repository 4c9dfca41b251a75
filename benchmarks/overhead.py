"""What a trial costs beyond its training: `python benchmarks/overhead.py`.

The agent is the real one, against the tests' stand-in server on the loopback address.
"""

import contextlib
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from condlab.core import TrainingTask

ROOT = Path(__file__).absolute().parents[1]
TRIALS = 3


def seconds(*command, **environment):
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - start


def sweep_file(settings, trials):
    parameters = {name: {"value": value} for name, value in settings.items()}
    parameters |= {
        "model": {"value": f"{ROOT}/examples/cvae.py:fit"},
        "seed": {"values": [*range(trials)]},
    }
    command = ["condlab", "trial", "${args_json}"]
    metric = {"name": "val_quality", "goal": "maximize"}
    Path("s.json").write_text(
        json.dumps(
            {"method": "grid", "metric": metric, "command": command, "parameters": parameters}
        )
    )
    return "s.json"


def direct(dataset, epochs):
    fit = runpy.run_path(f"{ROOT}/examples/cvae.py")["fit"]
    fit(TrainingTask.on("digits"), epochs=1)  # the first Adam imports for a second
    task, start = TrainingTask.on(dataset), time.perf_counter()
    fit(task, epochs=epochs)
    return time.perf_counter() - start


def local(settings):
    """From the time between the ends of runs, so without the start and the report."""
    out = tempfile.mkdtemp(dir=".")
    seconds(
        "condlab",
        "sweep",
        sweep_file(settings, TRIALS + 1),
        "--workers",
        "1",
        "--out",
        out,
        WANDB_MODE="offline",
    )
    ends = sorted(path.stat().st_mtime for path in Path(out).glob("runs/*/status.json"))
    return (ends[-1] - ends[0]) / TRIALS


def under_agent(settings):
    server = runpy.run_path(f"{ROOT}/tests/wandb_server.py")["Server"]()
    where = {"WANDB_BASE_URL": server.url, "WANDB_API_KEY": "k" * 40, "WANDB_MODE": "online"}
    where |= {"WANDB_CONFIG_DIR": os.getcwd(), "CONDLAB_OUT": tempfile.mkdtemp(dir=".")}  # noqa: PTH109
    seconds("wandb", "sweep", "-e", "team", "-p", "lab", sweep_file(settings, TRIALS), **where)
    taken = seconds("wandb", "agent", "--count", str(TRIALS), "team/lab/s1", **where)
    assert all("val_quality" in run["summary"] for run in server.runs.values())
    return taken / TRIALS


if __name__ == "__main__":
    torch.set_num_threads(1)
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if "CONDLAB_DATA" in os.environ:
        os.environ["CONDLAB_DATA"] = str(Path(os.environ["CONDLAB_DATA"]).absolute())
    print(
        "| data | called directly | in a local sweep | under an agent |\n| --- | --- | --- | --- |"
    )
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for dataset, epochs in (("digits", 60), ("mnist", 3)):
            given = {"dataset": dataset, "epochs": epochs}
            times = direct(dataset, epochs), local(given), under_agent(given)
            print(
                f"| `{dataset}`, {epochs} epochs | {' | '.join(f'{t:.1f}' for t in times)} |",
                flush=True,
            )
