"""A sweep in Optuna's terms, and TPE's next proposal. Both follow from the trial records alone."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.exceptions import ExperimentalWarning
from optuna.trial import FrozenTrial, TrialState

from ...core.store.sweep_records import Trial
from ...core.values import show
from ..spec.plan import Job, Plan
from ..spec.space import Choice, Parameter
from ..spec.sweepfile import SweepFile

STARTUP = 10  # random trials before TPE has something to go on
ATTEMPTS = 10
BLIND = 1 / 8  # with more, searches of a known function ended further from its best point
STATES = {
    "complete": TrialState.COMPLETE,
    "diverged": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
    "unfinished": TrialState.RUNNING,
}


@contextmanager
def quiet_optuna() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(before)


def _distribution(parameter: Parameter) -> BaseDistribution:
    if isinstance(parameter, Choice):
        # As text: Optuna takes no lists, and confuses True with 1.
        return CategoricalDistribution(tuple(dict.fromkeys(map(show, parameter.values))))
    low, high = parameter.ends
    if parameter.q == 1 and parameter.steps:
        return IntDistribution(parameter.steps[0], parameter.steps[-1])
    ends = (low, high, parameter.settle(low), parameter.settle(high))
    return FloatDistribution(
        min(e for e in ends if e > 0 or not parameter.log), max(ends), log=parameter.log
    )


class Translation:
    def __init__(self, sweep: SweepFile) -> None:
        self.sweep = sweep
        self.distributions = {name: _distribution(p) for name, p in sweep.varied.items()}
        self.directions = [objective.goal for objective in sweep.objectives]

    def values(self, trial: Trial) -> list[float] | None:
        """A trial with nothing to show, as a diverged one, ranks last."""
        if STATES[trial.status] != TrialState.COMPLETE:
            return None
        return trial.values or [objective.cost(math.inf) for objective in self.sweep.objectives]

    def frozen(self, trial: Trial, *, with_record: bool = True) -> FrozenTrial:
        params: dict[str, Any] = {}
        for name, distribution in self.distributions.items():
            value = trial.params[name]
            if isinstance(distribution, FloatDistribution | IntDistribution):
                params[name] = min(max(value, distribution.low), distribution.high)
            elif not trial.confirms or name != "seed":
                params[name] = show(value)
        return optuna.trial.create_trial(
            state=STATES[trial.status],
            values=self.values(trial),
            params=params,
            distributions={name: self.distributions[name] for name in params},
            intermediate_values=dict(trial.bands),
            user_attrs={"record": trial.model_dump(mode="json")} if with_record else {},
        )

    def params(self, proposed: dict[str, Any]) -> dict[str, Any]:
        return {
            name: next(v for v in p.values if show(v) == proposed[name])
            if isinstance(p, Choice)
            else p.settle(proposed[name])
            for name, p in self.sweep.varied.items()
        }


def may_propose(started: int, running: int) -> bool:
    """TPE learns only from trials that have ended, so few may be under way."""
    return started < STARTUP or running < BLIND * started


def _at_its_best(trial: Trial, sweep: SweepFile) -> Trial:
    """W&B's search goes by the best value that a trial has logged, and not by the last."""
    if not trial.bands or trial.status not in ("complete", "pruned"):
        return trial
    best = min([*trial.bands.values(), *(trial.values or ())], key=sweep.objectives[0].cost)
    return trial.model_copy(update={"status": "complete", "values": [best]})


def propose(plan: Plan, trials: dict[str, Trial]) -> Job | None:
    """A point that no trial has had, or None when there is none left."""
    if len(trials) >= STARTUP:
        translation = Translation(plan.sweep)
        past = [
            translation.frozen(_at_its_best(t, plan.sweep), with_record=False)
            for t in sorted(trials.values(), key=lambda t: t.number)
        ]
        # Seeded by its position, so a resumed search goes on as it would have.
        sampler = optuna.samplers.TPESampler(seed=len(trials), n_startup_trials=1)
        study = optuna.create_study(directions=translation.directions, sampler=sampler)
        study.add_trials(past)
        for _ in range(ATTEMPTS):
            job = plan.try_job(translation.params(study.ask(translation.distributions).params))
            if job and job.key not in trials:
                return job
    return next((job for job in plan.draws() if job.key not in trials), None)
