"""A model that is built again has to give what the trained one gave, or it is refused."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..errors import InputError
from ..store.run_records import Proof
from .model import Model
from .randomness import plain_random

INPUTS, VALUES = 4, 128  # the values are kept of the images, and as many of the encoder's answer
TOLERANCE = 0.01  # other processors round in other ways

Outputs = Callable[[int], Sequence[NDArray[Any]]]  # of a model, with the random streams so seeded


class OtherModel(InputError):
    """What was built from the weights is not the model that was trained."""


def some_of(outputs: Sequence[NDArray[Any]]) -> list[float | None]:
    stream = np.random.RandomState(0)  # one that NumPy never changes
    values = np.concatenate([x.ravel()[stream.permutation(x.size)[:VALUES]] for x in outputs])
    return [round(value, 4) if math.isfinite(value) else None for value in values.tolist()]


def take_proof(outputs: Outputs, sampling: dict[str, Any], *, on_cpu: bool) -> Proof:
    values = some_of(outputs(0))
    if not on_cpu:  # a GPU's random numbers cannot be drawn again on a core
        values = [a if a == b else None for a, b in zip(values, some_of(outputs(1)), strict=True)]
    return Proof(sampling=sampling, values=values)


def check_proof(proof: Proof, outputs: Outputs, advice: str) -> None:
    then, now = np.array(proof.values, float), np.array(some_of(outputs(0)), float)
    known = ~np.isnan(then)
    if then.shape != now.shape or not np.allclose(now[known], then[known], TOLERANCE, TOLERANCE):
        raise OtherModel(
            f"built again from its weights, the model gives other results than it did. {advice}"
        )


@torch.no_grad()
def outputs_of(model: Model, seed: int) -> list[NDArray[Any]]:
    """The caller seeds PyTorch, in the way that the model's device needs."""
    device = model.starts.device
    z = np.random.RandomState(0).standard_normal((INPUTS, model.latent_dim)).astype(np.float32)
    labels = torch.arange(INPUTS)[:, None] % torch.tensor(model.sizes)
    label = model.eval().one_hot(labels.to(device))
    with plain_random(seed):
        found = [model.generate(torch.from_numpy(z).to(device), label)]
        if model.settings.has_encoder:
            found.append(torch.cat(model.encode(found[0].flatten(1).clamp(0, 1), label), 1))
    return [tensor.float().cpu().numpy() for tensor in found]
