"""`condlab train`: one run, and its page."""

from collections.abc import Mapping
from importlib import import_module
from operator import call
from pathlib import Path
from typing import Any

from ...analysis.compare.entries import Entry
from ...analysis.table_files import write_tables
from ...core.errors import InputError
from ...core.models.vocabulary import common_name
from ...core.settings import EXTRA
from ...core.store.run_records import History
from ...core.store.study import TABLES, Run, Study
from ..execute.executor import Executor
from ..execute.options import Options, Where
from ..execute.progress import Progress, say
from ..spec.configs import Configs, check_metrics, read_settings, with_dataset
from ..spec.plan import describe
from ..spec.sweepfile import own_metrics
from ..tracking.tracker import Tracker


def train(
    *,
    out: Where = None,
    data_dir: Where = None,
    device: str = "auto",
    wandb: str | None = None,
    full: bool = False,
    pins: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Run:
    """Train and measure one run with any settings, and write report.html into its folder.

    `pins` has more settings, for those of your model that are named like an option here.
    """
    options = Options(out, data_dir, device, wandb, None, full)
    named = {common_name(key, EXTRA): value for key, value in (settings | dict(pins or {})).items()}
    given, vocabulary = read_settings(with_dataset(named, None, options))
    metrics = own_metrics(given.pop("metrics", None), Path())
    for name in EXTRA:
        if name in given:
            raise InputError(f"{name} belongs to a sweep, and not to one run")
    (config,) = Configs(data_dir, vocabulary, out=out)(given)
    for name in sorted(k for k, v in given.items() if k not in config.settings and v is not None):
        say(f"note: {name} does not apply to this run")
    check_metrics(metrics, config, data_dir)
    study = Study.at(out, config.data.name)
    study.check_outputs(TABLES, figures=False)
    run = study.run(config.run_id)

    def finish() -> None:
        with Progress(config.epochs or 1, 0, "epochs") as progress:

            def show_epoch(history: History) -> None:
                progress.done = len(history) - 1
                progress.step(describe({k: round(value, 2) for k, value in history[-1].items()}))

            # A user's function may log every step, and prints what it likes.
            executor.finish(config, show_epoch if config.loop == "condlab" else None)

    def import_the_rest() -> None:
        import_module("...reports.run_report", __package__)
        tracker.get_ready()

    with (
        Executor(study, options, metrics=metrics) as executor,
        Tracker(study, wandb, {}) as tracker,
    ):
        executor.start([config])
        executor.each(call, [finish, import_the_rest])
        tracker.log_each([Entry.read(run)], ())
    from ...reports.run_report import write_run_report

    write_tables(study)
    write_run_report(run)
    return run
