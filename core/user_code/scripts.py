"""A script's command line, with the meaning that W&B's agent gives to each macro."""

import ast
import json
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..errors import InputError, suggest
from .code import Code, Script, label_of
from .workspace import STARTUP

USUAL_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]
ERRAND = "CONDLAB_ERRAND"  # the variable through which a local sweep speaks to `record`


class Errand(BaseModel):
    study: Path
    result: Path  # a run's folder, which has its config and gets the rest
    full: bool


class NeverRecords(InputError):
    """No other run of this script would fare better."""

    def __init__(self, problem: str) -> None:
        super().__init__(
            f"{problem} Put the first of these lines at its top, and the second where training "
            "has ended:\n\n    from condlab.ablations import record\n\n"
            '    record(decode=model.decode, latent_dim=16, dataset="mnist")\n'
        )


def check_records(code: Code) -> None:
    """Refuses a Python script in which no module uses condlab's `record`."""
    if not code.name.endswith(".py"):
        return
    for module in (one for one in code.modules.values() if one.path.endswith(".py")):
        try:
            nodes = list(ast.walk(ast.parse(module.text, module.path)))
        except SyntaxError as error:
            raise InputError(f"{module.path}, line {error.lineno}: {error.msg}") from None
        aliases = [node for node in nodes if isinstance(node, ast.alias)]
        names = {"record", *(alias.asname for alias in aliases if alias.name == "record")}
        used = {node.id for node in nodes if isinstance(node, ast.Name)}
        used |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        imported = [alias.name for alias in aliases]
        imported += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        if names & used and any(name.partition(".")[0] == "condlab" for name in imported):
            return
    raise NeverRecords(f"{label_of(code.name)} never calls record, so it cannot be measured.")


def arguments_of(script: Script, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Nested parameters reach a script as one dictionary."""
    arguments: dict[str, Any] = {}
    for setting, keys in script.parameters.items():
        group = arguments
        for key in keys[:-1]:
            group = group.setdefault(key, {})
        group[keys[-1]] = settings[setting]
    return arguments


def settings_of(script: Script, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The way back, from what an agent was given. It may have joined nested keys with dots."""
    settings = {}
    for setting, keys in script.parameters.items():
        with suppress(KeyError, TypeError):
            value: Any = arguments
            for key in [".".join(keys)] if ".".join(keys) in arguments else keys:
                value = value[key]
            settings[setting] = value
    return settings


def with_variables(command: list[str]) -> list[str]:
    macro = re.compile(r"\$\{envvar:([A-Z0-9_]*)\}")
    return [macro.sub(lambda found: os.environ.get(found[1], found[1]), word) for word in command]


def command_line(
    script: Script, command: list[str], arguments: Mapping[str, Any], json_file: Path
) -> list[str]:
    pairs = [f"{name}={value}" for name, value in arguments.items()]
    macros = {
        "env": ["/usr/bin/env"] if os.name == "posix" else [],
        "interpreter": [sys.executable],  # W&B takes `python`, which may be one without condlab
        "program": [script.program],
        "args": [f"--{pair}" for pair in pairs],
        "args_no_hyphens": pairs,
        "args_append_hydra": [f"+{pair}" for pair in pairs],
        "args_override_hydra": [f"++{pair}" for pair in pairs],
        "args_no_equals": [w for k, v in arguments.items() for w in (f"--{k}", str(v))],
        "args_no_boolean_flags": [
            f"--{k}" if v is True else f"--{k}={v}" for k, v in arguments.items() if v is not False
        ],
        "args_json": [json.dumps(arguments)],
        "args_json_file": [str(json_file)],
    }
    words = []
    for word in with_variables(command):
        if word.startswith("PYTHONPATH="):  # it must not push condlab's audit hook out
            words.append(f"{word}{os.pathsep}{STARTUP}")
        elif not (word.startswith("${") and word.endswith("}")):
            words.append(word)
        elif word[2:-1] in macros:
            words += macros[word[2:-1]]
        else:
            raise InputError(f"command: W&B has no macro {word}. {suggest(word[2:-1], macros)}")
    return words
