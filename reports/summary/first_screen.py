"""An experiment's first screen: its answers as three cards, with their pictures."""

from collections.abc import Iterator

from ..render.blocks import Block, CodeBlock, Group, SettingList, Text, local
from ..sections.failure_map import failure_map
from ..view import View, gallery_of, link_to
from .answers import cards, opening
from .sample_card import CLASSES, quality_beside_real, samples_of


def first_screen(view: View) -> Iterator[Block]:
    first, *rest = opening(view)
    assert isinstance(first, Text)
    first.words = f"This is {view.title}. {first.words}"
    yield from (first, *rest)
    if view.measured:
        yield Group("cards", cards(view, _featured(view), failure_map(view)))


def _featured(view: View) -> Iterator[Block]:
    experiment, best = view.experiment, view.featured
    first = best.measured[0]
    assert first.measured
    levels = {name: best.level(name) for name, level in best.levels.items() if level is not None}
    yield SettingList(levels, link_to(best))
    yield samples_of(gallery_of(first), experiment.data, f"{view.slug}-recommended")
    classes = len(experiment.data.attributes[0].classes)
    if classes > CLASSES:
        yield Text(f"These are the first {CLASSES} of {classes} classes.", small=True)
    yield from quality_beside_real(
        best.mean(experiment.headline), first.measured, experiment.headline
    )
    command = first.drawing_command
    if command:
        yield local(CodeBlock(command))
