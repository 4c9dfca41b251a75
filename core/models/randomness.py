"""Random streams that are seeded for a while, and then put back as they were."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def repeatable(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """One thread and a known random state inside; the caller's own are back afterwards."""
    threads = torch.get_num_threads()
    others = [] if device is None or device.type == "cpu" else [device]
    with torch.random.fork_rng(others, device_type=others[0].type if others else "cpu"):
        torch.default_generator.manual_seed(seed)
        for other in others:
            torch.get_device_module(other).manual_seed(seed)
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


@contextmanager
def plain_random(seed: int) -> Iterator[None]:
    """As `repeatable`, for the streams of Python and NumPy, which a user's code may draw from."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
