"""Works through the trials of one sweep: takes the next, trains it, and records how it ended."""

import itertools
import math
import statistics
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ...analysis.compare.across_runs import most_fail
from ...analysis.compare.entries import Entry
from ...analysis.measure.freshness import with_current_bands
from ...analysis.measure.metrics import VERSION
from ...core.store.run_records import Status
from ...core.store.study import Study
from ...core.store.sweep_records import Objective, Trial
from ..execute.executor import Executor
from ..execute.progress import Progress
from ..spec.plan import Job, Plan, describe
from ..tracking.tracker import Tracker
from . import search
from .local_queue import TrialQueue

POLL_SECONDS = 1.0


def conclude(trial: Trial, entries: list[Entry], objectives: list[Objective]) -> Trial:
    """The trial with the status of its worst run, and each objective's mean over the runs."""
    order: list[Status] = ["failed", "diverged", "pruned", "unfinished", "complete"]
    status = min((entry.outcome.status for entry in entries), key=order.index)
    means = [statistics.fmean(e.metrics.get(o.name, math.nan) for e in entries) for o in objectives]
    values = means if all(map(math.isfinite, means)) else None
    return trial.model_copy(
        update={"status": status, "values": values, "fails": most_fail(entries)}
    )


def entries_of(study: Study, job: Job) -> list[Entry]:
    return [Entry.read(study.run(config.run_id), config) for config in job.configs]


def _variant_in(params: dict[str, Any]) -> dict[str, Any]:
    return {"variant": params["variant"]} if "variant" in params else {}


def _trainings_first(jobs: list[Job]) -> Iterator[tuple[int, Job]]:
    """With their numbers. A job that shares an earlier one's training would only wait for it."""
    turns: dict[str, Iterator[int]] = defaultdict(itertools.count)
    return iter(
        sorted(enumerate(jobs), key=lambda pair: next(turns[pair[1].configs[0].training_id]))
    )


