"""The parameter `variant`: named changes to a sweep's settings, as the rows of a paper's table."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...core.errors import InputError
from ...core.models.vocabulary import Vocabulary
from ...core.settings import DATA_SETTINGS
from ...core.values import show, word

FORM = "{name: no-dropout, dropout: 0}"
SHARED = ("seed", "val_fraction", *DATA_SETTINGS)  # variants are compared on the same of these


def models_in(variants: Iterable[Any], others: Sequence[Any]) -> Iterator[Any]:
    """`others` are the sweep's own, which serve the variants that name none."""
    for variant in variants:
        named = (
            [v for k, v in variant.items() if word(k) == "model"]
            if isinstance(variant, Mapping)
            else []
        )
        yield from named or others


def read(given: Any, vocabulary: Vocabulary) -> dict[str, Any]:
    """With its settings in their one form."""
    names = [v for k, v in given.items() if word(k) == "name"] if isinstance(given, Mapping) else []
    if len(names) != 1 or not isinstance(names[0], str | int | float) or not show(names[0]).strip():
        raise InputError(f"variant: each needs a name, as in {FORM}, not {given!r:.60}")
    if isinstance(names[0], bool):
        raise InputError("variant: YAML reads on, off, yes and no as switches; quote such a name")
    variant = {"name": unicodedata.normalize("NFC", show(names[0]).strip())}
    for key, value in ((k, v) for k, v in given.items() if word(k) != "name"):
        try:
            name = vocabulary.name(key)
            if name in SHARED:
                raise InputError(f"{name} has to be the same in every variant")
            if isinstance(value, Mapping):
                raise InputError(f"give {name} one plain value, as in {FORM}")
            variant[name] = vocabulary.value(name, value)
        except InputError as error:
            raise InputError(f"variant {variant['name']}: {error}") from None
    return variant


def check(variants: Sequence[Mapping[str, Any]], varied: Collection[str]) -> None:
    counts = Counter(variant["name"] for variant in variants)
    for variant in variants:
        if counts[variant["name"]] > 1:
            raise InputError(f"variant: two are named '{variant['name']}'")
        for name in sorted(variant):
            if name in varied:
                raise InputError(
                    f"variant {variant['name']} sets {name}, which the sweep also varies"
                )


def applied(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With the variant's settings in place of it, and of those that it changes."""
    changes = {k: v for k, v in (settings.get("variant") or {}).items() if k != "name"}
    return {k: v for k, v in settings.items() if k != "variant"} | changes
