"""`load`: a run's model, as plain functions of tensors."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core.data.dataset import Data, Indices, chunks
from ..core.data.loading import Where
from ..core.errors import InputError
from ..core.store.study import Run
from .finding_runs import RunName, find_run
from .loops.choosing import loop_of
from .measure.model_under_test import seeded
from .measure.trained_run import data_of


class TrainedModel:
    """`decode`, `encode` and `prior` are as `diagnose` takes them. The last two may be None."""

    def __init__(
        self, run: Run, data_dir: Where, trust_code: bool, sampling: dict[str, Any] | None = None
    ) -> None:
        self.run, self.config, self._data_dir = run, run.config(), data_dir
        self.trust_code = trust_code
        loop = loop_of(run, self.config, lambda: self.data, trust_code=trust_code)
        self.tested = loop.load(sampling or {})
        self.latent_dim, self.prior = self.tested.latent_dim, self.tested.learned_prior
        self.encode: Callable[..., Any] | None = self._encode if self.tested.encoder else None

    def __repr__(self) -> str:
        return f"<{self.config.settings['model']} on {self.config.data.name}, run {self.run.id}>"

    @cached_property
    def data(self) -> Data:
        return data_of(self.run, self._data_dir)

    def _indices(self, labels: Any) -> Indices:
        sizes = [len(attribute.classes) for attribute in self.config.data.attributes]
        given = np.atleast_1d(labels.cpu() if isinstance(labels, Tensor) else labels)
        rows = given.reshape(len(given), -1)
        fit = rows.dtype.kind in "iu" and rows.shape[1] == len(sizes)
        if not (fit and (rows >= 0).all() and (rows < sizes).all()):
            bounds = " and ".join(map(str, sizes))
            raise InputError(f"labels should be class indices below {bounds}, a row for each image")
        return rows.astype(np.int64)

    def _tensor(self, labels: Any) -> Tensor:
        return torch.from_numpy(self._indices(labels)).squeeze(1)

    @torch.no_grad()
    def decode(self, z: Tensor, labels: Any) -> Tensor:
        """N×C×H×W in 0..1."""
        assert self.tested.decoder
        images = torch.as_tensor(self.tested.decoder(z, self._tensor(labels)))
        return images.reshape(len(z), *self.config.data.shape)

    @torch.no_grad()
    def _encode(self, images: Tensor, labels: Any) -> Any:
        assert self.tested.encoder
        return self.tested.encoder(images, self._tensor(labels))

    def sample(self, labels: Any, *, seed: int = 0) -> Tensor:
        """An image for each label, N×C×H×W in 0..1, with z from the run's prior."""
        rows, random = self._indices(labels), np.random.default_rng(seed)
        normal = [random.standard_normal((len(rows), n), np.float32) for n in (self.latent_dim, 1)]
        with seeded(seed):
            z = self.tested.latent(np.hstack(normal), rows)
            parts = chunks(len(z), self.config.data.shape)
            images = np.concatenate([self.tested.decode(z[r], rows[r]) for r in parts])
        return torch.from_numpy(images).view(len(z), *self.config.data.shape)


def load(
    run: RunName, *, study: Where = None, data_dir: Where = None, trust_code: bool = False
) -> TrainedModel:
    """`run` is a run's folder or, with `study`, the start of an id or "best"."""
    return TrainedModel(find_run(run, study), data_dir, trust_code)
