"""What `condlab diagnose` does with one set of samples, and with several."""

from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.outputs import Outputs

COMPARED = ("quality", "diversity", "label_accuracy", "fd", "kd", "sample_count")


def diagnose_one(samples: str, dataset: str, out: str | None, options: dict[str, Any]) -> None:
    page = Path(out or f"{Path(samples).absolute().stem}-diagnosis.html")
    if page.suffix.lower() != ".html":
        raise InputError(f"--out takes the .html file to write, not '{out}'")
    Outputs.anywhere().check(page)
    from ...analysis.diagnosis import diagnose
    from ...reports.run_report import write_run_report

    found = diagnose(samples=samples, dataset=dataset, **options)
    table = found.per_class.filter(
        ["attribute", "class", "samples", *found.measurements.class_columns()]
    )
    print(table.to_string(index=False, float_format="{:.3f}".format, na_rep="", max_rows=60))
    print(found)
    print(f"Report: {write_run_report(found, page).absolute()}")


def diagnose_several(
    paths: list[str],
    dataset: str,
    out: str | None,
    reading: dict[str, Any],
    measuring: dict[str, Any],
) -> None:
    if out and Path(out).suffix.lower() == ".html":
        raise InputError("several sets of samples get a report and tables, so --out takes a folder")
    import pandas as pd

    from ...analysis import several
    from ...core.data.loading import load_data
    from ...core.store.study import REPORT, Study
    from ...reports.study_report import write_report

    sources, data = several.names_for(paths), load_data(dataset, **reading)
    study = Study.at(out or "diagnosis", data.name)
    study.check_outputs(REPORT)
    rows = []
    for name, found in several.diagnose_several(sources, data, study, **measuring):
        shown = (*COMPARED, *found.measurements.own_metrics)
        names = [*found.findings, *(f"borderline {one}" for one in found.borderline)]
        values = {metric: found.metrics[metric] for metric in shown}
        rows.append({"model": name} | values | {"findings": ", ".join(names)})
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format, na_rep=""))
    print("All are measured on equally many samples of a class: as many as the smallest set has.")
    print(f"Report: {write_report(study)}")
    print(f"Tables for a paper: {study.path.absolute() / 'tables'}")
