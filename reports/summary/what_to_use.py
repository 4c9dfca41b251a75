"""Words on which setting to use, and on how far to trust that choice."""

from collections.abc import Iterable, Iterator

from ...analysis.answers.use import AS_GOOD, MAY_BE_AS_GOOD
from ...analysis.compare.cells import Cell
from ...analysis.compare.inference import Estimate
from ...analysis.measure.metrics import margin_of
from ..render.blocks import Block, CodeBlock, Table, Text, local
from ..render.text import counted, listed, rounded, spoken, with_interval, with_spread
from ..sections.every_setting import tally
from ..view import View, link_to

MOST_NAMED = 4
WHY_NONE = {
    "diverged": "No setting is recommended, because each has a seed that diverged.",
    "no validation": (
        "No setting is recommended, because no run has {}, and the test images must not choose. "
        "Raise val_fraction, so that each class has validation images."
    ),
}


def card(view: View, setting: Iterable[Block]) -> Iterator[Block]:
    """`setting` shows the featured one."""
    use, experiment = view.answers.use, view.experiment
    if use.nothing_works and experiment.factors:
        words = f"No setting works{' so far' if view.answers.missing else ''}."
        yield from _what_to_try(view, words, "The one below")
    if use.why_none == "front":
        yield from _front(view)
    elif use.why_none and experiment.factors:
        words = WHY_NONE[use.why_none].format(experiment.objectives[0].name)
        yield Text(f"{words} This card shows the baseline.", warning=True)
    yield from setting
    if use.recommended and experiment.factors:
        if use.fresh:
            yield from _fresh_seeds(view, use.fresh)
        words = " ".join(_rivals(view))
        if words:
            yield Text(words, small=True)
    doubts = " ".join(_cautions(view))
    if doubts:
        yield Text(doubts, warning=True)
    if not (use.nothing_works and experiment.factors) and not view.featured.works:
        yield from _what_to_try(view, "This setting fails.", "It")


def _what_to_try(view: View, opening: str, subject: str) -> Iterator[Block]:
    failing = [entry for entry in view.featured.measured if entry.findings]
    found = failing[0].measured if failing else None
    if not found:
        yield Text(
            "The validation images show failures. Widen the sweep, or train for longer.",
            opening,
            warning=True,
        )
        return
    finding, command = found.findings[0], failing[0].next_command
    words = f"{subject} shows {spoken(finding.name)}. "
    if len(view.featured.measured) > 1:  # the card's other figures are means
        words += "These figures are from the first seed that fails. "
    words += finding.sentence()
    if finding.change and not command:
        words += " This study has tried that already, so change another setting."
    yield Text(words, opening, warning=True)
    if command:
        yield local(CodeBlock(command))


def _front(view: View) -> Iterator[Block]:
    use, experiment = view.answers.use, view.experiment
    names = [objective.name for objective in experiment.objectives]
    words = f"Choose from this Pareto front by how you weigh {listed(names)}."
    if use.failing_trials:
        words += (
            f" It leaves out {counted(use.failing_trials, 'failing trial')}, which may score "
            "better."
        )
    yield Text(words)
    metrics, rows = list(dict.fromkeys([experiment.headline, *names])), []
    for leader in use.leaders:
        both = [tally(leader.cell), tally(leader.fresh) and f"fresh seeds: {tally(leader.fresh)}"]
        values = (rounded(leader.cell.mean(name)) for name in metrics)
        findings, levels = "; ".join(filter(None, both)), map(leader.cell.level, experiment.factors)
        rows.append([str(leader.trial.number), findings or "none", *values, *levels])
    columns = ["trial", "findings", *metrics, *experiment.factors]
    yield Table(columns, rows, links=[link_to(one.cell) for one in use.leaders])
    yield Text(
        f"These samples are from one of them, chosen by val_{experiment.headline}.", small=True
    )


def _fresh_seeds(view: View, fresh: Cell) -> Iterator[Block]:
    primary = view.experiment.primary
    estimate = Estimate.of(fresh.by_seed(primary).values())
    if estimate.n:
        value = with_interval(estimate, signed=False)
        yield Text(
            f"On {counted(estimate.n, 'fresh seed')} its test {primary} is {value}.", small=True
        )
    failures = tally(fresh)
    if failures:
        yield Text(f"Fresh seeds fail: {failures}.", warning=True)


def _named(view: View, cells: list[Cell]) -> str:
    names = [f"with {cell.changes_from(view.featured)}" for cell in cells[:MOST_NAMED]]
    if cells[MOST_NAMED:]:
        names.append(f"and with {len(cells) - MOST_NAMED} more that “Every setting” names")
    return "; ".join(names)


