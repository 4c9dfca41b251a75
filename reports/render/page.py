"""A report as a list of blocks, written as HTML and as Markdown."""

import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from ...core.data.sheets import data_uri
from . import text
from .blocks import (
    Bars,
    Block,
    CodeBlock,
    Figure,
    Group,
    Heading,
    SampleSheet,
    Table,
    Term,
    Text,
    Widget,
    every,
)
from .columns import explained


@dataclass
class Page:
    title: str
    subtitle: str
    blocks: list[Block] = field(default_factory=list)

    def _render(self, template: str, shared: bool) -> str:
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
            "explained": explained,
            "kind": lambda block: type(block).__name__,
            "fence": lambda code: "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))]),
        }
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
        tabs = [b for b in self.blocks if isinstance(b, Group) and b.kind == "tab"]
        browsable = any(isinstance(b, Widget) and b.kind == "runs" for b in every(self.blocks))
        rendered = environment.get_template(template).render(
            page=self, tabs=tabs, browsable=browsable, shared=shared
        )
        return rendered if template.endswith(".html") else re.sub(r"\n{3,}", "\n\n", rendered)

    def html(self, *, shared: bool = False) -> str:
        return self._render("page.html", shared)

    def files(self, stem: str, *, shared: bool = False) -> dict[str, bytes | str]:
        """Both forms, with the figures beside them."""
        files: dict[str, bytes | str] = {}
        for block in every(self.blocks):
            if isinstance(block, Figure | SampleSheet):
                files[f"figures/{block.name}.png"] = block.png
            if isinstance(block, Figure) and block.pdf:
                files[f"figures/{block.name}.pdf"] = block.pdf
        return files | {
            f"{stem}.{end}": self._render(f"page.{end}", shared) for end in ("md", "html")
        }


def for_others(html: str) -> str:
    """A page without its local parts. Users' text is escaped, and cannot hold these marks."""
    return re.sub("<!--local-->.*?<!--/local-->", "", html, flags=re.DOTALL)


def plain_text(blocks: Iterable[Block]) -> str:
    """All but pictures, for a terminal."""
    lines = []
    for block in every(blocks):
        if isinstance(block, Text | Term):
            parts = (
                (block.lead, block.words)
                if isinstance(block, Text)
                else (block.name, block.meaning)
            )
            lines.append(
                textwrap.fill(
                    " ".join(parts).strip(),
                    100,
                    initial_indent="  ",
                    subsequent_indent="    ",
                    break_on_hyphens=False,
                )
            )
        elif isinstance(block, Heading | Group) and block.title:
            lines.append(f"\n{block.title}")
        elif isinstance(block, CodeBlock):
            lines.append(f"    {block.lines}")
        elif isinstance(block, Bars):
            rows = [[b.about[0] if b.about else "", b.label, b.shown] for b in block.rows]
            lines += [f"    {block.title}:", *_aligned(rows)]
        elif isinstance(block, Table):
            lines += _aligned([block.columns, *block.rows])
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", "\n".join(lines)) + "\n"


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["    " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
