"""The study's page: a tab for each experiment, one for all runs, and one on its making."""

import math
from collections import Counter
from collections.abc import Iterator

from ..analysis.compare.entries import Entry
from .render.blocks import Block, Figure, Group, Heading, Table, Text, Widget, every, folded, local
from .render.canvas import VARIANTS
from .render.grids import WITHHELD, best_samples, side_by_side
from .render.page import Page
from .render.text import counted, listed
from .sections import classes, comparisons, factor_effects, latent
from .sections.every_setting import every_setting
from .sections.provenance import provenance
from .sections.run_browser import pictures, run_browser
from .sections.search_history import search
from .summary.answers import notes
from .summary.failure_examples import failure_examples
from .summary.first_screen import first_screen
from .view import View

GLOSSARY = (
    "A classifier, the judge, reads the samples. Quality is 1 when its features cannot tell "
    "a class's samples from real images. Diversity is 1 when the samples differ from each other "
    "as real images do, and falls when they look alike. Label accuracy is how "
    "often the judge sees the class asked for. A seed is one training with its own random start. "
    "Settings are chosen on validation images (val_…), and all other figures are from test images."
)


def study_page(entries: list[Entry], views: list[View], not_started: int, max_mb: float) -> Page:
    """The runs' pictures get what the rest leaves of `max_mb`."""
    names = listed(dict.fromkeys(entry.config.data.name for entry in entries))
    statuses = Counter[str](entry.outcome.status for entry in entries)
    statuses += Counter({"not started": not_started})
    page = Page(
        f"Ablation study on {names}" if entries else "Ablation study",
        f"Runs in all: {listed(f'{n:,} {s}' for s, n in statuses.items()) or 'none yet'}.",
        list(_warnings(entries)),
    )
    tabs = [_tab(view, views) for view in views]
    if not entries:
        page.blocks += tabs
        return page
    compared = list(comparisons.models(views))
    if compared:
        tabs.append(Group("tab", folded(compared, "models", "open"), "Models compared", "compared"))
    groups = {b.name: (b.title, b.runs) for b in every(tabs) if isinstance(b, Figure)}
    groups |= {v.slug: (v.title, [e.run.id for e in v.experiment.entries]) for v in views}
    in_cells = (e for v in views for c in v.experiment.cells for e in c.entries if e.started)
    by_setting = list(dict.fromkeys([*in_cells, *entries]))
    runs = Group("tab", list(run_browser(by_setting, groups)), "All runs", "runs")
    about = [Heading("Terms"), Text(GLOSSARY), *provenance(entries, views)]
    page.blocks += [*tabs, runs, Group("tab", folded(about, "about", "open"), "About", "about")]
    featured = {entry for view in views if view.measured for entry in view.featured.entries}
    order = sorted(entries, key=lambda entry: entry not in featured)
    left = int(0.97e6 * max_mb) - len(page.html().encode())
    runs.blocks.append(Group("html", [Widget("pictures", pictures(order, left), "")]))
    return page


def _warnings(entries: list[Entry]) -> Iterator[Block]:
    stale = sum(entry.stale for entry in entries)
    if stale:
        words = (
            f"Left out: {counted(stale, 'run')} measured by another judge or under older "
            "definitions. Run condlab analyze."
        )
        yield Text(words, warning=True)
    outdated = sum(entry.outdated for entry in entries)
    if outdated:
        words = (
            f"An earlier condlab measured {counted(outdated, 'run')} under other definitions, so "
            "their scores are ranked only against each other. Run condlab analyze to measure again "
            "without training."
        )
        yield Text(words, warning=True)
    withheld = [entry for entry in entries if entry.measured and entry.measured.pictures_withheld]
    if withheld:
        yield Text(WITHHELD, small=True)
        if withheld[0].run.weights.exists():
            words = "`condlab analyze --trust-code` draws them from the images on this machine."
            yield local(Text(words, small=True))


def _sections(view: View) -> Iterator[Block]:
    """Those that fold away."""
    more = notes(view)
    if more:
        yield from (Heading("Notes on the answers"), *more)
    yield from search(view)
    yield from factor_effects.effects(view)
    yield from (Heading("Samples", 3), *best_samples(view), side_by_side(view, "samples"))
    if view.encoders:
        yield from latent.collapse(view.encoders)
        yield from latent.leakage(view.encoders)
    yield from comparisons.conditioning(view)
    yield from classes.per_class(view)
    yield from every_setting(view)


def _tab(view: View, views: list[View]) -> Group:
    x = view.experiment
    twins = [other.experiment for other in views if other.model == view.model and other is not view]
    apart = [x.manifest.name if x.manifest else "single runs"] if twins else []
    apart += [x.data.name] if any(other.data != x.data for other in twins) else []
    apart += ["earlier measurements"] if x.has_old_quality and bool(twins) else []
    if any(other.judge != x.judge for other in twins):
        apart.append(f"judge {x.judge}")
    namesakes = [other for other in views if other.title == view.title and other is not view]
    apart += (
        ["earlier code"]
        if x.superseded
        else ([f"{len(x.entries)} runs over {listed(x.factors) or 'seeds'}"] if namesakes else [])
    )
    best = view.featured.mean(x.headline) if view.measured else math.nan
    before = VARIANTS.set(view.variants)
    blocks = list(first_screen(view))
    if view.measured:
        blocks += folded(failure_examples(view), view.slug, "open")
        blocks += folded(_sections(view), view.slug)
    VARIANTS.reset(before)
    for table in (block for block in every(blocks) if isinstance(block, Table)):
        table.model = x.model
    note = f"{x.headline} {best:.2f}" if math.isfinite(best) else ""
    return Group("tab", blocks, ", ".join([view.model, *apart]), view.slug, note)
