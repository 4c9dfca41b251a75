"""The study itself as one W&B run, with its tables and its report."""

import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

from ...analysis.answers.effects_table import effects_table
from ...analysis.compare.entries import Entry, read_entries
from ...analysis.compare.grouping import experiments
from ...analysis.compare.results import results_table
from ...core.files import digest
from ...core.store.study import Study
from ...reports.render.page import for_others
from ...reports.study_report import page_of, views_of
from ...reports.view import View
from .outgoing import copy_study, is_all_public
from .tracker import Tracker


def _tables(entries: list[Entry], views: list[View]) -> dict[str, Any]:
    return {
        "results": results_table(entries),
        "effects": effects_table(view.answers for view in views),
        "grid_effects": effects_table([view.answers for view in views], whole_grid=True),
    }


def _drawn_anew(
    study: Study, entries: list[Entry], sweep_ids: list[str]
) -> tuple[str, dict[str, Any]]:
    """The page and the tables, from what may leave the machine."""
    manifests = [one for one in study.manifests() if one.sweep_id in sweep_ids]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        copy = copy_study(study, entries, manifests, folder / "STUDY")
        with chdir(folder):  # so that the commands on the page name no folder
            entries = read_entries(copy)
            views = views_of(experiments(copy, entries, sweep_ids), {})
            return page_of(entries, views).html(), _tables(entries, views)


def log_study(tracker: Tracker, sweep_ids: list[str]) -> None:
    """Only what these sweeps hold. Nobody has asked to send the rest of the folder."""
    study = tracker.study
    if tracker.mode == "disabled":
        return
    everything = read_entries(study)
    found = experiments(study, everything, sweep_ids)
    own = {entry for x in found for entry in (*x.entries, *x.confirming.values())}
    entries = [entry for entry in everything if entry in own]

    def log() -> bool:
        import wandb

        report = study.path / "report.html"
        if entries == everything and report.exists() and is_all_public(study, entries):
            html, tables = report.read_text("utf-8"), _tables(entries, views_of(found, {}))
        else:
            html, tables = _drawn_anew(study, entries, sweep_ids)

        def send() -> bool:
            run = tracker.start(
                ["study"], name=f"study of {', '.join(sweep_ids)}"[:120], job_type="study"
            )
            for name, table in tables.items():
                words = table.select_dtypes(exclude="number").columns  # W&B wants one type in each
                table[words] = table[words].astype(object).fillna("").astype(str)
                run.log({name: wandb.Table(dataframe=table.dropna(axis=1, how="all"))})
            run.log({"report": wandb.Html(for_others(html), inject=False, data_is_not_path=True)})
            run.finish()
            return True

        return bool(tracker.attempt(send))

    state = digest(
        [(e.run.id, e.outcome.status, e.measured and e.measured.seconds) for e in entries]
    )
    if any(entry.measured for entry in entries):
        tracker.once(["study", sweep_ids, state], log)
