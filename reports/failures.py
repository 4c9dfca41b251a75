"""Sentences on which runs fail, and on the factor levels that account for it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from ..analysis.findings import ADVICE, NAMES
from ..analysis.tables import Entry
from ..core.values import show
from .text import counted, listed, rounded, spoken
from .view import View


def _level(level: Any) -> str:
    return "not applying" if level is None else show(level)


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
        return " and ".join(f"{name} {listed(map(_level, box[name]), 'or')}" for name in box)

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
    clean = [
        (entry.metrics["coverage"], cell.label)
        for cell in view.experiment.cells
        for entry in cell.measured
        if not entry.findings and math.isfinite(entry.metrics.get("coverage", math.nan))
    ]
    if clean and (poorest := min(clean))[0] < view.featured.mean("coverage") / 2:
        yield (
            f"The poorest run with no finding has coverage {rounded(poorest[0])}, at {poorest[1]}."
        )


def where_it_breaks(view: View) -> Iterator[str]:
    found = [name for name in NAMES if any(name in entry.findings for entry in view.measured)]
    for name in found:
        place = _where(view, view.measured, lambda entry: name in entry.findings)  # noqa: B023
        yield f"{spoken(name).capitalize()} {place}."
    if not view.has("coverage"):
        yield "No class has enough test images to measure its samples."
    elif not found:
        which = "run of the search itself" if view.experiment.confirming else "run"
        yield f"No {which} shows any of the failures that condlab looks for."
    elif not view.experiment.factors:
        yield " ".join(ADVICE[name] for name in found)
    yield from _poorest_without_finding(view)
    ended = [e for e in view.experiment.entries if e.ended]
    if len(ended) > len(view.measured):
        yield f"Training diverged {_where(view, ended, lambda entry: not entry.measured)}."
