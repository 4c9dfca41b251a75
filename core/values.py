"""Field types that read values as people, YAML and the W&B server write them."""

import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field


def word(value: Any) -> Any:
    """`FiLM`, `kl-weight` and `Cross Attention` in their one spelling."""
    return re.sub(r"[-\s]+", "_", value.strip().lower()) if isinstance(value, str) else value


def number(value: Any) -> Any:
    """The number in a text such as `1e-3`; anything else as it is."""
    if isinstance(value, str):
        for kind in (int, float):
            with suppress(ValueError):
                return kind(value)
    return value


def plain_number(value: Any) -> Any:
    """As `number`, with 1.0 and 1 alike."""
    value = number(value)
    return (
        int(value) if isinstance(value, float) and value % 1 == 0 and abs(value) < 2**53 else value
    )


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return number(value)


def items_of(value: Any) -> Any:
    if isinstance(value, str):
        return [
            item for item in re.split(r"[\s,;\[\]()]+|(?<![^\s\d])[x×](?=[\s\d])", value) if item
        ]
    return [value] if isinstance(value, int | float) else value


def _pair(value: Any) -> Any:
    items = items_of(value)
    return [*items, *items] if isinstance(items, list | tuple) and len(items) == 1 else items


def _names(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


Word = BeforeValidator(word)
Whole = Annotated[int, BeforeValidator(_not_a_switch)]
# Adding 0.0 turns -0.0 into 0.0, which would otherwise name another run.
Real = Annotated[float, BeforeValidator(_not_a_switch), AfterValidator(lambda x: x + 0.0)]
Widths = Annotated[
    tuple[Annotated[Whole, Field(ge=1, le=8192)], ...],
    Field(max_length=16),
    BeforeValidator(items_of),
]
MAX_SIDE = 256  # of an image
Length = Annotated[Whole, Field(ge=1, le=MAX_SIDE)]
Size = Annotated[tuple[Length, Length], BeforeValidator(_pair)]
Names = Annotated[tuple[str, ...], BeforeValidator(_names)]


def show(value: Any) -> str:
    """A setting's value as a user would type it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, dict) and "name" in value:  # a variant
        return str(value["name"])
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(show, value)) + "]"
    return "n/a" if value is None else str(value)


def spreadsheet(value: object) -> object:
    """A text that a spreadsheet would run as a formula gets the quote that marks it as text."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(
        ("=", "+", "-", "@", "\t", "\r")
    )
    return (
        f"'{value}" if risky and not re.fullmatch(r"-\d+(\.\d+)?(e-?\d+)?", str(value)) else value
    )


def command_text(words: Sequence[str]) -> str:
    """As this system's shell takes them. cmd.exe knows only double quotes."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(map(_for_cmd, words))


def _for_cmd(word: str) -> str:
    if re.fullmatch(r"[\w@+=:./\\-]+", word):
        return word
    # A quote is doubled, so that cmd.exe stays inside the text. It reads %NAME% even there.
    inner = re.sub(r'(\\+)(?=["%]|$)', r"\1\1", word).replace('"', '""').replace("%", '"^%"')
    return f'"{inner}"'
