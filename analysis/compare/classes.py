"""Measurements of single classes, over the seeds of a setting."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...core.data.info import Attribute
from ...core.store.measurements import Measurements
from .cells import Cell


def means_by_class(cell: Cell, attribute: Attribute, metric: str) -> pd.DataFrame:
    rows = [
        r
        for e in cell.measured
        if e.measured
        for r in e.measured.per_class
        if r["attribute"] == attribute.name
    ]
    frame = pd.DataFrame(
        rows, columns=["class", "label_accuracy", metric, f"real_{metric}"]
    ).set_index("class")
    means = frame.astype(float).groupby("class").mean().reindex(attribute.classes)
    return means.assign(relative=means[metric] / means[f"real_{metric}"].replace(0, np.nan))


def confusion_of(records: Iterable[Measurements], attribute: Attribute) -> NDArray[Any]:
    return np.asarray(np.sum([record.confusion[attribute.name] for record in records], 0))


def error_rates(counts: NDArray[Any]) -> NDArray[Any]:
    """The share of each class's samples that the judge takes for another."""
    return np.asarray((counts.sum(1) - counts.diagonal()) / counts.sum(1).clip(1))
