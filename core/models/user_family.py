"""The families that users bring. Their code runs only when they ask for it."""

import ast
import inspect
from typing import Any

from ..errors import InputError
from ..settings import EXTRA
from ..user_code.code import Code, label_of
from ..user_code.importing import Program, their_errors
from .family import Family
from .function_family import family_of_function

_trusted: dict[str, tuple[type[Family], Program]] = {}  # by the digest of their code


def adopt(program: Program) -> type[Family]:
    """The family that this code defines. From now on this process may use it."""
    code = program.code
    with program.active(), their_errors(code):
        target = program.target()
        family = _of_class(target, code) if inspect.isclass(target) else family_of_function(target)
        family.code, family.title = code, family.title or label_of(code.name)
        family.model_rebuild()  # while its annotations can still be looked up
    _trusted[code.digest] = family, program
    return family


def trusted(digest: str) -> tuple[type[Family], Program] | None:
    return _trusted.get(digest)


def start_afresh(digest: str) -> None:
    """Runs trusted code again, so that its globals are as in a new process."""
    adopt(Program(_trusted[digest][1].code))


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
        if found := [one for one in own if inspect.get_annotations(one).get("settings") in names]:
            return found
    return [one for one in own if one.__module__ == family.__module__]


def _of_class(target: type, code: Code) -> type[Family]:
    if not issubclass(target, Family):
        raise InputError(
            f"{label_of(code.name)} is no subclass of condlab.core.Family. Name one that is, or a "
            "function that trains your model: def fit(task, ...)."
        )
    if len(networks := networks_beside(target)) != 1:
        raise InputError(
            f"{label_of(code.name)} needs one subclass of condlab.core.Model in its file, with the "
            f"line `settings: {target.__name__}`, and there are {len(networks)}."
        )
    for name in target.declared().keys() & {*EXTRA}:
        raise InputError(f"{label_of(code.name)}: '{name}' belongs to the sweep; rename it")
    nodes = (node for module in code.modules.values() for node in ast.walk(ast.parse(module.text)))
    more: dict[str, Any] = {"__module__": target.__module__}
    # Code that reads `epochs` may have a schedule, and then a short run is no start of a long one.
    if any(isinstance(node, ast.Attribute) and node.attr == "epochs" for node in nodes):
        more["schedule_follows_epochs"] = property(lambda _: True)
    family: type[Family] = type(target.__name__, (target,), more)
    # A subclass of one of ours is not to pass for it.
    family.title, family.network = vars(target).get("title", target.__name__), networks[0]
    return family
