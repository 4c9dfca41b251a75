"""Whether a gap to concatenation comes from the method, or from the length of its label.

An embedding starts √10 times longer than a one-hot vector, and that alone can help.
"""

from dataclasses import dataclass
from typing import Literal

from ...core.values import show
from ..compare.cells import Cell
from ..compare.effects import Contrast, Pair, difference
from ..compare.experiments import Experiment
from ..compare.inference import Decision, decide

Cause = Literal["scale", "both", "method", "reversed", "open"]


@dataclass(frozen=True)
class Gap:
    """One that is established, from concatenation to another method."""

    method: str
    plain: float
    scaled: float  # the same gap, once concatenation's label is as long as an embedding
    test: Decision  # of `scaled`
    cause: Cause
    pair: Pair  # the two settings behind `scaled`
    seeds: int  # that both have


@dataclass(frozen=True)
class LabelScale:
    ways: dict[tuple[str, float], Cell]  # by conditioning and label scale, else as the baseline
    controls: dict[str, Cell]  # concatenation with a longer label
    gaps: list[Gap]
    lacks_control: bool  # a gap to concatenation is established, and nothing tests its cause


def _ways_to_label(experiment: Experiment) -> dict[tuple[str, float], Cell]:
    base, found = experiment.cell(), {}
    for cell in experiment.cells:
        if not cell.measured or experiment.adaptive:
            continue
        own, usual = cell.entries[0].settings, (base or cell).entries[0].settings
        shared = own.keys() & usual.keys() - {"conditioning", "label_scale", "seed"}
        scale = own.get("label_scale", 1)
        alike = all(own[name] == usual[name] for name in shared)
        if alike and "conditioning" in own and isinstance(scale, int | float):
            found[show(own["conditioning"]), float(scale)] = cell
    return found


def _is_gap_to_concat(effect: Contrast) -> bool:
    """Whether another method is established to be better."""
    changed, base = (cell.entries[0].settings.get("conditioning") for cell in effect.pairs[0])
    behind, ahead = (changed, base) if effect.verdict == "worse" else (base, changed)
    return effect.differs and behind == "concat" and ahead not in ("concat", "none")


def _cause(plain: float, scaled: float, test: Decision) -> Cause:
    if test.outcome == "inconclusive":
        return "open"
    if test.outcome == "equivalent":
        return "scale"
    if scaled * plain < 0:
        return "reversed"
    return "both" if abs(scaled) < abs(plain) else "method"


def label_scale(
    experiment: Experiment, margin: float, shown: list[Contrast], contrasts: list[Contrast]
) -> LabelScale:
    ways, metric = _ways_to_label(experiment), experiment.primary
    concat = ways.get(("concat", 1))
    controls = {
        f"concat ×{scale:.3g}": cell
        for (method, scale), cell in ways.items()
        if concat and method == "concat" and 2.5 <= scale <= 4
    }
    if not (concat and controls):
        return LabelScale(ways, {}, [], bool(concat) and any(map(_is_gap_to_concat, shown)))
    control = next(iter(controls.values()))
    others = {
        method: cell
        for (method, scale), cell in ways.items()
        if scale == 1 and method not in ("concat", "none") and not (cell.lost or concat.lost)
    }
    before = [difference(cell, concat, metric) for cell in others.values()]
    after = [difference(cell, control, metric) for cell in others.values()]
    # Where a table has tested the gap, its verdict stands.
    tested = {
        frozenset(one.pairs[0]): one.test for one in (*shown, *contrasts) if len(one.pairs) == 1
    }
    tests = (decide(some, margin, experiment.looks) for some in (before, after))
    gaps = []
    for method, plain, scaled, first, second in zip(others, before, after, *tests, strict=True):
        outcome = tested.get(frozenset((others[method], concat)), first).outcome
        if outcome in ("higher", "lower") and abs(plain.mean) > margin and scaled.n:
            cause, pair = _cause(plain.mean, scaled.mean, second), (others[method], control)
            gaps.append(Gap(method, plain.mean, scaled.mean, second, cause, pair, scaled.n))
    return LabelScale(ways, controls, gaps, lacks_control=False)
