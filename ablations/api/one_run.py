"""`condlab train`: one run, in this process, and its page."""

from typing import Any

from ...analysis.compare.results import Entry
from ...core.models.family import setting_name
from ...core.store.records import History
from ...core.store.study import Run, Study
from ..execute.executor import settle
from ..execute.options import Options
from ..execute.progress import say
from ..execute.tasks import finished
from ..spec.configs import Configs, check_code, with_dataset
from ..spec.plan import describe
from ..spec.sweepfile import canonical
from ..tracking.tracker import Tracker


def train(**given: Any) -> Run:
    """Train and measure one run, and write report.html into its folder.

    Takes any setting, and `out`, `data_dir`, `device`, `wandb` and `full`.
    """
    from ...reports.csv_files import write_tables
    from ...reports.run_report import write_run_report

    options = Options(**{key: given.pop(key) for key in vars(Options()) if key in given})
    options.check_device()
    named = with_dataset({setting_name(key): value for key, value in given.items()}, None, options)
    settings = {name: canonical(name, value) for name, value in named.items()}
    (config,) = Configs(options.data_dir)(settings)
    for name in sorted(
        k for k, v in settings.items() if k not in config.settings and v is not None
    ):
        say(f"note: {name} does not apply to this run")
    check_code([config])
    study = Study.at(options.out, config.data.name)
    run = study.run(config.run_id)

    def show_epoch(history: History) -> None:
        figures = {name: round(value, 2) for name, value in history[-1].items() if name != "epoch"}
        say(f"[epoch {len(history)}/{config.settings['epochs']}] {describe(figures)}")

    with Tracker(study, options.wandb, {}) as tracker:
        if not finished(run, config, options.full):
            from ..execute.steps import perform

            task = options.task(study, config)
            settle(task, perform(task, show_epoch))
        tracker.log_each([Entry.read(run)], ())
    write_tables(study)
    write_run_report(run)
    return run
