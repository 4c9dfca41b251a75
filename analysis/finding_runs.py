"""From the words that name a run to its folder."""

import os
from pathlib import Path

from ..core.errors import InputError
from ..core.store.study import Run, Study
from .compare.grouping import best_run

RunName = Run | str | os.PathLike[str]


def find_run(run: RunName, study: str | os.PathLike[str] | None = None) -> Run:
    """From a folder, the start of an id, or `best`."""
    if isinstance(run, Run):
        return run
    study = study or os.environ.get("CONDLAB_OUT")
    if str(run).lower() != "best" or Path(run, "config.json").exists():
        return Run.find(run, Path(study) if study else None)
    found = [Path(study)] if study else sorted(p.parent for p in Path("studies").glob("*/runs"))
    if len(found) != 1:
        names = f" Choose from: {', '.join(map(str, found))}." if found else ""
        raise InputError(f"say whose best run you want, with --study or study=.{names}")
    best = best_run(Study.open(found[0]))
    if not best:
        raise InputError(f"{found[0]} recommends no setting, so give a run's id from results.csv")
    return Run(best.path.absolute())
