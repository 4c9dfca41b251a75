"""Measures a run's model, and stores the result in its folder."""

from collections.abc import Sequence
from pathlib import Path

import safetensors.numpy

from ...core.checksums import publish_checked
from ...core.data.dataset import Data
from ...core.data.labelled import as_trained_on
from ...core.data.loading import Where, data_for
from ...core.errors import InputError
from ...core.models.randomness import repeatable
from ...core.settings import DATASETS
from ...core.store.config import Config
from ...core.store.measurements import Measurements
from ...core.store.study import Run, Study
from ...core.user_code.importing import record
from ..loops.protocol import Loop
from .extractors import Extractor, of_code
from .gallery import Gallery
from .measuring import measure, measure_one
from .metrics import Metric
from .model_under_test import ModelUnderTest, NotFinite, undisturbed
from .own_metrics import carry_over
from .placement import measuring_on
from .real_images import Reference, reference_for


def store(run: Run, measurements: Measurements, gallery: Gallery) -> None:
    publish_checked(run.samples, safetensors.numpy.save(gallery))
    run.store(measurements)
    run.end("complete")


def judge_of(config: Config, study: Study) -> str | Extractor:
    """If the judge is a user's code, this runs it."""
    if not config.judge:
        return str(config.settings.get("judge", "auto"))
    code = study.code(config.judge.version) or record(config.judge.name).code
    if code.meaning != config.judge.version:
        raise InputError(f"{config.settings['judge']} has changed. Run the sweep again.")
    study.store_code(config.judge.version, code)
    return of_code(code)


def reference_of(config: Config, data: Data, study: Study) -> Reference:
    return reference_for(data, study, config.settings["val_fraction"], by=judge_of(config, study))


def measure_run(
    run: Run,
    loop: Loop,
    tested: ModelUnderTest,
    data: Data,
    *,
    full: bool,
    own: Sequence[Metric] = (),
) -> None:
    """The caller holds the run's lock."""
    before = run.measurements()
    full = full or bool(before and before.full)  # measuring again drops nothing
    with measuring_on(tested.device):
        reference = reference_of(run.config(), data, run.study)
        with repeatable(0), undisturbed():
            found, gallery = measure(tested, reference, full, own)
            loop.conclude(found)
    if before:
        carry_over(before, found)
    store(run, found, gallery)


def objective_of(
    tested: ModelUnderTest, reference: Reference, column: str, own: Sequence[Metric]
) -> float:
    try:
        with repeatable(0), undisturbed(), measuring_on(tested.device):
            return measure_one(tested, reference, column, own)
    except NotFinite:
        return float("nan")


def data_of(run: Run, data_dir: Where) -> Data:
    """What a run was trained on, also after it has moved along with the study."""
    config = run.config()
    settings, copy = config.data_settings, run.study.data(config.data.fingerprint)
    if copy.exists() and settings.dataset not in DATASETS:
        return Data.read(copy)
    names = [settings.dataset]
    path = Path(settings.dataset)
    if path.is_absolute():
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
        data = as_trained_on(data, config.data.fingerprint)
        if data.info.fingerprint == config.data.fingerprint:
            return data
        problems.append(
            f"{name} has changed since it was trained, or has copies of images that are no longer "
            "split apart. Run its sweep again."
        )
    raise InputError(problems[0])
