"""Which setting to use, and how far to trust that choice."""

from collections.abc import Iterator

from ...analysis.compare.cells import Cell
from ...analysis.compare.experiments import Experiment
from ...analysis.compare.inference import Estimate
from ...analysis.compare.selection import front
from ...analysis.measure.metrics import margin_of
from ...core.store.records import Trial
from ..render.text import counted, listed, rounded, spoken, with_interval, with_spread
from ..sections.every_setting import tally
from ..view import View

FEW_IMAGES = 50  # in a class of the validation split
MOST_NAMED = 3


def fresh_seeds(view: View, trial: Trial) -> Cell:
    """The runs that repeated a search's trial."""
    trials, fresh = view.experiment.trials, view.experiment.confirming
    ids = [run_id for t in trials if t.confirms == trial.key for run_id in t.run_ids]
    return Cell({}, [fresh[run_id] for run_id in ids if run_id in fresh])


def confirmed(view: View, trial: Trial, metric: str) -> Estimate:
    return Estimate.of(fresh_seeds(view, trial).by_seed(metric).values())


def what_to_use(view: View) -> str:
    experiment, objectives = view.experiment, view.experiment.objectives
    if len(objectives) > 1 and experiment.adaptive:
        names = listed(o.name for o in objectives)
        size = counted(len(front(experiment.trials, objectives)), "trial")
        return (
            f"It depends on how you weigh {names}: the Pareto front, under “The search”, has "
            f"{size}."
        )
    if not experiment.ranked:
        if any(cell.by_seed(objectives[0].name) for cell in experiment.cells):
            return "No setting is recommended, because each has a seed that diverged."
        return (
            f"No setting is recommended, because no run has {objectives[0].name}, and the test "
            "images must not choose. Raise val_fraction, so that each class has validation images."
        )
    best = experiment.ranked[0]
    return " ".join(
        [
            _choice(view, best),
            on_test(view, best),
            *as_good(view),
            *_close(view, best),
            *cautions(view, best),
        ]
    )


def _choice(view: View, best: Cell) -> str:
    experiment, objective = view.experiment, view.experiment.objectives[0]
    costs = {cell: objective.cost(experiment.score(cell)) for cell in experiment.scores}
    among = ""
    ahead = [cell for cell in costs if costs[cell] < costs[best]]
    if ahead:
        reasons = ["do not fail"] * any(c.fails_validation > best.fails_validation for c in ahead)
        reasons += ["lost the fewest seeds"] * any(c.lost for c in ahead)
        among = f" of the settings that {listed(reasons)}"
    elif any(cell.diverged for cell in experiment.cells):
        among = " of the settings that do not diverge"
    if "val_fraction" in experiment.factors:
        among += " among those with the most validation images"
    elif any(c.measured and not c.diverged and c not in costs for c in experiment.cells):
        among += " among those that share its seed"
    seeds = counted(len(experiment.scores[best]), "seed")
    if len(experiment.scores[best]) < len(best.measured):
        seeds = f"the {seeds} that the settings share (it has {len(best.measured)})"
    return (
        f"{best.label} has the best {objective.name}{among}, {rounded(experiment.score(best))} "
        f"over {seeds}."
    )


def on_test(view: View, best: Cell) -> str:
    primary, ids = view.experiment.primary, {entry.run.id for entry in best.entries}
    trial = next(
        (t for t in view.experiment.trials if not t.confirms and ids >= {*t.run_ids}), None
    )
    if trial:
        fresh, sentences = confirmed(view, trial, primary), []
        if fresh.n:
            value = with_interval(fresh, signed=False)
            sentences.append(f"On {counted(fresh.n, 'fresh seed')} its test {primary} is {value}.")
        if failures := tally(fresh_seeds(view, trial)):
            sentences.append(f"Fresh seeds fail: {failures}.")
        if sentences:
            return " ".join(sentences)
    real = next(entry.measured.real for entry in best.measured if entry.measured)
    figures = [
        f"{name} is {with_spread(best.by_seed(name).values())}"
        + (f" (real images: {rounded(real[name])})" if name in real else "")
        for name in dict.fromkeys([primary, *[view.spread] * bool(best.by_seed(view.spread))])
    ]
    return f"Its test {' and '.join(figures)}.{view.counts_of([primary])}"


