"""Writes a study's report from its stored records alone, unless it is up to date."""

import os
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..analysis.answers.effects_table import effects_table
from ..analysis.compare.entries import Entry, read_entries
from ..analysis.compare.experiments import Experiment
from ..analysis.compare.grouping import experiments
from ..analysis.compare.requests import margins_in, measurement_named, set_baseline
from ..analysis.table_files import as_csv, result_tables, write_all
from ..core.errors import InputError
from ..core.files import digest
from ..core.store.records import Record
from ..core.store.study import REPORT, Study, lock
from ..core.values import word
from .paper_tables import COSTS, latex_files
from .render.page import Page
from .view import View

MAX_MB = 15.0
NARROWEST, WIDEST = 2.5, 20


class Stamp(Record):
    """What the last report was drawn from, and the files that it consists of."""

    signature: str
    files: list[str]


def write_report(
    study: str | os.PathLike[str] | Study,
    *,
    baseline: Mapping[str, Any] | None = None,
    margins: Mapping[str, Any] | None = None,
    metric: str | None = None,
    columns: str | Sequence[str] | None = None,
    max_mb: float | None = None,
    width: float | None = None,
    shared: bool = False,
    force: bool = False,
) -> Path:
    """Write report.html, report.md, the CSV files, figures/ and tables/.

    Verdicts are on `metric`, and the LaTeX tables have the measurements in `columns`.
    The page shows fewer samples of each run to stay under `max_mb` megabytes.
    Figures are `width` inches wide. A `shared` report has only commands that work for any reader.
    A report that is up to date is kept, unless `force` is given.
    """
    size = MAX_MB if max_mb is None else max_mb
    if not 0 < size <= 1000:
        raise InputError(f"--max-mb should be above 0 and at most 1000, not {size:g}")
    if width is not None and not NARROWEST <= width <= WIDEST:
        raise InputError(f"--width is in inches, from {NARROWEST} to {WIDEST}, and not {width:g}")
    folder = Study(Study.open(study).path.absolute())
    with lock(folder.path / "locks" / "report"):
        folder.check_outputs(REPORT)
        entries = read_entries(folder)
        found = experiments(folder, entries)
        for key, value in (baseline or {}).items():
            set_baseline(found, key, value)
        chosen = margins_in(margins or {}, entries)

        for experiment in found if metric else ():
            experiment.metric = measurement_named("--metric", str(metric), entries)
        names = re.split(r"[,;\s]+", columns.strip()) if isinstance(columns, str) else columns
        shown = [
            word(n) if word(n) in COSTS else measurement_named("--columns", n, entries)
            for n in names or ()
        ]
        runs = [
            (e.run.id, e.outcome.status, e.note, e.measured and e.measured.seconds) for e in entries
        ]
        sweeps = [
            [
                experiment.superseded,
                *(r.model_dump_json() for r in (experiment.manifest, *experiment.trials) if r),
            ]
            for experiment in found
        ]
        signature = digest(
            [
                version("condlab"),
                runs,
                sweeps,
                str(baseline or ""),
                chosen,
                metric,
                shown,
                size,
                width,
                shared,
            ]
        )
        old = Stamp.read(folder.path / ".report.json")
        kept = (
            old
            and old.signature == signature
            and all((folder.path / f).exists() for f in old.files)
        )
        if force or not kept:
            views = views_of(found, chosen)
            files = _page(folder, entries, views, size, width).files("report", shared=shared)
            files |= latex_files(views, shown)
            answers = [view.answers for view in views]
            files["effects.csv"] = as_csv(effects_table(answers))
            files["grid_effects.csv"] = as_csv(effects_table(answers, whole_grid=True))
            files |= result_tables(entries, shared=shared)
            whole = write_all(folder, files)
            for path in (*folder.path.glob("figures/*"), *folder.path.glob("tables/*")):
                name = path.relative_to(folder.path).as_posix()
                if old and name in old.files and name not in files:
                    path.unlink()  # it has been checked to be ours
            stamp = Stamp(signature=signature if whole else "", files=list(files))
            stamp.write(folder.path / ".report.json")
    return folder.path / "report.html"


def _first_started(view: View) -> float:
    return view.experiment.manifest.first_started if view.experiment.manifest else 0


def views_of(found: list[Experiment], margins: dict[str, float]) -> list[View]:
    views, taken = [View(experiment, margins) for experiment in found], set[str]()
    # The oldest keeps the plain name, so that links to it last when another sweep joins.
    for view in sorted(views, key=_first_started):
        x = view.experiment
        own = digest(
            [x.manifest and x.manifest.sweep_id, x.data.fingerprint, x.model, x.config.is_saved]
            + ([True] if x.has_old_quality else [])
            + ([x.judge, x.fixed.get("judge")] if "judge" in x.fixed or x.judge != "small" else [])
        )
        view.slug = f"{view.stem}-{own[:4]}" if view.stem in taken else view.stem
        taken.add(view.slug)
    views.sort(key=lambda view: view.experiment.superseded)
    return views


def page_of(
    entries: list[Entry],
    views: list[View],
    waiting: int = 0,
    max_mb: float = MAX_MB,
    width: float | None = None,
) -> Page:
    from .render.canvas import styled  # matplotlib is slow to import
    from .study_page import study_page

    with styled(width):
        return study_page(entries, views, waiting, max_mb)


def _page(
    study: Study, entries: list[Entry], views: list[View], max_mb: float, width: float | None
) -> Page:
    planned = {run_id for manifest in study.manifests() for run_id in manifest.planned}
    waiting = len(planned - {entry.run.id for entry in entries})
    shown = {e for v in views for e in (*v.experiment.entries, *v.experiment.confirming.values())}
    claimed = study.claim_runs()
    own = [entry for entry in entries if entry in shown or entry.run.id not in claimed]
    page = page_of(own, views, waiting, max_mb, width)
    if len(own) < len(entries):
        page.subtitle += " The runs of the claims are in claims.html."
    return page
