"""Sentences on which runs fail, and on the factor levels that account for it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ...analysis.compare.results import Entry
from ...analysis.measure.findings import NAMES, SYMPTOMS
from ...core.values import show
from ..render.blocks import Block, Code, Text
from ..render.text import counted, listed, spoken
from ..view import View

LOST = {
    "diverged": "diverged",
    "pruned": "ended early under Hyperband",
    "failed": "failed with an error",
}


def _level(level: Any) -> str:
    return "not applying" if level is None else show(level)


def _where(view: View, entries: list[Entry], hit: set[Entry], what: str) -> str:
    """How many runs did `what`, and the levels of the factors that account for them."""
    experiment, among = view.experiment, set(entries)
    runs = [
        (cell.levels, e in hit) for cell in experiment.cells for e in cell.entries if e in among
    ]
    total = sum(was_hit for _, was_hit in runs)
    count = f"{total} of {counted(len(runs), 'run')} {what}"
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
    return f"{count}, and only with {words(ever)}" if ever else count


def unmeasured(view: View) -> Iterator[str]:
    experiment = view.experiment
    for status, words in LOST.items():
        if hit := {entry for entry in experiment.entries if entry.outcome.status == status}:
            yield f"{_where(view, experiment.entries, hit, words)}."
    unknown = [c.label for c in experiment.cells if c.lost > c.diverged and not c.measured]
    if unknown and not experiment.adaptive:
        yield f"So these settings were never measured: {'; '.join(unknown[:6])}" + (
            f"; and {len(unknown) - 6} more." if len(unknown) > 6 else "."
        )


def where_it_breaks(view: View) -> Iterator[str]:
    found = [name for name in NAMES if any(name in entry.findings for entry in view.measured)]
    for name in found:
        hit = {entry for entry in view.measured if name in entry.findings}
        among, what = view.measured, f"showed {spoken(name)}"
        if name in SYMPTOMS:  # or the levels that collapse would seem free of them
            among = [e for e in among if e in hit or {*e.findings} <= {*SYMPTOMS}]
        others = "Where no other failure explains it, " * (len(among) < len(view.measured))
        yield f"{others}{_where(view, among, hit, what)}."
    if not view.has(view.experiment.headline):
        yield "No class has enough test images to measure its samples."
    elif not found:
        which = "run of the search itself" if view.experiment.confirming else "measured run"
        yield f"No {which} shows any of the failures that condlab looks for."
    yield from unmeasured(view)


def what_to_try(view: View) -> Iterator[Block]:
    """The advice for the featured setting, if most of its seeds fail."""
    failing = [entry for entry in view.featured.measured if entry.findings]
    if 2 * len(failing) > len(view.featured.measured) and (found := failing[0].measured):
        words = " ".join(finding.sentence() for finding in found.findings)
        yield Text(words, "What to try.")
        if command := failing[0].next_command:
            yield Code(command)
        elif any(finding.change for finding in found.findings):
            yield Text("This study has tried that already, so change another setting.")
