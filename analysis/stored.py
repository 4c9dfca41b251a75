"""Measures and draws from the weights in a run's folder."""

import os
from collections.abc import Mapping

import numpy as np
import safetensors.numpy

from ..core import kernels
from ..core.data.dataset import Data, Pixels
from ..core.data.loading import Where, data_for
from ..core.errors import InputError
from ..core.files import publish
from ..core.network import Model
from ..core.records import Measurements
from ..core.settings import Settings
from ..core.study import Run, Study
from ..core.training import load_model
from .gallery import Gallery
from .judge import judge_for
from .measuring import measure, measure_one
from .reference import Reference, chunks, reference_for
from .subject import NotFinite, Subject

MAX_SAMPLES = 10_000


def store(run: Run, measurements: Measurements, gallery: Gallery) -> None:
    publish(run.samples, safetensors.numpy.save(gallery))
    run.store(measurements)
    run.end("complete")


def _setup(model: Model, data: Data, study: Study) -> tuple[Subject, Reference]:
    reference = reference_for(data, judge_for(data, study), model.settings.val_fraction)
    return Subject.of(model.eval(), data.info), reference


def measure_run(run: Run, data: Data, *, full: bool, trust_code: bool) -> None:
    """The caller holds the run's lock."""
    model, before = load_model(run, trust_code=trust_code), run.measurements()
    full = full or bool(before and before.full)  # measuring again drops nothing
    try:
        with kernels.repeatable(0):
            store(run, *measure(*_setup(model, data, run.study), full))
    except NotFinite:
        run.end("diverged", "the trained model's output is not finite")


def objective_now(model: Model, data: Data, study: Study, column: str) -> float:
    try:
        with kernels.repeatable(0):
            return measure_one(*_setup(model, data, study), column)
    except NotFinite:
        return float("nan")


def remeasure(run: Run, *, data_dir: Where, full: bool, trust_code: bool) -> None:
    config = run.config()
    if config.external:
        raise InputError("it is a user's own model: diagnose and save it again")
    data = data_for(Settings.parse(config.settings), data_dir)
    if data.info.fingerprint != config.data.fingerprint:
        raise InputError(f"{config.settings['dataset']} has changed since it was trained")
    with run.lock():
        measure_run(run, data, full=full, trust_code=trust_code)


def generate(
    run: Run | str | os.PathLike[str],
    label: object = None,
    *,
    count: int = 16,
    seed: int = 0,
    trust_code: bool = False,
) -> Pixels:
    """`count` images, N×C×H×W in 0..255, of a class given by name.

    With several attributes `label` maps their names to classes. Those left out cycle.
    """
    run = run if isinstance(run, Run) else Run.find(run)
    if not 1 <= count <= MAX_SAMPLES or seed < 0:
        raise InputError(f"count must be 1 to {MAX_SAMPLES}, and seed 0 or more")
    info, model = run.config().data, load_model(run, trust_code=trust_code)
    asked = label if isinstance(label, Mapping) else {} if label is None else {None: label}
    if asked and model.settings.conditioning == "none":
        raise InputError("this run has no conditioning, so it cannot be asked for a class")
    labels = np.stack([np.arange(count) % len(a.classes) for a in info.attributes], 1)
    for name, value in asked.items():
        column = 0 if name is None else _index(name, [a.name for a in info.attributes], "attribute")
        attribute = info.attributes[column]
        labels[:, column] = _index(value, list(attribute.classes), attribute.name)
    subject = Subject.of(model, info)
    z = np.random.default_rng(seed).standard_normal((count, subject.latent_dim), np.float32)
    images = np.concatenate([subject.decode(z[rows], labels[rows]) for rows in chunks(count)])
    return np.asarray((255 * images).round().reshape(count, *info.shape), np.uint8)


def _index(value: object, names: list[str], what: str) -> int:
    text = str(value).strip()
    found = [name for name in names if name == text]
    found = found or [name for name in names if name.lower() == text.lower()]
    if len(found) != 1:
        raise InputError(f"there is no {what} '{text}'. Choose from: {', '.join(names[:100])}.")
    return names.index(found[0])
