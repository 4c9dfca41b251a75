"""`condlab analyze`: measures stored weights again."""

import os
from typing import Any

from ..analysis.tables import Entry, read_entries
from ..core.study import Study
from ..reports.study import write_report
from .options import Options
from .progress import Progress
from .runner import Runner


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
        answer = runner.perform(entry.config, only_measure=True, trust_code=trust_code)
        if answer.error:
            problems[entry.run.id] = answer.error
        progress.step(f"{entry.run.id}: {answer.error or 'measured'}")

    with Runner(folder, Options(device="cpu", **shared)) as runner:
        runner.each(measure, sorted(entries, key=lambda entry: entry.config.data.fingerprint))
    write_report(folder)
    return problems
