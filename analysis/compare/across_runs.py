"""What a group of runs has in common, and so whether they can be compared."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

from .entries import SHARED_CLOCK, Entry


def most_fail(entries: list[Entry]) -> bool:
    measured = [entry for entry in entries if entry.measured]
    return 2 * sum(entry.fails_validation for entry in measured) > len(measured)


def common_clock(entries: Iterable[Entry]) -> str | None:
    """The clock of these runs, if their training times can be compared."""
    clocks = {entry.clock for entry in entries} - {None}
    return clocks.pop() if len(clocks) == 1 and SHARED_CLOCK not in clocks else None


def usual_counts(entries: Iterable[Entry], column: str) -> tuple[float, ...] | None:
    """Those at which most runs have the measurement. Runs at others are not compared on it."""
    found = Counter(entry.counts_behind(column) for entry in entries)
    known = [(runs, counts) for counts, runs in found.items() if counts is not None]
    return max(known)[1] if known else None


def with_old_quality_apart(entries: list[Entry]) -> dict[Entry, Callable[[str], str]]:
    """Each run's name for a column. Two definitions of `quality` never share one."""

    def old(column: str) -> str:
        return re.sub(r"^(val_|real_)?quality\b", r"\1old_quality", column)

    is_mixed = any(entry.measured and not entry.has_old_quality for entry in entries)
    return {entry: old if is_mixed and entry.has_old_quality else str for entry in entries}


def metrics_of(entries: list[Entry]) -> dict[Entry, dict[str, float]]:
    """For a table that has them all."""
    names = with_old_quality_apart(entries)
    return {e: {names[e](column): value for column, value in e.metrics.items()} for e in entries}
