"""An experiment's answers as sentences, for the terminal, a notebook and the report."""

from collections import Counter
from collections.abc import Iterator

from ...analysis.compare.same_model import cause_of
from ..render.blocks import Block, Heading, Text
from ..render.text import counted, listed, rounded
from ..view import View
from .what_matters import what_matters
from .what_to_use import what_to_use
from .where_it_breaks import what_to_try, where_it_breaks


def summary(view: View) -> Iterator[Block]:
    experiment = view.experiment
    yield Heading(f"{view.title}: {counted(len(experiment.entries), 'run')} {view.epochs}", 4)
    if not view.measured:
        counts = Counter("stale" if e.stale else e.outcome.status for e in experiment.entries)
        yield Text(f"No run has measurements: {listed(f'{n} {s}' for s, n in counts.items())}.")
        return
    yield from seed_warning(view)
    if experiment.factors:
        yield Text(" ".join(what_matters(view)), "What matters.")
        yield Text(what_to_use(view), "What to use.")
    yield Text(" ".join(where_it_breaks(view)), "Where it breaks.")
    yield from what_to_try(view)
    yield from judge_warning(view)


def seed_warning(view: View) -> Iterator[Block]:
    cells = [cell for cell in view.experiment.cells if any(len(same) > 1 for same in cell.models)]
    if cells:
        same = max(cells[0].models, key=len)
        seeds = listed(str(entry.settings["seed"]) for entry in same)
        where = f" with {cells[0].label}" if view.experiment.factors else ""
        others = f", and seeds repeat a model in {counted(len(cells) - 1, 'other setting')} too"
        yield Text(
            f"Seeds {seeds} gave the same model{where}{others if cells[1:] else ''}. Such seeds "
            f"count as one. {cause_of(same)}",
            warning=True,
        )


def judge_warning(view: View) -> Iterator[Block]:
    weak = next((e for e in view.measured if e.measured and e.measured.weak_judge), None)
    if weak and view.has(view.experiment.headline):
        accuracy = rounded(
            min(v for k, v in weak.metrics.items() if k.startswith("judge_accuracy"))
        )
        yield Text(
            f"The judge is too weak to trust on this dataset (accuracy {accuracy} on real images). "
            "Label accuracy, the swap test, quality and the findings that rest on them are in "
            "doubt.",
            warning=True,
        )
