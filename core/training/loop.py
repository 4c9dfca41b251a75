"""The one training loop. An epoch's randomness comes from the seed and its number alone."""

import math
import platform
import time
from collections.abc import Callable, Collection
from functools import cache
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ..data.dataset import Data, Indices
from ..files import publish
from ..models import kernels
from ..models.building import as_bytes, build_model, epoch_seed
from ..store.config import Config
from ..store.records import History, TrainingLog
from ..store.study import Training
from .engine import Engine
from .python_state import python_state
from .replay import Work

MONITORED = 1000  # images behind the figures taken after each epoch
# Steps in one piece of work. When it is recorded, fewer cost launches and more cost recording time.
RECORDED_CHUNK, PLAIN_CHUNK = 2, 32


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("condlab", "torch", "scikit-learn")}
    return libraries | {"python": platform.python_version()}


def _log_in(path: Path) -> TrainingLog:
    """Empty for a state that is missing or damaged: an earlier start ends at the same weights."""
    try:
        with safetensors.safe_open(path, "pt") as stored:
            return TrainingLog.model_validate_json(stored.metadata()["training"])
    except (FileNotFoundError, safetensors.SafetensorError):
        return TrainingLog()


class Trainer:
    def __init__(
        self,
        config: Config,
        data: Data,
        engine: Engine | None = None,
        *,
        plain: bool = False,
        rows: tuple[Indices, Indices] | None = None,
    ) -> None:
        """`rows` are the images to train and to validate on, in place of the settings' split."""
        self.engine = engine = engine or Engine()
        self.model = build_model(config, trust_code=True).to(device := engine.device)
        self.settings = s = self.model.settings
        self.optimisers = [
            kernels.Adam(group, s.learning_rate, self.model.betas)
            for group in self.model.parameter_groups()
        ]
        self.images, self.labels = engine.place(data)
        self.kept, self.held = map(torch.from_numpy, rows or data.hold_out(s.val_fraction))
        self.watched = (self.held if len(self.held) else self.kept)[:MONITORED].to(device)
        self.stored: Path | None = None
        self.weight_sum = 0.0
        self.progress = TrainingLog(
            parameters=sum(p.numel() for group in self.model.parameter_groups() for p in group),
            device=device.type,
            versions=versions(),
        )

        sizes = [len(batch) for batch in self.kept.split(s.batch_size)]
        if config.settings.get("batch_norm") and sizes[-1] == 1:  # one image has no variance
            sizes[-2:] = [sum(sizes[-2:])]
        # A user's conditioning may keep state in Python, which a recording would not see.
        long = s.epochs * len(sizes) / RECORDED_CHUNK >= engine.fewest_recorded
        self.records = engine.records and long and config.source is None and not plain
        self.chunk_steps = RECORDED_CHUNK if self.records else PLAIN_CHUNK
        self.chunks = (len(sizes) - 1) // self.chunk_steps
        self.last_sizes = sizes[self.chunks * self.chunk_steps :]
        # A recording reads and writes these, so they stay in place.
        self.order = torch.empty(len(self.kept), dtype=torch.long, device=device)
        self.epochs_done = torch.empty(len(sizes), device=device)  # at each step
        self.chunk = torch.zeros(1, dtype=torch.long, device=device)
        self.tables = [  # views of the first two, with a row for each chunk
            values[: self.chunks * each].view(self.chunks, each)
            for values, each in (
                (self.order, self.chunk_steps * s.batch_size),
                (self.epochs_done, self.chunk_steps),
            )
        ]
        self.figures: dict[tuple[str, ...], Tensor] = {}  # sums over the epoch, by their names
        self._recorded: tuple[Work, Work] | None = None

    @property
    def history(self) -> History:
        return self.progress.history

    @property
    def diverged(self) -> bool:
        last = self.history[-1].values() if self.history else ()
        return not all(map(math.isfinite, [self.weight_sum, *last]))

    def epoch(self) -> dict[str, float]:
        """Train one more epoch, and return its row of the history. It waits for a GPU once."""
        engine, done, steps = self.engine, len(self.history), len(self.epochs_done)
        if self.records and not self._recorded:
            often = self.settings.epochs >= engine.fewest_recorded  # the end comes once an epoch
            end = engine.recorded(self.end) if often else self.end
            self._recorded = engine.recorded(self.middle), end
        middle, end = self._recorded or (self.middle, self.end)
        start, before = engine.clock(), python_state(self.model)
        with engine.seeded(epoch_seed(self.settings.seed, done + 1)) as shuffler:
            self.order.copy_(self.kept[torch.randperm(len(self.kept), generator=shuffler)])
            self.epochs_done.copy_(done + torch.arange(steps) / steps)
            for tensor in (self.chunk, *self.figures.values()):
                tensor.zero_()
            self.model.train()
            for _ in range(self.chunks):
                middle()
            end()
        engine.wait()
        self.progress.resumable &= python_state(self.model) == before
        row = dict(
            zip(chain(*self.figures), torch.cat([*self.figures.values()]).tolist(), strict=True)
        )
        self.weight_sum = row.pop("weight_sum")
        self.history.append({"epoch": done + 1} | row)
        self.progress.seconds += engine.clock() - start
        if engine.device.type not in (used := self.progress.device or ""):
            self.progress.device = f"{used} and {engine.device.type}"
        return self.history[-1]

    def middle(self) -> None:
        """The epoch's next chunk of whole batches."""
        rows, epochs = (table.index_select(0, self.chunk)[0] for table in self.tables)
        self._train_on([self.settings.batch_size] * self.chunk_steps, rows, epochs)
        self.chunk += 1

    def end(self) -> None:
        """The epoch's last batches, and the figures taken after it."""
        sizes = self.last_sizes
        self._train_on(sizes, self.order[-sum(sizes) :], self.epochs_done[-len(sizes) :])
        with torch.no_grad():
            x, label = self._pixels(self.watched), self.model.one_hot(self.labels[self.watched])
            seen = self.model.eval().monitor(x, label, held_out=len(self.held) > 0)
            self._add(seen | {"weight_sum": self._weight_sum()})

    def _train_on(self, sizes: list[int], rows: Tensor, epochs: Tensor) -> None:
        labels = self.model.one_hot(self.labels.index_select(0, rows)).split(sizes)
        for some, label, epoch in zip(rows.split(sizes), labels, epochs.unbind(), strict=True):
            self._add(self.step(some, label, epoch), len(some) / len(self.order))

    def step(self, rows: Tensor, label: Tensor, epoch: Tensor) -> dict[str, Tensor]:
        """One update of every group."""
        logged: dict[str, Tensor] = {}
        losses = self.model.losses(self._pixels(rows), label, epoch)
        for optimiser, (loss, figures) in zip(self.optimisers, losses, strict=True):
            optimiser.minimise(loss)
            logged |= {name: value.detach() for name, value in figures.items()}
        return logged

    def _pixels(self, rows: Tensor) -> Tensor:
        return self.images.index_select(0, rows).float().mul_(1 / 255)

    def _weight_sum(self) -> Tensor:
        return torch.stack([p.detach().sum() for p in self.model.parameters()]).sum()

    def _add(self, figures: dict[str, Tensor], share: float = 1.0) -> None:
        values = torch.stack([value.float() for value in figures.values()])
        if (names := tuple(figures)) not in self.figures:
            self.figures[names] = torch.zeros_like(values)
        self.figures[names].add_(values, alpha=share)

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
        self.restore(training.checkpoint, until)
        # One that lies further on belongs to a longer run, which was interrupted.
        ours = len(_log_in(training.checkpoint).history) <= until
        saved = time.monotonic()
        while not self.diverged:
            done = len(self.history)
            if (done == until or done in keep) and self.stored != training.snapshot(done):
                self._store(training.snapshot(done))
                if ours:
                    training.checkpoint.unlink(missing_ok=True)
            elif (
                ours and done < until and time.monotonic() - saved > self.engine.checkpoint_seconds
            ):
                self._store(training.checkpoint)
                saved = time.monotonic()
            if done == until:
                break
            self.epoch()
            if on_epoch:
                on_epoch(self.history)
        if self.diverged:  # so that no other run trains up to the same end
            self._store(training.checkpoint)
        self._recorded = None  # it refers back to this trainer, and would delay freeing its memory

    def _store(self, path: Path) -> None:
        metadata = {"training": self.progress.model_dump_json()}
        content = as_bytes(self._state(), metadata)
        with self.engine.aside():
            publish(path, content)
        self.stored = path

    def restore(self, path: Path, until: int) -> bool:
        """Takes a stored state, if it is whole and lies between here and epoch `until`."""
        progress = _log_in(path)
        if not len(self.history) < len(progress.history) <= until:
            return False
        if not progress.resumable and len(progress.history) < until:
            return False
        stored = safetensors.torch.load_file(path)
        for name, tensor in self._state().items():
            tensor.copy_(stored[name])
        self.progress, self.stored, self.weight_sum = progress, path, float(self._weight_sum())
        return True
