"""`condlab sweep`: from sweep files to a finished study and its report."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from ...analysis.compare.selection import best_trials
from ...core.data.loading import data_for
from ...core.errors import InputError
from ...core.models.vocabulary import as_references, common_name
from ...core.settings import DATA_SETTINGS, EXTRA
from ...core.store.study import REPORT, Study, lock
from ...core.store.sweep_records import Trial
from ...core.values import command_text, show
from ...reports.study_report import write_report
from ..execute.executor import Executor
from ..execute.options import Options, Where
from ..execute.progress import say
from ..execute.stored_work import finished, trained
from ..schedule.added_seeds import add_seeds, looks_for
from ..schedule.local_queue import JournalQueue, TrialQueue
from ..schedule.scheduler import Scheduler
from ..schedule.search import Translation, quiet_optuna
from ..spec import sweepfile
from ..spec.configs import Configs, check_metrics, with_dataset
from ..spec.hosted_meaning import differences
from ..spec.objectives import check_measurable
from ..spec.plan import Job, Plan, describe
from ..spec.repeating import write_repeat
from ..tracking.study_run import log_study
from ..tracking.tracker import Tracker
from .sweep_result import SweepResult

Source = str | os.PathLike[str] | Mapping[str, Any]
MOST_CONFIRMED = 5  # points of a Pareto front


def _shard(text: str | None) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text or "1/1")
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard takes I/N with I from 1 to N, such as 2/4, not '{text}'")
    return int(match[1]), int(match[2])


def _plans(
    sources: tuple[Source, ...],
    pins: Mapping[str, Any],
    trials: int | None,
    shard: str | None,
    options: Options,
    *,
    load: bool = True,
) -> list[tuple[Plan, list[Job]]]:
    """Every sweep, checked before any of them trains."""
    index, shards = _shard(shard)
    cap = None if trials is None else sweepfile.count("--trials", trials, sweepfile.MAX_RUNS)
    files = [sweepfile.load(source, pins) for source in sources]
    plans = []
    for file in files:
        own = file.options_under(options)
        plans.append(
            Plan(file, Configs(own.data_dir, file.vocabulary, out=own.out, load=load), cap)
        )
    for plan in plans:
        if shard and plan.sweep.method != "grid":
            raise InputError("--shard splits a grid. To share a search, use --storage.")
        plan.check_variants_differ()
        if plan.sweep.own_metric:
            say(f"note: condlab does not measure {plan.sweep.own_metric}, and ranks by val_quality")
        used = {name for job in plan.jobs for name in job.configs[0].settings}
        for name in sorted(
            {*plan.sweep.fixed, *plan.sweep.varied} - used - {*DATA_SETTINGS, *EXTRA}
        ):
            say(f"note: {name} applies to no run of {plan.sweep.name}")
        for metric in plan.sweep.metrics:
            plan.configs.versions.name_metric(metric)
    return [(plan, plan.shard(index - 1, shards)) for plan in plans]


def dry_run(
    *sources: Source,
    pins: Mapping[str, Any],
    trials: int | None,
    shard: str | None,
    options: Options,
) -> Iterator[str]:
    """A line for each run that is missing, and a count."""
    for source in sources:
        ((plan, jobs),) = _plans((source,), pins, trials, shard, options, load=False)
        own = plan.sweep.options_under(options)
        study = Study.at(own.out, plan.jobs[0].configs[0].data.name)
        if study.runs():
            ((plan, jobs),) = _plans((source,), pins, trials, shard, options)
        configs = [config for job in jobs for config in job.configs]
        missing = [
            c for c in configs if not finished(study.run(c.run_id), own.full, plan.sweep.metrics)
        ]
        found = differences(plan.sweep, changed=bool(pins or trials or shard))
        same = f"{plan.sweep.name} means the same on W&B."
        say("\n  ".join([f"On W&B, {plan.sweep.name} would differ:", *found]) if found else same)
        if plan.sweep.method == "bayes":
            yield (
                f"{plan.sweep.name}: up to {len(configs)} runs, chosen as the search goes, into "
                f"{study.path}"
            )
            continue
        shown, ids = (
            dict.fromkeys(["model", *plan.sweep.varied, "seed"]),
            {c.run_id for c in missing},
        )
        for job in jobs:
            named = {k: v for k, v in job.params.items() if k == "variant"}
            for settings in (c.settings | named for c in job.configs if c.run_id in ids):
                yield describe({k: settings[k] for k in shown if k in settings})
        trainings = len({c.training_id for c in missing if not trained(study, c)})
        work = f"{trainings} to train and {len(missing)} to measure"
        yield f"{plan.sweep.name}: {len(configs)} runs, {work}, into {study.path}"


def _check_objectives(plan: Plan, options: Options) -> None:
    """A search cannot work without its objective. A grid can, but recommends nothing."""
    configs = [config for job in plan.jobs for config in job.configs if config.data.is_read]
    firsts = {(config.data, config.settings["val_fraction"]): config for config in configs}
    for (_, fraction), config in firsts.items():
        data = data_for(config.data_settings, options.data_dir)
        check_metrics(plan.sweep.metrics, config, options.data_dir)
        for objective in plan.sweep.objectives:
            try:
                check_measurable(objective, data, fraction, options.full)
            except InputError as error:
                if plan.sweep.method != "grid" or plan.sweep.hyperband:
                    raise
                say(f"{plan.sweep.name} will recommend no setting on {data.name}: {error}")


def sweep(
    *sources: Source,
    pins: Mapping[str, Any] | None = None,
    dataset: Any = None,
    model: Any = None,
    metrics: Any = None,
    trials: int | None = None,
    shard: str | None = None,
    storage: str | None = None,
    settle: int | None = None,
    out: Where = None,
    data_dir: Where = None,
    device: str = "auto",
    wandb: str | None = None,
    workers: int | None = None,
    full: bool = False,
) -> SweepResult:
    """Train, measure and report. Each source is a built-in name, a file or a dictionary.

    `pins` fix settings, as `--set` does. `dataset` is anything that `load_data` takes.
    `model` is your training function or family, and `metrics` a list of your functions.
    `settle` adds seeds where a verdict is open, up to so many a setting.
    """
    if not sources:
        raise InputError("name at least one sweep")
    options = Options(out, data_dir, device, wandb, workers, full)
    given = {common_name(key, EXTRA): value for key, value in (pins or {}).items()}
    given |= {k: v for k, v in (("model", model), ("metrics", metrics)) if v is not None}
    pins = as_references(with_dataset(given, dataset, options))
    plans = _plans(sources, pins, trials, shard, options)
    for plan, _ in plans:
        plan.configs.versions.study.check_outputs(REPORT)
        _check_objectives(plan, plan.sweep.options_under(options))
    looks = [
        [] if settle is None else looks_for(plan, settle, shared=bool(shard or storage))
        for plan, _ in plans
    ]
    if storage and shard:
        raise InputError("--storage already shares the work; leave out --shard")

    words = [
        word
        for key, value in pins.items()
        if value is not None
        for word in ("--set", f"{key}={show(value)}")
    ]
    words += (["--trials", str(trials)] if trials is not None else []) + (
        ["--full"] if options.full else []
    )
    words += ["--settle", str(settle)] if settle is not None else []
    studies: dict[Study, tuple[Tracker, list[str]]] = {}
    failed = []
    for source, (plan, jobs), steps in zip(sources, plans, looks, strict=True):
        own = plan.sweep.options_under(options)
        study = Study.at(own.out, plan.jobs[0].configs[0].data.name)
        named = "SWEEP_FILE" if isinstance(source, Mapping) else str(source)
        with (
            Executor(study, own, plan.sweep.lengths, plan.sweep.metrics) as executor,
            Tracker(study, own.wandb, plan.sweep.definition | {"name": plan.sweep.name}) as tracker,
        ):
            studies[study] = tracker, [*studies.get(study, (0, []))[1], plan.sweep_id]
            executor.variables = tracker.for_scripts() if plan.sweep.script else {}
            command = command_text(["condlab", "sweep", named, *words])
            configs = [config for job in plan.jobs for config in job.configs]
            if plan.sweep.method == "grid" and len(configs) > len(study.plan(plan.sweep_id).runs):
                study.store_plan(plan.sweep_id, configs)
            write_repeat(study, plan.sweep_id, plan.sweep, configs)
            ended = _run(plan, jobs, executor, tracker, command, shard, storage)
            if steps:
                study.store_manifest(plan.manifest(command, steps))
                add_seeds(plan, executor, tracker, steps[-1])
            study.store_manifest(plan.manifest(command, ended=True))
            write_repeat(study, plan.sweep_id, plan.sweep, configs)  # with the files that it read
        ids = [run_id for trial in ended if trial.status == "failed" for run_id in trial.run_ids]
        failed += [run_id for run_id in ids if study.run(run_id).outcome().status != "complete"]
        failed += sorted(executor.errors.keys() - {*failed})  # as where only a new metric failed
    reports = [write_report(study) for study in studies]
    for tracker, sweep_ids in studies.values() if not shard else ():
        with tracker:
            log_study(tracker, sweep_ids)
    return SweepResult(next(iter(studies)).path, reports, failed, [p.sweep_id for p, _ in plans])


def _run(
    plan: Plan,
    jobs: list[Job],
    executor: Executor,
    tracker: Tracker,
    command: str,
    shard: str | None,
    storage: str | None,
) -> list[Trial]:
    def stage(name: str, some: list[Job] | None) -> list[Trial]:
        scheduler = Scheduler(plan, some, executor, tracker)
        with _queue(scheduler, name, storage) as queue:
            executor.study.store_manifest(plan.manifest(command))
            scheduler.run(queue)
            return [trial for trial in queue.trials.values() if scheduler.owns(trial)]

    if not jobs:  # more shards than runs
        executor.study.store_manifest(plan.manifest(command))
        return []
    part = f"-{shard.replace('/', 'of')}" if shard else ""
    ended = stage(part, None if plan.sweep.method == "bayes" else jobs)
    best = best_trials(ended, plan.sweep.objectives, MOST_CONFIRMED)
    if plan.sweep.method != "grid" and best and plan.sweep.takes_seeds:
        ended += stage("-confirmation", plan.confirmations(best, ended))
    return ended


@contextmanager
def _queue(scheduler: Scheduler, part: str, storage: str | None) -> Iterator[TrialQueue]:
    study, sweep_id = scheduler.executor.study, scheduler.plan.sweep_id
    translation = Translation(scheduler.sweep)
    with quiet_optuna(), ExitStack() as stack:
        if storage:
            from ..schedule import database_queue

            url = database_queue.parse_url(storage)
            stack.enter_context(database_queue.reported(url))
            shared = database_queue.DatabaseQueue(
                study, sweep_id, translation, url, sweep_id + part
            )
            stack.callback(shared.close)
            yield shared
            return
        held = lock(study.path / "locks" / (sweep_id + part))
        try:
            stack.enter_context(held.acquire(timeout=0))
        except TimeoutError:
            say("Another process is running this sweep in this folder; waiting for it.")
            stack.enter_context(held)
        queue = JournalQueue(study, sweep_id, translation)
        stored = [trial for trial in study.trials(sweep_id) if scheduler.owns(trial)]
        queue.load(stored, scheduler.review, study.sweep(sweep_id) / f"optuna{part}.journal")
        yield queue
