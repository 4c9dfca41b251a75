"""Starts a user's script for one run, as W&B's agent would, and takes what it records."""

import json
import os
import subprocess
from pathlib import Path

import yaml

from ...core.errors import CodeFailed, InputError
from ...core.store.config import Config
from ...core.store.inputs import changed_meanwhile
from ...core.store.study import Run
from ...core.store.versions import keep_inputs, workspace_to_train
from ...core.user_code.importing import read_script
from ...core.user_code.scripts import ERRAND, Errand, NeverRecords, arguments_of, command_line
from .protocol import Request

LAST_LINES = 25  # of a failed script's output that are shown


def run_script(run: Run, config: Config, request: Request) -> None:
    script = config.script
    assert script
    workspace = workspace_to_train(run.study, config, Path(script.folder))
    code, scratch = workspace.codes["model"], workspace.temporary
    if (
        read_script(Path(config.code["model"].name), code.command, workspace.folder).meaning
        != code.meaning
    ):
        raise changed_meanwhile(f"the code of {config.title}")

    arguments = arguments_of(script, config.settings)
    (scratch / "arguments.json").write_text(json.dumps(arguments))
    # From this file, wandb.init fills wandb.config.
    listed = {name: {"value": value} for name, value in arguments.items()}
    (scratch / "config.yaml").write_text(yaml.safe_dump(listed, sort_keys=False))
    result = Run(scratch / "result")
    result.store(config)
    errand = Errand(study=run.study.path, result=result.path, full=request.full)
    workspace.variables |= request.variables
    variables = {**os.environ, **workspace.variables}
    variables |= {ERRAND: errand.model_dump_json(), "PYTHONUNBUFFERED": "1"}
    variables["WANDB_SWEEP_PARAM_PATH"] = str(scratch / "config.yaml")
    words = command_line(script, code.command, arguments, scratch / "arguments.json")

    with run.output.open("wb") as output:
        try:
            status = subprocess.call(
                words, cwd=script.folder, env=variables, stdout=output, stderr=subprocess.STDOUT
            )
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"command: cannot start {words[0]}: {error.strerror}") from None
    if status:
        lines = run.output.read_text("utf-8", "replace").splitlines()[-LAST_LINES:]
        raise CodeFailed(
            f"{config.title} ended with exit status {status}. All its output is in {run.output}.",
            "".join(f"{line}\n" for line in lines),
        )
    if not (result.path / "status.json").exists():
        raise NeverRecords(f"{config.title} ended without calling record.")
    keep_inputs(run.study, result.config(), workspace)
    run.copy_from(result)
