"""The family, or the conditioning, that a user's code defines."""

import inspect
from typing import Any

from ..errors import InputError
from ..settings import EXTRA
from ..user_code.code import Code, file_of, label_of, title_in
from ..user_code.importing import Program, their_errors
from .family import Family, allowances_of
from .function_family import family_of_function


def family_in(program: Program) -> type[Family]:
    code = program.code
    with program.active(), their_errors(code):
        target = program.target()
        family = _of_class(target, code) if inspect.isclass(target) else family_of_function(target)
        family.code, family.title = code, family.title or label_of(code.name)
        family.model_rebuild()  # while its annotations can still be looked up
    return family


def conditioning_in(program: Program) -> type:
    from .conditioning.base import Conditioning  # imports torch

    with program.active(), their_errors(program.code):
        found = program.target()
    if not (inspect.isclass(found) and issubclass(found, Conditioning)):
        file, title = file_of(program.code.name), title_in(program.code.name)
        raise InputError(f"{file} has no subclass of condlab.core.Conditioning named {title}")
    return found


def networks_beside(family: Any) -> list[Any]:
    """The subclasses of `Model` that could belong to a family."""
    from .model import Model

    if not (inspect.isclass(family) and issubclass(family, Family)):
        return []
    own = [
        one
        for one in vars(inspect.getmodule(family)).values()
        if inspect.isclass(one) and issubclass(one, Model) and one is not Model
    ]
    for ancestor in family.__mro__:
        names = (ancestor, ancestor.__name__)
        found = [one for one in own if inspect.get_annotations(one).get("settings") in names]
        if found:
            return found
    return [one for one in own if one.__module__ == family.__module__]


def _of_class(target: type, code: Code) -> type[Family]:
    if not issubclass(target, Family):
        raise InputError(
            f"{label_of(code.name)} is no subclass of condlab.core.Family. Name one that is, or a "
            "function that trains your model: def fit(task, ...)."
        )
    networks = networks_beside(target)
    if len(networks) != 1:
        raise InputError(
            f"{label_of(code.name)} needs one subclass of condlab.core.Model in its file, with the "
            f"line `settings: {target.__name__}`, and there are {len(networks)}."
        )
    taken = target.declared().keys() & {*EXTRA}
    if taken:
        raise InputError(f"{label_of(code.name)}: '{min(taken)}' belongs to the sweep; rename it")
    more = {"__module__": target.__module__} | dict.fromkeys(allowances_of(target), True)
    family: type[Family] = type(target.__name__, (target,), more)
    # A subclass of one of ours is not to pass for it.
    family.title, family.network = vars(target).get("title", target.__name__), networks[0]
    return family
