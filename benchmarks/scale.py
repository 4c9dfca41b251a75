"""Time and memory of whole commands: `python benchmarks/scale.py commands|runs|data`."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from condlab.core import load_data
from condlab.core.files import cache_dir

CONDLAB = str(Path(sys.executable).with_name("condlab"))


def timed(title, *command, per=None):
    """Prints the wall time, and the peak memory of the largest process."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [*map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while True:
        try:
            if process.wait(0.1):
                sys.exit(f"failed: {' '.join(map(str, command))}")
            break
        except psutil.TimeoutExpired:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, *(p.memory_info().rss for p in (process, *process.children())))
    taken = time.perf_counter() - start
    each = f" ({taken / per:.3f} a run)" if per else ""
    print(f"| {title} | {taken:.2f}{each} | {peak / 1e9:.2f} |", flush=True)


def commands():
    timed("`--help`", CONDLAB, "--help")
    timed("`sweep quick`", CONDLAB, "sweep", "quick", "--out", "quick")
    timed("`sweep quick` again", CONDLAB, "sweep", "quick", "--out", "quick")
    timed("`status`", CONDLAB, "status", "quick")
    timed("`report`", CONDLAB, "report", "quick")
    timed(
        "MNIST: a first run of one epoch, with the judge",
        CONDLAB,
        "train",
        "--epochs",
        1,
        "--out",
        "m",
    )
    timed("MNIST, 10 epochs: `train`", CONDLAB, "train", "--epochs", 10, "--out", "m")
    timed("MNIST, 10 epochs: `trial`", CONDLAB, "trial", '{"epochs": 10}', "--out", "t")
    code = "from condlab.ablations import train; train(epochs=10, out='p')"
    timed("MNIST, 10 epochs: `train()` in Python", sys.executable, "-c", code)


def runs():
    for count in (200, 2000):
        values = {
            "seed": range(4),
            "latent_dim": range(1, 6),
            "kl_weight": np.arange(count / 20) / 20,
        }
        parameters = {name: {"values": [float(v) for v in some]} for name, some in values.items()}
        parameters |= {
            "dataset": {"value": "digits"},
            "epochs": {"value": 1},
            "hidden": {"value": 16},
        }
        Path("tiny.json").write_text(json.dumps({"method": "grid", "parameters": parameters}))
        timed(f"{count} tiny runs", CONDLAB, "sweep", "tiny.json", "--out", count, per=count)
    timed("the 2000 again", CONDLAB, "sweep", "tiny.json", "--out", 2000)
    timed("their `status`", CONDLAB, "status", 2000)
    timed("their `report`", CONDLAB, "report", 2000)
    print(f"report.html has {Path('2000/report.html').stat().st_size / 1e6:.1f} MB")


def data():
    train = load_data("mnist").train
    for times in (1, 10):
        shifted = [np.roll(train.images, divmod(step, 4), (2, 3)) for step in range(times)]
        np.savez(
            "set.npz", images=np.concatenate(shifted), labels=np.tile(train.labels[:, 0], times)
        )
        words = ("train", "--dataset", "set.npz", "--epochs", 2, "--out", times)
        timed(f"{times * len(train):,} images from an .npz, 2 epochs", CONDLAB, *words)


if __name__ == "__main__":
    os.environ["CONDLAB_DATA"] = str(
        Path(os.environ.get("CONDLAB_DATA") or cache_dir() / "data").absolute()
    )
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["CONDLAB_CACHE"] = f"{scratch}/cache"
        print("| what | seconds | GB |\n| --- | --- | --- |")
        {"commands": commands, "runs": runs, "data": data}[sys.argv[1]]()
