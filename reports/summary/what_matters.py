"""Sentences on which factors matter, from each one's effect over the whole grid."""

from collections import defaultdict
from collections.abc import Iterator

from ...analysis.compare.effects import Contrast, dependence, difference, verdicts_by_length
from ...analysis.compare.inference import decide
from ...analysis.measure.metrics import margin_of
from ...core.values import show
from ..render.text import counted, listed, rounded, spoken, with_interval
from ..view import View

MOST_NAMED = 3


def _largest(some: list[Contrast]) -> Contrast:
    return max(some, key=lambda contrast: abs(contrast.estimate.mean))


def _moves(view: View, contrast: Contrast) -> str:
    mean = contrast.estimate.mean
    return (
        f"{'raises' if mean > 0 else 'lowers'} {spoken(view.experiment.primary)} by "
        f"{rounded(abs(mean))}"
    )


def _change(view: View, contrast: Contrast) -> str:
    return f"from {show(view.experiment.baseline[contrast.factor])} to {show(contrast.level)}"


def _unsettled(view: View, some: list[Contrast], names: list[str]) -> str:
    if not any(contrast.open for contrast in some):
        return f"Seeds that diverged or failed leave {listed(names)} undecided."
    seeds, looks = min(c.estimate.n for c in some if c.open), view.experiment.looks
    more = (
        ""
        if looks or not view.experiment.manifest
        else " Run the sweep with --settle 20 to add seeds."
    )
    return f"With {counted(seeds, 'seed')}, the effect of {listed(names)} is still open.{more}"


def _of_factors(view: View, effects: list[Contrast]) -> Iterator[str]:
    by_factor = defaultdict(list)
    for effect in effects:
        by_factor[effect.factor].append(effect)
    shown = ([c for c in some if c.differs] for some in by_factor.values())
    leading = sorted(map(_largest, filter(None, shown)), key=lambda c: -abs(c.estimate.mean))
    for rank, top in enumerate(leading[:MOST_NAMED]):
        average = " on average" * (len(top.pairs) > 1)
        larger = any(
            abs(c.estimate.mean) > abs(top.estimate.mean) for c in effects if c.factor != top.factor
        )
        role = (
            "also matters"
            if rank
            else "matters"
            if larger or len(by_factor) == 1
            else "matters most"
        )
        yield f"{top.factor} {role}: changing it {_change(view, top)} {_moves(view, top)}{average}."
    if leading[MOST_NAMED:]:
        yield f"There are smaller effects of {listed(c.factor for c in leading[MOST_NAMED:])}."
    rest = {f: some for f, some in by_factor.items() if not any(c.differs for c in some)}
    if alike := [f for f, some in rest.items() if all(c.verdict == "equivalent" for c in some)]:
        average = "On average, changing" if by_factor.keys() - {alike[0]} else "Changing"
        yield (
            f"{average} {listed(alike, 'or')} moves {spoken(view.experiment.primary)} by less "
            f"than {view.margin:g}."
        )
    if undecided := [factor for factor in rest if factor not in alike]:
        if (
            abs((top := _largest([c for f in undecided for c in rest[f]])).estimate.mean)
            > view.margin
            and top.open
        ):
            yield (
                f"{top.factor} may matter: so far, changing it {_change(view, top)} "
                f"{_moves(view, top)}."
            )
        yield _unsettled(view, [c for factor in undecided for c in rest[factor]], undecided)


def _of_variants(view: View, effects: list[Contrast]) -> Iterator[str]:
    base = show(view.experiment.baseline["variant"])
    differing = sorted((c for c in effects if c.differs), key=lambda c: -abs(c.estimate.mean))
    if differing:
        changes = [f"{show(c.level)} {_moves(view, c)}" for c in differing]
        yield f"Compared with {base}, {listed(changes)}."
    if alike := [show(c.level) for c in effects if c.verdict == "equivalent"]:
        yield (
            f"There is no difference beyond {view.margin:g} between {base} and "
            f"{listed(alike, 'or')}."
        )
    if undecided := [c for c in effects if c.verdict == "inconclusive"]:
        yield _unsettled(view, undecided, [show(c.level) for c in undecided])


