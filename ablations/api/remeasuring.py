"""`condlab analyze`: measures stored weights again."""

import os

from ...analysis.compare.entries import Entry, read_entries
from ...core.store.study import REPORT, Study
from ...reports.study_report import write_report
from ..execute.executor import Executor
from ..execute.options import Options, Where
from ..execute.progress import Progress


def analyze(
    study: str | os.PathLike[str],
    *,
    trust_code: bool = False,
    stale_only: bool = False,
    data_dir: Where = None,
    workers: int | None = None,
    full: bool = False,
) -> dict[str, str]:
    """Measure again and redraw the report. Returns why, for each run that could not be measured."""
    folder = Study(Study.open(study).path.absolute())
    folder.check_outputs(REPORT)
    options = Options(data_dir=data_dir, workers=workers, full=full)
    problems = measure_again(folder, options, stale_only=stale_only, trust_code=trust_code)
    write_report(folder)
    return problems


def _lacks_pictures(entry: Entry) -> bool:
    """And they can be drawn without running a user's code."""
    return bool(entry.measured and entry.measured.pictures_withheld and not entry.config.code)


def measure_again(
    folder: Study, options: Options, *, stale_only: bool, trust_code: bool = False
) -> dict[str, str]:
    entries = [
        e
        for e in read_entries(folder)
        if e.stale
        or (e.run.weights.exists() and (e.outdated or _lacks_pictures(e) or not stale_only))
    ]
    entries = [e for e in entries if e.outcome.status != "diverged"]
    problems: dict[str, str] = {}

    def measure(entry: Entry) -> None:
        error = executor.measure_again(entry.config, trust_code=trust_code)
        if error:
            problems[entry.run.id] = error
        progress.step(f"{entry.run.id}: {error or 'measured'}")

    with Executor(folder, options) as executor, Progress(len(entries), 0) as progress:
        executor.devices.prepare([entry.config for entry in entries], [])
        executor.each(measure, sorted(entries, key=lambda entry: entry.config.data.fingerprint))
    return problems
