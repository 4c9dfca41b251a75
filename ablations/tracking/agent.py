"""`condlab trial`: one trial, as `wandb agent` asks for it."""

import json
import os
import signal
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...analysis.compare.entries import Entry
from ...core.checksums import remove_checked
from ...core.errors import InputError
from ...core.settings import EXTRA
from ...core.store.run_records import History, TrainingLog
from ...core.store.study import Study
from ...core.user_code.code import Code
from ...core.values import word
from ..execute.devices import core_seconds
from ..execute.executor import Executor
from ..execute.messages import OnEpoch
from ..execute.options import Options
from ..execute.progress import say
from ..schedule.scheduler import entries_of
from ..spec import sweepfile
from ..spec.configs import Configs, check_metrics, read_settings
from ..spec.plan import Job
from ..spec.space import tidy
from ..spec.sweepfile import MAX_REPEATS, SweepFile
from .hosted_sweep import is_stopped, of_this_agent
from .interruptions import Interruptions
from .requeue import PROGRESS, requeue, requeue_from_outside
from .tracker import Tracker

if TYPE_CHECKING:
    import wandb

SOONEST_STOP = 120  # seconds: the hosted Hyperband looks at the trials only every few minutes


def flattened(given: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in given.items():
        if word(key.rpartition(".")[2]) == "variant":
            yield "variant", value
        elif isinstance(value, Mapping):
            yield from flattened(value)
        else:
            yield key.rpartition(".")[2], tidy(value)


def _job(text: str, options: Options) -> tuple[Job, list[Code]]:
    try:
        given = dict(flattened(json.loads(text)))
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
    job = Job(params, Configs(options.data_dir, vocabulary, out=options.out)(settings, repeats))
    return job, sweepfile.own_metrics(params.get("metrics"), Path())


class _Live:
    """The trial's W&B run, which gets each epoch as it ends for as long as W&B answers."""

    def __init__(self, tracker: Tracker, job: Job, varied: list[str]) -> None:
        self.tracker, self.varied, self.histories = tracker, varied, [History()]
        self.training = tracker.previews_of(job.configs[0])
        self.locked = job.params if "WANDB_SWEEP_ID" in os.environ else {}
        # Several seeds are logged as their mean, once they have all ended.
        self.on_epoch: OnEpoch = None if job.configs[1:] else lambda history: self.curves([history])
        self.run = tracker.attempt(lambda: tracker.open(job.configs[0], varied, self.locked))
        self.mode = tracker.mode
        # A trial that goes on must not log an epoch twice, as W&B's Hyperband counts the values.
        resumed: Any = self.run.summary if self.run and self.run.resumed else {}
        self.logged, self.watched = (int(resumed.get(key, 0)) for key in PROGRESS)

    def _attempt(self, call: Callable[["wandb.Run"], Any]) -> Any:
        run = self.run
        return (
            self.tracker.attempt(lambda: call(run))
            if run and self.tracker.mode == self.mode
            else None
        )

    def curves(self, histories: list[History]) -> None:
        from .logged_content import log_curves

        self.histories = histories
        self.logged = (
            self._attempt(lambda run: log_curves(run, histories, self.logged, self.training))
            or self.logged
        )

    def objective(self, epoch: int, value: float) -> None:
        from .logged_content import log_objective

        if epoch > self.watched:
            self.watched = epoch
            self._attempt(lambda run: log_objective(run, epoch, self.tracker.objective, value))

    def requeue(self, *, client_works: bool) -> None:
        progress = self.logged, self.watched
        if client_works and self._attempt(lambda run: requeue(run, progress)):
            return
        if self.locked and self.mode == "online" and not requeue_from_outside(progress):
            say("W&B could not be told, so it will not hand this trial out again.")

    def finish(self, entries: list[Entry]) -> None:
        tracker = self.tracker
        if (
            self.run
            and tracker.mode == self.mode
            and tracker.finish(self.run, entries, self.logged)
        ):
            return
        if tracker.mode != "disabled":
            import wandb

            # The failed run may still hold the agent's id, and in a sweep `init` takes no other.
            tracker.attempt(lambda: setattr(wandb.setup().settings, "run_id", uuid.uuid4().hex[:8]))
            tracker.log_whole(entries, self.varied, self.locked)


def trial(text: str, options: Options) -> list[Entry]:
    with Interruptions() as interruptions:
        job, metrics = _job(text, options)
        check_metrics(metrics, job.configs[0], options.data_dir)
        study, under_agent = (
            Study.at(options.out, job.configs[0].data.name),
            "WANDB_SWEEP_ID" in os.environ,
        )
        with (
            Tracker(study, options.wandb, {}, "online" if under_agent else "offline") as tracker,
            Executor(study, options, metrics=metrics) as executor,
        ):
            executor.start(job.configs)
            executor.warm_up(job.configs[0])
            hosted = of_this_agent(study) if under_agent and tracker.mode == "online" else None
            if hosted:
                tracker.objective, tracker.tags = (
                    hosted.sweep.hosted_objective.name,
                    [hosted.sweep.name],
                )
                executor.lengths = tuple(hosted.sweep.lengths)
            tracker.on_stop = interruptions.stop
            live = _Live(tracker, job, list(hosted.sweep.varied if hosted else job.params))
            try:
                with interruptions.allowed():
                    sweep = hosted.sweep if hosted else None
                    executor.each(lambda job: _train(executor, job, sweep, live), [job])
            except KeyboardInterrupt:
                executor.pool.close()
                asks = live.mode == "online" and under_agent and not interruptions.stopped
                stopped = is_stopped() if asks else interruptions.stopped
                # The agent passes on a stop of Hyperband's as SIGTERM, with no other sign.
                by_hyperband = hosted and hosted.sweep.hyperband and stopped is not None
                if not (stopped or (by_hyperband and interruptions.received == signal.SIGTERM)):
                    live.requeue(client_works=stopped is not None)
                    if stopped is None:
                        _leave_without_wandb()
                    raise
                _end_as_stopped(study, job, live)
            entries = entries_of(study, job)
            if hosted:
                hosted.record(entries)
            live.finish(entries)
    return entries


def _leave_without_wandb() -> None:
    """As Python ends, W&B's client would look for its helper process and print tracebacks."""
    say("condlab: interrupted. The same command goes on from here.")
    os._exit(130)


def _end_as_stopped(study: Study, job: Job, live: _Live) -> None:
    history = live.histories[0]
    for config in job.configs:
        run = study.run(config.run_id)
        with run.lock():
            if run.outcome().status == "unfinished":
                run.store(config)
                if config is job.configs[0] and len(run.training().history) < len(history):
                    run.store(TrainingLog(history=history))
                run.end("pruned", f"stopped by W&B after epoch {live.watched or len(history)}")


def _train(executor: Executor, job: Job, sweep: SweepFile | None, live: _Live) -> None:
    if sweep and sweep.hyperband and not all(map(executor.finished, job.configs)):
        if _can_be_stopped(job):
            _log_every_epoch(executor, job, sweep, live)
        else:
            say("note: this trial ends before W&B could stop it, so it is measured only once.")
    executor.each(lambda config: executor.finish(config, live.on_epoch), job.configs)


def _can_be_stopped(job: Job) -> bool:
    """How long a user's own code takes is not known."""
    soonest = float(os.environ.get("CONDLAB_SOONEST_STOP", SOONEST_STOP))
    return (
        any(config.code for config in job.configs) or sum(map(core_seconds, job.configs)) > soonest
    )


def _log_every_epoch(executor: Executor, job: Job, sweep: SweepFile, live: _Live) -> None:
    """The server's Hyperband counts logged values, so it gets the objective at each epoch."""
    study, first = executor.study, job.configs[0]
    kept = {
        training: {*training.kept(), *sweep.lengths}
        for training in map(study.training, job.configs)
    }
    shared = sweep.varied.keys() & {"epochs", *first.sampling}

    def log(epoch: int, value: float) -> bool:
        if first.allows("resumable"):  # any other has sent its curves as it went
            live.curves([study.run(c.run_id).training().history[:epoch] for c in job.configs])
        live.objective(epoch, value)
        for training in (one for one in kept if not shared and epoch - 1 not in kept[one]):
            remove_checked(training.snapshot(epoch - 1))
        return False  # the server stops a trial by itself

    executor.stopped_early(job.configs, sweep.hosted_objective.name, None, log, live.on_epoch)