def as_good(view: View) -> Iterator[str]:
    good = [cell for cell, standing in view.against_best.items() if standing == "as good"]
    if good:
        names = [cell.changes_from(view.featured) for cell in good[:MOST_NAMED]]
        more = f"; and {len(good) - MOST_NAMED} more" * (len(good) > MOST_NAMED)
        yield f"It is just as good, to within {view.margin:g}, with {'; with '.join(names)}{more}."
    undecided = [cell for cell, standing in view.against_best.items() if standing == "open"]
    if undecided:
        others = f"{len(undecided)} other settings"
        named = (
            f"The same with {undecided[0].changes_from(view.featured)}"
            if len(undecided) == 1
            else others
        )
        yield f"{named} may be as good{' too' * bool(good)}, and only more seeds can tell."


def _close(view: View, best: Cell) -> Iterator[str]:
    experiment, margin = (
        view.experiment,
        margin_of(view.experiment.objectives[0].name, view.margins),
    )
    close = [
        cell
        for cell in experiment.ranked[1:]
        if abs(experiment.score(cell) - experiment.score(best)) <= margin
        and experiment.rank(cell)[:2] == experiment.rank(best)[:2]
        and view.against_best.get(cell, "open") == "open"
    ]
    if close and not experiment.adaptive and len(close) <= MOST_NAMED:
        rivals = ", or with ".join(_rival(view, cell, best) for cell in close)
        yield f"Its validation score changes by at most {margin:g} with {rivals}."
    elif close:
        yield f"{counted(len(close), 'other setting')} came within {margin:g} of it on validation."


def cautions(view: View, best: Cell) -> Iterator[str]:
    """What could change the choice."""
    experiment, margin = (
        view.experiment,
        margin_of(view.experiment.objectives[0].name, view.margins),
    )
    first = min(experiment.scores, key=lambda cell: experiment.rank(cell)[2])
    if experiment.rank(first)[2] < experiment.rank(best)[2] - margin:
        yield (
            f"{first.label} scores {rounded(experiment.score(first))}, but is passed over: "
            f"{tally(first) or 'it fails on the validation images'}."
        )
    if (leaking := experiment.best_generator) and leaking is not best:
        yield f"Leakage spoils only swaps, so condlab generate best takes {leaking.label}."
    if best.lost:
        yield f"It has lost seeds itself, which flatters it: {tally(best)}."
    if others := [objective.name for objective in experiment.objectives[1:]]:
        yield f"This choice leaves out {listed(others)}; results.csv has every objective."
    if edges := [name for name in experiment.factors if _at_edge(experiment, best, name)]:
        yield f"It lies at an end of the range of {listed(edges)}, so a wider sweep may do better."
    data, found = experiment.data, best.measured[0].measured
    assert found
    share = best.measured[0].settings.get("val_fraction", 0)
    held = data.test_size / 2 if found.halved_test else share * data.train_size
    each = round(held / len(data.attributes[0].classes))
    if 0 < each < FEW_IMAGES:
        yield (
            f"Only about {each} images of each class were set aside to choose on, so this choice "
            "is rough."
        )
    if small := next(e.measured.unvalidated for e in best.measured if e.measured):
        yield f"These classes have too few validation images to count in it: {listed(small)}."
    if best.findings:
        seeds = counted(len(best.measured), "seed")
        shown = listed(
            f"{spoken(name)} in {count} of {seeds}" for name, count in best.findings.items()
        )
        yield f"It shows {shown}."
    yield from borderline(best)


def borderline(cell: Cell) -> Iterator[str]:
    records = [entry.measured for entry in cell.measured if entry.measured]
    for name, count in cell.borderline.items():
        first = next(one for record in records for one in record.borderline if one.name == name)
        yield (
            f"It is borderline for {spoken(name)} in {count} of {counted(len(records), 'seed')}, "
            f"which does not count as failing. {first.evidence}"
        )


def _rival(view: View, cell: Cell, best: Cell) -> str:
    recall, wanted = cell.mean("val_recall"), best.mean("val_recall")
    poorer = view.experiment.primary == "coverage" and recall < wanted - margin_of(
        "recall", view.margins
    )
    warning = f" (but val_recall {rounded(recall)} against {rounded(wanted)})"
    return cell.changes_from(best) + warning * poorer


def _at_edge(experiment: Experiment, cell: Cell, factor: str) -> bool:
    """Only a finished grid has ends. Nothing lies below 0, or a count of 1."""
    levels, level, manifest = experiment.levels[factor], cell.levels[factor], experiment.manifest
    if not manifest or experiment.adaptive or any(type(one) not in (int, float) for one in levels):
        return False
    lowest = level == 0 or (level == 1 and isinstance(level, int))
    return experiment.finished and not lowest and level in (levels[0], levels[-1])
