"""`--settle`: adds seeds to a finished grid, in planned steps, where a verdict is open."""

import itertools
from collections.abc import Iterator

from ...analysis.answers.settling import wanted_seeds
from ...analysis.compare.entries import read_entries
from ...analysis.compare.grouping import experiments
from ...analysis.compare.inference import plan_looks
from ...analysis.measure.metrics import margin_of
from ...core.errors import InputError
from ..execute.executor import Executor
from ..execute.progress import say
from ..spec.plan import Plan
from ..spec.sweepfile import MAX_REPEATS, count
from ..tracking.tracker import Tracker
from .listed_runs import Listed, train_listed


def _own_seeds(plan: Plan) -> list[int]:
    return sorted({config.settings["seed"] for job in plan.jobs for config in job.configs})


def looks_for(plan: Plan, settle: int, *, shared: bool) -> list[int]:
    if plan.sweep.method != "grid" or plan.sweep.hyperband:
        raise InputError("--settle needs a grid with no early_terminate, as only that has verdicts")
    if not plan.sweep.takes_seeds:
        raise InputError("--settle needs a parameter named seed, to give the script other seeds")
    if shared:
        raise InputError(
            "--settle needs every result in one folder; leave out --shard and --storage"
        )
    own = len(_own_seeds(plan))
    if count("--settle", settle, MAX_REPEATS) < max(2, own):
        raise InputError(
            f"--settle is the most seeds that a setting gets, so give {max(2, own)} or more"
        )
    return plan_looks(own, settle)


def _next_runs(plan: Plan, executor: Executor, most: int) -> Iterator[Listed]:
    own, study = _own_seeds(plan), executor.study
    jobs = {job.configs[0].setting: job for job in plan.jobs}
    for experiment in experiments(study, read_entries(study), [plan.sweep_id]):
        wanted = wanted_seeds(experiment, margin_of(experiment.primary, {}), most)
        for cell in experiment.cells:
            job = jobs.get(cell.entries[0].setting)
            if job:
                more = {k: v for k, v in job.params.items() if k == "variant"}
                planned = itertools.islice(
                    itertools.chain(own, itertools.count(own[-1] + 1)), wanted.get(cell, 0)
                )
                # Seeds that were added before are tried again, or measured again, if need be.
                for seed in dict.fromkeys([*planned, *(e.settings["seed"] for e in cell.entries)]):
                    yield Listed(
                        job.configs[0].changed(seed=seed), cell.label, plan.sweep.varied, more
                    )


def add_seeds(plan: Plan, executor: Executor, tracker: Tracker, most: int) -> None:
    """Each step follows from the stored results alone, so the same command resumes."""
    tried: set[str] = set()
    while True:
        runs = [
            run
            for run in _next_runs(plan, executor, most)
            if run.config.run_id not in tried
            and run.config.run_id not in executor.errors
            and not executor.finished(run.config)
        ]
        if not runs:
            return
        tried |= {run.config.run_id for run in runs}
        say(f"Adding seeds to {len({run.label for run in runs})} settings whose verdict is open.")
        train_listed(runs, executor, tracker)
