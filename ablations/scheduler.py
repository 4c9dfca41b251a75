"""Works through the trials of one sweep: takes the next, trains it, and records how it ended."""

import math
import statistics
from collections.abc import Iterator

from ..analysis.tables import Entry, most_fail
from ..core.records import Objective, Status, Trial
from ..core.study import Study
from . import search
from .board import Board
from .plan import Job, Plan, describe
from .progress import Progress
from .runner import Runner
from .tasks import value_at
from .tracking import Tracker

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


class Scheduler:
    def __init__(
        self, plan: Plan, jobs: list[Job] | None, runner: Runner, tracker: Tracker
    ) -> None:
        """`jobs` is None for a Bayesian search, which proposes them as it goes."""
        self.plan, self.sweep, self.runner, self.tracker = plan, plan.sweep, runner, tracker
        self.listed = None if jobs is None else {job.key: job for job in jobs}
        self._unseen: Iterator[tuple[int, Job]] = enumerate(jobs or [])
        self._reached = False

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
        job = self.job_of(trial)
        if trial.status == "pruned":
            return trial
        if all(map(self.runner.finished, job.configs)):
            entries = entries_of(self.runner.study, job)
            self.tracker.log_each(entries, self.sweep.varied)
            return conclude(trial, entries, self.sweep.objectives)
        return trial.model_copy(update={"status": "unfinished", "values": None})

    def run(self, board: Board) -> None:
        with board.turn():
            own = [trial for trial in board.trials.values() if self.owns(trial)]
            lost = {trial.key for trial in board.lost}
        for trial in own:
            self._note_target(trial)
        jobs = list(self.listed.values()) if self.listed else []
        total = sum(len(job.configs) for job in jobs) or (self.plan.cap or 0) * self.sweep.repeats
        done = sum(len(trial.run_ids) for trial in own if trial.key not in lost)
        fresh = [job for job in jobs if job.key not in board.trials or job.key in lost]
        self._stored = {job.key for job in fresh if all(map(self.runner.finished, job.configs))}
        progress = Progress(
            total, done + sum(len(j.configs) for j in fresh if j.key in self._stored)
        )
        self.runner.each(lambda _: self._work(board, progress), range(self.runner.workers))
        if board.shared_with_others:  # the database does not know whose measurements are stale
            done_here = [
                c
                for t in own
                for c in self.job_of(t).configs
                if self.runner.study.run(c.run_id).weights.exists()
            ]
            self.runner.each(self.runner.perform, done_here)

    def _work(self, board: Board, progress: Progress) -> None:
        while not self.runner.pool.closed.is_set():
            with board.turn():
                if trial := self._next(board):
                    board.start(trial)
                elif not board.running_elsewhere:
                    return
            if trial:
                self._train(board, trial, progress)
            else:  # stay, to take over should that worker die
                self.runner.pool.closed.wait(POLL_SECONDS)

    def _next(self, board: Board) -> Trial | None:
        while board.lost:
            if self.owns(trial := board.lost.pop(0)):
                return trial.model_copy(update={"status": "unfinished", "values": None})
        if board.shared_with_others:
            for trial in board.trials.values():
                self._note_target(trial)
        if self._reached:
            return None
        if self.listed is not None:
            return next(
                (job.trial(n) for n, job in self._unseen if job.key not in board.trials), None
            )
        room = len(board.trials) < (self.plan.cap or 0)
        job = search.propose(self.plan, board.trials) if room else None
        return job.trial(len(board.trials)) if job else None

    def _note_target(self, trial: Trial) -> None:
        objective = self.sweep.objectives[0]
        if objective.target is not None and trial.values and not trial.confirms:
            self._reached |= objective.cost(trial.values[0]) <= objective.cost(objective.target)

    def _train(self, board: Board, trial: Trial, progress: Progress) -> None:
        job, study = self.job_of(trial), self.runner.study
        if pruned := self._stopped_early(board, trial, job):
            for config in job.configs:
                with (run := study.run(config.run_id)).lock():
                    if run.outcome().status == "unfinished":
                        run.end("pruned", f"stopped by Hyperband at epoch {max(trial.bands)}")
        else:
            for config in job.configs:
                self.runner.perform(config)
        entries = entries_of(study, job)
        ended = conclude(trial, entries, self.sweep.objectives)
        trial.status, trial.values = ("pruned", None) if pruned else (ended.status, ended.values)
        trial.fails = ended.fails
        board.update(trial)
        self._note_target(trial)
        self.tracker.log_each(entries, self.sweep.varied)
        if job.key not in self._stored:
            own = entries[0].settings
            applies = {name: own[name] for name in (*trial.params, "seed") if name in own}
            notes = dict.fromkeys(n for e in entries for n in (*e.findings, e.outcome.reason) if n)
            text = f"{describe(applies)}: {trial.status}"
            progress.step("; ".join([text, *notes]), runs=len(entries))

    def _stopped_early(self, board: Board, trial: Trial, job: Job) -> bool:
        rule, objective = self.sweep.hyperband, self.sweep.objectives[0]
        if not rule or trial.confirms:
            return False
        runs = {self.runner.study.run(config.run_id): config for config in job.configs}
        trial.bands = {}
        for band in (band for band in rule.bands if band < job.configs[0].settings["epochs"]):
            if (value := value_at(band, objective.name, runs, self.runner.perform)) is None:
                continue
            trial.bands = trial.bands | {band: value}
            board.update(trial)
            with board.turn():
                everyone = [
                    objective.cost(t.bands[band]) for t in board.trials.values() if band in t.bands
                ]
            if rule.stops([objective.cost(v) for v in trial.bands.values()], everyone):
                return not all(map(self.runner.finished, job.configs))
        return False
