"""What each factor does to a measurement, within one experiment."""

import copy
import itertools
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.values import show
from ..measure.metrics import metric_of
from .cells import Cell
from .experiments import Experiment
from .inference import ALPHA, Decision, Estimate, decide

SEEDS = "seeds"
HIGHER_ORDER = "higher-order interactions"


Pair = tuple[Cell, Cell]  # with a change, and without it


@dataclass(frozen=True, eq=False)
class Contrast:
    """One factor at one level against its baseline level, paired by seed."""

    factor: str
    level: Any
    pairs: list[Pair]  # over which it is averaged
    estimate: Estimate
    test: Decision
    verdict: str

    @property
    def cell(self) -> Cell:
        return self.pairs[0][0]

    @property
    def differs(self) -> bool:
        return self.test.outcome in ("higher", "lower")

    @property
    def open(self) -> bool:
        """More seeds could decide it."""
        lost = any(cell.lost for pair in self.pairs for cell in pair)
        return self.verdict == "inconclusive" and self.estimate.n > 0 and not lost


@dataclass(frozen=True)
class Dependence:
    """An average effect that hides very different ones, at two levels of another factor."""

    factor: str
    lowest: tuple[Any, float]
    highest: tuple[Any, float]


@dataclass(frozen=True)
class Interaction:
    """How much the effect of the first change differs once the second is made too."""

    changes: dict[str, Any]
    estimate: Estimate
    test: Decision


def _steps(experiment: Experiment) -> list[tuple[str, Any, Cell]]:
    base, steps = experiment.cell(), []
    for factor, levels in experiment.levels.items():
        for level in levels:
            cell = experiment.at(experiment.baseline | {factor: level})
            if base and cell and cell is not base:
                steps.append((factor, level, cell))
    return steps


def _resolution(cell: Cell, metric: str) -> float:
    """One dimension, or one test image's share. A user's metric may have any scale."""
    if not metric_of(metric):
        return 0.0
    return 1.0 if "active_units" in metric else 1 / max(1, cell.entries[0].config.data.test_size)


def mean_difference(pairs: list[Pair], metric: str) -> Estimate:
    """Averaged within each seed, over the seeds that all the cells have."""
    share = 1 / len(pairs)
    terms = [
        (w, c.by_seed(metric)) for pair in pairs for w, c in zip((share, -share), pair, strict=True)
    ]
    return Estimate.paired(*terms, step=_resolution(pairs[0][0], metric) * math.sqrt(share))


def difference(cell: Cell, base: Cell, metric: str) -> Estimate:
    return mean_difference([(cell, base)], metric)


def _judged(
    experiment: Experiment,
    changes: list[tuple[str, Any, list[Pair]]],
    margin: float,
    part: float = 1,
) -> list[Contrast]:
    estimates = [mean_difference(pairs, experiment.primary) for *_, pairs in changes]
    words = {"higher": "better", "lower": "worse"} if experiment.goal else {}
    words = (
        dict(zip(reversed(words), words.values(), strict=True))
        if experiment.goal == "minimize"
        else words
    )
    found = []
    for change, estimate, test in zip(
        changes, estimates, decide(estimates, margin, experiment.looks, part), strict=True
    ):
        verdict, (cell, base) = words.get(test.outcome, test.outcome), change[2][0]
        # The seeds that survived flatter the side that lost some, and so would their interval.
        if (cell.lost and verdict != "worse") or (base.lost and verdict != "better"):
            verdict, test = "inconclusive", Decision()
        found.append(Contrast(*change, estimate, test, verdict))
    return found


def _comparable(cell: Cell, base: Cell, metric: str) -> bool:
    return bool(cell.lost or cell.by_seed(metric).keys() & base.by_seed(metric).keys())


def contrasts(experiment: Experiment, margin: float) -> list[Contrast]:
    """With every other factor at the baseline."""
    base, metric = experiment.cell(), experiment.primary
    if experiment.adaptive or not base:
        return []
    steps = [(f, v, [(c, base)]) for f, v, c in _steps(experiment) if _comparable(c, base, metric)]
    return _judged(experiment, steps, margin)


