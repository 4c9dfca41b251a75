"""Builds a run's model, new or from its weights."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ..data.dataset import Data
from ..errors import InputError
from ..store.records import Config
from ..store.study import Run
from . import kernels
from .family import defined_in
from .model import Model


def epoch_seed(seed: int, epoch: int) -> int:
    return int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0])


def build_model(config: Config, *, trust_code: bool = False) -> Model:
    settings = config.parsed
    with kernels.repeatable(epoch_seed(settings.seed, 0)):
        model_type = defined_in(f"{type(settings).__module__}.model", Model)
        return model_type(settings, config.data, config.source if trust_code else None)


def with_weights(config: Config, path: Path, *, trust_code: bool = False) -> Model:
    """In eval mode on the CPU, from a run's weights or from a snapshot."""
    model = build_model(config, trust_code=trust_code)
    stored = _read(path)
    model.load_state_dict({name: stored[name] for name in model.state_dict()})
    return model.eval()


def _read(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(path)
    except safetensors.SafetensorError:
        raise InputError(f"{path} is damaged. Delete it and run its sweep again.") from None


def load_model(
    run: Run, *, trust_code: bool = False, sampling: dict[str, Any] | None = None
) -> Model:
    """A finished run's model, with other `sampling` settings if given."""
    config = run.config()
    if config.external or not run.weights.exists():
        why = "holds a user's own model" if config.external else f"is {run.outcome().status}"
        raise InputError(f"run {run.id} has no weights: it {why}")
    model = with_weights(config.changed(**sampling or {}), run.weights, trust_code=trust_code)
    if model.settings.fits_sampler and model.settings == config.parsed and run.sampler.exists():
        model.sampler = _read(run.sampler)
    return model


def fit_sampler(model: Model, data: Data) -> None:
    """Fits what the model's way of sampling needs, unless it has that."""
    if model.settings.fits_sampler and not model.sampler:
        kept, _ = data.hold_out(model.settings.val_fraction)
        with kernels.repeatable(0), torch.no_grad():
            model.sampler = model.fit_sampler(data.train[kept])
