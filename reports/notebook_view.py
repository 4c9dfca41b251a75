"""A sweep's result as Jupyter shows it: the answers, the recommended samples and every setting."""

from html import escape
from pathlib import Path

import pandas as pd

from ..core.data.sheets import as_html
from .render.blocks import Table
from .render.page import plain_text
from .sections.every_setting import every_setting
from .summary.answers import summary
from .view import View, gallery_of

MOST_ROWS = 20


def notebook_view(views: list[View], report: Path) -> str:
    parts = []
    for view in views:
        parts.append(f"<pre>{escape(plain_text(summary(view)))}</pre>")
        for table in every_setting(view) if view.measured else ():
            if isinstance(table, Table):
                frame = pd.DataFrame(table.rows[:MOST_ROWS], columns=table.columns)
                parts.append(frame.to_html(index=False))
        if view.measured:
            parts.append(f"<h4>Samples at {escape(view.featured.label)}</h4>")
            parts.append(as_html(gallery_of(view.featured.measured[0])["samples"]))
    return "".join([*parts, f"<p>The whole report is in <code>{escape(str(report))}</code>.</p>"])
