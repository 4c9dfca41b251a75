"""Which points of a hosted sweep have no result, and why."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from ...analysis.compare.results import Entry
from ...core.errors import InputError
from ...core.models.family import default_model
from ...core.settings import DATA_SETTINGS, EXTRA
from ...core.store.records import Config
from ...core.user_code.code import is_reference, label_of
from ...core.values import plain_number
from ..spec import space, variants
from ..spec.plan import describe
from ..spec.sweepfile import canonical
from .hosted_sweep import HostedSweep

RUNNING, QUEUED, ABSENT = "still running", "waiting to go on", "not started"
CAUSES = {"running": RUNNING, "pending": RUNNING, "preempting": QUEUED, "preempted": QUEUED}
CAUSES |= {"finished": "ended with no result"}


class Remote(BaseModel):
    """What is known of one W&B run."""

    state: str
    params: dict[str, Any]
    run_ids: list[str] = []


def _label(hosted: HostedSweep, params: Mapping[str, Any]) -> str:
    vocabulary, own = hosted.sweep.vocabulary, {}
    for key, value in params.items():
        with suppress(InputError):  # W&B's config has more than the sweep's parameters
            if (name := vocabulary.name(key, EXTRA)) in hosted.sweep.varied:
                own[name] = plain_number(canonical(name, space.tidy(value), vocabulary))
    return (
        describe({name: own[name] for name in hosted.sweep.varied if name in own})
        or "the only point"
    )


def _grid(hosted: HostedSweep) -> Iterator[dict[str, Any]]:
    varied = hosted.sweep.varied
    points = itertools.product(*(space.points(name, p) for name, p in varied.items()))
    return (dict(zip(varied, point, strict=True)) for point in points)


def _trained_here(
    hosted: HostedSweep, point: Mapping[str, Any], like: Mapping[str, Config]
) -> list[Entry]:
    """Its runs, if the study has them all from elsewhere. `like` has a run of each model."""
    given = variants.applied(hosted.sweep.fixed | dict(point))
    model = given.pop("model", default_model())
    config = like.get(label_of(model) if is_reference(model) else model)
    if (
        not config
        or point.keys() & {*DATA_SETTINGS}
        or is_reference(given.get("conditioning"))
        or config.source
    ):
        return []
    own = {
        k: v
        for k, v in (config.usual | given).items()
        if k in config.usual | config.settings and k not in DATA_SETTINGS
    }
    seeds = range(own["seed"], own["seed"] + hosted.sweep.repeats)
    runs = [hosted.study.run(config.changed(**own | {"seed": seed}).run_id) for seed in seeds]
    entries = [Entry.read(run) for run in runs if run.outcome().status in ("complete", "diverged")]
    return entries if len(entries) == len(runs) else []


def missing_points(
    hosted: HostedSweep, remotes: Mapping[str, Remote], expected: int | None
) -> dict[str, list[str]]:
    """By cause. A point that has been trained in the study meanwhile is recorded as its trial."""
    causes: dict[str, str | None] = {}
    like: dict[str, Config] = {}
    for remote in remotes.values():
        runs, label = [hosted.study.run(i) for i in remote.run_ids], _label(hosted, remote.params)
        like |= {config.settings["model"]: config for config in (run.config() for run in runs[:1])}
        statuses = {run.outcome().status for run in runs}
        if statuses and statuses <= {"complete", "diverged", "pruned"}:
            causes[label] = None
        else:
            causes.setdefault(label, CAUSES.get(remote.state, remote.state))
    if hosted.sweep.method != "grid":
        causes |= {f"trial {n + 1}": ABSENT for n in range(len(remotes), expected or 0)}
    elif not hosted.sweep.run_cap or len(remotes) < hosted.sweep.run_cap:
        for point in _grid(hosted):
            label = _label(hosted, point)
            if causes.setdefault(label, ABSENT) and (entries := _trained_here(hosted, point, like)):
                hosted.record(entries)
                causes[label] = None
    found = defaultdict(list)
    for label, cause in causes.items():
        if cause:
            found[cause].append(label)
    return dict(found)
