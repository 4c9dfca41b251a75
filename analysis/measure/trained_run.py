"""Measures the weights in a run's folder."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import safetensors.numpy
import safetensors.torch
import torch

from ...core.data.dataset import Data
from ...core.data.loading import Where, data_for
from ...core.errors import InputError
from ...core.files import publish
from ...core.models import kernels
from ...core.models.building import build_model, fit_sampler, load_model, program_of, read_tensors
from ...core.models.model import Model
from ...core.store.config import Config
from ...core.store.records import Measurements
from ...core.store.study import Run
from ...core.training.task import TrainingTask
from .findings import instability
from .gallery import Gallery
from .measuring import measure, measure_one
from .metrics import Metric
from .model_under_test import ModelUnderTest, NotFinite
from .own_metrics import carry_over
from .real_images import Reference, floats, reference_for
from .trained_function import rebuilt

NOT_FINITE = "the trained model's output is not finite"


def store(run: Run, measurements: Measurements, gallery: Gallery, reason: str = "") -> None:
    publish(run.samples, safetensors.numpy.save(gallery))
    run.store(measurements)
    run.end("complete", reason)


def _untrained_losses(config: Config, data: Data, trust_code: bool) -> dict[str, float]:
    model, some = build_model(config, trust_code=trust_code), data.train[data.hold_out(0)[0][:128]]
    x, label = torch.from_numpy(floats(some.images)), model.one_hot(torch.from_numpy(some.labels))
    with torch.no_grad():
        logged = [figures for _, figures in model.losses(x, label, torch.zeros(()))]
    return {name: float(v) for some in logged for name, v in some.items() if name.endswith("loss")}


@contextmanager
def stored_model(
    run: Run, data: Callable[[], Data], *, trust_code: bool, sampling: dict[str, Any] | None = None
) -> Iterator[tuple[ModelUnderTest, Model | None]]:
    """A run's model, and its networks unless it is a user's function."""
    config = run.config()
    program = program_of(config, run.study, trust_code=trust_code)
    if not (program and config.is_function):
        with program.active() if program else nullcontext():
            model = load_model(run, trust_code=trust_code, sampling=sampling)
            if model.settings.fits_sampler and not model.sampler:
                fit_sampler(model, data())
            tested = ModelUnderTest.of(model, config.data)
            yield tested.inside(program.active) if program else tested, model
        return
    if not run.weights.exists():
        raise InputError(
            f"run {run.id} has no weights. A function keeps them if its loop is "
            f"`for epoch in task.epochs(count, model)`. {run.outcome().reason}".strip()
        )
    task = TrainingTask(config.data, data, config.settings["seed"], config.settings["val_fraction"])
    with rebuilt(program.code, config, task, read_tensors(run.weights)) as tested:
        yield tested, None


def measure_run(
    run: Run, data: Data, *, full: bool, trust_code: bool, own: Sequence[Metric] = ()
) -> None:
    """The caller holds the run's lock."""
    config, before = run.config(), run.measurements()
    full = full or bool(before and before.full)  # measuring again drops nothing
    reference = reference_for(data, run.study, config.settings["val_fraction"])
    try:
        with (
            stored_model(run, lambda: data, trust_code=trust_code) as (tested, model),
            kernels.repeatable(0),
            kernels.plain_random(0),
        ):
            found, gallery = measure(tested, reference, full, own)
            untrained = _untrained_losses(config, data, trust_code) if model else {}
    except NotFinite:
        run.end("diverged", NOT_FINITE)
        return
    if unstable := instability(run.training().history, untrained):  # the rest follows from it
        found.findings, found.val_findings = [unstable], [unstable.name]
    for finding in found.findings:
        finding.change = model.settings.remedy(finding.symptom, data.info) if model else {}
    if model and model.sampler:
        publish(run.sampler, safetensors.torch.save(model.sampler))
    if before:
        carry_over(before, found)
    store(run, found, gallery)


def objective_of(
    tested: ModelUnderTest, reference: Reference, column: str, own: Sequence[Metric]
) -> float:
    try:
        with kernels.repeatable(0), kernels.plain_random(0):
            return measure_one(tested, reference, column, own)
    except NotFinite:
        return float("nan")


def data_of(run: Run, data_dir: Where) -> Data:
    """What a run was trained on, also after it has moved along with the study."""
    config = run.config()
    if (copy := run.study.data(config.data.fingerprint)).exists():
        return Data.read(copy)
    settings = config.data_settings
    names = [settings.dataset]
    if (path := Path(settings.dataset)).is_absolute():
        tails = [Path(*path.parts[start:]) for start in range(1, len(path.parts))]
        places = [path, *(above / tail for above in run.path.absolute().parents for tail in tails)]
        names = [str(place) for place in dict.fromkeys(places) if place.exists()] or names
    problems = []
    for name in names:
        try:
            data = data_for(settings.model_copy(update={"dataset": name}), data_dir)
        except InputError as error:
            problems.append(str(error))
            continue
        if data.info.fingerprint == config.data.fingerprint:
            return data
        problems.append(
            f"{name} has changed since it was trained, or has copies of images that are no longer "
            "split apart. Run its sweep again."
        )
    raise InputError(problems[0])


def remeasure(run: Run, *, data_dir: Where, full: bool, trust_code: bool) -> None:
    if run.config().external:
        raise InputError("it is a user's own model: diagnose and save it again")
    measure_run(run, data_of(run, data_dir), full=full, trust_code=trust_code)
