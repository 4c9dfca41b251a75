"""What a family of models declares, and how its settings are read from a user's words."""

import math
import pkgutil
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, Literal, Self, TypeVar, get_args

from pydantic import ValidationError, model_validator
from pydantic_core import to_jsonable_python

from .. import families as folder
from ..data.info import DataInfo
from ..errors import InputError, suggest
from ..settings import Settings
from ..user_code.code import Code, Script, label_of
from ..values import show, word

Base = TypeVar("Base")
Allowance = Literal["replayable", "resumable", "shares_lengths"]
OTHER_NAMES = {"lr": "learning_rate", "beta": "kl_weight", "z_dim": "latent_dim"}


class Family(Settings):
    """A kind of model. Its fields are its settings, and an instance has a value for each.

    A family is a folder of `core/families/`. Its `__init__.py` has a subclass of this and imports
    no torch, so that commands start quickly. Its `model.py` has a subclass of `Model`. A user's
    family has both classes in one file.
    """

    title: ClassVar[str] = ""
    is_default: ClassVar[bool] = False
    has_encoder: ClassVar[bool] = False
    own_defaults: ClassVar[dict[str, Any]] = {}  # for settings that it inherits
    axes: ClassVar[tuple[str, ...]] = ()  # the settings along which its report shows failures
    curves: ClassVar[tuple[str, ...]] = ("loss",)  # the figures of its history that are drawn
    changes_units: ClassVar[tuple[str, ...]] = ()  # the settings that change the units of `recon`
    # What condlab may do to save time. A subclass does not inherit these, as its code may differ.
    replayable: ClassVar[bool] = False  # a step does the same operations whatever the values are
    resumable: ClassVar[bool] = False  # all that training changes is in parameters and buffers
    shares_lengths: ClassVar[bool] = False  # a short training is the start of a long one

    # condlab sets these when it loads a user's model.
    loop: ClassVar[Literal["condlab", "user"]] = "condlab"
    code: ClassVar[Code | None] = None
    script: ClassVar[Script | None] = None
    network: ClassVar[Any] = None  # its subclass of `Model`

    @model_validator(mode="before")
    @classmethod
    def _with_own_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return cls.own_defaults | given | {"model": cls.model_name()}

    @classmethod
    def model_name(cls) -> str:
        return label_of(cls.code.name) if cls.code else cls.__module__.rpartition(".")[2]

    @classmethod
    def usual(cls) -> dict[str, Any]:
        """The default of every setting that has one."""
        given = cls.own_defaults | {"model": cls.model_name()}
        values = {
            name: given.get(name, field.get_default(call_default_factory=True))
            for name, field in cls.declared().items()
            if name in given or not field.is_required()
        }
        return dict(to_jsonable_python(values))

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(dict(given))
        except ValidationError as error:
            raise explained(error) from None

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
        """If so, these settings share no lengths, whatever the family declares."""
        return False

    def allowances(self) -> list[Allowance]:
        declared = allowances_of(type(self))
        if self.schedule_follows_epochs:
            return [name for name in declared if name != "shares_lengths"]
        return declared

    def work_per_image(self, data: DataInfo) -> float:
        """Roughly, the multiplications of one forward pass. It decides what is worth a GPU."""
        return 1000.0 * math.prod(data.shape)

    def remedy(self, symptom: str, data: DataInfo) -> dict[str, Any]:
        """The settings to try next, for what a finding names."""
        usual = self.usual()["learning_rate"]
        if symptom == "unstable_training":
            return {"learning_rate": min(self.learning_rate / 10, usual)}
        if symptom == "memorisation":
            return {"epochs": max(1, self.epochs // 3)}
        if self.learning_rate < usual / 2 and symptom != "prior_misses":
            return {"learning_rate": usual}
        return self.own_remedy(symptom, data) or {"epochs": 3 * self.epochs}

    def own_remedy(self, symptom: str, data: DataInfo) -> dict[str, Any]:
        return {}


def allowances_of(kind: type) -> list[Allowance]:
    """Those that the class itself declares."""
    return [name for name in get_args(Allowance) if vars(kind).get(name) is True]


def explained(error: ValidationError, name: str = "") -> InputError:
    first = error.errors()[0]
    message = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
    key = name or next((part for part in first["loc"] if isinstance(part, str)), "")
    if first["type"] == "missing":
        return InputError(f"{key} has no default, so give it a value")
    lower = message[0].lower() + message[1:]
    return InputError(f"{key}: {first['input']!r:.80} {lower}" if key else message)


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
    return family.usual() if family else {}


@cache
def owners() -> dict[str, list[str]]:
    """Every setting, and the families that have it."""
    names = (name for model in families() for name in defaults(model))
    return {name: [model for model in families() if name in defaults(model)] for name in names}


def first_owner(name: str) -> type[Family]:
    return families()[owners()[name][0]]


def setting_name(key: object, also: tuple[str, ...] = ()) -> str:
    name: str = key if isinstance(key, str) and key in owners() else word(str(key))
    if name not in owners() and name not in also:
        hint = suggest(OTHER_NAMES.get(name, name), [*owners(), *also])
        raise InputError(f"'{key}' is not a setting. {hint}")
    return name


def parse_settings(given: Mapping[str, Any]) -> Family:
    """A setting of another family is checked, and then dropped."""
    named = {setting_name(key): value for key, value in given.items()}
    model = str(word(named.get("model", default_model())))
    if model not in families():
        hint = suggest(model, [*families(), "FILE.py:NAME"])
        raise InputError(f"model: {named['model']!r:.80} is unknown. {hint}")
    for name in named.keys() - defaults(model).keys():
        parse_value(name, named.pop(name))
    return families()[model].parse(named)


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
    where = [" or ".join(titles)] if len(titles) < len(families()) else []
    where += [only.text for only in family.conditions(name)]
    meaning = family.model_fields[name].description
    if name == "model":
        meaning = f"{', '.join(families())}, or FILE.py:NAME for your own"
    return default, ", ".join(where), meaning or ""
