"""The one training loop. An epoch's randomness comes from the seed and its number alone."""

import math
import platform
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib.metadata import version
from itertools import chain

import torch
from torch import Tensor

from ..data.dataset import Data, Indices
from ..models.adam import Adam
from ..models.building import epoch_seed
from ..models.model import Model
from ..store.run_records import History, TrainingLog
from .engine import Engine
from .recorded_epoch import RecordedEpoch, worth_recording

MONITORED = 1000  # images behind the figures taken after each epoch
MONITORED_VALUES = MONITORED * 3 * 64 * 64  # so there are fewer above that size


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("condlab", "torch", "scikit-learn")}
    return libraries | {"python": platform.python_version()}


class Trainer:
    def __init__(
        self,
        model: Model,
        data: Data,
        engine: Engine | None = None,
        *,
        replay: bool = False,
        rows: tuple[Indices, Indices] | None = None,
    ) -> None:
        """`rows` are the images to train and to validate on, in place of the settings' split."""
        self.engine = engine = engine or Engine()
        self.model, self.settings = model.to(engine.device), model.settings
        groups = model.parameter_groups()
        rate = self.settings.learning_rate
        self.optimisers = [Adam(group, rate, model.betas) for group in groups]

        self.images, self.labels = engine.place(data)
        rows = rows or data.hold_out(self.settings.val_fraction)
        self.kept, self.held = map(torch.from_numpy, rows)
        monitored = min(MONITORED, MONITORED_VALUES // math.prod(data.info.shape))
        self.monitored = (self.held if len(self.held) else self.kept)[:monitored].to(engine.device)
        self.steps = len(self.batch_sizes(len(self.kept)))  # in an epoch

        self.sums: dict[tuple[str, ...], Tensor] = {}  # of the epoch's figures, by their names
        self.finite_weights = True
        parameters = sum(p.numel() for group in groups for p in group)
        self.log = TrainingLog(
            parameters=parameters,
            device=engine.device.type,
            versions=versions(),
        )
        self.recording: RecordedEpoch | None = None
        if replay and worth_recording(engine, self.settings, self.steps, parameters):
            sizes = len(self.kept), self.steps
            self.recording = RecordedEpoch(
                self.train_on, self.monitor, engine, self.settings, *sizes
            )

    def epoch(self) -> dict[str, float]:
        """Train one more epoch, and return its row of the history."""
        engine, done = self.engine, len(self.history)
        start = engine.clock()
        with engine.seeded(epoch_seed(self.settings.seed, done + 1)) as shuffler:
            # Shuffle.
            order = self.kept[torch.randperm(len(self.kept), generator=shuffler)]
            progress = done + torch.arange(self.steps) / self.steps  # in epochs, at each step
            for total in self.sums.values():
                total.zero_()

            # Train, and then monitor. A recording makes the same two calls, only faster.
            self.model.train()
            if self.recording:
                self.recording.run(order, progress)
            else:
                self.train_on(order.to(engine.device), progress.to(engine.device))
                self.monitor()

        # Log. This is the one place in an epoch that waits for a GPU.
        engine.wait()
        row = dict(zip(chain(*self.sums), torch.cat([*self.sums.values()]).tolist(), strict=True))
        self.finite_weights = math.isfinite(row.pop("weight_sum"))
        self.history.append({"epoch": done + 1} | row)
        self.log.seconds += engine.clock() - start
        if engine.device.type not in (self.log.device or ""):
            self.log.device = f"{self.log.device} and {engine.device.type}"
        return self.history[-1]

    def train_on(self, rows: Tensor, progress: Tensor) -> None:
        """One step for each batch of these training images."""
        batches = rows.split(self.batch_sizes(len(rows)))
        for batch, epoch in zip(batches, progress.unbind(), strict=True):
            figures: dict[str, Tensor] = {}
            with self._autocast(enabled=self.settings.precision == "bfloat16"):
                losses = self.model.losses(*self._batch(batch), epoch)
                for optimiser, (loss, logged) in zip(self.optimisers, losses, strict=True):
                    with self._autocast(enabled=False):
                        optimiser.minimise(loss)
                    figures |= {name: value.detach() for name, value in logged.items()}
            self._add(figures, share=len(batch) / len(self.kept))

    def _autocast(self, *, enabled: bool) -> AbstractContextManager[object]:
        """Products inside are in bfloat16. The weights, and their updates, stay in float32."""
        if self.settings.precision == "float32":
            return nullcontext()
        # With no cache of the rounded weights, as they change within a step.
        return torch.autocast(self.engine.device.type, torch.bfloat16, enabled, cache_enabled=False)

    @torch.no_grad()
    def monitor(self) -> None:
        x, label = self._batch(self.monitored)
        figures = self.model.eval().monitor(x, label, held_out=len(self.held) > 0)
        self._add(figures | {"weight_sum": self.weight_sum()})

    def batch_sizes(self, images: int) -> list[int]:
        whole, rest = divmod(images, self.settings.batch_size)
        sizes = [self.settings.batch_size] * whole
        if rest == 1 and whole and getattr(self.settings, "batch_norm", False):
            sizes[-1] += 1  # one image has no variance
        elif rest:
            sizes.append(rest)
        return sizes

    def _batch(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        pixels = self.images.index_select(0, rows).float().mul_(1 / 255)
        return pixels, self.model.one_hot(self.labels.index_select(0, rows))

    def _add(self, figures: dict[str, Tensor], share: float = 1.0) -> None:
        names, values = tuple(figures), torch.stack([value.float() for value in figures.values()])
        if names not in self.sums:
            self.sums[names] = torch.zeros_like(values)
        self.sums[names].add_(values, alpha=share)

    def weight_sum(self) -> Tensor:
        return torch.stack([p.detach().sum() for p in self.model.parameters()]).sum()

    def state(self) -> dict[str, Tensor]:
        """All that a checkpoint holds."""
        tensors = [tensor for optimiser in self.optimisers for tensor in optimiser.state()]
        return self.model.state_dict() | {f"adam.{i}": tensor for i, tensor in enumerate(tensors)}

    @property
    def history(self) -> History:
        return self.log.history

    @property
    def diverged(self) -> bool:
        last = self.history[-1].values() if self.history else ()
        return not (self.finite_weights and all(map(math.isfinite, last)))
