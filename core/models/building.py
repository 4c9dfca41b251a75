"""Builds a run's model, new or from its weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from ..checksums import is_whole
from ..data.dataset import Data
from ..errors import InputError
from ..store.config import Config
from ..store.run_records import Proof
from ..store.study import Run
from ..store.versions import workspace_to_load
from ..user_code.workspace import Workspace
from .family import defined_in, parse_settings
from .model import Model
from .proof import check_proof, outputs_of
from .randomness import plain_random, repeatable
from .user_family import conditioning_in, family_in

LOST_STATE = (
    "Training has changed something that is no parameter or buffer, such as a count of steps. "
    "Keep that in a buffer, with self.register_buffer."
)


def epoch_seed(seed: int, epoch: int) -> int:
    return int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0])


def build_model(config: Config, workspace: Workspace | None = None) -> Model:
    """A run that has code of a user's needs its workspace, and that has to be active."""
    programs = workspace.programs if workspace else {}
    if "model" in config.code:
        settings = family_in(programs["model"]).parse(config.settings)
    else:
        settings = parse_settings(config.settings)
    method = conditioning_in(programs["conditioning"]) if "conditioning" in config.code else None
    seed = epoch_seed(settings.seed, 0)
    with repeatable(seed), plain_random(seed):
        model_type: type[Model] = settings.network or defined_in(
            f"{type(settings).__module__}.model", Model
        )
        return model_type(settings, config.data, method)


def rebuild_model(
    config: Config, workspace: Workspace, weights: Mapping[str, Tensor], proof: Proof | None
) -> Model:
    """In eval mode on the CPU. Weights that formats 1 and 2 stored have no proof."""

    def built(sampled: Config) -> Model:
        model = build_model(sampled, workspace)
        model.load_state_dict({name: weights[name] for name in model.state_dict()})
        return model.eval()

    if not proof:
        return built(config)
    proven = config.changed(**proof.sampling)
    model = built(proven)
    with repeatable(0):
        check_proof(proof, lambda seed: outputs_of(model, seed), LOST_STATE)
    return model if proven.settings == config.settings else built(config)


def as_bytes(tensors: Mapping[str, Tensor]) -> bytes:
    """A user's tensors may be tied or strided, and those have to be copied first."""
    apart, storages = {}, set()
    for name, tensor in tensors.items():
        storage = tensor.untyped_storage()
        alone = storage.nbytes() == tensor.nbytes and storage.data_ptr() not in storages
        storages.add(storage.data_ptr())
        apart[name] = tensor.detach().to("cpu", copy=not alone).contiguous()
    return safetensors.torch.save(apart)


def read_tensors(path: Path) -> dict[str, Tensor]:
    if not is_whole(path):
        raise InputError(f"{path} is damaged. Run its sweep, or `condlab pull`, again.")
    return safetensors.torch.load_file(path)


def stored_model(run: Run, workspace: Workspace, sampling: Mapping[str, Any]) -> Model:
    if not run.weights.exists():
        raise InputError(f"run {run.id} has no weights: it is {run.outcome().status}")
    own = run.config()
    config, weights = own.changed(**sampling), read_tensors(run.weights)
    with workspace.active():
        model = rebuild_model(config, workspace, weights, run.training().proof)
    if model.settings.fits_sampler and config.run_id == own.run_id and is_whole(run.sampler):
        model.sampler = read_tensors(run.sampler)
    return model


def load_model(
    run: Run, *, trust_code: bool = False, sampling: dict[str, Any] | None = None
) -> Model:
    """The networks of a family's finished run, with other `sampling` settings if given."""
    if run.config().loop != "condlab":
        raise InputError(f"run {run.id} is of a user's own loop: use condlab.analysis.load")
    workspace = workspace_to_load(run.study, run.config(), trust_code=trust_code)
    return stored_model(run, workspace, sampling or {})


def fit_sampler(model: Model, data: Data) -> None:
    """Fits what the model's way of sampling needs, unless it has that."""
    if model.settings.fits_sampler and not model.sampler:
        kept, _ = data.hold_out(model.settings.val_fraction)
        with repeatable(0), torch.no_grad():
            model.sampler = model.fit_sampler(data.train, kept)
