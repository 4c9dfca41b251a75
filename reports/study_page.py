"""The study's page: a tab for each experiment, one for all runs, and one on its making."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain

from ..analysis.compare.results import Entry
from .render.blocks import Block, Code, Figure, Group, Heading, Text, Widget, every, folded
from .render.drawing import Drawers, Section
from .render.grids import WITHHELD, best_samples, side_by_side
from .render.page import Page
from .render.text import counted, listed
from .sections import classes, comparisons, factor_effects, latent
from .sections.every_setting import every_setting
from .sections.provenance import provenance
from .sections.run_browser import pictures, run_browser
from .sections.search_history import search
from .summary.answers import summary
from .summary.failure_examples import failure_examples
from .summary.first_screen import first_screen
from .view import View

GLOSSARY = (
    "A small classifier, the judge, reads the samples. Quality is 1 when its features cannot tell "
    "a class's samples from real images. Diversity is 1 when the samples differ from each other "
    "as real images do, and falls when they look alike. Label accuracy is how "
    "often the judge sees the class asked for. A seed is one training with its own random start. "
    "Settings are chosen on validation images (val_…), and all other figures are from test images."
)


def study_page(
    entries: list[Entry], views: list[View], not_started: int, drawers: Drawers, max_mb: float
) -> Page:
    """The runs' pictures get what the rest leaves of `max_mb`."""
    names = listed(dict.fromkeys(entry.config.data.name for entry in entries))
    statuses = Counter(entry.outcome.status for entry in entries) + Counter(
        {"not started": not_started}
    )
    page = Page(
        f"Ablation study on {names}" if entries else "Ablation study",
        f"Runs in all: {listed(f'{n:,} {s}' for s, n in statuses.items()) or 'none yet'}.",
        list(_warnings(entries, views, statuses)),
    )
    if not entries:
        return page
    parts = [_parts(view) for view in views]
    drawn = iter(drawers.draw([*chain(*parts), partial(comparisons.models, views)]))
    tabs = [
        _tab(view, views, [next(drawn) for _ in some])
        for view, some in zip(views, parts, strict=True)
    ]
    if compared := next(drawn):
        tabs.append(Group("tab", folded(compared, "models", "open"), "Models compared", "compared"))
    groups = {b.name: (b.title, b.runs) for b in every(tabs) if isinstance(b, Figure)}
    groups |= {v.slug: (v.title, [e.run.id for e in v.experiment.entries]) for v in views}
    by_setting = list(
        dict.fromkeys(
            [*(e for v in views for c in v.experiment.cells for e in c.entries), *entries]
        )
    )
    runs = Group("tab", list(run_browser(by_setting, groups)), "All runs", "runs")
    about = [Heading("Terms"), Text(GLOSSARY), *provenance(entries, views)]
    page.blocks += [*tabs, runs, Group("tab", folded(about, "about", "open"), "About", "about")]
    featured = {entry for view in views if view.measured for entry in view.featured.entries}
    order = sorted(entries, key=lambda entry: entry not in featured)
    left = int(0.97e6 * max_mb) - len(page.html().encode())
    runs.blocks.append(Group("html", [Widget("pictures", pictures(order, left), "")]))
    return page


def _warnings(
    entries: list[Entry], views: list[View], statuses: Mapping[str, int]
) -> Iterator[Block]:
    if statuses.keys() & {"unfinished", "failed", "not started"}:
        yield Text(
            "This study is not finished. Only runs that share a seed are compared.", warning=True
        )
    if stale := sum(entry.stale for entry in entries):
        words = (
            f"Left out: {counted(stale, 'run')} measured by another judge or under older "
            "definitions. Run condlab analyze."
        )
        yield Text(words, warning=True)
    if outdated := sum(entry.outdated for entry in entries):
        words = (
            f"An earlier condlab measured {counted(outdated, 'run')} under other definitions, so "
            "their scores are ranked only against each other. Run condlab analyze to measure again "
            "without training."
        )
        yield Text(words, warning=True)
    withheld = [entry for entry in entries if entry.measured and entry.measured.pictures_withheld]
    if withheld:
        cure = " `condlab analyze --trust-code` draws them from the images on this machine."
        yield Text(WITHHELD + (cure if withheld[0].run.weights.exists() else ""), small=True)
    manifests = {m.sweep_id: m for view in views if (m := view.experiment.manifest) and m.missing}
    for manifest in manifests.values():
        words = " ".join(manifest.missing_sentences())
        yield Text(words, f"The W&B sweep {manifest.name} lacks some results.", warning=True)
        yield from [Code(manifest.finish)] * bool(manifest.finish)


def _parts(view: View) -> list[Section]:
    """The first screen, the part to try, and then those that fold away."""

    def of(subject: View | None, *parts: Callable[[View], Iterable[Block]]) -> list[Section]:
        return [partial(part, subject) for part in parts if subject]

    if not view.measured:
        return of(view, summary)
    return [
        *of(
            view, first_screen, failure_examples, _in_full, search, factor_effects.effects, _samples
        ),
        *of(view.encoders, latent.collapse, latent.leakage),
        *of(view, comparisons.conditioning, classes.per_class, every_setting),
    ]


def _tab(view: View, views: list[View], parts: list[list[Block]]) -> Group:
    x, (first, *rest) = view.experiment, parts
    twins = [other.experiment for other in views if other.model == view.model and other is not view]
    apart = [x.manifest.name if x.manifest else "single runs"] * bool(twins)
    apart += [x.data.name] * any(other.data != x.data for other in twins)
    apart += ["earlier measurements"] * (x.has_old_quality and bool(twins))
    namesakes = [other for other in views if other.title == view.title and other is not view]
    apart += (
        ["earlier code"]
        if x.superseded
        else [f"{len(x.entries)} runs over {listed(x.factors) or 'seeds'}"] * bool(namesakes)
    )
    best = view.featured.mean(x.headline) if view.measured else math.nan
    blocks = [
        *first,
        *folded(chain(*rest[:1]), view.slug, "open"),
        *folded(chain(*rest[1:]), view.slug),
    ]
    note = f"{x.headline} {best:.2f}" * math.isfinite(best)
    return Group("tab", blocks, ", ".join([view.model, *apart]), view.slug, note)


def _in_full(view: View) -> list[Block]:
    return [Heading("The answers in full"), *list(summary(view))[1:]]


def _samples(view: View) -> list[Block]:
    return [Heading("Samples", 3), *best_samples(view), side_by_side(view, "samples")]
