"""What a page is made of. Each block has an HTML and a Markdown form in the templates."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Heading:
    title: str
    level: int = 2


@dataclass
class Text:
    words: str
    lead: str = ""  # set in bold before the words
    warning: bool = False
    small: bool = False


@dataclass
class CodeBlock:
    lines: str
    language: str = "sh"


@dataclass
class Table:
    columns: list[str]
    rows: list[list[str]]
    caption: str = ""
    folded: bool = False
    links: list[str] = field(default_factory=list)  # where each row's first cell leads
    model: str = ""  # whose settings its columns may name
    keys: int = 1  # the columns that tell its rows apart, which every printed part repeats


@dataclass
class Figure:
    name: str
    title: str
    reading: str
    runs: list[str]
    png: bytes
    size: tuple[int, int] | None = None  # in pixels. It keeps its place while it loads
    pdf: bytes | None = None
    # Left, top, width and height in pixels. A phone shows these below one another.
    panels: list[list[int]] = field(default_factory=list)


@dataclass
class SampleSheet:
    """A sheet of images with a column for each class."""

    name: str
    png: bytes
    classes: list[str]


@dataclass
class SettingList:
    values: dict[str, str]
    link: str = ""


@dataclass
class Bar:
    label: str
    value: float
    shown: str
    ends: tuple[float, float] | None = None
    kind: str = ""  # its colour
    about: tuple[str, str] | None = None  # the name and the meaning of a group that it starts


@dataclass
class Bars:
    rows: list[Bar]
    low: float
    high: float
    title: str = ""

    def place(self, value: float) -> float:
        """In percent of the width."""
        return round(100 * min(1, max(0, (value - self.low) / (self.high - self.low))), 1)


@dataclass
class Tile:
    shown: str
    shade: float  # 0 to 1
    state: str = ""
    words: str = ""
    link: str = ""
    title: str = ""
    chosen: bool = False


@dataclass
class Map:
    across: str
    columns: list[str]
    down: list[str]
    rows: list[tuple[list[str], list[Tile | None]]]


@dataclass
class Term:
    name: str
    meaning: str
    state: str = ""  # of the runs that it names
    link: str = ""


@dataclass
class Widget:
    """Data that the page's script turns into something to use."""

    kind: str
    data: dict[str, Any]
    otherwise: str  # for a reader of the Markdown, or with no scripts


@dataclass
class Group:
    """`kind` is tab, section (which folds away), open, cards, card, html, markdown or local.

    What is local needs the study's folder, and is left out of a page for other readers.
    """

    kind: str
    blocks: "list[Block]"
    title: str = ""
    id: str = ""
    note: str = ""  # beside the title


Block = (
    Heading
    | Text
    | CodeBlock
    | Table
    | Figure
    | SampleSheet
    | SettingList
    | Bars
    | Map
    | Term
    | Widget
    | Group
)


def local(*blocks: Block) -> Group:
    return Group("local", list(blocks))


def slug(words: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", words.lower()).strip("-")


def folded(blocks: Iterable[Block], start: str = "", kind: str = "section") -> list[Block]:
    """Each heading starts a section. Its address follows from its title, so links to it last."""
    found: list[Block] = []
    inside = found
    for block in blocks:
        if isinstance(block, Heading):
            inside = []
            found.append(Group(kind, inside, block.title, slug(f"{start} {block.title}")))
        else:
            inside.append(block)
    return found


def every(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        yield block
        yield from every(block.blocks) if isinstance(block, Group) else ()
