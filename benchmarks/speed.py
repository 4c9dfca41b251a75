"""Training speed against the tutorial loop, pythae and the matrix-multiply limit.

Every contestant runs as one single-threaded process on each core at once. They take turns over
several rounds, so that a machine whose speed drifts treats them alike.
"""

import json
import os
import statistics
import subprocess
import sys
import time

import numpy as np
import rivals
import torch
from joblib import cpu_count
from torch.utils.flop_counter import FlopCounterMode

from condlab.ablations.execute.pool import worker_environment
from condlab.core import Trainer, load_data
from condlab.core.models import kernels
from condlab.core.models.building import build_model
from condlab.core.models.family import parse_settings
from condlab.core.store.config import Config

ROUNDS = 3
METHODS = ("concat", "embedding", "film", "cross_attention")
# The last two shapes had no part in the tuning. A shape gets random pixels, which change no timing.
CASES = {
    **{f"MNIST, cvae, {c}": ("mnist", {"conditioning": c}) for c in METHODS},
    "MNIST, cvae, concat, bfloat16": ("mnist", {"precision": "bfloat16"}),
    "MNIST, cgan": ("mnist", {"model": "cgan"}),
    **{
        f"8,192 of 1×28×28, {m}, conv": (
            ((10240, 1, 28, 28), 10),
            {"model": m, "architecture": "conv"},
        )
        for m in ("cvae", "cgan")
    },
    **{
        f"2,048 of 3×32×32, conv 32-64-128, {precision}": (
            ((2560, 3, 32, 32), 10),
            {"architecture": "conv", "channels": [32, 64, 128], "hidden": []}
            | {"upsampling": "nearest", "precision": precision},
        )
        for precision in ("float32", "bfloat16")
    },
    "digits, cvae, concat": ("digits", {"hidden": [128], "latent_dim": 8}),
    "3×32×32, 100 classes, widths 512-256, batch 256": (
        ((8192, 3, 32, 32), 100),
        {"hidden": [512, 256], "latent_dim": 64, "batch_size": 256},
    ),
    "1×20×36, 5 classes, width 96, batch 64": (
        ((16384, 1, 20, 36), 5),
        {"hidden": [96], "latent_dim": 8, "batch_size": 64},
    ),
}

if not kernels.has_fast_bfloat16():  # emulated, one such epoch can take a minute
    CASES = {case: given for case, given in CASES.items() if "bfloat16" not in case}


def prepare(case):
    source, given = CASES[case]
    if not isinstance(source, str):
        shape, classes = source
        images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        source = images, np.arange(len(images)) % classes
    return load_data(source), parse_settings(given | {"val_fraction": 0, "epochs": 1000})


def seconds(work):
    """The median time of a call, over about a second, after one to warm up."""
    work()
    times = []
    while sum(times) < 1:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def contestant(name):
    results = {}
    if name == "limit":
        a, b = torch.randn(2, 1024, 1024)
        return {
            "": 2 * 1024**3 / min(seconds(lambda: kernels.product(a, b)), seconds(lambda: a @ b))
        }
    for case in CASES:
        data, settings = prepare(case)
        taught = settings.conditioning == parse_settings({"model": settings.model}).conditioning
        taught &= settings.architecture == "mlp"
        if name == "condlab":
            model = build_model(Config.of(settings, data.info))
            results[case] = seconds(Trainer(model, data, replay=True).epoch)
        elif taught and name == "tutorial":
            results[case] = seconds(rivals.tutorial(data, settings))
        elif taught and name == "autocast" and settings.precision == "bfloat16":
            results[case] = seconds(rivals.tutorial(data, settings, autocast=True))
        elif taught and name == "pythae" and settings.model == "cvae" and "bfloat16" not in case:
            results[case] = seconds(rivals.pythae(data, settings))
    return results


def operations(case):
    """Floating-point operations in the matrix products and convolutions of one epoch."""
    data, settings = prepare(case)
    trainer, rows = (
        Trainer(build_model(Config.of(settings, data.info)), data),
        torch.arange(settings.batch_size),
    )
    onednn = {torch.ops.mkldnn._linear_pointwise: lambda x, w, *_, **__: 2 * x[0] * w[0] * w[1]}
    with FlopCounterMode(display=False, custom_mapping=onednn) as counter:
        trainer.train_on(rows, torch.zeros(1))
    return counter.get_total_flops() * len(data.train) / settings.batch_size


def on_every_core(name):
    env = worker_environment() if name in ("condlab", "limit") else os.environ
    command, quiet = [sys.executable, __file__, name], {"stderr": subprocess.DEVNULL}
    children = [
        subprocess.Popen(command, stdout=subprocess.PIPE, env=env, **quiet)
        for _ in range(cpu_count())
    ]
    outputs = [child.communicate()[0] for child in children]
    if any(child.returncode for child in children):
        sys.exit(f"{name} failed. To see why: {' '.join(command)}")
    return [json.loads(output.splitlines()[-1]) for output in outputs]


def main():
    load_data("mnist")
    found = {name: [] for name in ("limit", "condlab", "tutorial", "autocast", "pythae")}
    for _ in range(ROUNDS):
        for name, results in found.items():
            results += on_every_core(name)
    limit, ours, *others = (
        {key: statistics.median(result[key] for result in results) for key in results[0]}
        for results in found.values()
    )
    print(f"{cpu_count()} cores, torch {torch.__version__}, {limit[''] / 1e9:.0f} GFLOP/s a core\n")
    print("| case | s/epoch | × tutorial | × with autocast | × pythae | of the limit |")
    print("| --- " * 6 + "|")
    for case, time_taken in ours.items():
        ratios = [f"{rival[case] / time_taken:.1f}" if case in rival else "" for rival in others]
        share = operations(case) / time_taken / limit[""]
        shown = "" if "bfloat16" in case else f"{share:.0%}"  # the limit is that of float32
        print("|", " | ".join([case, f"{time_taken:.3g}", *ratios, shown]), "|")


if __name__ == "__main__":
    torch.set_num_threads(1)
    if len(sys.argv) > 1:
        print(json.dumps(contestant(sys.argv[1])))
    else:
        main()
