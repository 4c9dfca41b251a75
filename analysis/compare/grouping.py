"""Sorts a study's runs into experiments: one sweep, one dataset and one model each."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...core.models.family import default_model
from ...core.store.run_records import Outcome, TrainingLog
from ...core.store.study import Run, Study
from ...core.store.sweep_records import Manifest, Trial
from ...core.user_code.code import file_of, label_of
from ..measure.freshness import with_current_bands
from ..measure.metrics import margin_of
from .across_runs import most_fail
from .cells import Rivals
from .entries import Entry, read_entries, with_data
from .experiments import Experiment


@dataclass
class _Sweep:
    manifest: Manifest | None
    trials: list[Trial]
    ids: frozenset[str]  # that it plans or has tried
    entries: list[Entry]

    @cached_property
    def settings(self) -> set[str]:
        return {entry.setting for entry in self.entries}

    @property
    def is_grid(self) -> bool:
        return self.manifest is not None and self.manifest.method == "grid"

    def contains(self, other: "_Sweep") -> bool:
        """As a grid does after it was widened, or given other seeds or another objective."""
        ours, theirs = self.manifest, other.manifest
        if not (ours and theirs and self.is_grid and other.is_grid):
            return False
        alike = ours.objectives == theirs.objectives or ours.command == theirs.command
        named = (
            theirs.variants.items() <= ours.variants.items()
            if theirs.variants
            else not ours.variants
        )
        waiting = other.ids - {entry.run.id for entry in other.entries}
        return (
            alike
            and (named or ours.name == theirs.name)
            and other.settings <= self.settings
            and waiting <= self.ids
        )


def _sweeps(study: Study, entries: list[Entry]) -> list[_Sweep]:
    """A grid has every seed of its settings that has a result, whatever trained it."""
    by_id, found = {entry.run.id: entry for entry in entries}, []
    for manifest in study.manifests():
        trials = study.trials(manifest.sweep_id)
        ids = frozenset(study.run_ids(manifest, trials))
        sweep = _Sweep(manifest, trials, ids, [by_id[i] for i in sorted(ids) if i in by_id])
        if sweep.is_grid:
            # The claims' runs stay out, unless --settle may have asked for them too.
            skipped = ids if manifest.looks else ids | study.claim_runs()
            others = (
                e
                for e in entries
                if (e.ended or e.outcome.status == "failed") and e.run.id not in skipped
            )
            sweep.entries += [entry for entry in others if entry.setting in sweep.settings]
        found.append(sweep)
    return found


def _as_measured(
    trials: list[Trial], entries: list[Entry], manifest: Manifest | None
) -> list[Trial]:
    """A trial's stored values date from its end, but its runs may have been measured again."""
    by_id, rivals = {entry.run.id: entry for entry in entries}, Rivals(entries)
    is_current = any(entry.measured and not entry.has_old_quality for entry in entries)
    names = [objective.name for objective in manifest.objectives] if manifest else []
    found = []
    for trial in trials:
        own = [by_id[run_id] for run_id in trial.run_ids if run_id in by_id]
        update: dict[str, Any] = {}
        if trial.status == "complete" and len(own) == len(trial.run_ids) > 0:
            means = [statistics.fmean(rivals.value(e, name) for e in own) for name in names]
            update["values"] = means if all(map(math.isfinite, means)) else None
            update["fails"] = most_fail(own)
        if is_current and names:
            update["bands"] = with_current_bands(trial, names[0]).bands
        found.append(trial.model_copy(update=update))
    return found


def experiments(
    study: Study, entries: list[Entry], only: Collection[str] | None = None
) -> list[Experiment]:
    """`only` has the ids of the sweeps to look at."""
    sweeps, kept = _sweeps(study, entries), list[_Sweep]()

    def started(sweep: _Sweep) -> float:
        return sweep.manifest.started if sweep.manifest else 0

    for sweep in sorted(sweeps, key=lambda sweep: (-len(sweep.settings), -started(sweep))):
        wanted = only is None or (sweep.manifest and sweep.manifest.sweep_id in only)
        if wanted and not any(other.contains(sweep) for other in kept):
            kept.append(sweep)
    kept.sort(key=lambda sweep: (-len(sweep.ids), sweep.manifest and sweep.manifest.sweep_id))
    if only is None:
        claimed = study.claim_runs()  # they have a report of their own
        taken = {entry for sweep in sweeps for entry in sweep.entries}
        kept.append(
            _Sweep(
                None,
                [],
                frozenset(),
                [e for e in entries if e not in taken and e.run.id not in claimed],
            )
        )

    found = []
    for sweep in kept:
        waiting = _waiting(study, sweep)
        known = {entry.run.id for entry in (*sweep.entries, *waiting)}
        found += [
            Experiment(
                some,
                sweep.manifest,
                _as_measured(_without(sweep.trials, other), some, sweep.manifest),
                unnamed=len(sweep.ids - known) if sweep.is_grid else 0,
                looks=_looks(sweep, sweeps),
            )
            for group in _by_data_and_model([*sweep.entries, *waiting], sweep.manifest)
            for some, other in _by_definition(group)
        ]
    latest: dict[tuple[str, str], set[str]] = {}
    for sweep in sorted((sweep for sweep in sweeps if sweep.manifest), key=started):
        latest |= _codes(sweep.entries)
    for x in (x for x in found if x.manifest):
        x.superseded = any(codes - latest[file] for file, codes in _codes(x.entries).items())
    return found


