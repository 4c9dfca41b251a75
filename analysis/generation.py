"""`generate`: images of a class, from a run's weights."""

import math
from collections.abc import Mapping

import numpy as np

from ..core.data.dataset import Indices, Pixels
from ..core.data.info import DataInfo
from ..core.data.loading import Where
from ..core.errors import InputError
from .finding_runs import RunName, find_run
from .trained_model import TrainedModel

MAX_VALUES = 200_000_000  # pixel values: some four times MNIST


def generate(
    run: RunName,
    label: object = None,
    *,
    count: int = 16,
    seed: int = 0,
    prior: str | None = None,
    study: Where = None,
    data_dir: Where = None,
    trust_code: bool = False,
) -> Pixels:
    """`count` images, N×C×H×W in 0..255, of a class given by name.

    With several attributes `label` maps their names to classes. Those left out cycle. A `prior`
    other than the run's own may need its training images.
    """
    found = find_run(run, study)
    config = found.config()
    most = MAX_VALUES // max(256, math.prod(config.data.shape))
    if not 1 <= count <= most or seed < 0:
        raise InputError(f"count must be 1 to {most:,}, and seed 0 or more")
    if prior and not config.is_saved and "prior" not in config.sampling:
        raise InputError(f"this run is a {config.title}, which has no choice of prior")
    labels = labels_for(config.data, label, count)
    model = TrainedModel(found, data_dir, trust_code, {"prior": prior} if prior else {})
    if label not in (None, {}) and not model.tested.conditional:
        raise InputError("this run has no conditioning, so it cannot be asked for a class")
    return model.sample(labels, seed=seed).mul_(255).round_().byte().numpy()


def labels_for(info: DataInfo, label: object, count: int) -> Indices:
    asked = label if isinstance(label, Mapping) else {} if label is None else {None: label}
    # As the digits of a counter, so that every combination comes up.
    sizes, rest, columns = [len(a.classes) for a in info.attributes], np.arange(count), []
    names = [a.name for a in info.attributes]
    given = {0 if name is None else _index(name, names, "attribute") for name in asked}
    for column, size in enumerate(sizes):
        columns.append(rest % size)
        rest = rest if column in given else rest // size + columns[-1]
    labels = np.stack(columns, 1)
    for name, value in asked.items():
        column = 0 if name is None else _index(name, names, "attribute")
        attribute = info.attributes[column]
        labels[:, column] = _index(value, list(attribute.classes), attribute.name)
    return labels


def _index(value: object, names: list[str], what: str) -> int:
    text = str(value).strip()
    found = [name for name in names if name == text]
    found = found or [name for name in names if name.lower() == text.lower()]
    if len(found) != 1:
        raise InputError(f"there is no {what} '{text}'. Choose from: {', '.join(names[:100])}.")
    return names.index(found[0])
