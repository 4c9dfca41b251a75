"""The one training loop. An epoch's randomness comes from the seed and its number alone."""

import math
import platform
import time
from collections.abc import Callable, Collection, Iterator
from importlib.metadata import version
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ..data.dataset import Data
from ..errors import InputError
from ..files import publish
from ..models import kernels
from ..models.building import build_model, epoch_seed
from ..store.records import Config, History, TrainingLog
from ..store.study import Training
from .replay import Step, record

MONITORED = 1000  # images behind the figures taken after each epoch
CHECKPOINT_SECONDS = 2.0
REPLAY_STEPS = 1500  # a shorter run would not earn back the recording


def pick_device(name: str) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if name == "auto":  # models this small train faster on the cores than through MPS
        name = "cuda" if present["cuda"] else "cpu"
    if name != "cpu" and not present.get(name):
        raise InputError(f"device: PyTorch finds no '{name}' device here. Use --device cpu.")
    return torch.device(name)


class Trainer:
    def __init__(self, config: Config, data: Data, device: str = "cpu") -> None:
        self.device = pick_device(device)
        self.model = build_model(config, trust_code=True).to(self.device)
        self.settings = s = self.model.settings
        self.batch_norm = bool(config.settings.get("batch_norm"))
        self.optimisers = [
            kernels.Adam(group, s.learning_rate, self.model.betas)
            for group in self.model.parameter_groups()
        ]
        self.images = torch.from_numpy(data.train.images).flatten(1).to(self.device)
        self.labels = torch.from_numpy(data.train.labels).to(self.device)
        self.kept, self.held = map(torch.from_numpy, data.hold_out(s.val_fraction))
        # A user's conditioning may keep state in Python, which a replay would not see.
        long = s.epochs * len(self.kept) / s.batch_size >= REPLAY_STEPS
        self.replays = long and self.device.type == "cpu" and config.source is None
        self.replay: Step | None = None
        self.stored: Path | None = None
        self.progress = TrainingLog(
            parameters=sum(p.numel() for p in self.model.parameters()),
            device=self.device.type,
            versions={name: version(name) for name in ("condlab", "torch", "scikit-learn")}
            | {"python": platform.python_version()},
        )

    @property
    def history(self) -> History:
        return self.progress.history

    @property
    def diverged(self) -> bool:
        finite = all(map(math.isfinite, self.history[-1].values())) if self.history else True
        return not (finite and all(p.sum().isfinite() for p in self.model.parameters()))

    def _pixels(self, rows: Tensor) -> Tensor:
        return self.images.index_select(0, rows).float().mul_(1 / 255)

    def epoch(self) -> dict[str, float]:
        """Train one more epoch, and return its row of the history."""
        # Processor time, so that a busy machine does not make a setting look slow.
        clock = time.thread_time if self.device.type == "cpu" else time.perf_counter
        done, start = len(self.history), clock()
        with kernels.repeatable(epoch_seed(self.settings.seed, done + 1), self.device):
            # Adam's averages for dead units decay into denormals, which some processors crawl on.
            torch.set_flush_denormal(True)
            try:
                figures = self._steps(done) | self._monitor()
            finally:
                torch.set_flush_denormal(False)
        self.history.append({"epoch": done + 1} | {k: float(v) for k, v in figures.items()})
        self.progress.seconds += clock() - start
        return self.history[-1]

    def step(self, rows: Tensor, label: Tensor, epoch: Tensor) -> dict[str, Tensor]:
        """One update of every group: a function of tensors alone, so it can be recorded."""
        logged: dict[str, Tensor] = {}
        losses = self.model.losses(self._pixels(rows), label, epoch)
        for optimiser, (loss, figures) in zip(self.optimisers, losses, strict=True):
            optimiser.minimise(loss)
            logged |= {name: value.detach() for name, value in figures.items()}
        return logged

    def _steps(self, done: int) -> dict[str, Tensor]:
        self.model.train()
        order = self.kept[torch.randperm(len(self.kept))].to(self.device)
        batches = list(order.split(self.settings.batch_size))
        if self.batch_norm and len(batches[-1]) == 1:  # one image has no variance
            batches[-2:] = [torch.cat(batches[-2:])]
        epochs = done + torch.arange(len(batches), device=self.device) / len(batches)
        logged = []
        for inputs in zip(batches, self._labels(batches), epochs.unbind(), strict=True):
            if not self.replays or len(inputs[0]) != self.settings.batch_size:
                figures = self.step(*inputs)
            elif self.replay is None:
                figures, self.replay = record(self.step, *inputs)
            else:
                figures = self.replay(*inputs)
            logged.append(figures)
        shares = torch.tensor([len(rows) for rows in batches], device=self.device) / len(order)
        return {name: torch.stack([row[name] for row in logged]) @ shares for name in logged[0]}

    def _labels(self, batches: list[Tensor]) -> Iterator[Tensor]:
        """Each batch's label vectors, made for several batches at a time."""
        for start in range(0, len(batches), 32):
            some = batches[start : start + 32]
            vectors = self.model.one_hot(self.labels[torch.cat(some)])
            yield from vectors.split([len(rows) for rows in some])

    @torch.no_grad()
    def _monitor(self) -> dict[str, Tensor]:
        rows = (self.held if len(self.held) else self.kept)[:MONITORED].to(self.device)
        label = self.model.one_hot(self.labels[rows])
        return self.model.eval().monitor(self._pixels(rows), label, held_out=len(self.held) > 0)

    def _state(self) -> dict[str, Tensor]:
        tensors = [tensor for optimiser in self.optimisers for tensor in optimiser.state()]
        return self.model.state_dict() | {f"adam.{i}": tensor for i, tensor in enumerate(tensors)}

    def fit(
        self,
        training: Training,
        until: int,
        keep: Collection[int] = (),
        on_epoch: Callable[[History], None] | None = None,
    ) -> None:
        """Goes on from what the training has, and leaves a snapshot at `until` and at `keep`."""
        for epoch in reversed(training.kept()):
            if epoch <= until and self.restore(training.snapshot(epoch), until):
                break
        passing = self.restore(training.checkpoint, until)
        saved = time.monotonic()
        while not self.diverged:
            done = len(self.history)
            if (done == until or done in keep) and self.stored != training.snapshot(done):
                self._store(training.snapshot(done))
                if passing:
                    training.checkpoint.unlink(missing_ok=True)
            elif time.monotonic() - saved > CHECKPOINT_SECONDS and done < until:
                self._store(training.checkpoint)
                passing, saved = True, time.monotonic()
            if done == until:
                return
            self.epoch()
            if on_epoch:
                on_epoch(self.history)
        self._store(training.checkpoint)  # so that no other run trains up to the same end

    def _store(self, path: Path) -> None:
        metadata = {"training": self.progress.model_dump_json()}
        publish(path, safetensors.torch.save(self._state(), metadata))
        self.stored = path

    def restore(self, path: Path, until: int) -> bool:
        """Takes a stored state, if it is whole and lies between here and epoch `until`."""
        try:
            with safetensors.safe_open(path, "pt") as stored:
                progress = TrainingLog.model_validate_json(stored.metadata()["training"])
                if not len(self.history) < len(progress.history) <= until:
                    return False
                for name, tensor in self._state().items():
                    tensor.copy_(stored.get_tensor(name))
        except (FileNotFoundError, safetensors.SafetensorError):
            return False  # an earlier start ends at the same weights
        self.progress, self.stored = progress, path
        return True
