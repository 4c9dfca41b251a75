"""A reader's choice of baseline, measurements and margins, checked against the study."""

import math
from collections.abc import Mapping
from typing import Any

from ...core.errors import InputError, suggest
from ...core.values import number, show, word
from ..measure.metrics import METRICS, metric_of
from .entries import Entry
from .experiments import Experiment


def set_baseline(found: list[Experiment], key: str, value: Any) -> None:
    def plain(level: Any) -> str:
        return str(word(show(number(level)).replace(" ", ""))).strip("[]")

    factors = [
        (experiment, name)
        for experiment in found
        for name in experiment.factors
        if word(name) == word(key)
    ]
    if not factors:
        known = dict.fromkeys(name for experiment in found for name in experiment.factors)
        hint = suggest(word(key), known) if known else "It has none."
        raise InputError(f"--baseline: '{key}' is not a factor of this study. {hint}")
    matches = [
        (experiment, name, level)
        for experiment, name in factors
        for level in experiment.levels[name]
        if plain(level) == plain(value)
    ]
    if not matches:
        levels = dict.fromkeys(
            show(level) for experiment, name in factors for level in experiment.levels[name]
        )
        raise InputError(f"--baseline: no run has {key}={value}. Choose from: {', '.join(levels)}.")
    for experiment, name, level in matches:
        experiment.baseline[name] = level


def measurement_named(flag: str, key: str, entries: list[Entry]) -> str:
    """A column of the results, in its own spelling."""
    taken = list(dict.fromkeys(name for entry in entries for name in entry.metrics))
    found = [name for name in taken if name == key] or [n for n in taken if word(n) == word(key)]
    if found:
        return found[0]
    if metric_of(word(key)) and flag == "--margin":
        return str(word(key))
    cause = "was not measured in this study" if metric_of(word(key)) else "is not a measurement"
    raise InputError(f"{flag}: '{key}' {cause}. {suggest(word(key), taken or METRICS)}")


def margins_in(given: Mapping[str, Any], entries: list[Entry]) -> dict[str, float]:
    margins = {}
    for key, text in given.items():
        name = measurement_named("--margin", key, entries).removeprefix("val_")
        value = number(text)
        if not isinstance(value, int | float) or not 0 < value < math.inf:
            raise InputError(f"--margin: {key} should be a number above 0, not '{text}'")
        margins[name] = float(value)
    return margins
