"""Which factors matter."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ..compare import effects
from ..compare.effects import Contrast, Dependence, Interaction
from ..compare.experiments import Experiment
from ..compare.importance import importances
from ..compare.inference import Estimate
from ..measure.metrics import margin_of
from .label_scale import LabelScale, label_scale


@dataclass(frozen=True)
class Worth:
    """What one factor does at most, as far as that is established."""

    factor: str
    state: Literal["differs", "depends", "equivalent", "open", "lost"]
    size: float = 0.0  # from its lowest level to its highest
    may_be_larger: bool = False  # an effect that could be chance lies beyond those


@dataclass(frozen=True)
class Matters:
    contrasts: list[Contrast]
    grid_effects: list[Contrast]
    shown: list[Contrast]  # the effects over the grid or, if nothing works, the contrasts
    worth: list[Worth]  # the largest comes first
    dependences: dict[Contrast, Dependence]  # the strongest comes first
    interactions: list[Interaction]
    shares: dict[str, float]
    share_seeds: int
    by_length: dict[str, dict[int, str]]  # each contrast's verdict at each count of epochs
    importances: dict[str, float]  # of a search's factors
    scale: LabelScale
    hidden_losses: dict[Contrast, Estimate]  # of recall, where coverage holds up


def _span(some: list[Contrast]) -> float:
    means = [0, *(effect.estimate.mean for effect in some)]
    return max(means) - min(means)


def _worth(factor: str, own: list[Contrast], dependences: Mapping[Contrast, Dependence]) -> Worth:
    established = [effect for effect in own if effect.differs]
    if established:
        size = _span(established)
        unbounded = [effect for effect in own if effect.verdict != "equivalent"]
        return Worth(factor, "differs", size, _span(unbounded) > size)
    if any(effect in dependences for effect in own):
        return Worth(factor, "depends", _span(own))
    if own and all(effect.verdict == "equivalent" for effect in own):
        return Worth(factor, "equivalent", _span(own))
    return Worth(factor, "open" if any(effect.open for effect in own) else "lost", _span(own))


def _hidden_losses(
    experiment: Experiment, contrasts: list[Contrast], margins: Mapping[str, float]
) -> dict[Contrast, Estimate]:
    """Blurred, average-looking samples can keep their coverage. They do not keep their recall."""
    losses = {}
    for contrast in contrasts if experiment.primary == "coverage" else ():
        holds_up = contrast.estimate.mean > -margin_of("coverage", margins)
        change = effects.mean_difference(contrast.pairs, "recall")
        if (
            holds_up
            and contrast.verdict != "worse"
            and change.interval[1] < -margin_of("recall", margins)
        ):
            losses[contrast] = change
    return losses


def what_matters(experiment: Experiment, margins: Mapping[str, float]) -> Matters:
    margin = margin_of(experiment.primary, margins)
    contrasts = effects.contrasts(experiment, margin)
    over_grid = effects.grid_effects(experiment, margin)
    shown = [effect for effect in over_grid or contrasts if effect.estimate.n]
    found = [(effect, effects.dependence(experiment, effect, margin)) for effect in over_grid]
    dependences = [(effect, other) for effect, other in found if other]
    dependences.sort(key=lambda pair: pair[1].lowest[1] - pair[1].highest[1])
    worth = []
    for name in experiment.factors:
        own = [effect for effect in shown if effect.factor == name]
        if own or (shown and any(cell.lost for cell in experiment.cells)):
            worth.append(_worth(name, own, dict(dependences)))
    shares, seeds = effects.variance_shares(experiment)
    return Matters(
        contrasts=contrasts,
        grid_effects=over_grid,
        shown=shown,
        worth=sorted(worth, key=lambda one: -one.size),
        dependences=dict(dependences),
        interactions=effects.interactions(experiment),
        shares=shares,
        share_seeds=seeds,
        by_length=effects.verdicts_by_length(experiment, margin),
        importances=importances(experiment),
        scale=label_scale(experiment, margin, shown, contrasts),
        hidden_losses=_hidden_losses(experiment, contrasts, margins),
    )
