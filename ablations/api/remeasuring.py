"""`condlab analyze`: measures stored weights again."""

import os
from typing import Any

from ...analysis.compare.results import Entry, read_entries
from ...core.store.study import Study
from ...reports.study_report import write_report
from ..execute.executor import Executor
from ..execute.options import Options
from ..execute.progress import Progress


def analyze(
    study: str | os.PathLike[str],
    *,
    trust_code: bool = False,
    stale_only: bool = False,
    **shared: Any,
) -> dict[str, str]:
    """Measure again and redraw the report. Returns why, for each run that could not be measured.

    `shared` may hold `data_dir`, `workers` and `full`.
    """
    folder = Study(Study.open(study).path.absolute())
    entries = [
        e
        for e in read_entries(folder)
        if e.stale or (e.run.weights.exists() and (e.outdated or not stale_only))
    ]
    entries = [e for e in entries if e.outcome.status != "diverged"]
    progress = Progress(len(entries), 0)
    problems: dict[str, str] = {}

    def measure(entry: Entry) -> None:
        answer = executor.perform(entry.config, only_measure=True, trust_code=trust_code)
        if answer.error:
            problems[entry.run.id] = answer.error
        progress.step(f"{entry.run.id}: {answer.error or 'measured'}")

    with Executor(folder, Options(device="cpu", **shared)) as executor:
        executor.each(measure, sorted(entries, key=lambda entry: entry.config.data.fingerprint))
    write_report(folder)
    return problems
