"""What the commands share: where things are, and what runs them."""

import os
import shutil
from dataclasses import dataclass

from ...core.errors import InputError

Where = str | os.PathLike[str] | None
GPU_WORKERS = 4  # each holds its own CUDA context


@dataclass(frozen=True)
class Options:
    out: Where = None
    data_dir: Where = None
    device: str = "auto"
    wandb: str | None = None
    workers: int | None = None
    full: bool = False

    def check_device(self) -> str:
        """The kind of device, or an `InputError`. Imports torch only where there may be a GPU."""
        if self.device == "cpu" or (self.device == "auto" and not shutil.which("nvidia-smi")):
            return "cpu"
        from ...core.training.loop import pick_device

        return pick_device(self.device).type

    def worker_count(self) -> int:
        on_gpu = self.check_device() != "cpu"
        if self.workers is not None:
            if self.workers < 1:
                raise InputError("--workers should be 1 or more")
            return self.workers
        from joblib import cpu_count  # heeds affinity and container limits

        return int(min(cpu_count(), GPU_WORKERS) if on_gpu else cpu_count())
