"""`condlab train`: one run, in this process, and its page."""

from pathlib import Path
from typing import Any

from ..analysis.tables import Entry
from ..core.data.loading import load_data
from ..core.records import History
from ..core.settings import setting_name
from ..core.study import Run, Study
from .plan import Configs, describe
from .runner import Options, check_code, say, settle
from .sweepfile import canonical
from .tasks import finished
from .tracking import Tracker


def with_dataset(settings: dict[str, Any], dataset: Any, options: Options) -> dict[str, Any]:
    """Names the dataset. Arrays are stored in the study first, for workers and for later."""
    dataset = settings.get("dataset") if dataset is None else dataset
    if dataset is None or isinstance(dataset, str | Path):
        return settings if dataset is None else settings | {"dataset": str(dataset)}
    data = load_data(dataset, image_size=settings.get("image_size"), labels=settings.get("labels"))
    path = Study.at(options.out, data.name).path / "data" / f"{data.info.fingerprint}.safetensors"
    if not path.exists():
        data.write(path)
    applied = {name: None for name in ("image_size", "labels") if name in settings}
    return settings | applied | {"dataset": str(path)}


def train(**given: Any) -> Run:
    """Train and measure one run, and write report.html into its folder.

    Takes any setting, and `out`, `data_dir`, `device`, `wandb` and `full`.
    """
    from ..reports.run import write_run_report
    from ..reports.study import write_tables

    options = Options(**{key: given.pop(key) for key in vars(Options()) if key in given})
    options.worker_count()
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
            from .work import perform

            task = options.task(study, config)
            settle(task, perform(task, show_epoch))
        tracker.log_each([Entry.read(run)], ())
    write_tables(study)
    write_run_report(run)
    return run
