"""A report as a list of blocks, and its HTML and Markdown forms."""

import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2

from ...core.data.sheets import data_uri
from ...core.files import publish
from . import text


@dataclass
class Heading:
    title: str
    level: int = 2


@dataclass
class Text:
    words: str
    lead: str = ""  # set in bold before the words
    warning: bool = False


@dataclass
class Code:
    lines: str
    language: str = "sh"


@dataclass
class Table:
    columns: list[str]
    rows: list[list[str]]
    caption: str = ""
    folded: bool = False


@dataclass
class Figure:
    name: str
    title: str
    reading: str
    runs: list[str]
    png: bytes
    pdf: bytes | None = None


@dataclass
class Explorer:
    data: dict[str, Any]


Block = Heading | Text | Code | Table | Figure | Explorer


@dataclass
class Page:
    title: str
    subtitle: str
    blocks: list[Block] = field(default_factory=list)

    def _render(self, template: str) -> str:
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
            autoescape=template.endswith(".html"),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        environment.filters |= {
            "md": text.markdown,
            "uri": data_uri,
            "kind": lambda block: type(block).__name__,
            "fence": lambda code: "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))]),
        }
        return environment.get_template(template).render(page=self)

    def html(self) -> str:
        return self._render("page.html")

    def write(self, folder: Path, stem: str) -> list[str]:
        """Both forms, with the figures beside them. Returns the files written."""
        files: dict[str, bytes | str] = {}
        for block in self.blocks:
            if isinstance(block, Figure):
                files[f"figures/{block.name}.png"] = block.png
                files |= {f"figures/{block.name}.pdf": block.pdf} if block.pdf else {}
        files |= {f"{stem}.md": self._render("page.md"), f"{stem}.html": self.html()}
        for name, content in files.items():
            publish(folder / name, content)
        return list(files)


def plain_text(blocks: Iterable[Block]) -> str:
    """Headings, sentences and commands, for a terminal."""
    lines = []
    for block in blocks:
        if isinstance(block, Text):
            words = f"{block.lead} {block.words}".strip()
            lines.append(textwrap.fill(words, 100, subsequent_indent="  ", break_on_hyphens=False))
        elif isinstance(block, Heading | Code):
            lines.append(f"\n{block.title}" if isinstance(block, Heading) else f"  {block.lines}")
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", "\n".join(lines)) + "\n"
