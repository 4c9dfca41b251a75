"""`record` under `wandb agent`: the script has trained, and its run is stored and logged."""

import os
from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

import yaml

from ...analysis.compare.entries import Entry
from ...analysis.compare.same_model import SeedWatch
from ...analysis.script_result import ScriptResult
from ...core.errors import InputError
from ...core.files import digest
from ...core.store.config import Config
from ...core.store.inputs import was_followed
from ...core.store.study import Study
from ...core.store.versions import keep_inputs
from ...core.user_code.code import Code, file_of
from ...core.user_code.scripts import settings_of
from ..execute.progress import say
from ..spec import sweepfile
from ..spec.configs import Configs
from .hosted_sweep import HostedSweep, of_this_agent
from .script_start import AgentStart
from .tracker import Tracker

TOO_LATE = (
    "note: record was imported after the script had begun, so condlab cannot tell which files it "
    "read, and no other sweep will reuse this run. Import it among the libraries at the top."
)


def record_under_agent(start: AgentStart, keywords: Mapping[str, Any]) -> ScriptResult:
    with chdir(start.workspace.folder):
        study = Study.at(keywords.get("study"), file_of(start.code.name).stem)
    result = ScriptResult({**keywords, "study": study.path})
    with chdir(start.workspace.folder), Tracker(study, None, {}, "online") as tracker:
        hosted = _hosted(study, tracker)
        config = _config(start, study, hosted)
        run = study.run(config.run_id)
        keep_inputs(study, result.completed(config), start.workspace)
        with run.lock():
            run.end("unfinished")
            result.store(run, config)
        entries = [Entry.read(run)]
        if hosted:
            hosted.record(entries)
            tracker.objective = hosted.sweep.hosted_objective.name
        tracker.log_script(entries)
    warning = SeedWatch(study).warning_on(config)
    if warning:
        say(warning)
    return result


def _hosted(study: Study, tracker: Tracker) -> HostedSweep | None:
    """The training is done, so no fault in the sweep's file may cost its result."""
    try:
        hosted = of_this_agent(study) if tracker.mode == "online" else None
    except InputError as error:
        say(f"note: {error}")
        return None
    return hosted if hosted and hosted.sweep.script else None


def _config(start: AgentStart, study: Study, hosted: HostedSweep | None) -> Config:
    """The run that a local sweep would have planned for the agent's parameters."""
    given = yaml.safe_load(start.parameters.read_bytes())
    given.pop("wandb_version", None)
    definition = {"program": start.code.name, "parameters": given}
    if hosted:
        written = hosted.sweep.definition
        definition = {k: written[k] for k in ("program", "command", "parameters") if k in written}
    sweep = sweepfile.parse(definition | {"method": "random"}, "script", Path(), {})
    assert sweep.script
    (family,) = sweep.vocabulary.families
    assert family.code
    if family.code.name == start.code.name:  # with the text that it had when it started
        wrappers = {k: m for k, m in family.code.modules.items() if k in family.code.command}
        modules, command = start.code.modules | wrappers, family.code.command
        family.code = Code(**start.code.model_dump() | {"modules": modules, "command": command})

    arguments = {name: spec["value"] for name, spec in given.items()}
    (config,) = Configs(None, sweep.vocabulary, out=study.path)(
        settings_of(sweep.script, arguments)
    )
    if not was_followed(start.workspace):
        say(TOO_LATE)
        config.code["model"].version = digest([family.code.meaning, os.environ["WANDB_SWEEP_ID"]])
    study.store_code(config.code["model"].version, family.code)
    return config.changed()
