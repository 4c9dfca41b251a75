"""Builds a run's model, new or from its weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ..data.dataset import Data
from ..errors import InputError
from ..store.config import Config
from ..store.study import Run, Study
from ..user_code.code import file_of, untrusted
from ..user_code.importing import Program, record
from . import kernels
from .family import defined_in
from .model import Model
from .user_family import adopt, trusted


def epoch_seed(seed: int, epoch: int) -> int:
    return int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0])


def program_of(config: Config, study: Study, *, trust_code: bool) -> Program | None:
    """The code of a user's model. It is run now, unless this process has been asked to before."""
    if not (user := config.user):
        return None
    if found := trusted(user.code):
        return found[1]
    if not trust_code:
        raise untrusted(config.settings["model"])
    if code := study.code(user.code):
        adopt(program := Program(code))
        return program
    for name in (user.name, config.settings["model"]):  # a pulled run comes without its code
        if file_of(name).is_file() and (program := record(name)).code.digest == user.code:
            study.store_code(program.code)
            adopt(program)
            return program
    raise InputError(
        f"this study lacks the code of {config.settings['model']}. Run the command in the folder "
        "that has it, as it was when the run was trained."
    )


def build_model(config: Config, *, trust_code: bool = False) -> Model:
    settings = config.parsed
    with kernels.repeatable(seed := epoch_seed(settings.seed, 0)), kernels.plain_random(seed):
        model_type: type[Model] = settings.network or defined_in(
            f"{type(settings).__module__}.model", Model
        )
        return model_type(settings, config.data, config.source if trust_code else None)


def with_weights(config: Config, path: Path, *, trust_code: bool = False) -> Model:
    """In eval mode on the CPU, from a run's weights or from a snapshot."""
    model = build_model(config, trust_code=trust_code)
    stored = read_tensors(path)
    model.load_state_dict({name: stored[name] for name in model.state_dict()})
    return model.eval()


def as_bytes(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """From copies, since a user's tensors may be tied or strided."""
    copies = {
        k: v.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for k, v in tensors.items()
    }
    return safetensors.torch.save(copies, metadata)


def read_tensors(path: Path) -> dict[str, Tensor]:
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
    if config.is_function:
        raise InputError(f"run {run.id} is a user's function: use condlab.analysis.load")
    program_of(config, run.study, trust_code=trust_code)
    model = with_weights(config.changed(**sampling or {}), run.weights, trust_code=trust_code)
    if model.settings.fits_sampler and model.settings == config.parsed and run.sampler.exists():
        model.sampler = read_tensors(run.sampler)
    return model


def fit_sampler(model: Model, data: Data) -> None:
    """Fits what the model's way of sampling needs, unless it has that."""
    if model.settings.fits_sampler and not model.sampler:
        kept, _ = data.hold_out(model.settings.val_fraction)
        with kernels.repeatable(0), torch.no_grad():
            model.sampler = model.fit_sampler(data.train[kept])
