"""What each factor does to a measurement, within one experiment."""

import copy
import itertools
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import fdtrc

from ...core.values import show
from .experiments import Cell, Experiment
from .inference import ALPHA, Estimate, holm

SEEDS = "seeds"
HIGHER_ORDER = "higher-order interactions"


@dataclass(frozen=True)
class Contrast:
    """One factor at one level against the baseline, paired by seed."""

    factor: str
    level: Any
    cell: Cell
    estimate: Estimate
    p: float  # after Holm's correction
    verdict: str
    seeds_needed: int | None


@dataclass(frozen=True)
class Interaction:
    """How much the effect of the first change differs once the second is made too."""

    changes: dict[str, Any]
    estimate: Estimate
    p: float


def _steps(experiment: Experiment) -> list[tuple[str, Any, Cell]]:
    base, steps = experiment.cell(), []
    for factor, levels in experiment.levels.items():
        for level in levels:
            cell = experiment.at(experiment.baseline | {factor: level})
            if base and cell and cell is not base:
                steps.append((factor, level, cell))
    return steps


def _resolution(cell: Cell, metric: str) -> float:
    """One dimension, or one test image's share."""
    return 1.0 if "active_units" in metric else 1 / cell.entries[0].config.data.test_size


def difference(cell: Cell, base: Cell, metric: str) -> Estimate:
    terms = (1, cell.by_seed(metric)), (-1, base.by_seed(metric))
    return Estimate.paired(*terms, step=_resolution(cell, metric))


def contrasts(experiment: Experiment, margin: float) -> list[Contrast]:
    base = experiment.cell()
    if experiment.adaptive or not base:
        return []
    steps = [(*step, difference(step[2], base, experiment.primary)) for step in _steps(experiment)]
    steps = [step for step in steps if step[3].n or step[2].lost]
    differs = holm([estimate.p for *_, estimate in steps])
    alike = holm([estimate.p_within(margin) for *_, estimate in steps])
    found = []
    for (factor, level, cell, estimate), p, p_alike in zip(steps, differs, alike, strict=True):
        verdict = "inconclusive"
        if p_alike < ALPHA:
            verdict = "equivalent"
        elif p < ALPHA:
            verdict = "better" if experiment.objectives[0].cost(estimate.mean) < 0 else "worse"
        # The seeds that survived flatter the side that lost some.
        if (cell.lost and verdict != "worse") or (base.lost and verdict != "better"):
            verdict = "inconclusive"
        open_question = verdict == "inconclusive" and not (cell.lost or base.lost)
        needed = estimate.seeds_needed(margin, len(steps)) if open_question else None
        found.append(Contrast(factor, level, cell, estimate, p, verdict, needed))
    return found


def interactions(experiment: Experiment) -> list[Interaction]:
    """Differences of differences, corrected among themselves."""
    base, found = experiment.cell(), []
    if experiment.adaptive or not base:
        return []
    by_seed = {cell: cell.by_seed(experiment.primary) for cell in experiment.cells}
    for (a, level_a, cell_a), (b, level_b, cell_b) in itertools.combinations(_steps(experiment), 2):
        changes = {a: level_a, b: level_b}
        both = experiment.at(experiment.baseline | changes) if a != b else None
        if both and both not in (cell_a, cell_b):
            terms = ((1, both), (-1, cell_a), (-1, cell_b), (1, base))
            estimate = Estimate.paired(
                *((sign, by_seed[cell]) for sign, cell in terms),
                step=_resolution(base, experiment.primary),
            )
            found += [(changes, estimate)] if estimate.n else []
    adjusted = holm([estimate.p for _, estimate in found])
    return [Interaction(*pair, p) for pair, p in zip(found, adjusted, strict=True)]


def cells_differ(experiment: Experiment) -> bool:
    """The F test: whether the cells' means lie further apart than their seeds explain."""
    groups = [np.array([*cell.by_seed(experiment.primary).values()]) for cell in experiment.cells]
    groups = [group for group in groups if len(group) > 1]
    if len(groups) < 2:
        return False
    values, between = np.concatenate(groups), len(groups) - 1
    within = len(values) - len(groups)
    signal = sum(len(group) * (group.mean() - values.mean()) ** 2 for group in groups) / between
    noise = sum(len(group) * group.var() for group in groups) / within
    rounding = _resolution(experiment.cells[0], experiment.primary) ** 2 / 12
    return bool(fdtrc(between, within, signal / max(noise, rounding)) < ALPHA)


def variance_shares(experiment: Experiment) -> tuple[dict[str, float], int]:
    """Each term's share (omega squared), and the count of seeds that every cell has finished.

    What seed noise alone would give a term is taken from it and counted with the seeds.
    """
    sizes = [len(levels) for levels in experiment.levels.values()]
    if experiment.adaptive or not sizes or math.prod(sizes) > 10 * len(experiment.cells):
        return {}, 0
    crossed = itertools.product(*experiment.levels.values())
    cells = [
        experiment.at(dict(zip(experiment.factors, levels, strict=True))) for levels in crossed
    ]
    values = [cell.by_seed(experiment.primary) if cell else {} for cell in cells]
    seeds = [seed for seed in values[0] if all(seed in others for others in values)]
    table = np.array([[one[seed] for seed in seeds] for one in values]).reshape(*sizes, len(seeds))
    if not seeds or np.ptp(table) == 0:
        return {}, 0

    means = table.mean(-1) - table.mean()
    noise = float(table.var(-1, ddof=1).mean()) if len(seeds) > 1 else 0.0
    terms, left, left_freedom = {}, means, means.size - 1
    for axes in (c for k in (1, 2) for c in itertools.combinations(range(len(sizes)), k)):
        effect = left.mean(tuple(set(range(len(sizes))) - set(axes)), keepdims=True)
        freedom = math.prod(sizes[axis] - 1 for axis in axes)
        name = " × ".join(experiment.factors[axis] for axis in axes)
        terms[name] = float(np.square(effect).mean()) * table.size - freedom * noise
        left, left_freedom = left - effect, left_freedom - freedom
    if left_freedom:
        terms[HIGHER_ORDER] = float(np.square(left).mean()) * table.size - left_freedom * noise
    if len(seeds) > 1:
        terms[SEEDS] = table.size * noise
    total = sum(max(0.0, value) for value in terms.values())
    return {name: max(0.0, value) / total for name, value in terms.items()}, len(seeds)


def verdicts_by_length(experiment: Experiment, margin: float) -> dict[str, dict[int, str]]:
    """For each change from the baseline, its verdict at each value of `epochs`."""
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for epochs in experiment.levels.get("epochs", []):
        there = copy.copy(experiment)
        there.baseline = experiment.baseline | {"epochs": epochs}
        for c in (c for c in contrasts(there, margin) if c.factor != "epochs"):
            found[f"{c.factor}={show(c.level)}"][epochs] = c.verdict
    return found
