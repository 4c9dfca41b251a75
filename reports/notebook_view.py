"""A sweep's result as Jupyter shows it: the answers, the recommended samples and every setting."""

from html import escape
from pathlib import Path

import pandas as pd

from ..core.data.sheets import as_html
from .render.blocks import Code, Heading, Table, Text
from .sections.every_setting import every_setting
from .summary.answers import summary
from .view import View, gallery_of

MOST_ROWS = 20


def notebook_view(views: list[View], report: Path) -> str:
    parts = []
    for view in views:
        for block in (*summary(view), *(every_setting(view) if view.measured else ())):
            if isinstance(block, Heading):
                parts.append(f"<h4>{escape(block.title)}</h4>")
            elif isinstance(block, Text):
                parts.append(f"<p><b>{escape(block.lead)}</b> {escape(block.words)}</p>")
            elif isinstance(block, Code):
                parts.append(f"<pre>{escape(block.lines)}</pre>")
            elif isinstance(block, Table):
                table = pd.DataFrame(block.rows[:MOST_ROWS], columns=block.columns)
                parts.append(table.to_html(index=False))
        if view.measured:
            parts.append(f"<h4>Samples at {escape(view.featured.label)}</h4>")
            parts.append(as_html(gallery_of(view.featured.measured[0])["samples"]))
    return "".join([*parts, f"<p>The whole report is in <code>{escape(str(report))}</code>.</p>"])
