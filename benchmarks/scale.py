"""Time and memory: `python benchmarks/scale.py commands|runs|variants|data|large|formats|page`."""

import contextlib
import gzip
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import scipy.io
from PIL import Image

from condlab.ablations import train
from condlab.core import load_data
from condlab.core.data.sheets import encode
from condlab.core.files import cache_dir

CONDLAB = str(Path(sys.executable).with_name("condlab"))


def largest(processes):
    return max(process.memory_info().rss for process in processes)


def in_all(processes):
    """Memory that they share counts once."""
    return sum(process.memory_full_info().pss for process in processes)


def timed(title, *command, per=None, memory=largest):
    """Prints the wall time, and the peak memory."""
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
                peak = max(peak, memory([process, *process.children()]))
    taken = time.perf_counter() - start
    each = f" ({taken / per:.3f} a run)" if per else ""
    print(f"| {title} | {taken:.2f}{each} | {peak / 1e9:.2f} |", flush=True)


def commands():
    timed("`--help`", CONDLAB, "--help")
    digits = CONDLAB, "train", "--dataset", "digits", "--epochs", 5, "--out"
    timed("`digits`: a first run of 5 epochs, with the judge", *digits, "first")
    timed("`digits`, 5 epochs: `train`", *digits, "second")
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


def variants():
    for count in (400, 3000):
        listed = [{"name": f"v{n}", "kl_weight": n / 100} for n in range(count)]
        parameters = {"dataset": {"value": "digits"}, "variant": {"values": listed}}
        Path("many.json").write_text(json.dumps({"method": "grid", "parameters": parameters}))
        timed(f"a dry run of {count:,} variants", CONDLAB, "sweep", "many.json", "--dry-run")


def large():
    """A first sweep on 50,000 tinted digits of 128×128. Here, memory is that of all processes."""
    split, random = load_data("mnist").train[:50_000], np.random.default_rng(0)
    for index, (image, (label,)) in enumerate(zip(split.images, split.labels, strict=True)):
        tinted = (image[0, :, :, None] * random.uniform(0.4, 1, 3)).astype(np.uint8)
        Path(f"large/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(tinted).resize((128, 128)).save(f"large/{label}/{index}.jpg")
    parameters = {"dataset": "large", "epochs": 1, "judge": "small"}
    parameters = {name: {"value": value} for name, value in parameters.items()}
    grid = {"method": "grid", "parameters": parameters | {"seed": {"values": [0, 1]}}}
    Path("large.json").write_text(json.dumps(grid))
    words = "sweep", "large.json", "--workers", 2
    timed("a sweep on 50,000 images of 128×128", CONDLAB, *words, memory=in_all)


def data():
    split = load_data("mnist").train
    for times in (1, 10):
        shifted = [np.roll(split.images, divmod(step, 4), (2, 3)) for step in range(times)]
        np.savez(
            "set.npz", images=np.concatenate(shifted), labels=np.tile(split.labels[:, 0], times)
        )
        words = ("train", "--dataset", "set.npz", "--epochs", 2, "--out", times)
        timed(f"{times * len(split):,} images from an .npz, 2 epochs", CONDLAB, *words)


def _write(form, images, labels):
    if form == "pixels.csv.gz":
        cells = np.array([f"{value}," for value in range(256)], object)
        with gzip.open(form, "wt", compresslevel=1) as file:
            file.write(",".join(f"pixel{i}" for i in range(images[0].size)) + ",label\n")
            file.writelines(
                f"{''.join(cells[x.ravel()])}{y}\n" for x, y in zip(images, labels, strict=True)
            )
    elif form == "set.parquet":
        column = [{"bytes": encode(Image.fromarray(x), "png", compress_level=1)} for x in images]
        pd.DataFrame({"image": column, "label": labels}).to_parquet(form, row_group_size=1000)
    elif form == "set.mat":
        scipy.io.savemat(form, {"X": images.transpose(1, 2, 0), "y": labels})
    elif form == "set.bin":
        with Path(form).open("wb") as file:
            for x, y in zip(images, labels, strict=True):
                file.write(bytes([y]) + 3 * np.pad(x, 2).tobytes())
    else:
        Path("images").mkdir(exist_ok=True)
        for index, x in enumerate(images):
            if not (path := Path(f"images/{index}.png")).exists():
                Image.fromarray(x).save(path, compress_level=1)
        pd.DataFrame({"id": range(len(images)), "label": labels}).to_csv(form, index=False)


def formats():
    split = load_data("mnist").train
    for times in (1, 10):
        images = np.concatenate(
            [np.roll(split.images[:, 0], divmod(s, 4), (1, 2)) for s in range(times)]
        )
        for form in ("pixels.csv.gz", "set.parquet", "set.mat", "set.bin", "ids.csv"):
            _write(form, images, np.tile(split.labels[:, 0], times))
            program = f"from condlab.core import load_data; load_data('{form}')"
            timed(f"{len(images):,} images from {form}", sys.executable, "-c", program)
            Path(form).unlink()


def page():
    """The report of 2,000 MNIST runs. They are copies of one, filed under other settings."""
    from playwright.sync_api import sync_playwright

    first = train(dataset="mnist", epochs=2, out="study", wandb="disabled")
    levels = {
        "kl_weight": (0, 0.1, 1, 4, 16),
        "latent_dim": (2, 8, 16, 32, 64),
        "dropout": (0, 0.1),
        "conditioning": ("concat", "film"),
        "seed": range(20),
    }
    for point in itertools.product(*levels.values()):
        config = first.config().changed(**dict(zip(levels, point, strict=True)))
        if (run := first.study.run(config.run_id)) != first:
            shutil.copytree(first.path, run.path, copy_function=os.link)
            run.store(config)
    timed("`report` of 2,000 runs", CONDLAB, "report", "study")
    report = Path("study/report.html").absolute()
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for address, part in (("", ".samples img"), (f"#runs?open={first.id}", ".pane img")):
            tab, start = browser.new_page(), time.perf_counter()
            tab.goto(report.as_uri() + address)
            tab.wait_for_selector(part)
            print(
                f"{report.stat().st_size / 1e6:.1f} MB, and `{part}` shows after "
                f"{time.perf_counter() - start:.1f} s"
            )


if __name__ == "__main__":
    os.environ["CONDLAB_DATA"] = str(
        Path(os.environ.get("CONDLAB_DATA") or cache_dir() / "data").absolute()
    )
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["CONDLAB_CACHE"] = f"{scratch}/cache"
        print("| what | seconds | GB |\n| --- | --- | --- |")
        globals()[sys.argv[1]]()