class Scheduler:
    def __init__(
        self, plan: Plan, jobs: list[Job] | None, executor: Executor, tracker: Tracker
    ) -> None:
        """`jobs` is None for a Bayesian search, which proposes them as it goes."""
        self.plan, self.sweep, self.executor, self.tracker = plan, plan.sweep, executor, tracker
        self.listed = None if jobs is None else {job.key: job for job in jobs}
        self._unseen = _trainings_first(jobs or [])
        self._reached, self._running, self._ended = False, 0, threading.Condition()

    def job_of(self, trial: Trial) -> Job:
        return (
            self.listed[trial.key] if self.listed else self.plan.job(trial.params, trial.confirms)
        )

    def owns(self, trial: Trial) -> bool:
        if self.listed is None:  # a trial whose code or data has changed since is no longer ours
            return not trial.confirms and self.job_of(trial).key == trial.key
        return trial.key in self.listed

    def review(self, trial: Trial) -> Trial:
        """A stored trial, as its run folders say that it stands."""
        job, trial = self.job_of(trial), with_current_bands(trial, self.sweep.objectives[0].name)
        if trial.status == "pruned":
            return trial
        if all(map(self.executor.finished, job.configs)):
            entries = entries_of(self.executor.study, job)
            self.tracker.log_each(entries, self.sweep.varied, _variant_in(trial.params))
            return conclude(trial, entries, self.sweep.objectives)
        return trial.model_copy(update={"status": "unfinished", "values": None})

    def run(self, queue: TrialQueue) -> None:
        with queue.locked():
            own = [trial for trial in queue.trials.values() if self.owns(trial)]
            lost = {trial.key for trial in queue.lost}
        for trial in own:
            self._note_target(trial)
        jobs = list(self.listed.values()) if self.listed else []
        total = sum(len(job.configs) for job in jobs) or (self.plan.cap or 0) * self.sweep.repeats
        done = sum(len(trial.run_ids) for trial in own if trial.key not in lost)
        fresh = [job for job in jobs if job.key not in queue.trials or job.key in lost]
        self._stored = {job.key for job in fresh if all(map(self.executor.finished, job.configs))}
        done += sum(len(job.configs) for job in fresh if job.key in self._stored)
        # A search's own points are not known yet, and its first draws stand for them.
        expected = fresh if self.listed else self.plan.jobs[len(own) - len(lost) :]
        self.executor.start(config for job in expected for config in job.configs)
        in_order = self.listed is None and self.executor.options.workers == 1
        with Progress(total, done) as progress:
            hands = range(1 if in_order else self.executor.width)
            self.executor.each(lambda _: self._work(queue, progress), hands)
        if queue.shared_with_others:  # the database does not know whose measurements are stale
            done_here = [
                c
                for t in own
                for c in self.job_of(t).configs
                if self.executor.study.run(c.run_id).weights.exists()
            ]
            self.executor.each(self.executor.finish, done_here)

    def _work(self, queue: TrialQueue, progress: Progress) -> None:
        while not self.executor.pool.closed.is_set():
            with self._ended:
                with queue.locked():
                    early = self._too_early(queue)
                    trial = None if early else self._next(queue)
                    if trial:
                        queue.start(trial)
                        self._running += 1
                    elif not (early or queue.running_elsewhere):
                        return
                if not trial:  # stay, for a result, or to take over should another machine die
                    self._ended.wait(POLL_SECONDS)
                    continue
            self._train(queue, trial, progress)
            with self._ended:
                self._running -= 1
                self._ended.notify_all()

    def _too_early(self, queue: TrialQueue) -> bool:
        searching = self.listed is None and not queue.lost
        return searching and not search.may_propose(len(queue.trials), self._running)

    def _next(self, queue: TrialQueue) -> Trial | None:
        while queue.lost:
            trial = queue.lost.pop(0)
            if self.owns(trial):
                return trial.model_copy(update={"status": "unfinished", "values": None})
        if queue.shared_with_others:
            for trial in queue.trials.values():
                self._note_target(trial)
        if self._reached:
            return None
        if self.listed is not None:
            return next(
                (job.trial(n) for n, job in self._unseen if job.key not in queue.trials), None
            )
        room = len(queue.trials) < (self.plan.cap or 0)
        job = search.propose(self.plan, queue.trials) if room else None
        return job.trial(len(queue.trials)) if job else None

    def _note_target(self, trial: Trial) -> None:
        objective = self.sweep.objectives[0]
        if objective.target is not None and trial.values and not trial.confirms:
            self._reached |= objective.cost(trial.values[0]) <= objective.cost(objective.target)

    def _train(self, queue: TrialQueue, trial: Trial, progress: Progress) -> None:
        job, study = self.job_of(trial), self.executor.study
        pruned = self._stopped_early(queue, trial, job)
        if pruned:
            for config in job.configs:
                run = study.run(config.run_id)
                with run.lock():
                    if run.outcome().status == "unfinished":
                        run.store(config)
                        run.end("pruned", f"stopped by Hyperband at epoch {max(trial.bands)}")
        else:
            self.executor.each(self.executor.finish, job.configs)
        entries = entries_of(study, job)
        ended = conclude(trial, entries, self.sweep.objectives)
        trial.status, trial.values = ("pruned", None) if pruned else (ended.status, ended.values)
        trial.fails = ended.fails
        queue.update(trial)
        self._note_target(trial)
        self.tracker.log_each(entries, self.sweep.varied, _variant_in(trial.params))
        if job.key not in self._stored:
            own = entries[0].settings | _variant_in(trial.params)
            applies = {name: own[name] for name in (*trial.params, "seed") if name in own}
            notes = dict.fromkeys(n for e in entries for n in (*e.findings, e.outcome.reason) if n)
            text = f"{describe(applies)}: {trial.status}"
            notes |= dict.fromkeys(self.executor.told_errors(job.configs))
            progress.step("; ".join([text, *notes]), count=len(entries))

    def _stopped_early(self, queue: TrialQueue, trial: Trial, job: Job) -> bool:
        rule, objective = self.sweep.hyperband, self.sweep.objectives[0]
        if not rule or trial.confirms:
            return False
        trial.bands, trial.bands_version = {}, VERSION

        def stops(band: int, value: float) -> bool:
            trial.bands = trial.bands | {band: value}
            queue.update(trial)
            with queue.locked():
                everyone = [
                    objective.cost(t.bands[band]) for t in queue.trials.values() if band in t.bands
                ]
            return rule.stops([objective.cost(v) for v in trial.bands.values()], everyone)

        stopped = self.executor.stopped_early(job.configs, objective.name, rule.bands, stops)
        return stopped and not all(map(self.executor.finished, job.configs))
