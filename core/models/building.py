"""Builds a run's model, new or from its weights."""

import numpy as np
import safetensors
import safetensors.torch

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


def load_model(run: Run, *, trust_code: bool = False) -> Model:
    """A finished run's model, in eval mode on the CPU."""
    config = run.config()
    if config.external or not run.weights.exists():
        why = "holds a user's own model" if config.external else f"is {run.outcome().status}"
        raise InputError(f"run {run.id} has no weights: it {why}")
    model = build_model(config, trust_code=trust_code)
    try:
        model.load_state_dict(safetensors.torch.load_file(run.weights))
    except safetensors.SafetensorError:
        raise InputError(
            f"{run.weights} is damaged. Delete the run's folder and run its sweep again."
        ) from None
    return model.eval()
