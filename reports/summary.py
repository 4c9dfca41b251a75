"""The report's first screen: sentences that follow from an experiment's numbers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from ..analysis.effects import HIGHER_ORDER, SEEDS, Contrast, cells_differ, difference
from ..analysis.findings import ADVICE, NAMES
from ..analysis.inference import ALPHA
from ..analysis.tables import Entry
from ..core.values import show
from .page import Block, Heading, Text
from .recommendation import what_to_use
from .text import counted, listed, rounded, spoken, with_interval
from .view import View, margin_of


def summary(view: View) -> Iterator[Block]:
    experiment = view.experiment
    yield Heading(f"{view.title}: {counted(len(experiment.entries), 'run')} {view.epochs}", 4)
    if not view.measured:
        counts = Counter("stale" if e.stale else e.outcome.status for e in experiment.entries)
        yield Text(f"No run has measurements: {listed(f'{n} {s}' for s, n in counts.items())}.")
        return
    if experiment.factors:
        yield Text(_what_matters(view), "What matters.")
        yield Text(what_to_use(view), "What to use.")
    yield Text(" ".join(_where_it_breaks(view)), "Where it breaks.")
    if view.has("coverage") and any(
        e.measured and e.measured.weak_judge for e in experiment.entries
    ):
        accuracy = rounded(view.measured[0].metrics["judge_accuracy"])
        yield Text(
            f"The judge is too weak to trust on this dataset (accuracy {accuracy} on real images). "
            "Label accuracy, the swap test, coverage and the findings that rest on them are in "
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
    real = any(c.verdict in ("better", "worse") for c in view.contrasts)
    if shares and (real or cells_differ(experiment)):
        terms = sorted(shares.keys() - {SEEDS, HIGHER_ORDER}, key=lambda name: -shares[name])[:3]
        named = [f"{name} {shares[name]:.0%}" for name in terms if shares[name] >= 0.01]
        noise = f"; seeds {shares[SEEDS]:.1%}" if seeds > 1 else ""
        parts.append(f"Shares of the variance in {experiment.primary}: {', '.join(named)}{noise}.")
    compared = [contrast for contrast in view.contrasts if contrast.estimate.n]
    if not compared:
        return f"No change of one factor has {experiment.primary} for a seed on both sides."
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
    base = listed((f"{name}={show(level)}" for name, level in experiment.baseline.items()), most=12)
    parts.append(f"Against {base}, changing one factor at a time. {' '.join(verdicts)}")
    if _may_be_scale(view):
        parts.append("With no scale control, a gap to concat may come from the label's scale.")
    parts += _hidden_losses(view)
    pairs = dict.fromkeys(" and ".join(one.changes) for one in view.interactions if one.p < ALPHA)
    if pairs:
        parts.append(f"These interact: {'; '.join(pairs)}.")
    return " ".join(parts)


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


def _where(view: View, entries: list[Entry], hit: Callable[[Entry], bool]) -> str:
    """How many runs are hit, and the levels of the factors that account for them."""
    experiment, among = view.experiment, set(entries)
    runs = [(cell.levels, hit(e)) for cell in experiment.cells for e in cell.entries if e in among]
    total = sum(was_hit for _, was_hit in runs)
    count = f"in {total} of {counted(len(runs), 'run')}"
    if experiment.adaptive or total == len(runs):
        return count

    def within(box: dict[str, list[Any]]) -> list[bool]:
        return [h for levels, h in runs if all(levels[name] in box[name] for name in box)]

    def words(box: dict[str, list[Any]]) -> str:
        return " and ".join(f"{name} {listed(map(show, box[name]), 'or')}" for name in box)

    ever, always = {}, {}
    for name in experiment.factors:
        hits = defaultdict(list)
        for levels, was_hit in runs:
            hits[levels[name]].append(was_hit)
        always[name] = [level for level in hits if all(hits[level])]
        if not all(map(any, hits.values())):
            ever[name] = [level for level in hits if any(hits[level])]
    boxes = [{name: always[name]} for name in always] + [ever] * all(within(ever))
    best = max(boxes, key=lambda box: len(within(box)), default={})
    if best and (covered := len(within(best))):
        rest = f", and {total - covered} more" * (total > covered)
        return f"{count}: every run with {words(best)}{rest}"
    return f"{count}, only with {words(ever)}" if ever else count


def _poorest_without_finding(view: View) -> Iterator[str]:
    clean = [c for c in view.experiment.cells if c.by_seed("coverage") and not c.findings]
    poorest = min(clean, key=lambda cell: cell.mean("coverage"), default=None)
    if poorest and poorest.mean("coverage") < view.featured.mean("coverage") / 2:
        yield (
            f"With no finding, coverage is still as low as {rounded(poorest.mean('coverage'))}, at "
            f"{poorest.label}."
        )


def _where_it_breaks(view: View) -> Iterator[str]:
    found = [name for name in NAMES if any(name in entry.findings for entry in view.measured)]
    for name in found:
        place = _where(view, view.measured, lambda entry: name in entry.findings)  # noqa: B023
        yield f"{spoken(name).capitalize()} {place}."
    if not view.has("coverage"):
        yield "No class has enough test images to measure its samples."
    elif not found:
        yield "No run shows any of the failures that condlab looks for."
    elif not view.experiment.factors:
        yield " ".join(ADVICE[name] for name in found)
    yield from _poorest_without_finding(view)
    ended = [e for e in view.experiment.entries if e.measured or e.outcome.status == "diverged"]
    if len(ended) > len(view.measured):
        yield f"Training diverged {_where(view, ended, lambda entry: not entry.measured)}."