def _rivals(view: View) -> Iterator[str]:
    use, objective = view.answers.use, view.experiment.objectives[0].name
    if objective != f"val_{view.experiment.headline}":
        yield f"It was chosen by {objective}."
    if use.nothing_works:
        return
    good = use.rivals(AS_GOOD)
    if good:
        yield f"It is just as good, to within {view.margin:g}, {_named(view, good)}."
    undecided = use.rivals(MAY_BE_AS_GOOD)
    if undecided:
        yield f"It may be as good {_named(view, undecided)}. Only more seeds can tell."


def _cautions(view: View) -> Iterator[str]:
    """What could change the choice."""
    use, best = view.answers.use, view.featured
    if use.passed_over:
        yield (
            f"{use.passed_over.label} scores "
            f"{rounded(view.experiment.score(use.passed_over))}, but "
            f"is passed over: {tally(use.passed_over) or 'it fails on the validation images'}."
        )
    for effect in use.despite:
        yield (
            f"Under “What matters”, its {effect.factor} is worse than the baseline's, so do not "
            "carry that value over to other settings."
        )
    if best.lost:
        yield f"It has lost seeds itself, which flatters it: {tally(best)}."
    if use.edges and not use.nothing_works:
        yield (
            f"It lies at an end of the range of {listed(use.edges)}, so a wider sweep may do "
            "better."
        )
    seeds = counted(len(best.measured), "seed")
    for name, count in best.findings.items() if best.works else ():
        yield f"It shows {spoken(name)} in {count} of {seeds}."
    near = [one for entry in best.measured if entry.measured for one in entry.measured.borderline]
    for name, count in best.borderline.items():
        yield (
            f"It is borderline for {spoken(name)} in {count} of {seeds}, which does not count as "
            "failing."
        )
        if len(best.measured) > 1:  # the card's other figures are means
            yield "The next figures are from the first such seed."
        yield next(one.evidence for one in near if one.name == name)


def notes(view: View) -> Iterator[str]:
    use, experiment, best = view.answers.use, view.experiment, view.featured
    if not (use.recommended and experiment.factors):
        return
    yield _choice(view, best)
    record = next(entry.measured for entry in best.measured if entry.measured)
    if not experiment.confirming:
        figures = [
            f"{name} is {with_spread(best.by_seed(name).values())}"
            + (f" (real images: {rounded(record.real[name])})" if name in record.real else "")
            for name in dict.fromkeys([experiment.primary, view.spread])
            if best.by_seed(name)
        ]
        if figures:
            yield f"Its test {' and '.join(figures)}.{view.counts_of([experiment.primary])}"
    margin = margin_of(experiment.objectives[0].name, view.margins)
    if use.close and not experiment.adaptive and len(use.close) <= MOST_NAMED:
        rivals = ", or with ".join(_rival(view, cell, best) for cell in use.close)
        yield f"Its validation score changes by at most {margin:g} with {rivals}."
    elif use.close:
        yield (
            f"{counted(len(use.close), 'other setting')} came within {margin:g} of it on "
            "validation."
        )
    if use.generator:
        yield f"Leakage spoils only swaps, so condlab generate best takes {use.generator.label}."
    others = [objective.name for objective in experiment.objectives[1:]]
    if others:
        yield f"This choice leaves out {listed(others)}; results.csv has every objective."
    if use.few_images:
        yield (
            f"Only about {use.few_images} images of each class were set aside to choose on, so "
            "this choice is rough."
        )
    if record.unvalidated:
        yield (
            "These classes have too few validation images to count in it: "
            f"{listed(record.unvalidated)}."
        )


def _choice(view: View, best: Cell) -> str:
    experiment, ahead, reasons = view.experiment, view.answers.use.ahead, []
    if any(cell.fails_validation > best.fails_validation for cell in ahead):
        reasons.append("do not fail")
    if any(cell.lost for cell in ahead):
        reasons.append("lost the fewest seeds")
    if not reasons and any(cell.diverged for cell in experiment.cells):
        reasons.append("do not diverge")
    among = f" of the settings that {listed(reasons)}" if reasons else ""
    if "val_fraction" in experiment.factors:
        among += " among those with the most validation images"
    elif any(
        c.measured and not c.diverged and c not in experiment.scores for c in experiment.cells
    ):
        among += " among those that share its seed"
    seeds = counted(len(experiment.scores[best]), "seed")
    if len(experiment.scores[best]) < len(best.measured):
        seeds = f"the {seeds} that the settings share (it has {len(best.measured)})"
    return (
        f"{best.label} has the best {experiment.objectives[0].name}{among}, "
        f"{rounded(experiment.score(best))} over {seeds}."
    )


def _rival(view: View, cell: Cell, best: Cell) -> str:
    recall, wanted = cell.mean("val_recall"), best.mean("val_recall")
    if view.experiment.primary == "coverage" and recall < wanted - margin_of(
        "recall", view.margins
    ):
        return (
            f"{cell.changes_from(best)} (but val_recall {rounded(recall)} against "
            f"{rounded(wanted)})"
        )
    return cell.changes_from(best)
