"""A W&B sweep definition, checked, as condlab runs it."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...core.data.loading import check_not_shadowed
from ...core.errors import InputError, suggest
from ...core.models.family import default_model, first_owner, parse_value, setting_name
from ...core.settings import DATA_SETTINGS, DATASETS
from ...core.store.records import Objective
from ...core.values import number, word
from ..execute.options import Options
from . import objectives, space, yaml_file
from .agent_command import options_in
from .hyperband import Hyperband
from .space import Choice, Parameter, Range

MAX_RUNS = 100_000
MAX_REPEATS = 100
METHODS = ("grid", "random", "bayes")
EXTRA = ("repeats", "objectives")
HOSTED_ONLY = ("apiversion", "kind", "controller", "job", "image_uri", "scheduler")
ABOUT = ("name", "description", "entity", "project", "program", "command")
KEYS = ("method", "parameters", "metric", "run_cap", "early_terminate", *ABOUT, *HOSTED_ONLY)


@dataclass(frozen=True)
class SweepFile:
    name: str
    method: str
    fixed: dict[str, Any]
    varied: dict[str, Parameter]
    repeats: int
    objectives: list[Objective]
    hyperband: Hyperband | None
    run_cap: int | None
    folder: Path
    definition: dict[str, Any]  # as written, with the pins in it

    @property
    def models(self) -> tuple[str, ...]:
        varied = self.varied.get("model")
        return (
            varied.values
            if isinstance(varied, Choice)
            else (self.fixed.get("model", default_model()),)
        )

    @property
    def lengths(self) -> list[int]:
        """The values of `epochs`, where the sweep lists them."""
        varied = self.varied.get("epochs")
        listed = varied and (isinstance(varied, Choice) or self.method == "grid")
        return [int(n) for n in space.points("epochs", varied)] if varied and listed else []

    def options_under(self, given: Options) -> Options:
        """The options in the file's command, where the caller has not chosen otherwise."""
        own = options_in(self.definition)
        own |= {name: own[name].lower() for name in own.keys() & {"device", "wandb"}}
        if own.get("wandb") == "online":  # a local sweep uploads only if its own caller asks
            del own["wandb"]
        unset = vars(Options())
        return replace(given, **{k: v for k, v in own.items() if vars(given)[k] == unset[k]})


def load(source: str | os.PathLike[str] | Mapping[str, Any], pins: Mapping[str, Any]) -> SweepFile:
    """From a built-in name, a file or a dictionary. `pins` replace the parameters they name."""
    named = {setting_name(key, EXTRA): value for key, value in pins.items()}
    pinned = anchored({name: canonical(name, value) for name, value in named.items()}, Path())
    if isinstance(source, Mapping):
        return parse(dict(source), "sweep", Path(), pinned)
    path = yaml_file.locate(str(source))
    try:
        sweep = parse(yaml_file.read(path), path.stem, path.parent, pinned)
        options_in(sweep.definition)
        return sweep
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def count(name: str, value: Any, most: int) -> int:
    value = number(value)
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or value % 1
        or not 1 <= value <= most
    ):
        raise InputError(f"{name} should be a whole number from 1 to {most:,}, not {value!r:.40}")
    return int(value)


def canonical(name: str, value: Any) -> Any:
    """A setting's value in its one form."""
    if name in EXTRA:
        return value
    if name == "dataset":
        check_not_shadowed(value)
    return parse_value(name, value)


