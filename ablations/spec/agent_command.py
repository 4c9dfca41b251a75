"""What a sweep file's `program` and `command` ask of a W&B agent, so that a local sweep agrees."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from ...core.errors import InputError, suggest

FLAGS = ("--out", "--data-dir", "--device", "--wandb", "--full")
OURS = 'command: [condlab, trial, "${args_json}"]'


def options_in(definition: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the command gives `condlab trial`. Any other program is refused."""
    command, program = definition.get("command"), definition.get("program")
    if not (command or program):
        return {}
    given = command if isinstance(command, list) else [command or "${program}"]
    words = [str(word).replace("${program}", str(program)) for word in given]
    try:
        words = shlex.split(words[0]) if isinstance(command, str) else words
    except ValueError as error:
        raise InputError(f"command: {error}. Write {OURS}") from None
    ours = [i for i, word in enumerate(words) if re.search(r"(^|[/\\])condlab(\.exe)?$", word)]
    if not ours or words[ours[-1] + 1 : ours[-1] + 2] != ["trial"]:
        raise InputError(
            f"it asks to run '{' '.join(words)}', but condlab has to start each trial itself. "
            f"Remove program and write {OURS}. To sweep your own model, add the parameter "
            "model: {value: FILE.py:FUNCTION}."
        )
    rest = [word for word in words[ours[-1] + 2 :] if not word.startswith("${args")]
    found: dict[str, Any] = {}
    while rest:
        flag, equals, value = rest.pop(0).partition("=")
        if (flag := flag.replace("_", "-")) not in FLAGS:
            raise InputError(
                f"command: condlab trial has no option '{flag}', and settings go under "
                f"parameters. {suggest(flag, FLAGS)}"
            )
        if flag != "--full" and not (value := value if equals or not rest else rest.pop(0)):
            raise InputError(f"command: {flag} needs a value")
        found[flag[2:].replace("-", "_")] = flag == "--full" or value
    return found
