"""Which factors matter."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ..compare import effects
from ..compare.effects import Contrast, Dependence, Interaction
from ..compare.experiments import Experiment
from ..compare.inference import Estimate
from ..measure.metrics import margin_of
from .label_scale import LabelScale, label_scale


@dataclass(frozen=True)
class Worth:
    """What one factor does at most, as far as that is established."""

    factor: str
    state: Literal["differs", "equivalent", "open", "lost"]
    largest: Contrast  # of those that are established, if any is
    may_be_larger: bool  # another of its effects is larger, but could be chance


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
    scale: LabelScale
    hidden_losses: dict[Contrast, Estimate]  # of recall, where coverage holds up


def _size(effect: Contrast) -> float:
    return abs(effect.estimate.mean)


def _worth(factor: str, own: list[Contrast]) -> Worth:
    largest = max(own, key=_size)
    established = [effect for effect in own if effect.differs]
    if established:
        top = max(established, key=_size)
        return Worth(factor, "differs", top, top is not largest)
    if all(effect.verdict == "equivalent" for effect in own):
        return Worth(factor, "equivalent", largest, False)
    return Worth(factor, "open" if any(effect.open for effect in own) else "lost", largest, False)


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
    factors = dict.fromkeys(effect.factor for effect in shown)
    worth = [_worth(name, [e for e in shown if e.factor == name]) for name in factors]
    found = [(effect, effects.dependence(experiment, effect, margin)) for effect in over_grid]
    dependences = [(effect, other) for effect, other in found if other]
    dependences.sort(key=lambda pair: pair[1].lowest[1] - pair[1].highest[1])
    shares, seeds = effects.variance_shares(experiment)
    return Matters(
        contrasts=contrasts,
        grid_effects=over_grid,
        shown=shown,
        worth=sorted(worth, key=lambda one: -_size(one.largest)),
        dependences=dict(dependences),
        interactions=effects.interactions(experiment),
        shares=shares,
        share_seeds=seeds,
        by_length=effects.verdicts_by_length(experiment, margin),
        scale=label_scale(experiment, margin, [*over_grid, *contrasts]),
        hidden_losses=_hidden_losses(experiment, contrasts, margins),
    )
