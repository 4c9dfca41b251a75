"""Calls a user's training function: to train, or to build its model again around stored weights."""

import inspect
import io
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor

from ...core.data.info import DataInfo
from ...core.errors import InputError, suggest
from ...core.models import kernels
from ...core.models.function_family import family_of_function
from ...core.store.config import Config
from ...core.training.task import TrainingTask
from ...core.user_code.code import Code
from ...core.user_code.importing import Program
from .distances import Floats
from .model_under_test import ModelUnderTest, default_dtype, device_of, undisturbed

KEYWORDS = list(inspect.signature(ModelUnderTest.of_keywords).parameters)[1:]
PROOF = "proof"  # among the weights: what the trained model gave for a few inputs


def as_model(given: Any, task: TrainingTask, data: DataInfo) -> ModelUnderTest:
    if not isinstance(given, Mapping):
        raise InputError(
            f"the function returned {'nothing' if given is None else 'a ' + type(given).__name__}. "
            "End it with: return dict(decode=..., encode=..., latent_dim=...)"
        )
    for key in given.keys() - {*KEYWORDS}:
        raise InputError(f"the function's model has '{key}'. {suggest(str(key), KEYWORDS)}")
    # A function that never asked for the device has left its model on the CPU.
    device = device_of(given.get("decode"), *task.kept) or vars(task).get("device")
    keywords: dict[str, Any] = {"device": device, **given}
    return ModelUnderTest.of_keywords(data, **keywords)


@contextmanager
def called(code: Code, config: Config, task: TrainingTask) -> Iterator[ModelUnderTest]:
    """Its file is run anew, so that nothing in it is left over from another run."""
    program = Program(code)
    with program.active(), kernels.repeatable(task.seed), kernels.plain_random(task.seed):
        with torch.enable_grad(), default_dtype(torch.get_default_dtype()):  # it may set its own
            torch.manual_seed(task.seed)  # on a GPU too
            function = program.target()
            given = function(task, **family_of_function(function).parse(config.settings).keywords())
            tested = as_model(given, task, config.data)
        yield tested.inside(program.active)


def _proof(tested: ModelUnderTest) -> Floats:
    labels = np.stack([np.arange(4) % len(a.classes) for a in tested.data.attributes], 1)
    with undisturbed():
        images = tested.decode(tested.draw(labels, PROOF), labels)
        return np.hstack([images, *(tested.encode(images, labels) if tested.encoder else ())])


def weights_of(task: TrainingTask, tested: ModelUnderTest) -> dict[str, Tensor] | None:
    """None if the function named no network to keep."""
    if not (task.kept and tested.decoder):
        return None
    return task.weights() | {PROOF: torch.from_numpy(_proof(tested))}


@contextmanager
def _keeping_files() -> Iterator[None]:
    """With its loop empty, a function would write an empty log over the one from its training."""
    usual = io.open

    def guarded(file: Any, mode: str = "r", *more: Any, **options: Any) -> Any:
        exists = isinstance(file, str | os.PathLike) and Path(file).is_file()
        return usual(os.devnull if exists and mode[0] in "wa" else file, mode, *more, **options)

    with mock.patch("builtins.open", guarded), mock.patch("io.open", guarded):
        yield


@contextmanager
def rebuilt(
    code: Code, config: Config, task: TrainingTask, weights: dict[str, Tensor]
) -> Iterator[ModelUnderTest]:
    """In eval mode, and checked to answer as the trained model did."""
    task.stored = weights
    with ExitStack() as stack:
        with _keeping_files():
            tested = stack.enter_context(called(code, config, task))
        task.restore()  # what follows the loop may have changed them
        proof, wanted = _proof(tested), weights[PROOF].numpy()
        if proof.shape != wanted.shape or not np.allclose(proof, wanted, 0.01, 0.01):
            raise InputError(
                "built again from its weights, the model draws other images than it did. Give "
                "task.epochs every network and tensor that training changes."
            )
        yield tested
