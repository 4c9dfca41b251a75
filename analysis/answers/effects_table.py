"""The effects of a study's experiments as the tables effects.csv and grid_effects.csv."""

from collections.abc import Iterable

import pandas as pd

from ...core.values import show
from .record import Answers

COLUMNS = [
    *("sweep", "model", "factor", "level", "seeds", "difference", "low", "high", "verdict"),
    *("p", "metric", "baseline", "settings", "dataset", "changes"),
]


def effects_table(all_answers: Iterable[Answers], *, whole_grid: bool = False) -> pd.DataFrame:
    """One row a contrast."""
    rows = []
    for answers in all_answers:
        x, matters = answers.experiment, answers.matters
        if x.superseded:
            continue
        for c in matters.grid_effects if whole_grid else matters.contrasts:
            rows.append(
                [
                    x.manifest.name if x.manifest else "",
                    c.cell.entries[0].settings["model"],
                    *(c.factor, show(c.level), c.estimate.n, c.estimate.mean),
                    *(c.test.low, c.test.high, c.verdict, c.test.p),
                    *(x.primary, show(x.baseline[c.factor]), len(c.pairs), x.data.name),
                    c.cell.changes if c.factor == "variant" else "",
                ]
            )
    return pd.DataFrame(rows, columns=COLUMNS)
