"""The options that several commands share, and a flag for every setting."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Annotated, Any, Literal

from typer import Argument, Option

from ...core.errors import InputError

FOLDERS, COMPUTING = "Folders", "Computing and logging"


def option(text: str, metavar: str | None = None, topic: str | None = None, *flag: str) -> Any:
    return Option(*flag, help=text, metavar=metavar, rich_help_panel=topic, case_sensitive=False)


StudyDir = Annotated[str, Argument(metavar="DIR", help="the study")]
Out = Annotated[str | None, option("the study (CONDLAB_OUT; studies/<dataset>)", "DIR", FOLDERS)]
DataDir = Annotated[str | None, option("built-in data (CONDLAB_DATA; your cache)", "DIR", FOLDERS)]
Device = Annotated[Literal["auto", "cpu", "cuda", "mps"], option("where to train", None, COMPUTING)]
Wandb = Annotated[
    Literal["offline", "online", "disabled"] | None,
    option("default: WANDB_MODE, else offline (online under wandb agent)", None, COMPUTING),
]
Workers = Annotated[int | None, option("processes (one a core)", "N", COMPUTING)]
Full = Annotated[bool, option("also measure nll and cas, which are slow", " ", COMPUTING, "--full")]
Trust = Annotated[
    bool, option("run the users' code that the study holds", " ", None, "--trust-code")
]
ImageSize = Annotated[str | None, option("scale and centre-crop to this size", "N")]
Labels = Annotated[str | None, option("the label columns to use", "A,B")]
Settle = Annotated[int | None, option("add seeds where a verdict is open, up to N", "N")]
Pins = Annotated[list[str] | None, option("pin a setting", "KEY=VALUE", None, "--set")]


def pairs(flag: str, given: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in given or ():
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals or key in found:
            raise InputError(f"{flag} takes KEY=VALUE, each key once, not '{text}'")
        found[key] = value
    return found


def show_settings(command: Callable[..., int], *, wanted: bool) -> None:
    """Shows typer a flag for each setting in place of `**settings`, or, to start sooner, none."""
    parameters = inspect.signature(command).parameters.values()
    own = [
        parameter for parameter in parameters if parameter.kind is Parameter.POSITIONAL_OR_KEYWORD
    ]
    if wanted:
        from ...core.models.family import describe_setting, owners

        for name, models in owners().items():
            default, where, meaning = describe_setting(name)
            text = f"{meaning} ({where}{'; ' if where else ''}{default})"
            kind = Annotated[str | None, option(text, "X", f"Settings of {' and '.join(models)}")]
            own.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind))
    vars(command)["__signature__"] = inspect.Signature(own)
