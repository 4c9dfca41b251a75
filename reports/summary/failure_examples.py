"""A leaking, a working and a collapsed model side by side: as a picture, and to try."""

from collections.abc import Iterator

from ...analysis.compare.cells import Cell
from ...analysis.compare.entries import Entry
from ...core.data.sheets import data_uri, encode, sheet
from ...core.store.measurements import BLENDS, STYLES
from ..render.blocks import Block, Heading, Widget
from ..render.canvas import STATES, as_figure, state_of
from ..render.grids import run_panels
from ..render.text import spoken
from ..view import View, gallery_of

READING = (
    "Each row encodes a real test image (left), then decodes it with every label. A working model "
    "draws the class asked for in the image's style. A leaking one stays close to the image "
    "whatever the label, and a collapsed one draws the same row whatever the image."
)


def _examples(view: View) -> list[tuple[str, Cell, Entry]]:
    """The recommended run, between those in which each failure is strongest."""
    runs = [(cell, e) for cell in view.experiment.cells for e in cell.measured if "kl" in e.metrics]
    found = []
    for state, measure in (("label_leakage", "swap_accuracy"), ("posterior_collapse", "kl")):
        some = [(cell, e) for cell, e in runs if state_of(e) == state and cell is not view.featured]
        found.append(
            [(spoken(state), *min(some, key=lambda pair: pair[1].metrics[measure]))] if some else []
        )
    sound = sorted((e for cell, e in runs if cell is view.featured), key=lambda e: bool(e.findings))
    return [*found[0], *((view.featured_title, view.featured, e) for e in sound[:1]), *found[1]]


def _to_try(view: View, chosen: list[tuple[str, Cell, Entry]]) -> Widget:
    galleries = [gallery_of(entry) for *_, entry in chosen]
    real, frames = galleries[0]["swap"][:STYLES, :1], [one["blend"] for one in galleries]
    data = {
        "size": real.shape[:-3:-1],
        "classes": view.experiment.data.attributes[0].classes[: frames[0].shape[1]],
        "styles": len(real),
        "steps": BLENDS,
        "real": data_uri(encode(sheet(real), "png")),
        "models": [
            {
                "title": title.capitalize(),
                "setting": cell.label,
                "run": entry.run.id,
                "frames": data_uri(encode(sheet(grid), "png")),
            }
            for (title, cell, entry), grid in zip(chosen, frames, strict=True)
        ],
    }
    return Widget("try", data, "The HTML page lets you choose a label and blend styles here.")


def failure_examples(view: View) -> Iterator[Block]:
    chosen = _examples(view)
    if not (chosen and all("swap" in gallery_of(entry) for *_, entry in chosen)):
        return
    yield Heading("Try it")
    yield _to_try(view, chosen)
    if len(chosen) < 2:
        return
    shown = [
        (f"{title}: {cell.changes_from(view.featured) or cell.label}", entry)
        for title, cell, entry in chosen
    ]
    drawn = run_panels(shown, "swap", ("recon", "kl", view.experiment.headline))
    for axes, (_, entry) in zip(drawn.axes, shown, strict=True):
        axes.title.set(color=STATES[state_of(entry)][0], weight="bold")
    reading = (
        f"{READING} Each failure is shown by the run in which it is strongest. Its title names "
        f"only the settings that differ from {view.featured.label}."
    )
    title = f"{view.title}, {view.epochs}"
    yield as_figure(drawn, f"{view.slug}-glance", title, reading, (e for _, e in shown), pdf=True)
