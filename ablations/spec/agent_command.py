"""What a sweep file's `program` and `command` ask of a W&B agent, so that a local sweep agrees."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from ...core.errors import InputError, suggest
from ...core.user_code.scripts import USUAL_COMMAND

FLAGS = ("--out", "--data-dir", "--device", "--wandb", "--full")
OURS = 'command: [condlab, trial, "${args_json}"]'


def command_in(definition: Mapping[str, Any]) -> list[str]:
    """Its words, with the macros still in them. There are none if it names nothing to run."""
    command = definition.get("command") or (USUAL_COMMAND if definition.get("program") else [])
    try:
        return list(map(str, command)) if isinstance(command, list) else shlex.split(str(command))
    except ValueError as error:
        raise InputError(f"command: {error}. Write it as a list, such as {OURS}") from None


def _after_trial(definition: Mapping[str, Any]) -> list[str] | None:
    """The words that follow `condlab trial`, if that is the command."""
    words = [
        w.replace("${program}", str(definition.get("program"))) for w in command_in(definition)
    ]
    for index, word in enumerate(words):
        if re.search(r"(^|[/\\])condlab(\.exe)?$", word) and words[index + 1 :][:1] == ["trial"]:
            return words[index + 2 :]
    return None


def runs_a_script(definition: Mapping[str, Any]) -> bool:
    return bool(command_in(definition)) and _after_trial(definition) is None


def options_in(definition: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the command gives `condlab trial`."""
    rest = [word for word in _after_trial(definition) or () if not word.startswith("${args")]
    found: dict[str, Any] = {}
    while rest:
        flag, equals, value = rest.pop(0).partition("=")
        flag = flag.replace("_", "-")
        if flag not in FLAGS:
            raise InputError(
                f"command: condlab trial has no option '{flag}', and settings go under "
                f"parameters. {suggest(flag, FLAGS)}"
            )
        if flag != "--full" and not equals and rest:
            value = rest.pop(0)
        if flag != "--full" and not value:
            raise InputError(f"command: {flag} needs a value")
        found[flag[2:].replace("-", "_")] = flag == "--full" or value
    return found
