"""What a family of models declares, and how its settings are read from a user's words."""

import math
import pkgutil
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, TypeVar

from pydantic import ValidationError, model_validator

from .. import families as folder
from ..data.info import DataInfo
from ..errors import InputError, suggest
from ..settings import Settings
from ..values import show, word

Base = TypeVar("Base")
OTHER_NAMES = {"lr": "learning_rate", "beta": "kl_weight", "z_dim": "latent_dim"}


class Family(Settings):
    """A kind of model. Its fields are its settings, and an instance has a value for each.

    A family is a folder of `core/families/`. Its `__init__.py` has a subclass of this and imports
    no torch, so that commands start quickly. Its `model.py` has a subclass of `Model`.
    """

    title: ClassVar[str]
    is_default: ClassVar[bool] = False
    has_encoder: ClassVar[bool] = False
    own_defaults: ClassVar[dict[str, Any]] = {}  # for settings that it inherits
    axes: ClassVar[tuple[str, ...]] = ()  # the settings along which its report shows failures
    curves: ClassVar[tuple[str, ...]] = ("loss",)  # the figures of its history that are drawn
    changes_units: ClassVar[tuple[str, ...]] = ()  # the settings that change the units of `recon`

    @model_validator(mode="before")
    @classmethod
    def _with_own_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return cls.own_defaults | given | {"model": cls.__module__.rpartition(".")[2]}

    @property
    def conditional(self) -> bool:
        """Whether the model is given the label."""
        return True

    @property
    def fits_sampler(self) -> bool:
        """Whether its way of sampling has to be fitted to the training images."""
        return False

    @property
    def schedule_follows_epochs(self) -> bool:
        """If so, a short training is not the start of a long one."""
        return False

    def work_per_image(self, data: DataInfo) -> float:
        """Roughly, the multiplications of one forward pass. It decides what is worth a GPU."""
        return 1000.0 * math.prod(data.shape)

    def remedy(self, symptom: str, data: DataInfo) -> dict[str, Any]:
        """The settings to try next, for what a finding names."""
        usual = defaults(self.model)["learning_rate"]
        if symptom == "unstable_training":
            return {"learning_rate": min(self.learning_rate / 10, usual)}
        if symptom == "memorisation":
            return {"epochs": max(1, self.epochs // 3)}
        if self.learning_rate < usual / 2 and symptom != "prior_misses":
            return {"learning_rate": usual}
        return self.own_remedy(symptom, data) or {"epochs": 3 * self.epochs}

    def own_remedy(self, symptom: str, data: DataInfo) -> dict[str, Any]:
        return {}


def defined_in(module: str, base: type[Base]) -> type[Base]:
    """The subclass that a module defines."""
    classes = (item for item in vars(import_module(module)).values() if isinstance(item, type))
    return next(one for one in classes if issubclass(one, base) and one.__module__ == module)


@cache
def families() -> dict[str, type[Family]]:
    """By name, with the default one first."""
    names = [module.name for module in pkgutil.iter_modules(folder.__path__)]
    found = {name: defined_in(f"{folder.__name__}.{name}", Family) for name in names}
    return dict(sorted(found.items(), key=lambda pair: not pair[1].is_default))


def default_model() -> str:
    return next(iter(families()))


@cache
def defaults(model: str) -> dict[str, Any]:
    """Empty for a model that condlab did not train."""
    family = families().get(model)
    return family.model_validate({}).model_dump(mode="json") if family else {}


@cache
def owners() -> dict[str, list[str]]:
    """Every setting, and the families that have it."""
    names = (name for model in families() for name in defaults(model))
    return {name: [model for model in families() if name in defaults(model)] for name in names}


def first_owner(name: str) -> type[Family]:
    return families()[owners()[name][0]]


def setting_name(key: object, also: tuple[str, ...] = ()) -> str:
    name: str = word(str(key))
    if name not in owners() and name not in also:
        hint = suggest(OTHER_NAMES.get(name, name), [*owners(), *also])
        raise InputError(f"'{key}' is not a setting. {hint}")
    return name


def parse_settings(given: Mapping[str, Any]) -> Family:
    """A setting of another family is checked, and then dropped."""
    named = {setting_name(key): value for key, value in given.items()}
    model = str(word(named.get("model", default_model())))
    if model not in families():
        raise InputError(f"model: {named['model']!r:.80} is unknown. {suggest(model, families())}")
    for name in named.keys() - defaults(model).keys():
        parse_value(name, named.pop(name))
    try:
        return families()[model].model_validate(named)
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if key := ".".join(part for part in first["loc"] if isinstance(part, str)):
            message = f"{key}: {first['input']!r:.80} {message[0].lower()}{message[1:]}"
        raise InputError(message) from None


def parse_value(name: str, value: Any) -> Any:
    """One setting's value in its one form."""
    return parse_settings({"model": owners()[name][0], name: value}).model_dump(mode="json")[name]


def describe_setting(name: str) -> tuple[str, str, str]:
    """Its default, where it applies, and its meaning."""
    (first, *others), family = owners()[name], first_owner(name)
    usual = defaults(first)[name]
    default = "unset" if usual is None else show(usual)
    for model in others if name != "model" else ():
        if defaults(model)[name] != usual:
            default += f"; {families()[model].title} {show(defaults(model)[name])}"
    titles = [families()[model].title for model in owners()[name]]
    where = [" or ".join(titles)] * (len(titles) < len(families()))
    where += [only.text for only in family.conditions(name)]
    meaning = " or ".join(families()) if name == "model" else family.model_fields[name].description
    return default, ", ".join(where), meaning or ""
