"""The study itself as one W&B run, with its tables and its report."""

from ...analysis.compare.grouping import experiments
from ...analysis.compare.results import read_entries, results_table
from ...core.files import digest
from ...reports.paper_tables import effects_table
from ...reports.study_report import page_of, views_of
from .tracker import Tracker


def log_study(tracker: Tracker, sweep_ids: list[str], workers: int | None) -> None:
    """Only what these sweeps hold. Nobody has asked to send the rest of the folder."""
    study = tracker.study
    if tracker.mode == "disabled":
        return
    everything = read_entries(study)
    found = experiments(study, everything, sweep_ids)
    own = {entry for x in found for entry in (*x.entries, *x.confirming.values())}
    entries, views = [entry for entry in everything if entry in own], views_of(found, {})

    def log() -> bool:
        import wandb

        whole = len(own) == len(everything) and (report := study.path / "report.html").exists()
        html = report.read_text("utf-8") if whole else page_of(entries, views, workers).html()
        tables = {
            "results": results_table(entries),
            "effects": effects_table(views),
            "grid_effects": effects_table(views, whole_grid=True),
        }

        def send() -> bool:
            run = tracker.start(
                ["study"], name=f"study of {', '.join(sweep_ids)}"[:120], job_type="study"
            )
            for name, table in tables.items():
                words = table.select_dtypes(exclude="number").columns  # W&B wants one type in each
                table[words] = table[words].astype(object).fillna("").astype(str)
                run.log({name: wandb.Table(dataframe=table.dropna(axis=1, how="all"))})
            run.log({"report": wandb.Html(html, inject=False, data_is_not_path=True)})
            run.finish()
            return True

        return bool(tracker.attempt(send))

    state = digest(
        [(e.run.id, e.outcome.status, e.measured and e.measured.seconds) for e in entries]
    )
    if any(entry.measured for entry in entries):
        tracker.once(["study", sweep_ids, state], log)
