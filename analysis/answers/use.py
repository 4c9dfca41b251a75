"""Which setting to use, and what could change that choice."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ...core.store.sweep_records import Trial
from ..compare.cells import Cell
from ..compare.effects import Contrast, against_best
from ..compare.experiments import Experiment
from ..compare.selection import front
from ..measure.metrics import margin_of
from .matters import Matters

FEW_IMAGES = 50  # in a class of the validation split
AS_GOOD, MAY_BE_AS_GOOD = "as good", "may be as good"


@dataclass(frozen=True)
class Leader:
    """A trial of a search that no other beats, unless that one fails."""

    trial: Trial
    cell: Cell
    fresh: Cell  # the runs that repeated it on other seeds


@dataclass
class Use:
    featured: Cell | None  # whose samples are shown
    nothing_works: bool
    leaders: list[Leader]
    failing_trials: int  # that were left out of the leaders
    recommended: Cell | None = None
    why_none: Literal["front", "diverged", "no validation"] | None = None
    fresh: Cell | None = None  # the runs that repeated a search's choice on other seeds
    standing: dict[Cell, str] = field(default_factory=dict)  # against the recommended setting
    close: list[Cell] = field(default_factory=list)  # on validation, with no verdict on the test
    ahead: list[Cell] = field(default_factory=list)  # they score higher, but fail or lose seeds
    passed_over: Cell | None = None  # the best of those, if it is clearly ahead
    generator: Cell | None = None  # that `generate best` takes, if it is another one
    despite: list[Contrast] = field(default_factory=list)  # they call one of its levels worse
    edges: list[str] = field(default_factory=list)  # factors whose range ends at it
    few_images: int = 0  # of a class, if the choice rests on few

    def rivals(self, standing: str) -> list[Cell]:
        return [cell for cell, own in self.standing.items() if own == standing]


def _leaders(experiment: Experiment) -> list[Leader]:
    cells = {entry.run.id: cell for cell in experiment.cells for entry in cell.measured}
    tried = [t for t in experiment.trials if t.run_ids and t.run_ids[0] in cells]
    found = []
    for trial in front(tried, experiment.objectives) if experiment.adaptive else ():
        found.append(Leader(trial, cells[trial.run_ids[0]], _fresh_seeds(experiment, trial)))
    return found


def _fresh_seeds(experiment: Experiment, trial: Trial) -> Cell:
    ids = [i for other in experiment.trials if other.confirms == trial.key for i in other.run_ids]
    return Cell({}, [experiment.confirming[i] for i in ids if i in experiment.confirming])


def _speaks_against(effect: Contrast, cell: Cell, best: Cell) -> bool:
    """Whether its verdict calls a level worse that the cell has, and the best one has not."""
    changed, base = (one.levels[effect.factor] for one in effect.pairs[0])
    own, chosen = cell.levels[effect.factor], best.levels[effect.factor]
    if effect.verdict == "better":
        return bool((own, chosen) == (base, changed))
    return effect.verdict == "worse" and own == changed != chosen


def _is_far_behind(
    experiment: Experiment, cell: Cell, best: Cell, margin: float, contrasts: list[Contrast]
) -> bool:
    """Whether their intervals against the baseline lie more than a margin apart.

    That can show what their own few shared seeds cannot.
    """
    tests = {contrast.cell: contrast.test for contrast in contrasts}
    if cell not in tests or best not in tests:
        return False
    if experiment.goal == "maximize":
        return tests[cell].high < tests[best].low - margin
    return tests[cell].low > tests[best].high + margin


def _standing(
    experiment: Experiment, best: Cell, margin: float, matters: Matters
) -> dict[Cell, str]:
    """It never contradicts a verdict of the tables of effects."""
    standing, effects = {}, [*matters.contrasts, *matters.grid_effects]
    for cell, own in against_best(experiment, margin).items():
        against = [effect for effect in effects if _speaks_against(effect, cell, best)]
        lost_directly = any(len(e.pairs) == 1 and {*e.pairs[0]} == {cell, best} for e in against)
        far_behind = _is_far_behind(experiment, cell, best, margin, matters.contrasts)
        if own == "worse" or lost_directly or far_behind:
            standing[cell] = "worse"
        elif against:
            standing[cell] = f"its {against[0].factor} is worse under Effects"
        else:
            standing[cell] = MAY_BE_AS_GOOD if own == "open" else own
    return standing


def _is_at_edge(experiment: Experiment, cell: Cell, factor: str) -> bool:
    """Nothing lies below 0, or a count of 1."""
    levels, level = experiment.levels[factor], cell.levels[factor]
    if any(type(one) not in (int, float) for one in levels):
        return False
    is_lowest = level == 0 or (level == 1 and isinstance(level, int))
    return not is_lowest and level in (levels[0], levels[-1])


def _validation_images(experiment: Experiment, best: Cell) -> int:
    data, first = experiment.data, best.measured[0]
    held = first.settings.get("val_fraction", 0) * data.train_size
    if first.measured and first.measured.halved_test:
        held = data.test_size / 2
    return round(float(held) / len(data.attributes[0].classes))


def what_to_use(
    experiment: Experiment, margins: Mapping[str, float], matters: Matters, *, finished: bool
) -> Use:
    best, objective, leaders = (
        experiment.recommended,
        experiment.objectives[0],
        _leaders(experiment),
    )
    measured = [cell for cell in experiment.cells if cell.measured]
    choices = [best, experiment.cell(), *measured]
    failing = [t for t in experiment.trials if t.fails and t.values and not t.confirms]
    use = Use(
        featured=next((cell for cell in choices if cell and cell.measured), None),
        nothing_works=bool(measured) and not any(cell.works for cell in measured),
        leaders=leaders,
        failing_trials=0 if any(one.trial.fails for one in leaders) else len(failing),
        recommended=best,
    )
    if not best:
        scored = any(cell.by_seed(objective.name) for cell in measured)
        use.why_none = "front" if leaders else "diverged" if scored else "no validation"
        if leaders:
            sound = [one for one in leaders if not (one.fresh.findings or one.fresh.lost)]
            scores = {
                one.cell: one.cell.mean(f"val_{experiment.headline}") for one in sound or leaders
            }
            use.featured = max(scores, key=lambda c: -1 if math.isnan(scores[c]) else scores[c])
        return use

    ids = {entry.run.id for entry in best.entries}
    chosen = [t for t in experiment.trials if not t.confirms and ids >= {*t.run_ids}]
    use.fresh = _fresh_seeds(experiment, chosen[0]) if chosen else None
    margin = margin_of(objective.name, margins)
    costs = {cell: objective.cost(experiment.score(cell)) for cell in experiment.scores}
    use.standing = _standing(experiment, best, margin_of(experiment.primary, margins), matters)
    use.close = [
        cell
        for cell in experiment.ranked[1:]
        if abs(costs[cell] - costs[best]) <= margin
        and experiment.rank(cell)[:2] == experiment.rank(best)[:2]
        and use.standing.get(cell, MAY_BE_AS_GOOD) == MAY_BE_AS_GOOD
    ]
    use.ahead = sorted((c for c in costs if costs[c] < costs[best]), key=lambda c: costs[c])
    if use.ahead and costs[use.ahead[0]] < costs[best] - margin:
        use.passed_over = use.ahead[0]
    use.despite = [
        e for e in matters.shown if e.verdict == "worse" and best.levels[e.factor] == e.level
    ]
    if experiment.best_generator is not best:
        use.generator = experiment.best_generator
    if finished and experiment.manifest and not experiment.adaptive:
        use.edges = [name for name in experiment.factors if _is_at_edge(experiment, best, name)]
    if _validation_images(experiment, best) < FEW_IMAGES:
        use.few_images = _validation_images(experiment, best)
    return use
