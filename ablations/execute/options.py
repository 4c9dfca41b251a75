"""What the commands share: where things are, and what runs them."""

import os
from dataclasses import dataclass

from ...core.errors import InputError

Where = str | os.PathLike[str] | None
MPS_WORKERS = 4  # each holds the device's memory for itself
DEVICES = ("auto", "cpu", "cuda", "mps")


@dataclass(frozen=True)
class Options:
    out: Where = None
    data_dir: Where = None
    device: str = "auto"
    wandb: str | None = None
    workers: int | None = None
    full: bool = False

    def __post_init__(self) -> None:
        if self.device not in DEVICES:
            raise InputError(f"device is '{self.device}'; choose from {', '.join(DEVICES)}")
        if self.workers is not None and self.workers < 1:
            raise InputError("--workers should be 1 or more")

    def worker_count(self) -> int:
        from joblib import cpu_count  # heeds affinity and container limits

        most = MPS_WORKERS if self.device == "mps" else cpu_count()
        return self.workers or int(min(most, cpu_count()))
