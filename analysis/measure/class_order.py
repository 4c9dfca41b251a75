"""For a model that numbers its classes in another order than the dataset does."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...core.data.dataset import Indices
from ...core.data.info import DataInfo
from ...core.data.labelled import class_name
from ...core.errors import InputError, suggest


def their_numbers(order: Sequence[object] | str, data: DataInfo) -> Indices:
    """For each class of the first attribute, its place in the user's order."""
    given = [class_name(name) for name in (order.split(",") if isinstance(order, str) else order)]
    if len(set(given)) < len(given):
        raise InputError("classes: a class is named twice")
    for name in data.attributes[0].classes:
        if name not in given:
            raise InputError(f"classes: '{name}' is missing. {suggest(name, given)}")
    return np.array([given.index(name) for name in data.attributes[0].classes])


def permutation_in(confusion: Indices, judge_accuracy: float) -> Indices | None:
    """The class that each label really draws, if each draws one of its own, and some another.

    `confusion` has a row for each label that was asked for, and a column for each class seen.
    """
    counts, size = confusion.sum(1), len(confusion)
    shares = confusion / counts.clip(1)[:, None]
    drawn = linear_sum_assignment(shares + 1e-9 * np.eye(size), maximize=True)[1]
    asked, obeyed = np.flatnonzero(counts), (1 / size + judge_accuracy) / 2
    moved = asked[drawn[asked] != asked]
    if len(moved) < 2 or not judge_accuracy > 1 / size:
        return None
    # A hard class is seen less often, so the bound holds for the mean and half of it for each.
    hits = shares[moved, drawn[moved]]
    fits = hits.mean() >= obeyed and hits.min() >= obeyed / 2
    return np.asarray(drawn) if fits and (shares[moved, moved] < hits / 2).all() else None
