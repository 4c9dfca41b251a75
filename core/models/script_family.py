"""A user's script as a family: the parameters of its sweep are its settings."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, create_model

from ..user_code.code import Code, Script, label_of
from ..values import plain_number, word
from .family import Family
from .function_family import TAKEN, FunctionFamily
from .vocabulary import Vocabulary


def setting_for(keys: list[str]) -> str:
    """What the results call a parameter, which may lie in groups."""
    name = ".".join(keys)
    if name.rpartition(".")[2].lower() == "seed":
        return "seed"
    return f"own_{name}" if word(name) in TAKEN else name


def _as_given(value: Any) -> Any:
    """As it is written, but for `1e-3`, which YAML reads as a text, and 64.0, which is 64."""
    if isinstance(value, Mapping):
        return {str(key): _as_given(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_given(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):  # which JSON cannot hold
        return str(value)
    if isinstance(value, str) and not re.fullmatch(r"-?\d+(\.\d*)?[eE][-+]?\d{1,2}", value):
        return value
    return plain_number(value) if isinstance(value, int | float | str | None) else str(value)


class ScriptVocabulary(Vocabulary):
    def __init__(self, script: Script, code: Code) -> None:
        fields: dict[str, Any] = {
            f"argument_{number}": (Annotated[Any, BeforeValidator(_as_given)], Field(alias=name))
            for number, name in enumerate(script.parameters)
            if name != "seed"
        }
        self.family = create_model("Script", __base__=FunctionFamily, **fields)
        self.family.title, self.family.code, self.family.script = label_of(code.name), code, script
        self.family.own_defaults = {"dataset": "", "val_fraction": 0}  # until it has said
        self.folder, self.unchecked = Path(script.folder), False
        self.models, self.theirs = [code.name], {code.name: self.family}

    def parse(self, given: Mapping[str, Any]) -> Family:
        return self.family.parse(given)
