"""Which points of a hosted sweep have no result, and why."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from ...analysis.compare.entries import Entry
from ...core.errors import InputError
from ...core.models.family import default_model
from ...core.settings import DATA_SETTINGS, EXTRA
from ...core.store.config import Config
from ...core.store.sweep_records import Trial
from ...core.user_code.code import label_of
from ...core.user_code.scripts import settings_of
from ...core.values import plain_number
from ..spec import space, variants
from ..spec.plan import describe
from ..spec.sweepfile import canonical
from .agent import flattened
from .hosted_sweep import HostedSweep

RUNNING, QUEUED, ABSENT = "still running", "waiting to go on", "not started"
STOPPED = "stopped on W&B"
CAUSES = {"running": RUNNING, "pending": RUNNING, "preempting": QUEUED, "preempted": QUEUED}
CAUSES |= {"finished": "ended with no result"}


class Remote(BaseModel):
    """What is known of one W&B run."""

    state: str
    params: dict[str, Any]
    run_ids: list[str] = []


def _label(hosted: HostedSweep, params: Mapping[str, Any]) -> str:
    vocabulary, own = hosted.sweep.vocabulary, {}
    script = hosted.sweep.script
    for key, value in settings_of(script, params).items() if script else flattened(params):
        with suppress(InputError):  # W&B's config has more than the sweep's parameters
            name = vocabulary.name(key, EXTRA)
            if name in hosted.sweep.varied:
                own[name] = plain_number(canonical(name, space.tidy(value), vocabulary))
    return (
        describe({name: own[name] for name in hosted.sweep.varied if name in own})
        or "the only point"
    )


def _grid(hosted: HostedSweep) -> Iterator[dict[str, Any]]:
    varied = hosted.sweep.varied
    points = itertools.product(*(space.points(name, p) for name, p in varied.items()))
    return (dict(zip(varied, point, strict=True)) for point in points)


def _trained_here(hosted: HostedSweep) -> Iterator[Trial]:
    """The trials of the same sweep, where it has been run in the study itself."""
    for manifest in hosted.study.manifests():
        same = manifest.definition.get("parameters") == hosted.manifest.definition["parameters"]
        yield from hosted.study.trials(manifest.sweep_id) if same and manifest.planned else ()


def missing_points(
    hosted: HostedSweep, remotes: Mapping[str, Remote], expected: int | None
) -> dict[str, list[str]]:
    """By cause. A point that has been trained in the study meanwhile is recorded as its trial."""
    causes: dict[str, str | None] = {}
    for remote in remotes.values():
        runs, label = [hosted.study.run(i) for i in remote.run_ids], _label(hosted, remote.params)
        statuses = {run.outcome().status for run in runs}
        if statuses and statuses <= {"complete", "diverged", "pruned"}:
            # Only early_terminate is meant to leave a point unfinished.
            causes[label] = STOPPED if "pruned" in statuses and not hosted.sweep.hyperband else None
        else:
            causes.setdefault(label, CAUSES.get(remote.state, remote.state))
    if hosted.sweep.method != "grid":
        causes |= {f"trial {n + 1}": ABSENT for n in range(len(remotes), expected or 0)}
    elif not hosted.sweep.run_cap or len(remotes) < hosted.sweep.run_cap:
        causes = {_label(hosted, point): ABSENT for point in _grid(hosted)} | causes
    for trial in _trained_here(hosted):
        label = _label(hosted, trial.params)
        if trial.status in ("complete", "diverged", "pruned") and causes.get(label):
            hosted.record([Entry.read(hosted.study.run(run_id)) for run_id in trial.run_ids])
            causes[label] = None
    found = defaultdict(list)
    for label, cause in causes.items():
        if cause:
            found[cause].append(label)
    return dict(found)


def missing_runs(hosted: HostedSweep, fetched: list[Config]) -> Iterator[Config]:
    """For a grid's missing points, where a fetched run has the same model, code and data."""
    sweep, labels = hosted.sweep, set(itertools.chain(*hosted.manifest.missing.values()))
    if sweep.method != "grid" or sweep.varied.keys() & {*DATA_SETTINGS}:
        return
    alike = {str(config.settings["model"]): config for config in fetched}
    for point in _grid(hosted):
        given = variants.applied(sweep.fixed | point)
        like = alike.get(label_of(str(given.pop("model", default_model()))))
        if like and _label(hosted, point) in labels:
            changes = {k: v for k, v in given.items() if k not in (*DATA_SETTINGS, *like.code)}
            with suppress(InputError):
                first = changes.pop("seed", 0)
                for seed in range(first, first + sweep.repeats):
                    yield like.changed(**changes, seed=seed)
