"""`condlab trial`: one trial, as `wandb agent` asks for it."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...analysis.compare.results import Entry
from ...core.errors import InputError
from ...core.settings import EXTRA
from ...core.store.records import History, Trial
from ...core.store.study import Study
from ...core.user_code.code import Code
from ...core.values import word
from ..execute.executor import Executor
from ..execute.options import Options
from ..execute.tasks import OnEpoch
from ..schedule.scheduler import conclude, entries_of
from ..spec import sweepfile
from ..spec.configs import Configs, check_code, check_metrics, read_settings
from ..spec.plan import Job, manifest_of
from ..spec.sweepfile import MAX_REPEATS, SweepFile
from .tracker import Tracker, patience

if TYPE_CHECKING:
    import wandb


def _flat(given: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in given.items():
        if word(key.rpartition(".")[2]) == "variant":
            yield "variant", value
        elif isinstance(value, Mapping):
            yield from _flat(value)
        else:
            yield key.rpartition(".")[2], value


def _job(text: str, options: Options) -> tuple[Job, list[Code]]:
    try:
        given = dict(_flat(json.loads(text)))
    except (ValueError, AttributeError, RecursionError):
        raise InputError(
            "trial takes one JSON object, such as '{\"kl_weight\": 0}'. In a sweep file, write: "
            'command: [condlab, trial, "${args_json}"]'
        ) from None
    params, vocabulary = read_settings(given)
    repeats = sweepfile.count("repeats", params.get("repeats", 1), MAX_REPEATS)
    settings = {
        name: value for name, value in params.items() if name not in EXTRA or name == "variant"
    }
    job = Job(params, Configs(options.data_dir, vocabulary)(settings, repeats))
    return job, sweepfile.own_metrics(params.get("metrics"), Path())


def adopt(study: Study, path: str, definition: Any) -> tuple[SweepFile, str]:
    """Gives the hosted sweep ENTITY/PROJECT/SWEEP its manifest in the study."""
    name = path.rpartition("/")[2]
    sweep = sweepfile.parse(definition, name, Path(), {}, run_code=False)
    manifest = manifest_of(sweep, f"wandb-{name}", f"wandb agent {path}", [])
    study.store_manifest(manifest)
    return sweep, manifest.sweep_id


def _hosted_sweep(study: Study, tracker: Tracker) -> tuple[SweepFile, str] | tuple[None, None]:
    if "WANDB_SWEEP_ID" not in os.environ or tracker.mode != "online":
        return None, None
    import wandb

    path = "/".join(
        os.environ.get(f"WANDB_{part}", "") for part in ("ENTITY", "PROJECT", "SWEEP_ID")
    )
    definition = tracker.attempt(lambda: wandb.Api(timeout=int(patience())).sweep(path).config)
    return adopt(study, path, definition) if definition else (None, None)


class _Live:
    """The trial's W&B run, which gets each epoch as it ends for as long as W&B answers."""

    def __init__(self, tracker: Tracker, job: Job, varied: list[str]) -> None:
        self.tracker, self.job, self.varied, self.logged = tracker, job, varied, 0
        self.locked = job.params if "WANDB_SWEEP_ID" in os.environ else {}
        # Several seeds are logged as their mean, once they have all ended.
        self.on_epoch: OnEpoch = None if job.configs[1:] else lambda history: self.curves([history])
        self.run: wandb.Run | None = tracker.attempt(
            lambda: tracker.open(job.configs[0], varied, self.locked)
        )

    def curves(self, histories: list[History], more: Mapping[str, float] = {}) -> None:
        if run := self.run:
            from .logged_content import log_curves

            logged = self.tracker.attempt(lambda: log_curves(run, histories, self.logged, more))
            self.run, self.logged = (None, 0) if logged is None else (run, logged)

    def value(self, row: dict[str, float]) -> None:
        if run := self.run:
            self.tracker.attempt(lambda: run.log(row))

    def finish(self, entries: list[Entry]) -> None:
        self.curves([entry.training.history for entry in entries])
        if run := self.run:
            from .logged_content import log_results

            if self.tracker.attempt(lambda: log_results(run, entries)):
                return
        self.tracker.attempt(lambda: self._afresh(entries))

    def _afresh(self, entries: list[Entry]) -> bool:
        import wandb

        # The run that failed may still hold the agent's id, and in a sweep `init` takes no other.
        wandb.setup().settings.run_id = uuid.uuid4().hex[:8]
        return self.tracker.log_whole(entries, self.varied, self.locked)


def trial(text: str, options: Options) -> list[Entry]:
    job, metrics = _job(text, options)
    check_code(job.configs)
    check_metrics(metrics, job.configs[0], options.data_dir)
    study = Study.at(options.out, job.configs[0].data.name)
    default = "online" if "WANDB_SWEEP_ID" in os.environ else "offline"
    with Tracker(study, options.wandb, {}, default) as tracker:
        sweep, sweep_id = _hosted_sweep(study, tracker)
        varied = list(sweep.varied if sweep else job.params)
        live = _Live(tracker, job, varied)
        with Executor(study, options, sweep.lengths if sweep else (), metrics) as executor:
            executor.start(job.configs)
            if sweep and sweep.hyperband and not all(map(executor.finished, job.configs)):
                _log_every_epoch(executor, job, sweep, live)
            executor.each(lambda config: executor.finish(config, live.on_epoch), job.configs)
        entries = entries_of(study, job)
        live.finish(entries)
    if sweep and sweep_id:
        record_trial(study, sweep, sweep_id, entries)
    return entries


def record_trial(study: Study, sweep: SweepFile, sweep_id: str, entries: list[Entry]) -> None:
    named = entries[0].variants_in(manifest_of(sweep, sweep_id, "", []))
    own = entries[0].settings | ({"variant": named[0]} if named else {})
    params = {name: own.get(name) for name in sweep.varied}
    job = Job(params, [entry.config for entry in entries])
    folder = study.sweep(sweep_id) / "trials"
    old = Trial.read(folder / f"{job.key}.json")
    new = job.trial(old.number if old else len(list(folder.glob("*.json"))))
    study.store_trial(sweep_id, conclude(new, entries, sweep.objectives))


def _log_every_epoch(executor: Executor, job: Job, sweep: SweepFile, live: _Live) -> None:
    """The server's Hyperband counts logged values, so it gets the objective at each epoch."""
    study, name = executor.study, sweep.objectives[0].name
    shared = sweep.varied.keys() & {"epochs", *job.configs[0].sampling}
    kept = {training: training.kept() for training in map(study.training, job.configs)}

    def log(epoch: int, value: float) -> bool:
        if job.configs[0].is_function:
            live.value({"epoch": epoch, name: value})
            return False
        logs = (study.run(config.run_id).training() for config in job.configs)
        live.curves([log.history[:epoch] for log in logs], {name: value})
        for training in (one for one in kept if not shared and epoch - 1 not in kept[one]):
            training.snapshot(epoch - 1).unlink(missing_ok=True)
        return False  # the server stops a trial by itself

    executor.stopped_early(job.configs, name, None, log, live.on_epoch)
