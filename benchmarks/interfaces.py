"""Each feature through each interface: `python benchmarks/interfaces.py`.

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

import numpy as np
import torch
from torch.nn import functional as F

from condlab.core import TrainingTask, load_data

ROOT = Path(__file__).absolute().parents[1]
FUNCTION = f"{ROOT}/examples/cvae.py:fit"
FEATURES = {
    "the default CVAE": {},
    "the fitted prior": {"prior": "fitted"},
    "convolutions": {"architecture": "conv"},
    "a user's function": {"model": FUNCTION},
}
# Images, channels, side and epochs. Neither had a part in the tuning.
INPUTS = {"small": (1500, 1, 12, 40), "large": (20_000, 3, 32, 2)}
TRIALS = 3


def write_input(name):
    """MNIST digits, scaled, and with a random tint for each."""
    count, channels, side, epochs = INPUTS[name]
    digits = load_data("mnist").train[:count]
    images = F.interpolate(torch.from_numpy(digits.images).float(), side, mode="area").numpy()
    tints = np.random.default_rng(0).uniform(0.4, 1, (count, channels, 1, 1))
    np.savez(name, images=(images * tints).astype(np.uint8), labels=digits.labels[:, 0])
    return {"dataset": str(Path(f"{name}.npz").absolute()), "epochs": epochs, "judge": "small"}


def seconds(*command, **environment):
    start = time.perf_counter()
    subprocess.run(
        [*map(str, command)], check=True, capture_output=True, env=os.environ | environment
    )
    return time.perf_counter() - start


def python(code):
    return seconds(sys.executable, "-c", code)


def new_study():
    return tempfile.mkdtemp(dir=".")


def sweep_file(settings, trials):
    parameters = {name: {"value": value} for name, value in settings.items()}
    definition = {
        "method": "grid",
        "metric": {"name": "val_quality", "goal": "maximize"},
        "command": ["condlab", "trial", "${args_json}"],
        "parameters": parameters | {"seed": {"values": [*range(trials)]}},
    }
    Path("s.json").write_text(json.dumps(definition))
    return "s.json"


def typed(settings, out):
    pins = [f"--set={name}={value}" for name, value in settings.items()]
    return seconds("condlab", "train", *pins, "--out", out)


def under_agent(settings):
    server = runpy.run_path(f"{ROOT}/tests/wandb_server.py")["Server"]()
    where = {"WANDB_BASE_URL": server.url, "WANDB_API_KEY": "k" * 40, "WANDB_MODE": "online"}
    where |= {"WANDB_CONFIG_DIR": str(Path.cwd()), "CONDLAB_OUT": new_study()}
    seconds("wandb", "sweep", "-e", "team", "-p", "lab", sweep_file(settings, 1), **where)
    taken = seconds("wandb", "agent", "--count", 1, "team/lab/s1", **where)
    assert [run for run in server.runs.values() if "val_quality" in run["summary"]]
    return taken


def called_directly(settings):
    fit = runpy.run_path(FUNCTION.rpartition(":")[0])["fit"]
    fit(TrainingTask.on("digits"), epochs=1)  # the first Adam imports for a second
    task, start = TrainingTask.on(settings["dataset"]), time.perf_counter()
    fit(task, epochs=settings["epochs"])
    return time.perf_counter() - start


def in_a_sweep(settings, out):
    """From the time between the ends of runs, so without the start and the report."""
    seconds("condlab", "sweep", sweep_file(settings, TRIALS + 1), "--workers", 1, "--out", out)
    ends = sorted(path.stat().st_mtime for path in Path(out).glob("runs/*/status.json"))
    return (ends[-1] - ends[0]) / TRIALS


def each_way(settings, out):
    call = f"from condlab.ablations import train; train(**{settings}, out={new_study()!r})"
    return typed(settings, out), python(call), under_agent(settings)


def rows(given):
    typed(given | {"epochs": 1}, new_study())  # decodes the images and trains the judge
    for title, settings in FEATURES.items():
        settings, out = given | settings, new_study()
        yield title, *each_way(settings, out)
        if not settings.keys() - given:
            (run,) = map(str, Path(out).glob("runs/*"))
    samples, real, analysis = f"{run}.npz", given["dataset"], "from condlab.analysis import"
    against, page = {"dataset": real, "judge": "small"}, f"--out={run}.html"
    yield (
        "`generate`, 5,000 images",
        seconds("condlab", "generate", run, "--count", 5000, "--out", samples),
        python(f"{analysis} generate; generate({run!r}, count=5000)"),
    )
    yield (
        "`diagnose`, those images",
        seconds("condlab", "diagnose", samples, f"--dataset={real}", "--judge=small", page),
        python(f"{analysis} diagnose; diagnose(samples={samples!r}, **{against})"),
    )
    own, out = given | {"model": FUNCTION}, new_study()
    yield "the function, called directly", None, called_directly(own)
    yield "the function, as one more trial of a local sweep", in_a_sweep(own, out)
    yield (
        "the report of that sweep",
        seconds("condlab", "report", out),
        python(f"from condlab.reports import write_report; write_report({out!r}, force=True)"),
    )
    if load_data(real).info.shape[0] == 3:
        pretrained = given | {"judge": "dinov2"}
        typed(pretrained | {"epochs": 1}, new_study())  # reads the real images, once
        yield "the default CVAE, judged by DINOv2", *each_way(pretrained, new_study())


if __name__ == "__main__":
    torch.set_num_threads(1)
    os.environ |= {"WANDB_ERROR_REPORTING": "false", "WANDB_MODE": "offline"}
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if "CONDLAB_DATA" in os.environ:
        os.environ["CONDLAB_DATA"] = str(Path(os.environ["CONDLAB_DATA"]).absolute())
    print("| input | what | command line | Python | agent |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name in sys.argv[1:] or INPUTS:
            for title, *times in rows(write_input(name)):
                cells = [f"{taken:.1f}" if taken else "" for taken in (*times, None, None)[:3]]
                print("|", " | ".join([name, title, *cells]), "|", flush=True)
