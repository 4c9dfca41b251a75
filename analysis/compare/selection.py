"""The best trials of a search."""

import numpy as np

from ...core.store.sweep_records import Objective, Trial


def front(trials: list[Trial], objectives: list[Objective]) -> list[Trial]:
    """The trials that no other beats on every objective, ordered by the first objective.

    As in a grid, one that fails on validation images counts only if they all do.
    """
    scored = [t for t in trials if t.status == "complete" and t.values and not t.confirms]
    scored = [trial for trial in scored if not trial.fails] or scored
    costs = np.array(
        [[o.cost(v) for o, v in zip(objectives, t.values or (), strict=True)] for t in scored]
    )
    kept: list[int] = []
    for index in sorted(range(len(scored)), key=lambda i: (*costs[i], scored[i].number)):
        if not (costs[kept] <= costs[index]).all(1).any():
            kept.append(index)
    return [scored[index] for index in kept]


def evenly_spaced(count: int, most: int) -> list[int]:
    """At most `most` positions among `count`, evenly spaced, with both ends."""
    return [int(i) for i in np.linspace(0, count - 1, min(count, most)).round()]


def best_trials(trials: list[Trial], objectives: list[Objective], most: int) -> list[Trial]:
    best = front(trials, objectives)
    return [best[index] for index in evenly_spaced(len(best), most)]
