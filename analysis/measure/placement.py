"""Where the judge, the probes and the searches among real images run: on a core, or on a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

Device = torch.device | str
_device: ContextVar[Device] = ContextVar("device", default="cpu")


def device() -> Device:
    return _device.get()


def best_device() -> str:
    """For samples that come with no model, whose device could decide."""
    return "cuda" if torch.cuda.is_available() else "cpu"


def placed(array: NDArray[Any]) -> Tensor:
    return torch.from_numpy(array).to(device())


@contextmanager
def measuring_on(where: Device) -> Iterator[None]:
    """Only CUDA is used. It gives the figures of a core, apart from rounding."""
    if torch.device(where).type != "cuda":
        yield
        return
    before = _device.set(where)
    try:
        with torch.autocast("cuda", enabled=False):
            yield
    finally:
        _device.reset(before)
