"""What a sweep may optimise."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from ...analysis.measure.distances import MIN_CLASS, MIN_VALIDATION
from ...analysis.measure.metrics import METRICS, metric_of
from ...core.data.dataset import Data
from ...core.errors import InputError, suggest
from ...core.models.family import Family
from ...core.store.sweep_records import Objective
from ...core.values import number, word
from .yaml_file import section

GOALS = {
    "maximize": "maximize",
    "maximise": "maximize",
    "minimize": "minimize",
    "minimise": "minimize",
}
REWARD_COLLAPSE = (
    "label_accuracy",
    "swap_accuracy",
    "source_accuracy",
    "probe_z",
    "probe_z_balanced",
    "probe_z_linear",
    "leak_nats",
    "precision",
    "density",
)
ZERO_IN_COLLAPSE = ("kl", "active_units", "active_units_within_class", "latent_use", "variety")
ON_LIKELIHOOD = ("recon", "nll", "latent_use")


def from_metric(given: Any, own: Collection[str]) -> Objective:
    """From the `metric` section of a sweep file."""
    spec = section(given, "metric", ("name", "goal", "target", "impute", "impute_while_running"))
    objective = _objective(spec.get("name"), spec.get("goal"), own)
    if "goal" not in spec and objective.goal == "maximize":
        raise InputError(
            f"metric: with no goal W&B would minimise {objective.name}. Add goal: maximize."
        )
    target = number(spec.get("target"))
    if not isinstance(target, int | float | None):
        raise InputError("metric: target should be a number")
    return objective.model_copy(update={"target": target})


def logged_by_script(given: Any) -> str | None:
    """The name of a `metric` that is none of condlab's validation measurements, such as a loss."""
    names = [v for k, v in given.items() if word(k) == "name"] if isinstance(given, dict) else []
    name = str(word(names[0])) if names else "val_quality"
    return None if name.startswith("val_") and metric_of(name) else str(names[0])


def from_list(given: Any, own: Collection[str]) -> list[Objective]:
    """From the parameter `objectives`: names, each with an optional `:goal`."""
    names = given.strip("[]").split(",") if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not names:
        raise InputError("objectives: give a list such as [val_recon, val_swap_accuracy]")
    return [_objective(*str(name).partition(":")[::2], own) for name in names]


def _objective(given: Any, goal: Any, own: Collection[str]) -> Objective:
    """`own` has the names of the user's metrics."""
    measurement, dot, attribute = str(given).strip().partition(".")
    theirs = {word(start + one): start + one for one in own for start in ("", "val_")}
    name = theirs.get(word(measurement), word(measurement)) + dot + attribute
    metric = metric_of(name)
    known = bool(metric) or word(measurement) in theirs
    if "loss" in name and not known:
        raise InputError(
            f"objective '{given}': a loss changes its meaning with the KL weight and the model, "
            "so it cannot rank runs. Use val_quality."
        )
    if not known:
        names = [f"val_{one}" for one in (*own, *METRICS)]
        raise InputError(f"objective '{given}' is not a measurement. {suggest(name, names)}")
    if not name.startswith("val_"):
        raise InputError(
            f"objective '{given}' is measured on the test split, which must not choose settings. "
            f"Use val_{name}."
        )
    goal = GOALS.get(str(word(goal))) if goal else metric and metric.better
    if not goal:
        raise InputError(f"objective '{given}' needs a goal: maximize or minimize")
    return Objective(name=name, goal=goal)


def _rewards_collapse(objective: Objective) -> bool:
    name = objective.name.removeprefix("val_").partition(".")[0]
    return name in REWARD_COLLAPSE or (name in ZERO_IN_COLLAPSE and objective.goal == "minimize")


def check_measurable(objective: Objective, data: Data, val_fraction: float, full: bool) -> None:
    """Refuses an objective that every run would lack."""
    metric, attribute = metric_of(objective.name), objective.name.partition(".")[2]
    scope = metric.scope if metric else "class"
    if metric and metric.slow and not full:
        raise InputError(f"objective '{objective.name}' is measured only with --full")
    names = [a.name for a in data.attributes] if len(data.attributes) > 1 else []
    if attribute and (attribute not in names or scope == "run"):
        raise InputError(
            f"objective '{objective.name}': it is not measured for '{attribute}' alone"
        )
    largest, held = (
        np.bincount(data.train.labels[data.train.distinct(rows), 0], minlength=1).max()
        for rows in (np.arange(len(data.train)), data.hold_out(val_fraction)[1])
    )
    if held < (MIN_VALIDATION if scope == "class" else 1):
        enough = math.ceil(20 * MIN_CLASS / largest) / 20
        raise InputError(
            f"objective '{objective.name}' needs {MIN_VALIDATION} validation images of a class, "
            f"and the largest has {held}. "
            + (f"Raise val_fraction to {enough:g}." if enough <= 0.5 else "Use more images.")
        )


def check(
    objectives: list[Objective], chosen: list[type[Family]], factors: Collection[str]
) -> None:
    for objective in objectives:
        metric = metric_of(objective.name)
        if not metric:
            continue
        for family in chosen:
            if metric.encoder and not family.has_encoder:
                raise InputError(
                    f"objective '{objective.name}' needs an encoder, and a {family.title} has none"
                )
        changed = {name for family in chosen for name in family.changes_units if name in factors}
        if metric.name in ON_LIKELIHOOD and changed:
            raise InputError(
                f"objective '{objective.name}' changes its units with {min(changed)}, so it "
                "cannot rank these runs. Use val_quality."
            )
    if all(map(_rewards_collapse, objectives)):
        raise InputError(
            f"objective '{objectives[0].name}' is best for a collapsed model that draws one image "
            "a class. Use val_quality, or pair the two in the parameter `objectives`."
        )
