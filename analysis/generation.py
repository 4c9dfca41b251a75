"""`generate`: images of a class, from a run's weights."""

import io
import os
from collections.abc import Mapping

import numpy as np

from ..core.data.dataset import Indices, Pixels
from ..core.data.info import DataInfo
from ..core.data.loading import Where
from ..core.errors import InputError
from ..core.models.building import fit_sampler, load_model
from ..core.store.study import Run
from .measure.model_under_test import ModelUnderTest
from .measure.real_images import chunks
from .measure.trained_run import data_of

MAX_SAMPLES = 10_000


def generate(
    run: Run | str | os.PathLike[str],
    label: object = None,
    *,
    count: int = 16,
    seed: int = 0,
    prior: str | None = None,
    data_dir: Where = None,
    trust_code: bool = False,
) -> Pixels:
    """`count` images, N×C×H×W in 0..255, of a class given by name.

    With several attributes `label` maps their names to classes. Those left out cycle. A `prior`
    other than the run's own may need its training images.
    """
    run = run if isinstance(run, Run) else Run.find(run)
    if not 1 <= count <= MAX_SAMPLES or seed < 0:
        raise InputError(f"count must be 1 to {MAX_SAMPLES}, and seed 0 or more")
    sampling = {"prior": prior} if prior else {}
    info, model = run.config().data, load_model(run, trust_code=trust_code, sampling=sampling)
    if prior and "prior" not in model.settings.sampling():
        raise InputError(f"this run is a {model.settings.title}, which has no choice of prior")
    if model.settings.fits_sampler and not model.sampler:
        fit_sampler(model, data_of(run, data_dir))
    if label not in (None, {}) and not model.settings.conditional:
        raise InputError("this run has no conditioning, so it cannot be asked for a class")
    labels = _labels(info, label, count)
    tested = ModelUnderTest.of(model, info)
    random = np.random.default_rng(seed)
    normal = [random.standard_normal((count, size), np.float32) for size in (tested.latent_dim, 1)]
    z = tested.latent(np.hstack(normal), labels)
    images = np.concatenate([tested.decode(z[rows], labels[rows]) for rows in chunks(count)])
    return np.asarray((255 * images).round().reshape(count, *info.shape), np.uint8)


def _labels(info: DataInfo, label: object, count: int) -> Indices:
    asked = label if isinstance(label, Mapping) else {} if label is None else {None: label}
    labels = np.stack([np.arange(count) % len(a.classes) for a in info.attributes], 1)
    for name, value in asked.items():
        column = 0 if name is None else _index(name, [a.name for a in info.attributes], "attribute")
        attribute = info.attributes[column]
        labels[:, column] = _index(value, list(attribute.classes), attribute.name)
    return labels


def as_npz(images: Pixels, info: DataInfo, label: object) -> bytes:
    """What `generate` drew for this label, with the class names, as a dataset's .npz holds them."""
    columns = zip(info.attributes, _labels(info, label, len(images)).T, strict=True)
    names = np.stack([np.array(attribute.classes)[column] for attribute, column in columns], 1)
    content = io.BytesIO()
    np.savez_compressed(content, images=images, labels=names if names.shape[1] > 1 else names[:, 0])
    return content.getvalue()


def _index(value: object, names: list[str], what: str) -> int:
    text = str(value).strip()
    found = [name for name in names if name == text]
    found = found or [name for name in names if name.lower() == text.lower()]
    if len(found) != 1:
        raise InputError(f"there is no {what} '{text}'. Choose from: {', '.join(names[:100])}.")
    return names.index(found[0])