def anchored(settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """With each path made absolute: from `folder` if it is there, else from the current one."""
    out = dict(settings)
    if out.get("dataset") and out["dataset"] not in DATASETS:
        out["dataset"] = _anchor(out["dataset"], folder)
    file, _, title = out.get("conditioning", "").rpartition(":")
    if file:
        out["conditioning"] = f"{_anchor(file, folder)}:{title}"
    return out


def _anchor(text: str, folder: Path) -> str:
    path = Path(text).expanduser()
    found = [place for place in (folder / path, path) if place.exists()]
    return os.path.abspath(found[0]) if found else text  # noqa: PTH100 - a link keeps its name


def _leaves(parameters: Any) -> Iterator[tuple[str, Any]]:
    """W&B's nested `parameters` only group the settings."""
    if not isinstance(parameters, dict) or not parameters:
        raise InputError("'parameters' is missing or empty: list the settings to sweep under it")
    for key, given in parameters.items():
        if isinstance(given, dict) and [word(inner) for inner in given] == ["parameters"]:
            yield from _leaves(*given.values())
        else:
            yield setting_name(key, EXTRA), given


def _checked(name: str, parameter: Parameter) -> Parameter:
    if isinstance(parameter, Choice):
        if name in EXTRA and len(parameter.values) > 1:
            raise InputError(f"{name} is the same for the whole sweep: give it as value")
        values = tuple(canonical(name, value) for value in parameter.values)
        return Choice(values, parameter.probabilities)
    if name in EXTRA or first_owner(name).model_fields[name].annotation not in (int, float):
        raise InputError(f"{name} is not a number to draw: give it as value or values")
    if first_owner(name).model_fields[name].annotation is int and (
        parameter.q is None or parameter.q % 1
    ):
        raise InputError(f"{name} is a whole number: use int_uniform or a q_ distribution")
    # The tails of an unbounded distribution are drawn again when they are no valid setting.
    for u in (0.0, 1.0) if parameter.bounded else (0.5,):
        canonical(name, parameter.draw(u))
    return parameter


def parse(document: Any, name: str, folder: Path, pins: Mapping[str, Any]) -> SweepFile:
    top = yaml_file.section(document, "the sweep", KEYS)
    method = word(top.get("method"))
    if method not in METHODS:
        raise InputError(
            f"method is {f'{method!r}' if method else 'missing'}. {suggest(str(method), METHODS)}"
        )
    given: dict[str, Any] = {}
    for key, spec in _leaves(top.get("parameters")):
        if key in given:
            raise InputError(f"'{key}' is given twice; keep one")
        given[key] = spec
    given |= {key: {"value": value} for key, value in pins.items()}

    parsed = {key: space.parameter(key, spec) for key, spec in given.items()}
    if method == "grid":
        _check_grid(parsed)
    fixed, varied = {}, {}
    for key, parameter in parsed.items():
        parameter = _checked(key, parameter)
        if isinstance(parameter, Choice) and len({str(v) for v in parameter.values}) == 1:
            fixed[key] = parameter.values[0]
        else:
            varied[key] = parameter

    goals = [objectives.from_metric(top["metric"]) if "metric" in top else Objective()]
    if "objectives" in fixed:
        goals = objectives.from_list(fixed.pop("objectives"))
    sweep = SweepFile(
        name=str(top.get("name") or name),
        method=method,
        repeats=count("repeats", fixed.pop("repeats", 1), MAX_REPEATS),
        fixed=fixed,
        varied=varied,
        objectives=goals,
        hyperband=Hyperband.parse(top["early_terminate"]) if "early_terminate" in top else None,
        run_cap=count("run_cap", top["run_cap"], MAX_RUNS) if "run_cap" in top else None,
        folder=folder,
        definition=top | {"parameters": given},
    )
    _check_whole(sweep)
    return sweep


def _check_grid(parameters: dict[str, Parameter]) -> None:
    size = 1
    for name, parameter in parameters.items():
        if isinstance(parameter, Range):
            steps = parameter.steps
            size *= (
                steps.stop - steps.start
                if steps is not None
                else len(space.points(name, parameter))
            )
        elif parameter.probabilities:
            raise InputError(f"{name}: a grid takes no probabilities; remove them")
        else:
            size *= (
                count(name, parameter.values[0], MAX_REPEATS)
                if name == "repeats"
                else len(parameter.values)
            )
    if size > MAX_RUNS:
        raise InputError(
            f"the grid has {size:,} runs; the limit is {MAX_RUNS:,}. Use method: random or bayes."
        )


def _check_whole(sweep: SweepFile) -> None:
    objectives.check(sweep.objectives, sweep.models, sweep.varied)
    if sweep.hyperband and len(sweep.objectives) > 1:
        raise InputError("early_terminate ranks by one objective, and there are several")
    if sweep.repeats > 1 and "seed" in sweep.varied:
        raise InputError("repeats already runs several seeds: give seed one value, or drop repeats")
    if sweep.method != "grid" or sweep.hyperband:
        if sweep.fixed.get("val_fraction") == 0:
            raise InputError(
                "val_fraction is 0, but a search or early stopping ranks by validation"
            )
        for name in sweep.varied.keys() & {*DATA_SETTINGS, "val_fraction"}:
            raise InputError(
                f"{name} changes the validation data, so a search cannot rank across it"
            )
