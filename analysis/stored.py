"""Measures the weights in a run's folder."""

import safetensors.numpy

from ..core import kernels
from ..core.data.dataset import Data
from ..core.data.loading import Where, data_for
from ..core.errors import InputError
from ..core.files import publish
from ..core.models import load_model
from ..core.network import Model
from ..core.records import Measurements
from ..core.settings import Settings
from ..core.study import Run, Study
from .gallery import Gallery
from .judge import judge_for
from .measuring import measure, measure_one
from .reference import Reference, reference_for
from .subject import NotFinite, Subject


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
    # The study's own copy comes first: the stored path is stale once the study has moved.
    copy = run.study.data(config.data.fingerprint)
    data = Data.read(copy) if copy.exists() else data_for(Settings.parse(config.settings), data_dir)
    if data.info.fingerprint != config.data.fingerprint:
        raise InputError(f"{config.settings['dataset']} has changed since it was trained")
    with run.lock():
        measure_run(run, data, full=full, trust_code=trust_code)
