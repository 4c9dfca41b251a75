"""A sweep that W&B hosts, as the study records it: its manifest and its trials."""

import os
import time
from pathlib import Path
from typing import Any

from ...analysis.compare.entries import Entry
from ...core.errors import InputError
from ...core.store.study import Study
from ...core.store.sweep_records import Manifest, Trial
from ..execute.progress import say
from ..schedule.scheduler import conclude
from ..spec import sweepfile
from ..spec.hosted_meaning import is_steered, wrong_goal
from ..spec.plan import Job, manifest_of
from .tracker import cause_of, is_wandbs, patience, persistently, within


def sweep_id_of(path: str) -> str:
    return f"wandb-{path.rpartition('/')[2]}"


class HostedSweep:
    def __init__(self, study: Study, path: str, definition: Any) -> None:
        """`path` is ENTITY/PROJECT/SWEEP. No code that the definition names is run."""
        self.study, self.sweep_id = study, sweep_id_of(path)
        self.sweep = sweepfile.parse(
            definition, path.rpartition("/")[2], Path(), {}, run_code=False
        )
        self.manifest = manifest_of(self.sweep, self.sweep_id, f"wandb agent {path}", [])

    def record(self, entries: list[Entry]) -> None:
        named = entries[0].variants_in(self.manifest)
        own = entries[0].settings | ({"variant": named[0]} if named else {})
        job = Job({name: own.get(name) for name in self.sweep.varied}, [e.config for e in entries])
        folder = self.study.sweep(self.sweep_id) / "trials"
        old = Trial.read(folder / f"{job.key}.json")
        new = job.trial(old.number if old else len(list(folder.glob("*.json"))))
        midway = entries[0].run.midway()
        new.bands, new.bands_version = (
            midway.values.get(self.sweep.objectives[0].name, {}),
            midway.version,
        )
        self.study.store_trial(self.sweep_id, conclude(new, entries, self.sweep.objectives))


def of_this_agent(study: Study) -> HostedSweep | None:
    """None if W&B does not say, and no earlier trial has left the definition in the study."""
    import wandb

    parts = (os.environ.get(f"WANDB_{part}", "") for part in ("ENTITY", "PROJECT", "SWEEP_ID"))
    path = "/".join(parts)
    try:
        definition = persistently(
            lambda: wandb.Api(timeout=int(patience())).sweep(path).config, patience() / 2
        )
    except Exception as error:
        if not (is_wandbs(error) or isinstance(error, ValueError)):  # as for a sweep it cannot find
            raise
        known = Manifest.read(study.sweep(sweep_id_of(path)) / "manifest.json")
        then = "an earlier trial's copy serves" if known else "this trial cannot be stopped early"
        say(f"W&B did not give the sweep's definition ({cause_of(error)}), so {then}.")
        if not known:
            return None
        definition = known.definition
    hosted = HostedSweep(study, path, definition)
    problem = wrong_goal(hosted.sweep)
    if problem:
        if is_steered(hosted.sweep):
            raise InputError(
                f"{problem} Then start a new sweep, as this one would go the wrong way."
            )
        say(f"note: {problem} A grid trains the same runs either way.")
    study.store_manifest(hosted.manifest)
    return hosted


def is_stopped() -> bool | None:
    """Whether W&B has stopped this agent's run, or None if it cannot be asked.

    Its client has no call for this.
    """
    import wandb

    time.sleep(0.5)  # for a signal that is meant for every process to reach W&B's helper too
    query = """query RunStoppedStatus($entity: String, $project: String, $run: String!) {
        project(name: $project, entityName: $entity) { run(name: $run) { stopped } } }"""
    given = {
        name: os.environ.get(f"WANDB_{key}")
        for name, key in (("entity", "ENTITY"), ("project", "PROJECT"), ("run", "RUN_ID"))
    }
    try:
        answer: Any = within(
            5, lambda: wandb.Api()._service_api.execute_graphql(query, variables=given)
        )
        return bool(answer["project"]["run"]["stopped"])
    except Exception:  # its helper process is gone, or the server does not answer
        return None
