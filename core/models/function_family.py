"""A user's training function as a family: its keyword arguments are its settings."""

import enum
import inspect
import typing
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Annotated, Any, ClassVar

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PydanticUserError,
    TypeAdapter,
    create_model,
)
from pydantic_core import to_jsonable_python

from ..errors import InputError
from ..settings import DATA_SETTINGS, EXTRA, MEASURING, SAMPLING
from ..values import Real, Whole, items_of, number, plain_number
from .family import Family

# condlab has settings of these names, so such arguments become own_NAME.
TAKEN = ("model", "val_fraction", *MEASURING, *DATA_SETTINGS, *EXTRA)
TYPES = {
    bool: bool,
    int: Whole,
    float: Real,
    str: Annotated[
        str | None, BeforeValidator(lambda value: None if value is None else str(value))
    ],
}


class FunctionFamily(Family):
    # The loop is the user's, so these are settings only if the function has them.
    epochs: ClassVar[int]  # type: ignore[misc]
    batch_size: ClassVar[int]  # type: ignore[misc]
    learning_rate: ClassVar[float]  # type: ignore[misc]
    precision: ClassVar[str]  # type: ignore[misc]

    model_config = ConfigDict(allow_inf_nan=True)

    loop = "user"
    has_encoder = True  # only what it returns can tell
    arguments: ClassVar[dict[str, str]] = {}  # the field behind each of the function's

    def keywords(self) -> dict[str, Any]:
        """Those at their default are left to the function, which has them in their own types."""
        values, usual = self.resolved(), self.usual()
        aliases = {key: field.alias for key, field in type(self).model_fields.items()}
        passed = {}
        for name, field in self.arguments.items():
            alias = aliases[field]
            if not alias or to_jsonable_python(values[alias]) != usual.get(alias, ...):
                passed[name] = getattr(self, field)
        return passed


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str | enum.Enum | PurePath)


def _as_typed(value: Any) -> Any:
    """For an argument of no stated type: the number, switch or None that a text stands for."""
    if isinstance(value, list | tuple):
        return [_as_typed(item) for item in value]
    if not _is_plain(value):
        raise ValueError("should be a number, a text or a list of them")
    words = {"true": True, "false": False, "none": None, "null": None}
    return (
        words.get(value.lower(), plain_number(value))
        if isinstance(value, str)
        else plain_number(value)
    )


def _a_number(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(number(value), int | float):
        raise ValueError("should be a number")
    return plain_number(value)


def _stated_type(parameter: inspect.Parameter, function: Callable[..., Any]) -> tuple[Any, bool]:
    """Its annotation, and whether that marks it as a sampling setting."""
    stated = parameter.annotation
    if isinstance(stated, str):
        try:
            stated = eval(stated, inspect.unwrap(function).__globals__)
        except Exception:  # as a name that only a type checker imports
            return parameter.empty, False
    if typing.get_origin(stated) is not Annotated or SAMPLING not in stated.__metadata__:
        return stated, False
    others = [mark for mark in stated.__metadata__ if mark != SAMPLING]
    return Annotated[stated.__origin__, *others] if others else stated.__origin__, True


def _type_of(parameter: inspect.Parameter, stated: Any) -> Any:
    default = parameter.default
    if stated in (parameter.empty, Any):
        if type(default) is int:  # `beta=1` may well be meant to take 0.5
            return Annotated[int | float, BeforeValidator(_a_number)]
        stated = type(default) if isinstance(default, (*TYPES, list, tuple, enum.Enum)) else Any
        if isinstance(default, PurePath):
            return Path
        if stated in (list, tuple) and default and all(type(item) is float for item in default):
            stated = list[float] if stated is list else tuple[float, ...]
    if stated in TYPES and default is not None:
        return TYPES[stated]
    kinds = {typing.get_origin(one) or one for one in (stated, *typing.get_args(stated))}

    def read(value: Any) -> Any:
        if isinstance(value, str) and value.lower() in ("none", "null") and default is None:
            return None
        if value in typing.get_args(stated) or (str in kinds and isinstance(value, str)):
            return value
        return _as_typed(items_of(value) if kinds & {list, tuple} else value)

    with suppress(PydanticUserError):  # a class that no sweep file can give
        TypeAdapter(stated).json_schema()
        return Annotated[stated | None if default is None else stated, BeforeValidator(read)]
    return None


def family_of_function(function: Callable[..., Any]) -> type[FunctionFamily]:
    parameters = list(inspect.signature(function).parameters.values())
    if not parameters or parameters[0].kind is inspect.Parameter.KEYWORD_ONLY:
        raise InputError(f"{function.__name__} has to take the task first: def fit(task, ...)")
    fields: dict[str, Any] = {}
    arguments = {}
    for parameter in parameters[1:]:
        name, required = parameter.name, parameter.default is parameter.empty
        stated, sampling = _stated_type(parameter, function)
        if name == "seed":
            arguments[name] = name
        elif parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        elif (required or _is_plain(parameter.default)) and (kind := _type_of(parameter, stated)):
            # Under an alias, since the user's name may be one that the class itself uses.
            alias = f"own_{name}" if name in TAKEN else name
            default = ... if required else parameter.default
            kind = Annotated[kind, SAMPLING] if sampling else kind
            fields[f"argument_{name}"] = kind, Field(default, alias=alias)
            arguments[name] = f"argument_{name}"
        elif required:
            raise InputError(f"{function.__name__}: no sweep can give '{name}'; give it a default")
    family = create_model(function.__name__, __base__=FunctionFamily, **fields)
    family.arguments = arguments
    return family
