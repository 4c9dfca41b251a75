"""Numbers as a reader wants them, and users' words made harmless for each format."""

import math
import re
from collections.abc import Iterable, Sequence

from ...analysis.compare.inference import Estimate


def rounded(value: float | None, *, signed: bool = False, like: float | None = None) -> str:
    """With as many decimals as suit its own size, or that of `like`."""
    if value is None or not math.isfinite(value):
        return "–"
    size = abs(value if like is None else like)
    form = ".3g" if size >= 1e6 else f".{1 if size >= 10 else 2 if size >= 1 else 3}f"
    text = f"{value:{'+' if signed else ''}{form}}"
    return (text.lstrip("+-") if float(text) == 0 else text).replace("-", "−")


def with_interval(
    estimate: Estimate, ends: tuple[float, float] | None = None, *, signed: bool = True
) -> str:
    """`ends` are those of a test, in place of the plain 95% interval."""
    low, high = (rounded(end, signed=signed) for end in ends or estimate.interval)
    none = "(one seed)" if estimate.n == 1 else "(no interval)"
    bounds = none if low == "–" else f"[{low},\N{NO-BREAK SPACE}{high}]"
    return f"{rounded(estimate.mean, signed=signed)} {bounds}" if estimate.n else "–"


def with_spread(values: Iterable[float]) -> str:
    estimate = Estimate.of(values)
    return rounded(estimate.mean) + (
        f" ± {rounded(estimate.sd, like=estimate.mean)}" if estimate.n > 1 else ""
    )


def listed(items: Iterable[str], word: str = "and", most: int = 6, between: str = ", ") -> str:
    names = list(items)
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} more"]
    last = f" {word} " if between == ", " else f"{between}{word} "
    return last.join(filter(None, [between.join(names[:-1]), *names[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spoken(name: str) -> str:
    return name.replace("_", " ")


def markdown(text: str) -> str:
    # An underscore inside a word is no emphasis, and reads better bare.
    special = (
        r"[\\`*\[\]<>|$~&#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)](?= )"
    )
    return re.sub(special, r"\\\g<0>", " ".join(str(text).split()))


def said_counts(metrics: Sequence[str], counts: Sequence[float]) -> str:
    """`counts` has those of a class's samples, and of the real images that they are set against."""
    return (
        f"The value of {listed(metrics, most=12)} depends on the counts of images, which are "
        f"{counts[0]:,.0f} samples and {counts[-1]:,.0f} real images a class."
    )