def what_matters(view: View) -> list[str]:
    return [*headline(view), *caveats(view)]


def headline(view: View) -> list[str]:
    """The first sentence can stand alone."""
    experiment, metric = view.experiment, view.experiment.primary
    if experiment.adaptive:
        return ["A search chooses its own points, so it cannot show what each setting does."]
    effects = view.grid_effects or view.contrasts
    if not (compared := [effect for effect in effects if effect.estimate.n]):
        return [f"No two settings that differ in one factor both have {metric} for the same seed."]
    if all(effect.estimate.n < 2 for effect in compared):
        top = _largest(compared)
        return [
            f"Among the settings that differ in one factor, changing {top.factor} "
            f"{_change(view, top)} does most: it {_moves(view, top)}."
            if round(top.estimate.mean, 3)
            else f"No change of one factor moves {spoken(metric)} visibly.",
            "One seed gives no interval, so nothing is established.",
        ]
    named = experiment.factors == ["variant"]
    return list((_of_variants if named else _of_factors)(view, effects))


def caveats(view: View) -> Iterator[str]:
    experiment = view.experiment
    found = [
        (c, other) for c in view.grid_effects if (other := dependence(experiment, c, view.margin))
    ]
    found.sort(key=lambda pair: pair[1].lowest[1] - pair[1].highest[1])
    told: dict[frozenset[str], str] = {}
    for effect, other in found:
        ends = [
            f"{rounded(change, signed=True)} at {other.factor} {show(level)}"
            for level, change in (other.lowest, other.highest)
        ]
        told.setdefault(
            frozenset((effect.factor, other.factor)),
            f"The effect of {effect.factor} depends on {other.factor}, so its average misleads: "
            f"going {_change(view, effect)} changes {spoken(experiment.primary)} by "
            f"{listed(ends)}.",
        )
    yield from list(told.values())[:2]
    yield from _scale(view)
    yield from _hidden_losses(view)
    yield from _with_length(view)
    if experiment.tied:
        yield f"The latent's size changes along with {experiment.tied}, so either may be the cause."


def _scale(view: View) -> Iterator[str]:
    """An embedding starts √10 times longer than a one-hot vector, and that alone can help."""
    ways, metric = view.ways_to_label, view.experiment.primary
    others = [way for way, scale in ways if scale == 1 and way not in ("concat", "none")]
    if not (plain := ways.get(("concat", 1))):
        return
    if not view.scale_controls:
        gaps = [c for c in (*view.contrasts, *view.grid_effects) if c.differs]
        methods = [
            {cell.entries[0].settings.get("conditioning") for cell in c.pairs[0]} for c in gaps
        ]
        if any(pair - {"concat"} and "concat" in pair and "none" not in pair for pair in methods):
            yield (
                "A gap to concat may come only from how strong the label's signal is, as this "
                "study has no scale control to test that."
            )
        return
    control = next(iter(view.scale_controls.values()))
    gaps_left = [difference(ways[way, 1], control, metric) for way in others]
    tests = decide(gaps_left, view.margin, view.experiment.looks)
    explained = {}
    for way, left, test in zip(others, gaps_left, tests, strict=True):
        before, rest = difference(ways[way, 1], plain, metric).mean, rounded(left.mean, signed=True)
        if not abs(before) > view.margin:
            continue
        share, differs = left.mean / before, test.outcome in ("higher", "lower")
        if share < 0 or (share < 0.5 and not differs):
            explained[way] = rest
        else:
            cause = "is due to the method" if differs else "is left, which could be chance"
            yield (
                f"The gap from concat to {way} is {rounded(before, signed=True)}. With concat's "
                f"label scaled up, {rest} of it {cause}."
            )
    if explained:
        yield (
            f"The label's scale can explain the gap from concat to {listed(explained)}: with "
            f"concat's label scaled up, the gap is only {listed(explained.values())}."
        )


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