def _pairs_that_count(experiment: Experiment, factor: str) -> dict[Any, list[Pair]]:
    """For each level, at the settings of the other factors at which some level works."""
    pairs: dict[Any, list[Pair]] = {level: [] for level in experiment.levels[factor]}
    some_level_works: dict[tuple[Any, ...], bool] = {}
    for cell in experiment.cells:
        if cell.lost or cell.levels[factor] is None:
            continue
        own = {name: level for name, level in cell.levels.items() if level is not None}
        others = experiment.baseline | own | {factor: experiment.baseline[factor]}
        base, key = experiment.at(others), tuple(others.values())
        if not base or base is cell or base.lost:
            continue
        if key not in some_level_works:
            row = (experiment.at(others | {factor: level}) for level in pairs)
            some_level_works[key] = any(one and one.works for one in row)
        if some_level_works[key] and _comparable(cell, base, experiment.primary):
            pairs[cell.levels[factor]].append((cell, base))
    return pairs


def grid_effects(experiment: Experiment, margin: float) -> list[Contrast]:
    """Averaged over the settings that work, since those that all fail would dilute an effect.

    Each factor has its own part of the error rate, so another factor's levels change nothing.
    """
    if experiment.adaptive or not any(cell.works for cell in experiment.cells):
        return []
    if len(experiment.factors) < 2:
        return contrasts(experiment, margin)
    found = []
    for factor in experiment.factors:
        by_level = _pairs_that_count(experiment, factor)
        changes = [(factor, level, pairs) for level, pairs in by_level.items() if pairs]
        found += _judged(experiment, changes, margin, 1 / len(experiment.factors))
    return found


def dependence(experiment: Experiment, effect: Contrast, margin: float) -> Dependence | None:
    """The other factor that makes this average mislead, if one does.

    Between two of its levels, the effect differs by more than the average's own size.
    """
    candidates, compared = [], 0
    for factor in (name for name in experiment.factors if name != effect.factor):
        groups = defaultdict(list)
        for pair in (pair for pair in effect.pairs if pair[0].levels[factor] is not None):
            groups[pair[0].levels[factor]].append(pair)
        means = {v: mean_difference(pairs, experiment.primary).mean for v, pairs in groups.items()}
        if len(means) > 1:
            low, high = (pick(means.items(), key=lambda item: item[1]) for pick in (min, max))
            terms = [
                (sign * side / len(groups[level]), cell.by_seed(experiment.primary))
                for sign, level in ((1, high[0]), (-1, low[0]))
                for pair in groups[level]
                for side, cell in zip((1, -1), pair, strict=True)
            ]
            candidates.append(
                (Estimate.paired(*terms, step=effect.estimate.step), Dependence(factor, low, high))
            )
            compared += math.comb(len(means), 2)
    large = max(2 * margin, abs(effect.estimate.mean))
    found = [
        (gap.mean, one) for gap, one in candidates if gap.mean > large and gap.p * compared < ALPHA
    ]
    return max(found, key=lambda pair: pair[0])[1] if found else None


def against_best(experiment: Experiment, margin: float) -> dict[Cell, str]:
    """Whether each other sound setting is `as good` as the recommended one, `worse`, or `open`.

    The test images had no part in that choice. As good means at most a margin worse.
    """
    best = experiment.recommended
    if experiment.adaptive or not best or best.lost or not experiment.goal:
        return {}
    rivals = [
        c for c in experiment.ranked[1:] if experiment.rank(c)[:2] == experiment.rank(best)[:2]
    ]
    sign = 1 if experiment.goal == "maximize" else -1
    gaps = [difference(cell, best, experiment.primary) for cell in rivals]
    shifted = [Estimate.of((sign * v + margin for v in gap.values), gap.step) for gap in gaps]
    words = {"higher": "as good", "lower": "worse"}
    tests = decide(shifted, 0, experiment.looks)
    return {cell: words.get(test.outcome, "open") for cell, test in zip(rivals, tests, strict=True)}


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
    tests = decide([estimate for _, estimate in found], 0, experiment.looks)
    return [Interaction(*pair, test) for pair, test in zip(found, tests, strict=True)]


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
