"""Several generators' samples, measured alike and stored in one study."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.data.dataset import Data, Split
from ..core.errors import InputError
from ..core.store.study import Study
from .diagnosis import Diagnosis, diagnosis_of
from .measure import own_metrics
from .measure.distances import MIN_CLASS
from .measure.extractors import from_python
from .measure.model_under_test import ModelUnderTest, undisturbed
from .measure.placement import best_device

VAL_FRACTION = 0.1


def names_for(paths: Sequence[str]) -> dict[str, str]:
    """Each file's own name, or the paths as they were typed if those would be alike."""
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise InputError("the same samples are given twice")
    stems = [Path(path).absolute().stem for path in paths]
    return dict(zip(stems if len(set(stems)) == len(paths) else paths, paths, strict=True))


def _equally_many(sets: list[Split], classes: int) -> list[Split]:
    """So that `fd`, `recall` and their kin can be compared. A class that a set lacks is left be."""
    counts = np.stack([np.bincount(one.labels[:, 0], minlength=classes) for one in sets])
    fewest = np.where(counts >= MIN_CLASS, counts, counts.max()).min(0)
    cut = []
    for one in sets:
        rows = [np.flatnonzero(one.labels[:, 0] == c)[: fewest[c]] for c in range(classes)]
        cut.append(one[np.sort(np.concatenate(rows))])
    return cut


def diagnose_several(
    sources: Mapping[str, Any],
    data: Data,
    study: Study,
    *,
    classes: Sequence[Any] | None,
    metrics: Any,
    judge: str | None,
    full: bool,
) -> Iterator[tuple[str, Diagnosis]]:
    """All are read before any is measured, so that a bad one costs no time."""
    own, models = own_metrics.from_python(metrics), {}
    by = from_python(judge)
    for name, source in sources.items():
        try:
            models[name] = ModelUnderTest.of_keywords(data.info, samples=source, classes=classes)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    given = [model.samples for model in models.values() if model.samples is not None]
    cut = _equally_many(given, len(data.attributes[0].classes))
    for (name, model), samples in zip(models.items(), cut, strict=True):
        with undisturbed():
            found = diagnosis_of(
                replace(model, samples=samples, device=best_device()),
                data,
                study,
                VAL_FRACTION,
                full=full,
                own=own,
                by=by,
            )
        found.save(study.path, {"model": name}, replace=True)
        yield name, found
