"""results.csv and per_class.csv."""

import pandas as pd

from ..analysis.compare.results import Entry, per_class_table, read_entries, results_table
from ..core.files import publish
from ..core.store.study import Study
from ..core.values import spreadsheet


def write_tables(study: Study, entries: list[Entry] | None = None) -> None:
    entries = read_entries(study) if entries is None else entries
    for name, table in (
        ("results", results_table(entries)),
        ("per_class", per_class_table(entries)),
    ):
        publish(study.path / f"{name}.csv", as_csv(table))


def as_csv(table: pd.DataFrame) -> str:
    words = table.select_dtypes(exclude="number").columns
    table[words] = table[words].map(spreadsheet)
    return str(table.rename(columns=spreadsheet).to_csv(index=False, float_format="%.10g"))
