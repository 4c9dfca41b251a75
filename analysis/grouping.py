"""Sorts a study's runs into experiments: one sweep, one dataset and one model each."""

from collections import defaultdict

from ..core.records import Manifest, Trial
from ..core.study import Study
from .experiments import Experiment
from .tables import Entry


def experiments(study: Study, entries: list[Entry]) -> list[Experiment]:
    by_id = {entry.run.id: entry for entry in entries}
    sweeps = []
    for manifest in study.manifests():
        trials = study.trials(manifest.sweep_id)
        ids = frozenset(study.run_ids(manifest, trials))
        sweeps.append((manifest, trials, ids))
    kept: list[tuple[Manifest | None, list[Trial], frozenset[str]]] = []
    for manifest, trials, ids in sorted(sweeps, key=lambda sweep: -len(sweep[2])):
        # A grid that was widened is shown once, as the wider one.
        wider = (
            i
            for m, _, i in kept
            if m and m.method == "grid" and m.objectives == manifest.objectives
        )
        if manifest.method != "grid" or not any(ids <= others for others in wider):
            kept.append((manifest, trials, ids))
    kept.append((None, [], frozenset(by_id).difference(*(ids for _, _, ids in sweeps))))

    found = []
    for declared, trials, ids in kept:
        groups = defaultdict(list)
        for entry in (by_id[run_id] for run_id in sorted(ids) if run_id in by_id):
            model, config = str(entry.settings["model"]), entry.config
            groups[
                config.data.name, config.data.fingerprint, model != "cvae", model, config.external
            ].append(entry)
        finished = all(run_id in by_id and by_id[run_id].ended for run_id in ids)
        found += [
            Experiment(groups[key], declared, trials, finished=finished) for key in sorted(groups)
        ]
    return found
