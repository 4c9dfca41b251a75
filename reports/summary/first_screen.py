"""An experiment's first screen: what to use, what matters and what fails, as three cards."""

import math
import re
from collections import Counter
from collections.abc import Iterator

from ...analysis.compare.effects import Contrast
from ...analysis.measure.findings import MEANINGS
from ...core.models.family import families
from ...core.values import show
from ..render.blocks import Bar, Bars, Block, Code, Group, Settings, Term, Text
from ..render.text import counted, rounded, spoken
from ..sections.failure_map import failure_map
from ..view import View, gallery_of, link_to
from .answers import judge_warning, seed_warning
from .sample_card import CLASSES, quality_beside_real, samples_of
from .what_matters import caveats, headline
from .what_to_use import as_good, borderline, cautions, on_test, what_to_use
from .where_it_breaks import unmeasured, what_to_try

MOST_BARS = 9
EXPLAINED = re.compile("the |how |where |Adam")  # the meanings that end the sentence "NAME is …"
KINDS = {"worse": "worse", "better": "", "inconclusive": "undecided"}


def first_screen(view: View) -> Iterator[Block]:
    experiment = view.experiment
    seeds = max(len(cell.measured) for cell in experiment.cells)
    uneven = any(len(cell.measured) < seeds for cell in experiment.cells)
    yield Text(
        f"{view.title}: {counted(len(experiment.entries), 'run')} {view.epochs}, with "
        f"{'up to ' * uneven}{counted(seeds, 'seed')} "
        "a setting."
        + f" {counted(len(experiment.confirming), 'more run')} repeated the best on fresh seeds."
        * bool(experiment.confirming),
        small=True,
    )
    yield from seed_warning(view)
    yield from judge_warning(view)
    title = "What to use" if experiment.recommended and experiment.factors else "Samples"
    cards = [Group("card", list(_use(view)), title)]
    cards += [Group("card", list(_matters(view)), "What matters")] * bool(experiment.factors)
    yield Group("cards", [*cards, Group("card", list(_fails(view)), "What fails")])


def _use(view: View) -> Iterator[Block]:
    experiment, best = view.experiment, view.featured
    first, objective = best.measured[0], experiment.objectives[0].name
    assert first.measured
    if experiment.factors and not experiment.recommended:
        shown = (
            "the baseline" if not experiment.ranked else f"the setting with the best {objective}"
        )
        yield Text(f"{what_to_use(view)} This card shows {shown}.", warning=True)
    levels = {
        k: f"{v:.3g}" if experiment.adaptive and isinstance(v, float) else show(v)
        for k, v in best.levels.items()
        if v is not None
    }
    yield Settings(levels, link_to(best))
    yield samples_of(gallery_of(first), experiment.data, f"{view.slug}-recommended")
    if (classes := len(experiment.data.attributes[0].classes)) > CLASSES:
        yield Text(f"These are the first {CLASSES} of {classes} classes.", small=True)
    yield from quality_beside_real(
        best.mean(experiment.headline), first.measured, experiment.headline
    )
    if command := first.drawing_command:
        yield Code(command)
    if experiment.recommended and experiment.factors:
        chosen = [f"It was chosen by {objective}."] * (objective != f"val_{experiment.headline}")
        if experiment.confirming:
            failing = any(e.findings or e.lost for e in experiment.confirming.values())
            yield Text(on_test(view, best), warning=failing, small=True)
        if words := [*chosen, *as_good(view)]:
            yield Text(" ".join(words), small=True)
        if doubts := list(cautions(view, best)):
            yield Text(" ".join(doubts), warning=True)
    elif near := list(borderline(best)):
        yield Text(" ".join(near), warning=True)
    yield from what_to_try(view)


def _bar(view: View, effect: Contrast) -> Bar:
    level, start = show(effect.level), show(view.experiment.baseline[effect.factor])
    label = level if effect.factor == "variant" else f"{effect.factor} {start} → {level}"
    ends = (effect.test.low, effect.test.high) if math.isfinite(effect.test.low) else None
    mean = effect.estimate.mean
    return Bar(label, mean, rounded(mean, signed=True), ends, KINDS.get(effect.verdict, "neutral"))


def _matters(view: View) -> Iterator[Block]:
    experiment, (lead, *rest) = view.experiment, headline(view)
    yield Text(lead)
    effects = [effect for effect in view.grid_effects or view.contrasts if effect.estimate.n]
    largest = sorted(effects, key=lambda effect: -abs(effect.estimate.mean))[:MOST_BARS]
    if largest:
        order = list(dict.fromkeys(effect.factor for effect in largest))
        shown = sorted(largest, key=lambda e: (order.index(e.factor), effects.index(e)))
        means = [0, view.margin, -view.margin, *(effect.estimate.mean for effect in shown)]
        room = 0.15 * (max(means) - min(means)) or 1
        yield Bars([_bar(view, effect) for effect in shown], min(means) - room, max(means) + room)
        hollow = " A hollow bar could be chance." * any(e.verdict == "inconclusive" for e in shown)
        words = f"Each bar is the change in {spoken(experiment.primary)}.{hollow}"
        line = " A line shows how uncertain it is." * any(math.isfinite(e.test.low) for e in shown)
        yield Group("html", [Text(words + line, small=True)])
        yield Group("markdown", [Text(words)])
    if doubts := list(caveats(view)):
        yield Text(" ".join(doubts), warning=True)
    yield from [Text(" ".join(rest), small=True)] * bool(rest)
    fields = family.declared() if (family := families().get(experiment.model)) else {}
    meanings = [
        f"{name} is {fields[name].description}".partition(";")[0] + "."
        for name in view.factors[:4]
        if name in fields and EXPLAINED.match(fields[name].description or "")
    ]
    yield from [Text(" ".join(meanings), small=True)] * bool(meanings)


def _fails(view: View) -> Iterator[Block]:
    counts = Counter(name for entry in view.measured for name in entry.findings)
    ended = [entry for entry in view.experiment.entries if entry.ended]
    failing, total = sum(bool(e.findings) or e.lost for e in ended), counted(len(ended), "run")
    if not view.has(view.experiment.headline):
        yield Text("No class has enough test images to measure its samples.")
    elif failing:
        yield Text(f"{failing} of {total} {'shows' if failing == 1 else 'show'} a failure.")
    else:
        yield Text(
            "No failure that condlab looks for shows in "
            f"{f'any of the {total}' if ended[1:] else 'this run'}."
        )
    if near := sum(bool(entry.borderline) and not entry.findings for entry in ended):
        words = f"({counted(near, 'run')}) means that a measurement is too near its line to tell."
        yield Term("Borderline", words, "lost", f"#runs?in={view.slug}&finding=borderline")
    yield from failure_map(view)
    for name in (name for name in MEANINGS if name in counts):
        words = f"({counted(counts[name], 'run')}) {MEANINGS[name]}"
        yield Term(spoken(name).capitalize(), words, name, f"#runs?in={view.slug}&finding={name}")
    if lost := list(unmeasured(view)):
        yield Text(" ".join(lost), warning=True)