def _waiting(study: Study, sweep: _Sweep) -> list[Entry]:
    """An entry for each planned run that has no folder yet."""
    started = {entry.run.id for entry in sweep.entries}
    if not sweep.manifest or (sweep.ids <= started and not sweep.manifest.missing):
        return []
    waiting = [
        Entry(study.run(c.run_id), c, Outcome(status="unfinished"), TrainingLog(), None, False)
        for c in study.plan(sweep.manifest.sweep_id).configs(but=started)
    ]
    return with_data([*sweep.entries, *waiting])[len(sweep.entries) :]


def _codes(entries: list[Entry]) -> dict[tuple[str, str], set[str]]:
    """By a user's model and its folder's name. A notebook's file has a new folder at each edit."""
    found = defaultdict(set)
    for user in filter(None, (entry.config.code.get("model") for entry in entries)):
        folder = file_of(user.name).parent
        found[
            ""
            if folder.parent.name == "notebooks" and re.fullmatch("[0-9a-f]{12}", folder.name)
            else folder.name,
            label_of(user.name),
        ].add(user.version)
    return found


def _looks(sweep: _Sweep, sweeps: list[_Sweep]) -> list[int]:
    """Seeds that were added until a verdict came need the same care in any other sweep."""
    looks = set(sweep.manifest.looks if sweep.manifest else ())
    for other in sweeps:
        if other is sweep or not (other.manifest and other.manifest.looks):
            continue
        planned = other.ids | sweep.ids
        added = {entry.setting for entry in other.entries if entry.run.id not in planned}
        if len(added & sweep.settings) > 1:
            own = len({e.settings["seed"] for e in sweep.entries if e.run.id in sweep.ids})
            looks |= {min(looks, default=own), *(n for n in other.manifest.looks if n > own)}
    return sorted(looks)


def _by_data_and_model(entries: list[Entry], manifest: Manifest | None) -> list[list[Entry]]:
    """Some models stay together, as the rows of one table.

    They are those that variants name, and saved ones that have one setting each.
    """
    variants = manifest.variants.values() if manifest else ()
    together, groups = any("model" in variant for variant in variants), defaultdict(list)
    saved = defaultdict(set)
    for entry in (entry for entry in entries if entry.config.is_saved):
        saved[entry.config.data.fingerprint, str(entry.settings["model"])].add(entry.setting)
    for entry in entries:
        model, data = str(entry.settings["model"]), entry.config.data
        if together or (entry.config.is_saved and len(saved[data.fingerprint, model]) == 1):
            model = ""
        key = data.name, data.fingerprint, model != default_model(), model, entry.config.is_saved
        groups[*key, str(entry.settings.get("judge", ""))].append(entry)
    return [groups[key] for key in sorted(groups)]


def _by_definition(entries: list[Entry]) -> list[tuple[list[Entry], list[Entry]]]:
    """Runs with another judge, or the earlier `quality`, are ranked apart from the rest."""
    yardsticks = sorted({entry.yardstick for entry in entries if entry.yardstick})
    if len(yardsticks) < 2:
        return [(entries, [])]
    own = {entry: entry.yardstick or yardsticks[0] for entry in entries}
    return [
        ([e for e in entries if own[e] == one], [e for e in entries if own[e] != one])
        for one in yardsticks
    ]


def _without(trials: list[Trial], entries: list[Entry]) -> list[Trial]:
    ids = {entry.run.id for entry in entries}
    return [trial for trial in trials if ids.isdisjoint(trial.run_ids)]


def _rivals(found: list[Experiment]) -> list[Experiment]:
    """Models and sweeps compete if they share the first one's data, objective and its terms."""

    def terms(x: Experiment) -> tuple[Any, ...]:
        name, goal = x.objectives[0].name, x.objectives[0].goal
        return x.data.fingerprint, name, goal, x.yardstick, x.rivals.counts(name)

    return [x for x in found if terms(x) == terms(found[0])]


def best_of(found: list[Experiment]) -> Run | None:
    """The first seed of the recommended setting."""
    rivals = [
        (x.rank(x.recommended), x.recommended.measured[0].run)
        for x in _rivals(found)
        if x.recommended
    ]
    return min(rivals, key=lambda pair: (pair[0], pair[1].id))[1] if rivals else None


def _best_generator(found: list[Experiment]) -> Run | None:
    """As `Experiment.best_generator`, among several."""
    best, rivals = best_of(found), _rivals(found)
    if not best or rivals[0].objectives[0].name != "val_quality":
        return best
    scores = {
        cell.measured[0].run.id: (x.score(cell), cell)
        for x in rivals
        for cell in (x.recommended, x.best_generator)
        if cell
    }
    leaking = [pair for pair in scores.values() if pair[1].only_leaks]
    score, cell = max(leaking, key=lambda pair: pair[0], default=scores[best.id])
    return cell.measured[0].run if score > scores[best.id][0] + margin_of("quality", {}) else best


def best_run(study: Study) -> Run | None:
    """On the terms of the sweep that was started last. Saved runs and scripts keep no weights."""

    def started(experiment: Experiment) -> float:
        return experiment.manifest.started if experiment.manifest else 0

    entries = [e for e in read_entries(study) if not (e.config.is_saved or e.config.script)]
    current = [x for x in experiments(study, entries) if not x.superseded]
    return _best_generator(sorted(current, key=started, reverse=True))
