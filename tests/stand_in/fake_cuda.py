"""Cards made of the CPU. Like a real graph, a recording repeats operations and runs no Python.

FAKE_CUDA holds JSON: `cards`, `memory`, and a `fault`. Each process logs to `cuda.log`.
"""

import json
import os
import threading
import time

import torch

from condlab.core.training.replay import record

LANES = 4
ASKED = json.loads(os.environ.get("FAKE_CUDA", "{}"))
FAULT = ASKED.get("fault")
_streams, _holder = [], []


def log(*words):
    with open("cuda.log", "a") as file:  # noqa: PTH123
        print(os.getpid(), *words, file=file)


def prepare():
    return ASKED.get("cards", 1)


def free_memory(card):
    if card in ASKED.get("too_new", []):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
    log("opened", card)
    return ASKED.get("memory", 10**10)


def device_of(card):
    if FAULT == "measuring":
        raise torch.OutOfMemoryError("CUDA out of memory")
    log("measuring", card)
    return "cpu"


class Stream:
    def __init__(self, card):
        self.card, self.device, self.random = card, torch.device("cpu"), torch.default_generator
        self.state, self.thread = torch.get_rng_state(), threading.get_ident()
        _streams.append(self)
        log("lane", card)

    def use_own_random_state(self):
        assert self.thread == threading.get_ident()
        for other in _holder:
            other.state = torch.get_rng_state()
        torch.set_rng_state(self.state)
        _holder[:] = [self]

    def keep_memory(self):
        if FAULT == "memory" and len(_streams) > ASKED.get("fit", 1):
            raise torch.OutOfMemoryError("CUDA out of memory")

    def mark(self):
        return self

    def synchronize(self):
        time.sleep(0.001)  # another lane gets the turn

    def capture(self, work):
        if FAULT == "capture":
            raise RuntimeError("operation not permitted when stream is capturing")
        log("capture", self.card)
        return Graph(self, work)


class Graph:
    def __init__(self, stream, work):
        self.stream, self.work, self.recording = stream, work, None

    def replay(self):
        assert _holder == [self.stream]
        if self.recording is None:
            self.recording = record(self.work)
        elif FAULT != "wrong":
            self.recording()

    def reset(self):
        self.work = self.recording = None
