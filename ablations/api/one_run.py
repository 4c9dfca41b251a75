"""`condlab train`: one run, and its page."""

from typing import Any

from ...analysis.compare.results import Entry
from ...core.models.family import setting_name
from ...core.store.records import History
from ...core.store.study import Run, Study
from ..execute.executor import Executor
from ..execute.options import Options, Where
from ..execute.progress import Progress, say
from ..spec.configs import Configs, check_code, with_dataset
from ..spec.plan import describe
from ..spec.sweepfile import canonical
from ..tracking.tracker import Tracker


def train(
    *,
    out: Where = None,
    data_dir: Where = None,
    device: str = "auto",
    wandb: str | None = None,
    full: bool = False,
    **settings: Any,
) -> Run:
    """Train and measure one run with any settings, and write report.html into its folder."""
    from ...reports.csv_files import write_tables
    from ...reports.run_report import write_run_report

    options = Options(out, data_dir, device, wandb, None, full)
    named = with_dataset({setting_name(k): v for k, v in settings.items()}, None, options)
    given = {name: canonical(name, value) for name, value in named.items()}
    (config,) = Configs(data_dir)(given)
    for name in sorted(k for k, v in given.items() if k not in config.settings and v is not None):
        say(f"note: {name} does not apply to this run")
    check_code([config])
    study = Study.at(out, config.data.name)
    run = study.run(config.run_id)

    def show_epoch(history: History) -> None:
        progress.done = len(history) - 1
        progress.step(describe({name: round(value, 2) for name, value in history[-1].items()}))

    with Executor(study, options) as executor, Tracker(study, wandb, {}) as tracker:
        executor.start([config])
        with Progress(config.settings["epochs"], 0, "epochs") as progress:
            executor.finish(config, show_epoch)
        tracker.log_each([Entry.read(run)], ())
    write_tables(study)
    write_run_report(run)
    return run
