"""Sorts a study's runs into experiments: one sweep, one dataset and one model each."""

from collections import defaultdict
from collections.abc import Collection

from ...core.models.family import default_model
from ...core.store.records import Manifest, Trial
from ...core.store.study import Run, Study
from .experiments import Experiment
from .results import Entry, read_entries


def experiments(
    study: Study, entries: list[Entry], only: Collection[str] | None = None
) -> list[Experiment]:
    """`only` has the ids of the sweeps to look at."""
    by_id = {entry.run.id: entry for entry in entries}
    sweeps = []
    for manifest in (m for m in study.manifests() if only is None or m.sweep_id in only):
        trials = study.trials(manifest.sweep_id)
        ids = frozenset(study.run_ids(manifest, trials))
        sweeps.append((manifest, trials, ids))
    kept: list[tuple[Manifest | None, list[Trial], frozenset[str]]] = []

    def widest_then_latest(sweep: tuple[Manifest, list[Trial], frozenset[str]]) -> tuple[int, int]:
        return -len(sweep[2]), -study.started(sweep[0])

    for manifest, trials, ids in sorted(sweeps, key=widest_then_latest):
        # A grid that was widened, or given another objective, is shown once.
        wider = (
            i
            for m, _, i in kept
            if m
            and m.method == "grid"
            and (m.objectives == manifest.objectives or m.command == manifest.command)
        )
        if manifest.method != "grid" or not any(ids <= others for others in wider):
            kept.append((manifest, trials, ids))
    kept.sort(key=lambda sweep: (-len(sweep[2]), sweep[0] and sweep[0].sweep_id))
    if only is None:
        kept.append((None, [], frozenset(by_id).difference(*(ids for _, _, ids in sweeps))))

    found = []
    for declared, trials, ids in kept:
        groups = defaultdict(list)
        for entry in (by_id[run_id] for run_id in sorted(ids) if run_id in by_id):
            model, config = str(entry.settings["model"]), entry.config
            groups[
                config.data.name,
                config.data.fingerprint,
                model != default_model(),
                model,
                config.external,
            ].append(entry)
        finished = all(run_id in by_id and by_id[run_id].ended for run_id in ids)
        found += [
            Experiment(groups[key], declared, trials, finished=finished) for key in sorted(groups)
        ]
    return found


def best_of(found: list[Experiment]) -> Run | None:
    """The first seed of the recommended setting.

    Models and sweeps compete if they share the first experiment's data and objective.
    """
    terms = [(x.data.fingerprint, x.objectives[0].name, x.objectives[0].goal) for x in found]
    rivals = [
        (x.rank(x.recommended), x.recommended.measured[0].run)
        for x, own in zip(found, terms, strict=True)
        if x.recommended and own == terms[0]
    ]
    return min(rivals, key=lambda pair: (pair[0], pair[1].id))[1] if rivals else None


def best_run(study: Study) -> Run | None:
    """On the terms of the sweep that was started last. Saved runs have no weights to offer."""

    def started(experiment: Experiment) -> int:
        return study.started(experiment.manifest) if experiment.manifest else 0

    entries = [entry for entry in read_entries(study) if not entry.config.external]
    return best_of(sorted(experiments(study, entries), key=started, reverse=True))
