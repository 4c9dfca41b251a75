"""The settings that one sweep or run may name: those of its models, ours or a user's."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from ..errors import InputError, suggest
from ..settings import DATA_SETTINGS, MEASURING
from ..user_code.code import file_of, is_reference, title_in
from ..user_code.importing import record
from ..user_code.notebook import reference_to
from ..values import word
from .family import (
    Family,
    default_model,
    explained,
    families,
    first_owner,
    parse_settings,
    parse_value,
    setting_name,
)
from .network_family import NetworkFamily
from .user_family import family_in, networks_beside

COMMON = (*DATA_SETTINGS, "seed", "val_fraction", *MEASURING)


def common_name(key: object, also: tuple[str, ...] = ()) -> str:
    """Its one spelling if every model has this setting. Others wait until the models are known."""
    return str(word(str(key)) if word(str(key)) in (*COMMON, "model", *also) else key)


def anchor(text: str, folder: Path) -> str:
    """The whole path: from `folder` if it is there, else from the current one."""
    if is_reference(text):
        return f"{anchor(str(file_of(text)), folder)}:{title_in(text)}"
    path = Path(text).expanduser()
    found = [place for place in (folder / path, path) if place.exists()]
    return os.path.abspath(found[0]) if found else text  # noqa: PTH100 - a link keeps its name


def as_references(value: Any) -> Any:
    """With FILE.py:NAME in place of every function and class."""
    if isinstance(value, Mapping):
        return {key: as_references(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_references, value))
    return reference_to(value, *networks_beside(value)) if callable(value) else value


class Vocabulary:
    def __init__(
        self, models: Iterable[Any] = (), folder: Path = Path(), *, run_code: bool = True
    ) -> None:
        """Without `run_code`, whatever a user's model is given passes unchecked."""
        self.folder = folder
        self.models = list(dict.fromkeys(map(self._model, models))) or [default_model()]
        theirs = [model for model in self.models if is_reference(model)]
        self.unchecked = bool(theirs) and not run_code
        self.theirs = {model: family_in(record(model)) for model in theirs if run_code}

    def _model(self, value: Any) -> str:
        return anchor(value, self.folder) if is_reference(value) else parse_value("model", value)

    @property
    def families(self) -> list[type[Family]]:
        known = families() | self.theirs
        return [known[model] for model in self.models if model in known]

    def _owners(self, name: str) -> list[type[Family]]:
        return [family for family in self.families if name in family.declared()]

    def name(self, key: object, also: tuple[str, ...] = ()) -> str:
        if self.unchecked:
            return common_name(key, also)
        if not self.theirs:
            return setting_name(key, also)
        known = list(dict.fromkeys([*(n for f in self.families for n in f.declared()), *also]))
        # A function may have both `T` and `t`.
        found = [n for n in known if n == key] or [n for n in known if word(n) == word(str(key))]
        if len(found) != 1:
            titles = " or ".join(family.title for family in self.families)
            raise InputError(f"'{key}' is not a setting of {titles}. {suggest(str(key), known)}")
        return found[0]

    def field(self, name: str) -> FieldInfo | None:
        if self.unchecked:
            return None
        return (self._owners(name)[0] if self.theirs else first_owner(name)).declared()[name]

    def value(self, name: str, value: Any) -> Any:
        """In its one form, unless the models read it differently."""
        if name == "model":
            return self._model(value)
        if name in COMMON or not (self.theirs or self.unchecked):
            return parse_value(name, value)
        forms, errors = [], []
        for family in self._owners(name):
            try:
                forms.append(_read(family, name, value))
            except InputError as error:
                errors.append(error)
        if errors and not forms:
            raise errors[0]
        return forms[0] if forms and all(form == forms[0] for form in forms) else value

    def parse(self, given: Mapping[str, Any]) -> Family:
        """A setting of another of the models is dropped."""
        if not self.theirs:
            return parse_settings(given)
        family = (families() | self.theirs)[self._model(given.get("model", default_model()))]
        return family.parse({k: v for k, v in given.items() if k in family.declared()})


def _read(family: type[Family], name: str, value: Any) -> Any:
    if not family.code or (name == "conditioning" and issubclass(family, NetworkFamily)):
        return parse_value(name, value)
    field = family.declared()[name]
    kind: Any = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
    adapter: TypeAdapter[Any] = TypeAdapter(kind, config=family.model_config)
    try:
        return adapter.dump_python(adapter.validate_python(value), mode="json")
    except ValidationError as error:
        raise explained(error, name) from None
