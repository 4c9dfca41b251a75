"""Measures the weights in a run's folder."""

from pathlib import Path

import safetensors.numpy
import safetensors.torch
import torch

from ...core.data.dataset import Data
from ...core.data.loading import Where, data_for
from ...core.errors import InputError
from ...core.files import publish
from ...core.models import kernels
from ...core.models.building import build_model, fit_sampler, load_model
from ...core.models.family import parse_settings
from ...core.models.model import Model
from ...core.store.records import Config, Measurements
from ...core.store.study import Run, Study
from .findings import instability
from .gallery import Gallery
from .measuring import measure, measure_one
from .model_under_test import ModelUnderTest, NotFinite
from .real_images import Reference, floats, reference_for


def store(run: Run, measurements: Measurements, gallery: Gallery) -> None:
    publish(run.samples, safetensors.numpy.save(gallery))
    run.store(measurements)
    run.end("complete")


def _setup(model: Model, data: Data, study: Study) -> tuple[ModelUnderTest, Reference]:
    fit_sampler(model, data)
    reference = reference_for(data, study, model.settings.val_fraction)
    return ModelUnderTest.of(model.eval(), data.info), reference


def _untrained_losses(config: Config, data: Data, trust_code: bool) -> dict[str, float]:
    model, some = build_model(config, trust_code=trust_code), data.train[data.hold_out(0)[0][:128]]
    x, label = torch.from_numpy(floats(some.images)), model.one_hot(torch.from_numpy(some.labels))
    with torch.no_grad():
        logged = [figures for _, figures in model.losses(x, label, torch.zeros(()))]
    return {name: float(v) for some in logged for name, v in some.items() if name.endswith("loss")}


def measure_run(run: Run, data: Data, *, full: bool, trust_code: bool) -> None:
    """The caller holds the run's lock."""
    model, before = load_model(run, trust_code=trust_code), run.measurements()
    full = full or bool(before and before.full)  # measuring again drops nothing
    try:
        with kernels.repeatable(0):
            found, gallery = measure(*_setup(model, data, run.study), full)
            untrained = _untrained_losses(run.config(), data, trust_code)
    except NotFinite:
        run.end("diverged", "the trained model's output is not finite")
        return
    if unstable := instability(run.training().history, untrained):  # the rest follows from it
        found.findings, found.val_findings = [unstable], [unstable.name]
    for finding in found.findings:
        finding.change = model.settings.remedy(finding.symptom, data.info)
    if model.sampler:
        publish(run.sampler, safetensors.torch.save(model.sampler))
    store(run, found, gallery)


def objective_of(model: Model, data: Data, study: Study, column: str) -> float:
    try:
        with kernels.repeatable(0):
            return measure_one(*_setup(model, data, study), column)
    except NotFinite:
        return float("nan")


def data_of(run: Run, data_dir: Where) -> Data:
    """What a run was trained on, also after it has moved along with the study."""
    config = run.config()
    if (copy := run.study.data(config.data.fingerprint)).exists():
        return Data.read(copy)
    settings = parse_settings(config.settings)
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
