"""A sweep file that names a user's script: where the script is, and what it is given."""

import copy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.models.script_family import ScriptVocabulary, setting_for
from ...core.user_code.code import Code, Script
from ...core.user_code.importing import read_script, recorded
from ...core.user_code.scripts import check_records, command_line, with_variables
from ...core.values import word
from . import yaml_file
from .agent_command import OURS, command_in


def leaves_of(parameters: Any) -> Iterator[tuple[list[str], Any]]:
    """Each parameter, with the keys of the nested `parameters` that lead to it."""
    if not isinstance(parameters, dict) or not parameters:
        raise InputError("'parameters' is missing or empty: list the settings to sweep under it")
    for key, given in parameters.items():
        if isinstance(given, dict) and [word(inner) for inner in given] == ["parameters"]:
            for keys, leaf in leaves_of(*given.values()):
                yield [str(key), *keys], leaf
        else:
            yield [str(key)], given


def _as_in_a_file(value: Any) -> Any:
    """A value of `--set`, which arrives as a text."""
    return yaml_file.parse(value) if isinstance(value, str) and value.strip() else value


def with_pins(parameters: Any, pins: Mapping[str, Any]) -> dict[str, Any]:
    """A pin takes the place of the parameter that it names, or else adds one."""
    pinned: dict[str, Any] = copy.deepcopy(parameters)
    for name, value in pins.items():
        spec = {"value": _as_in_a_file(value)}
        leaves = [(".".join(keys), keys) for keys, _ in leaves_of(pinned)]
        found = [keys for dotted, keys in leaves if dotted == name] or [
            keys for dotted, keys in leaves if word(name) in map(word, (dotted, setting_for(keys)))
        ]
        group, keys = pinned, found[0] if found else [name]
        for key in keys[:-1]:
            (group,) = group[key].values()
        group[keys[-1]] = spec
    return pinned


def _candidates(definition: Mapping[str, Any]) -> list[str]:
    """The files that could be the script: `program`, or else what the command names."""
    if definition.get("program"):
        return [str(definition["program"])]
    words, found = command_in(definition), []
    for before, name in zip(["", *words], words, strict=False):
        if before == "-m":
            found += [name.replace(".", "/") + end for end in (".py", "/__main__.py")]
        elif name.endswith((".py", ".sh")):
            found.append(name)
    if not found:
        raise InputError(
            f"command: '{' '.join(words)}' names no script. Add `program: train.py` for your "
            f"own, or write {OURS}."
        )
    return found


def _locate(definition: Mapping[str, Any], folder: Path) -> tuple[str, Path, Path]:
    """The program as it is written, its file, and the folder to start it in."""
    for program in _candidates(definition):
        files = [program, *(program.replace(".", "/") + end for end in (".py", "/__main__.py"))]
        for start in (folder.absolute(), Path.cwd()):
            for file in files:  # with `python -m`, the program is a module's name
                if (start / file).is_file():
                    return program, start / file, start
    raise InputError(
        f"there is no script {_candidates(definition)[0]}, beside the sweep file or in the "
        "current folder"
    )


def read(
    definition: Mapping[str, Any], folder: Path, *, read_code: bool
) -> tuple[ScriptVocabulary, dict[str, Any]]:
    """The script's settings, and each one's part of `parameters`."""
    paths: dict[str, list[str]] = {}
    leaves = {}
    listed = list(leaves_of(definition.get("parameters")))
    plain_seed = any(keys == ["seed"] for keys, _ in listed)
    for keys, leaf in listed:
        name = setting_for(keys)
        if name == "seed" and plain_seed:  # then one such as data.seed is a factor
            name = ".".join(keys)
        if name in paths:
            raise InputError(f"{'.'.join(paths[name])} and {'.'.join(keys)} are both the {name}")
        paths[name], leaves[name] = keys, leaf
    if not read_code:
        program = _candidates(definition)[0]
        script = Script(program=program, folder=str(folder), parameters=paths)
        return ScriptVocabulary(script, Code(name=program, main="")), leaves
    program, file, start = _locate(definition, folder)
    script = Script(program=program, folder=str(start), parameters=paths)
    code = read_script(file, with_variables(command_in(definition)), start)
    command_line(script, code.command, {}, Path())  # which refuses an unknown macro
    check_records(code)
    recorded[code.meaning] = code
    return ScriptVocabulary(script, code), leaves
