"""The report's first screen: sentences that follow from an experiment's numbers."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from ...analysis.compare.effects import (
    SEEDS,
    Contrast,
    cells_differ,
    difference,
    verdicts_by_length,
)
from ...analysis.compare.inference import ALPHA
from ...core.values import show
from ..render.page import Block, Heading, Text
from ..render.text import counted, listed, rounded, with_interval
from ..view import View, margin_of
from .what_to_use import what_to_use
from .where_it_breaks import what_to_try, where_it_breaks


def summary(view: View) -> Iterator[Block]:
    experiment = view.experiment
    yield Heading(f"{view.title}: {counted(len(experiment.entries), 'run')} {view.epochs}", 4)
    if not view.measured:
        counts = Counter("stale" if e.stale else e.outcome.status for e in experiment.entries)
        yield Text(f"No run has measurements: {listed(f'{n} {s}' for s, n in counts.items())}.")
        return
    if experiment.factors:
        tied = f" The latent's size changes along with {experiment.tied}." * bool(experiment.tied)
        yield Text(_what_matters(view) + tied, "What matters.")
        yield Text(what_to_use(view), "What to use.")
    yield Text(" ".join(where_it_breaks(view)), "Where it breaks.")
    yield from what_to_try(view)
    weak = next((e for e in view.measured if e.measured and e.measured.weak_judge), None)
    if weak and view.has("coverage"):
        accuracy = rounded(
            min(v for k, v in weak.metrics.items() if k.startswith("judge_accuracy"))
        )
        yield Text(
            f"The judge is too weak to trust on this dataset (accuracy {accuracy} on real images). "
            "Label accuracy, the swap test, quality and the findings that rest on them are in "
            "doubt.",
            warning=True,
        )


def _levels(some: list[Contrast]) -> str:
    by_factor = defaultdict(list)
    for contrast in some:
        by_factor[contrast.factor].append(show(contrast.level))
    return "; ".join(f"{factor} {listed(levels)}" for factor, levels in by_factor.items())


def _what_matters(view: View) -> str:
    experiment, (shares, seeds), parts = view.experiment, view.shares, []
    if experiment.adaptive:
        return (
            "A search chooses its own points, so it gives no effects; its importances are "
            "exploratory."
        )
    # Shares are told only where some difference is established: noise has shares too.
    established = any(c.verdict in ("better", "worse") for c in view.contrasts)
    if seeds > 1 and (established or cells_differ(experiment)):
        terms = sorted(shares.keys() - {SEEDS}, key=lambda name: -shares[name])[:3]
        named = [f"{name} {shares[name]:.0%}" for name in terms if shares[name] >= 0.01]
        named.append(f"seeds {shares[SEEDS]:.1%}")
        parts.append(f"Shares of the variance in {experiment.primary}: {', '.join(named)}.")
    compared = [contrast for contrast in view.contrasts if contrast.estimate.n]
    base = experiment.cell()
    if not (compared and base):
        return (
            f"No change of one factor from the baseline ({base.label if base else 'no run'}) has "
            f"{experiment.primary} for a seed on both sides."
        )
    if all(contrast.estimate.n < 2 for contrast in compared):
        top = max(compared, key=lambda contrast: abs(contrast.estimate.mean))
        return (
            "One seed gives no interval, so nothing is established. The largest change in "
            f"{experiment.primary} is {rounded(top.estimate.mean, signed=True)}, at "
            f"{top.factor}={show(top.level)}."
        )
    verdicts = []
    for verdict in ("better", "worse", "equivalent", "inconclusive"):
        if some := [contrast for contrast in view.contrasts if contrast.verdict == verdict]:
            verdicts.append(f"{verdict.capitalize()}: {_levels(some)}.")
    parts.append(f"Against {base.label}, changing one factor at a time. {' '.join(verdicts)}")
    if idle := [name for name, level in base.levels.items() if level is None]:
        parts.append(f"Not compared, having no effect there: {listed(idle)}; see --baseline.")
    if _may_be_scale(view):
        parts.append("With no scale control, a gap to concat may come from the label's scale.")
    parts += [*_hidden_losses(view), *_with_length(view)]
    pairs = dict.fromkeys(" and ".join(one.changes) for one in view.interactions if one.p < ALPHA)
    if pairs:
        parts.append(f"These interact: {'; '.join(pairs)}.")
    return " ".join(parts)


def _with_length(view: View) -> Iterator[str]:
    found = verdicts_by_length(view.experiment, view.margin)
    changing = [
        f"{change} is " + listed(f"{v} at {counted(n, 'epoch')}" for n, v in verdicts.items())
        for change, verdicts in found.items()
        if len(set(verdicts.values())) > 1
    ]
    if changing:
        yield f"These verdicts change with training length: {'; '.join(changing)}."
    elif found:
        yield "No verdict changes with training length."


def _may_be_scale(view: View) -> bool:
    base = view.experiment.baseline.get("conditioning")
    pairs = [
        (base, c.level)
        for c in view.contrasts
        if c.factor == "conditioning" and c.verdict in ("better", "worse")
    ]
    return not view.scale_controls and any("concat" in p and "none" not in p for p in pairs)


def _hidden_losses(view: View) -> Iterator[str]:
    """Blurred, average-looking samples can keep their coverage. They do not keep their recall."""
    base, margin = view.experiment.cell(), margin_of("recall", view.margins)
    if view.experiment.primary != "coverage" or not base:
        return
    losses = [
        f"{c.factor}={show(c.level)} changes recall by {with_interval(change)}"
        for c in view.contrasts
        if c.verdict != "worse"
        and c.estimate.mean > -view.margin
        and (change := difference(c.cell, base, "recall")).interval[1] < -margin
    ]
    if losses:
        yield f"Coverage hides a loss of variety: {listed(losses, most=3)}."
