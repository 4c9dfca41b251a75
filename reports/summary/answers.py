"""An experiment's answers in words. The page, the terminal and a notebook all show these blocks."""

from collections import Counter
from collections.abc import Iterable, Iterator

from ...analysis.compare.same_model import cause_of
from ..render.blocks import Block, CodeBlock, Group, Heading, Text, local
from ..render.text import counted, listed, rounded
from ..view import View
from . import what_fails, what_matters, what_to_use


def summary(view: View) -> list[Block]:
    """Without pictures."""
    if not view.measured:
        return [Heading(view.title), *opening(view)]
    named = [Text(f"{view.featured_title.capitalize()}: {view.featured.label}.")]
    more = notes(view)
    return [
        Heading(view.title),
        *opening(view),
        *cards(view, named if view.experiment.factors else []),
        *([Group("section", more, "Notes")] if more else []),
    ]


def cards(view: View, setting: Iterable[Block], failure_map: Iterable[Block] = ()) -> list[Block]:
    use, title = list(what_to_use.card(view, setting)), "Samples"
    if view.experiment.factors and view.answers.use.why_none in (None, "front"):
        title = "Best so far" if view.answers.missing else "What to use"
    found: list[Block] = [Group("card", use, title)] if use else []
    if view.experiment.factors:
        found.append(Group("card", list(what_matters.card(view)), "What matters"))
    return [*found, Group("card", list(what_fails.card(view, failure_map)), "What fails")]


def notes(view: View) -> list[Block]:
    both = " ".join(what_to_use.notes(view)), " ".join(what_matters.notes(view))
    return [Text(words) for words in both if words]


def opening(view: View) -> Iterator[Block]:
    """What the answers rest on, and whatever puts all of them in doubt."""
    experiment = view.experiment
    if view.measured:
        seeds = [len(cell.measured) for cell in experiment.cells]
        words = (
            f"It has {counted(len(set(experiment.started)), 'run')} {view.epochs}, with "
            f"{'up to ' if min(seeds) < max(seeds) > 1 else ''}{counted(max(seeds), 'seed')} "
            "a setting."
        )
        if experiment.confirming:
            words += (
                f" {counted(len(experiment.confirming), 'more run')} tried the leading settings "
                "on fresh seeds."
            )
        yield Text(words, small=True)
    else:
        counts = Counter("stale" if e.stale else e.outcome.status for e in experiment.started)
        statuses = listed(f"{n} {status}" for status, n in counts.items())
        yield Text(f"No run has measurements: {statuses or 'none has started'}.")
    yield from _missing(view)
    for cell in view.answers.fails.repeated[:1]:
        same, others = max(cell.models, key=len), len(view.answers.fails.repeated) - 1
        words = f"Seeds {listed(str(entry.settings['seed']) for entry in same)} gave the same model"
        if experiment.factors:
            words += f" with {cell.label}"
        if others:
            words += f", and seeds repeat a model in {counted(others, 'other setting')} too"
        yield Text(f"{words}. Such seeds count as one. {cause_of(same)}", warning=True)
    weak = [e for e in view.measured if e.measured and e.measured.weak_judge]
    if weak and view.has(experiment.headline) and not view.answers.fails.attributes:
        accuracy = min(v for k, v in weak[0].metrics.items() if k.startswith("judge_accuracy"))
        yield Text(
            f"The judge is too weak to trust on this dataset (accuracy {rounded(accuracy)} on real "
            "images). Label accuracy, the swap test, quality and the findings that rest on them "
            "are in doubt.",
            warning=True,
        )


def _missing(view: View) -> Iterator[Block]:
    missing, manifest, said = view.answers.missing, view.experiment.manifest, []
    if not missing:
        return
    if manifest and missing.stopped and manifest.cap:
        said.append(
            f"The search has ended {missing.trials} of its {manifest.cap} trials, and fresh "
            "seeds are yet to confirm the best."
        )
    elif missing.stopped:
        said.append("It was stopped while it added seeds.")
    if manifest and missing.hosted:
        said += ["On W&B, some points have no result.", *manifest.missing_sentences()]
    elif missing.runs:
        said.append(f"It lacks the results of {counted(missing.runs, 'run')}.")
        for cells, words in (
            (missing.settings, "have no result"),
            (missing.short_of_seeds, "lack seeds"),
        ):
            if cells and view.experiment.factors:
                said.append(
                    f"These settings {words}: "
                    f"{listed((c.label for c in cells), most=4, between='; ')}."
                )
    yield Text(
        " ".join(said),
        "This sweep is not finished." if manifest else "These runs are not finished.",
        warning=True,
    )
    command = manifest and manifest.going_on(view.experiment.entries[0].run.study.typed)
    if command:
        yield local(CodeBlock(command))
