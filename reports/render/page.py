"""A report as a list of blocks, written as HTML and as Markdown."""

import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from ...core.data.sheets import data_uri
from . import text
from .blocks import Block, Code, Figure, Group, Heading, Samples, Text, Widget, every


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
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
        tabs = [b for b in self.blocks if isinstance(b, Group) and b.kind == "tab"]
        browsable = any(isinstance(b, Widget) and b.kind == "runs" for b in every(self.blocks))
        rendered = environment.get_template(template).render(
            page=self, tabs=tabs, browsable=browsable
        )
        return rendered if template.endswith(".html") else re.sub(r"\n{3,}", "\n\n", rendered)

    def html(self) -> str:
        return self._render("page.html")

    def files(self, stem: str) -> dict[str, bytes | str]:
        """Both forms, with the figures beside them."""
        files: dict[str, bytes | str] = {}
        for block in every(self.blocks):
            if isinstance(block, Figure | Samples):
                files[f"figures/{block.name}.png"] = block.png
            if isinstance(block, Figure) and block.pdf:
                files[f"figures/{block.name}.pdf"] = block.pdf
        return files | {f"{stem}.md": self._render("page.md"), f"{stem}.html": self.html()}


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
