"""Words on which factors matter: one sentence, the bars and one caveat, and then the notes."""

import math
from collections.abc import Iterator

from ...analysis.answers.matters import Worth
from ...analysis.compare.effects import Contrast
from ...core.values import show
from ..render.blocks import Bar, Bars, Block, Text
from ..render.columns import meaning_of
from ..render.text import counted, listed, rounded, spoken, with_interval
from ..view import View

MOST_BARS, MOST_NAMED = 10, 4
KINDS = {"worse": "worse", "better": "", "inconclusive": "undecided"}
CAUSES = {
    "scale": "so the label's scale explains the gap",
    "both": "so the scale explains a part of it and the method the rest",
    "method": "so the gap is due to the method",
    "reversed": "so the order of the two depends on the label's scale",
    "open": "and more seeds are needed to tell the cause",
}


def card(view: View) -> Iterator[Block]:
    yield Text(_sentence(view))
    if view.answers.matters.shown:
        yield _bars(view)
    for caveat in list(_caveats(view))[:1]:
        yield Text(caveat, small=True)


def _change(view: View, effect: Contrast) -> str:
    return f"from {show(view.experiment.baseline[effect.factor])} to {show(effect.level)}"


def _size(view: View, worth: Worth) -> str:
    size = rounded(worth.size)
    if worth.may_be_larger:
        return f"by {size} or more"
    several = sum(effect.factor == worth.factor for effect in view.answers.matters.shown) > 1
    return f"by up to {size}" if several else f"by {size}"


def _sentence(view: View) -> str:
    experiment, matters = view.experiment, view.answers.matters
    metric = spoken(experiment.primary)
    if experiment.adaptive:
        return "A search chooses its own points, so it cannot show what each setting does."
    if not matters.shown:
        return f"No two settings that differ in one factor both have {metric} for the same seed."
    if matters.grid_effects:
        start = "Among the settings that work," if experiment.factors[1:] else "The choice of"
    else:
        start = (
            "From the baseline, which does not work,"
            if not view.featured.works
            else "From the baseline,"
        )
    if all(effect.estimate.n < 2 for effect in matters.shown):
        top = matters.worth[0]
        if not round(top.size, 3):
            return f"No change of one factor moves {metric} visibly."
        return f"{start} {top.factor} seems to change {metric} most, by {rounded(top.size)}."
    parts, differing = [], [one for one in matters.worth if one.state == "differs"]
    if differing:
        named = [f"{one.factor} {_size(view, one)}" for one in differing[:MOST_NAMED]]
        named[0] = f"{differing[0].factor} changes {metric} {_size(view, differing[0])}"
        if differing[MOST_NAMED:]:
            named.append(f"{counted(len(differing) - MOST_NAMED, 'other factor')} by less")
        parts.append(listed(named))
    for state, words in (
        ("equivalent", f"{{changes}} {metric} by less than {view.margin:g}"),
        ("depends", "{has} an effect that depends on another factor"),
        ("open", "{has} too few seeds for a verdict"),
        ("lost", "{has} no verdict, because seeds were lost"),
    ):
        names = [one.factor for one in matters.worth if one.state == state]
        if names:
            verbs = ("each change", "have") if names[1:] else ("changes", "has")
            parts.append(
                f"{listed(names)} "
                + words.replace("{changes}", verbs[0]).replace("{has}", verbs[1])
            )
    return f"{start} {', while '.join(parts[:2])}{''.join(f', and {part}' for part in parts[2:])}."


def _bars(view: View) -> Bars:
    experiment, matters = view.experiment, view.answers.matters
    by_size = sorted(matters.shown, key=lambda effect: -abs(effect.estimate.mean))
    largest = {effect.factor: effect for effect in reversed(by_size)}
    chosen = list(dict.fromkeys([*largest.values(), *by_size]))[:MOST_BARS]
    rows = []
    for factor in (one.factor for one in matters.worth):
        base = experiment.baseline[factor]
        meaning = meaning_of(factor, experiment.model)
        about: tuple[str, str] | None = (factor, meaning or "")
        if factor == "variant":
            about = f"Against {base}", experiment.changes_of(base)
        for effect in (e for e in matters.shown if e.factor == factor and e in chosen):
            mean, test = effect.estimate.mean, effect.test
            bar = Bar(f"{show(base)} → {show(effect.level)}", mean, rounded(mean, signed=True))
            if factor == "variant":
                bar.label = effect.cell.level(factor)
            if math.isfinite(test.low):
                bar.ends = test.low, test.high
                bar.shown += f" ± {rounded(test.high - mean, like=mean)}"
            bar.kind, bar.about, about = KINDS.get(effect.verdict, "neutral"), about, None
            rows.append(bar)
    means = [0, view.margin, -view.margin, *(bar.value for bar in rows)]
    room = 0.15 * (max(means) - min(means)) or 1
    title = f"change in {spoken(experiment.primary)}"
    if any(bar.kind == "undecided" for bar in rows):
        title += "; a hollow bar could be chance"
    return Bars(rows, min(means) - room, max(means) + room, title)


def _caveats(view: View) -> Iterator[str]:
    """The one that matters most comes first."""
    experiment, matters = view.experiment, view.answers.matters
    if matters.shown and all(effect.estimate.n < 2 for effect in matters.shown):
        yield "One seed gives no interval, so nothing is established."
    if experiment.tied:
        yield f"The latent's size changes along with {experiment.tied}, so either may be the cause."
    told = set()
    for effect, other in matters.dependences.items():
        pair = frozenset((effect.factor, other.factor))
        if pair not in told:
            told.add(pair)
            ends = [
                f"{rounded(change, signed=True)} at {show(level)}"
                for level, change in (other.lowest, other.highest)
            ]
            yield (
                f"The effect of {effect.factor} {_change(view, effect)} depends on "
                f"{other.factor}: it is {listed(ends)}."
            )
    if matters.hidden_losses:
        losses = (
            f"{c.factor}={c.cell.level(c.factor)} changes recall by {with_interval(change)}"
            for c, change in matters.hidden_losses.items()
        )
        yield f"Coverage hides a loss of variety: {listed(losses, most=3)}."
    if matters.scale.lacks_control:
        yield (
            "A gap to concat may come only from its weaker label, which label_scale=3.16 "
            "would test."
        )
    can_settle = experiment.manifest and not (experiment.looks or view.answers.missing)
    if (
        can_settle
        and not view.answers.use.nothing_works
        and any(effect.open for effect in matters.shown)
    ):
        yield "To add seeds where an effect is open, run the sweep with --settle 20."


def notes(view: View) -> Iterator[str]:
    matters = view.answers.matters
    yield from list(_caveats(view))[1:]
    for gap in matters.scale.gaps:
        yield (
            f"The gap from concat to {gap.method} is {rounded(gap.plain, signed=True)}. With "
            f"concat's label scaled up it is {rounded(gap.scaled, signed=True)} ± "
            f"{rounded(gap.test.high - gap.scaled)}, {CAUSES[gap.cause]}."
        )
    changing = [
        f"{change} is " + listed(f"{v} at {counted(n, 'epoch')}" for n, v in verdicts.items())
        for change, verdicts in matters.by_length.items()
        if len(set(verdicts.values())) > 1
    ]
    if changing:
        yield (
            f"These verdicts change with training length: {'; '.join(changing)}.{view.variant_key}"
        )
    elif matters.by_length:
        yield "No verdict changes with training length."
