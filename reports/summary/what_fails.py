"""Words on which runs fail, and on the levels of the factors that account for it."""

from collections.abc import Iterable, Iterator
from typing import Any

from ...analysis.answers.attributes import AttributeState
from ...analysis.answers.fails import Occurrence
from ...analysis.measure.findings import MEANINGS
from ...core.values import show
from ..render.blocks import Block, Table, Term, Text
from ..render.text import counted, listed, rounded, spoken
from ..view import View

LOST = {
    "diverged": "diverged",
    "pruned": "ended early under Hyperband",
    "failed": "failed with an error",
}


def _where(view: View, found: Occurrence, what: str) -> str:
    def level(value: Any) -> str:
        changes = view.experiment.changes_of(value)
        return (
            "not applying" if value is None else f"{value} ({changes})" if changes else show(value)
        )

    words = f"{found.count} of {counted(found.among, 'run')} {what}"
    region = " and ".join(
        f"{name} {listed(map(level, some), 'or')}" for name, some in found.region.items()
    )
    if found.covered:
        rest = f", and {found.count - found.covered} more" if found.count > found.covered else ""
        every = "every such run" if found.explained_otherwise else "every run"
        return f"{words}: {every} with {region}{rest}."
    return f"{words}, and only with {region}." if region else f"{words}."


def attribute_table(states: list[AttributeState]) -> Table:
    rows = []
    for state in states:
        total = state.seeds.total()
        words = (name if n == total else f"{name} {n}/{total}" for name, n in state.seeds.items())
        judge = f"{'yes' if state.trusted else 'no'} ({state.judge_accuracy:.0%} right)"
        rows.append([state.name, ", ".join(words), judge, rounded(state.label_accuracy)])
    return Table(["attribute", "label", "judge trusted", "label_accuracy"], rows)


def card(view: View, failure_map: Iterable[Block] = ()) -> Iterator[Block]:
    fails, runs = view.answers.fails, f"#runs?in={view.slug}&finding="
    total = counted(fails.ended, "run")
    if not view.has(view.experiment.headline):
        yield Text("No class has enough test images to measure its samples.")
    elif fails.failing:
        yield Text(
            f"{fails.failing} of {total} {'shows' if fails.failing == 1 else 'show'} a failure."
        )
    else:
        where = f"any of the {total}" if fails.ended > 1 else "this run"
        split = ", on the test images" if view.answers.use.nothing_works else ""
        yield Text(f"No failure that condlab looks for shows in {where}{split}.")
    yield from failure_map
    for name, found in fails.findings.items():
        what = "with no deeper failure showed this" if found.explained_otherwise else "showed this"
        words = f"{MEANINGS[name]} {_where(view, found, what)}"
        yield Term(spoken(name).capitalize(), words, name, runs + name)
    if fails.borderline:
        words = (
            f"({counted(fails.borderline, 'run')}) means that a measurement is too near its line "
            "to tell."
        )
        yield Term("Borderline", words, "lost", runs + "borderline")
    lost = [_where(view, found, LOST[status]) for status, found in fails.lost.items()]
    if fails.pruned_settings:
        names = listed((cell.label for cell in fails.pruned_settings), between="; ")
        lost.append(f"So these settings were never measured: {names}.")
    if lost:
        yield Text(" ".join(lost), warning=True)
    if fails.attributes:
        yield Text(f"This is each attribute at {view.featured.label}.", small=True)
        yield attribute_table(fails.attributes)
