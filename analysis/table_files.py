"""Writes a study's tables, and any other files that condlab may replace."""

import sys
from collections.abc import Mapping

import pandas as pd

from ..core.store.study import Study, lock
from ..core.values import spreadsheet
from .compare.entries import Entry, read_entries
from .compare.results import per_class_table, results_table


def write_all(study: Study, files: Mapping[str, bytes | str]) -> bool:
    """Whether all were written. One that is open in another program must not cost the others."""
    outputs, whole = study.outputs(), True
    for name in files:
        outputs.check(study.path / name)
    for name, content in files.items():
        try:
            outputs.write(study.path / name, content)
        except PermissionError:
            if not (study.path / name).exists():
                raise
            whole = False
            print(
                f"{study.path / name} could not be replaced, and is out of date. Close it if it "
                "is open, as in Excel, and run the command again.",
                file=sys.stderr,
            )
    return whole


def result_tables(entries: list[Entry], *, shared: bool = False) -> dict[str, str]:
    results = results_table(entries)
    if shared:  # a dataset's path means nothing to other readers
        results["dataset"] = [entry.config.data.name for entry in entries]
    return {"results.csv": as_csv(results), "per_class.csv": as_csv(per_class_table(entries))}


def write_tables(study: Study) -> None:
    with lock(study.path / "locks" / "report"):
        write_all(study, result_tables(read_entries(study)))


def as_csv(table: pd.DataFrame) -> str:
    words = table.select_dtypes(exclude="number").columns
    table[words] = table[words].map(spreadsheet)
    return str(table.rename(columns=spreadsheet).to_csv(index=False, float_format="%.10g"))
