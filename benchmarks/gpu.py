"""Throughput of the lanes against one run at a time in the plain loop, on the first GPU."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import torch

from condlab.core import Trainer, load_data
from condlab.core.models.building import build_model
from condlab.core.models.family import parse_settings
from condlab.core.store.config import Config
from condlab.core.training import cuda
from condlab.core.training.lanes import Lane

EPOCHS = 4
WIDE = {"architecture": "conv", "channels": [32, 64, 128], "hidden": []}
CASES = {
    "default CVAE": {},
    "default CVAE, bfloat16": {"precision": "bfloat16"},
    "CVAE, conv 32-64-128": WIDE,
    "CVAE, conv 32-64-128, bfloat16": WIDE | {"precision": "bfloat16"},
    "default cGAN": {"model": "cgan"},
}


def main():
    data, own = load_data("mnist"), threading.local()

    def train(settings, epochs, graphs):
        own.lane.records = graphs
        with own.lane.locked():
            model = build_model(Config.of(parse_settings(settings), data.info))
            trainer = Trainer(model, data, own.lane, replay=True)
            for _ in range(epochs):
                trainer.epoch()

    def milliseconds(given, runs, epochs, graphs=True):
        """For an epoch of one run, with its set-up and recording."""
        start = time.perf_counter()
        list(threads.map(lambda s: train(given | {"seed": s}, epochs, graphs), range(runs)))
        return 1000 * (time.perf_counter() - start) / runs / epochs

    print(
        f"{torch.cuda.get_device_name()}, torch {torch.__version__}. An epoch of one run, in ms:\n"
    )
    print(f"| MNIST | plain loop | one lane | {cuda.LANES} lanes | ratio |\n" + "| --- " * 5 + "|")
    with ThreadPoolExecutor(
        cuda.LANES, initializer=lambda: setattr(own, "lane", Lane(0))
    ) as threads:
        for name, given in CASES.items():
            milliseconds(given, cuda.LANES, 1)  # to warm up
            plain = milliseconds(given, 1, 2, graphs=False)
            one, many = (milliseconds(given, runs, EPOCHS) for runs in (1, cuda.LANES))
            print(f"| {name} | {plain:.0f} | {one:.0f} | {many:.1f} | {plain / many:.0f} |")


if __name__ == "__main__":
    torch.set_num_threads(1)
    if cuda.prepare():
        main()
    else:
        print("There is no GPU to measure.")
