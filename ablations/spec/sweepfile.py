"""A W&B sweep definition, checked, as condlab runs it."""

import os
import re
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...analysis.measure.own_metrics import check_names
from ...core.data.loading import check_not_shadowed
from ...core.errors import InputError, suggest
from ...core.models.family import default_model
from ...core.models.vocabulary import Vocabulary, anchor, as_references, common_name
from ...core.settings import DATA_SETTINGS, DATASETS, EXTRA
from ...core.store.sweep_records import Objective
from ...core.user_code.code import Code, Script, is_reference, title_in
from ...core.user_code.importing import record
from ...core.values import number, word
from ..execute.options import Options
from . import objectives, script_sweep, space, variants, yaml_file
from .agent_command import options_in, runs_a_script
from .hyperband import Hyperband
from .space import Choice, Parameter, Range

MAX_RUNS = 100_000
MAX_REPEATS = 100
METHODS = ("grid", "random", "bayes")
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
    hosted_objective: Objective  # W&B follows `metric` alone, and not the parameter `objectives`
    hyperband: Hyperband | None
    run_cap: int | None
    folder: Path
    definition: dict[str, Any]  # as written, with the pins in it
    written: dict[str, Any]  # with its keys spelled as they were, and no pins
    vocabulary: Vocabulary
    metrics: list[Code]
    own_metric: str | None = None  # the `metric` of a script, where that is none of condlab's

    @property
    def script(self) -> Script | None:
        return next((family.script for family in self.vocabulary.families), None)

    @property
    def takes_seeds(self) -> bool:
        """A script gets a seed only if its sweep has such a parameter."""
        return not self.script or "seed" in self.script.parameters

    @property
    def variants(self) -> tuple[dict[str, Any], ...]:
        varied = self.varied.get("variant")
        one = (self.fixed["variant"],) if "variant" in self.fixed else ()
        return varied.values if isinstance(varied, Choice) else one

    @property
    def lengths(self) -> list[int]:
        """The values of `epochs`, where the sweep lists them."""
        varied = self.varied.get("epochs")
        listed = varied and (isinstance(varied, Choice) or self.method == "grid")
        points = space.points("epochs", varied) if varied and listed else []
        points = [*points, *((self.fixed | one).get("epochs") for one in self.variants)]
        return [int(n) for n in points if isinstance(n, int | float)]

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
    if isinstance(source, Mapping):
        return parse(as_references(source), "sweep", Path(), pins)
    path = yaml_file.locate(str(source))
    try:
        sweep = parse(yaml_file.read(path), path.stem, path.parent, pins)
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


def canonical(name: str, value: Any, vocabulary: Vocabulary) -> Any:
    """A setting's value in its one form."""
    if name in EXTRA:
        return variants.read(value, vocabulary) if name == "variant" else value
    if name == "dataset":
        check_not_shadowed(value)
    return vocabulary.value(name, value)


def anchored(settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """With each path made absolute: from `folder` if it is there, else from the current one."""
    out = dict(settings)
    if isinstance(out.get("dataset"), str) and out["dataset"] not in ("", *DATASETS):
        out["dataset"] = anchor(out["dataset"], folder)
    for name in (
        name for name in ("model", "conditioning", "judge") if is_reference(out.get(name))
    ):
        out[name] = anchor(out[name], folder)
    if out.get("metrics"):
        out["metrics"] = [anchor(one, folder) for one in _references(out["metrics"])]
    return out


def _references(given: Any) -> list[str]:
    items = re.split(r"(?<=\w)\s*,\s*", given.strip("[] ")) if isinstance(given, str) else given
    if not (isinstance(items, list | tuple) and all(map(is_reference, items))):
        raise InputError(f"metrics: give a list of FILE.py:NAME, not {given!r:.80}")
    return list(items)


def own_metrics(given: Any, folder: Path) -> list[Code]:
    """Runs each one's file."""
    references = [anchor(one, folder) for one in _references(given or [])]
    check_names([title_in(one) for one in references])
    return [record(one).code for one in references]


def _checked(name: str, parameter: Parameter, vocabulary: Vocabulary) -> Parameter:
    if isinstance(parameter, Choice):
        if name in EXTRA and name != "variant" and len(parameter.values) > 1:
            raise InputError(f"{name} is the same for the whole sweep: give it as value")
        values = tuple(canonical(name, value, vocabulary) for value in parameter.values)
        return Choice(values, parameter.probabilities)
    field = None if name in EXTRA else vocabulary.field(name)
    kinds = {field.annotation, *typing.get_args(field.annotation)} if field else {Any}
    if (
        name in EXTRA
        or not kinds & {int, float, Any}
        or typing.get_origin(field and field.annotation) in (list, tuple)
    ):
        raise InputError(f"{name} is not a number to draw: give it as value or values")
    if not kinds & {float, Any} and (parameter.q is None or parameter.q % 1):
        raise InputError(f"{name} is a whole number: use int_uniform or a q_ distribution")
    # The tails of an unbounded distribution are drawn again when they are no valid setting.
    for u in (0.0, 1.0) if parameter.bounded else (0.5,):
        canonical(name, parameter.draw(u), vocabulary)
    return parameter


def parse(
    document: Any, name: str, folder: Path, pins: Mapping[str, Any], *, run_code: bool = True
) -> SweepFile:
    """A user's files are run, to learn their settings, unless `run_code` is false."""
    top = yaml_file.section(document, "the sweep", KEYS)
    method = word(top.get("method"))
    if method not in METHODS:
        raise InputError(
            f"method is {f'{method!r}' if method else 'missing'}. {suggest(str(method), METHODS)}"
        )
    if runs_a_script(top):
        top["parameters"] = script_sweep.with_pins(top.get("parameters"), pins)
        vocabulary: Vocabulary
        vocabulary, given = script_sweep.read(top, folder, read_code=run_code)
    else:
        vocabulary, given = _settings(top.get("parameters"), folder, pins, run_code)
        top["parameters"] = given
    parsed = {key: space.parameter(key, spec) for key, spec in given.items()}
    if method == "grid":
        _check_grid(parsed)
        parsed |= {
            k: Choice(tuple(space.points(k, p))) for k, p in parsed.items() if isinstance(p, Range)
        }
    fixed, varied = {}, {}
    for key, parameter in parsed.items():
        parameter = _checked(key, parameter, vocabulary)
        if isinstance(parameter, Choice) and len({str(v) for v in parameter.values}) == 1:
            fixed[key] = parameter.values[0]
        else:
            varied[key] = parameter

    references = _references(fixed.pop("metrics", None) or [])
    metrics, own = (
        own_metrics(references if run_code else [], folder),
        list(map(title_in, references)),
    )
    theirs = objectives.logged_by_script(top.get("metric")) if runs_a_script(top) else None
    goals = [Objective()]
    if "metric" in top and not theirs:
        goals = [objectives.from_metric(top["metric"], own)]
    hosted = goals[0]
    if "objectives" in fixed:
        goals = objectives.from_list(fixed.pop("objectives"), own)
    sweep = SweepFile(
        name=str(top.get("name") or name),
        method=method,
        repeats=count("repeats", fixed.pop("repeats", 1), MAX_REPEATS),
        fixed=fixed,
        varied=varied,
        objectives=goals,
        hosted_objective=hosted,
        hyperband=Hyperband.parse(top["early_terminate"]) if "early_terminate" in top else None,
        run_cap=count("run_cap", top["run_cap"], MAX_RUNS) if "run_cap" in top else None,
        folder=folder,
        definition=top,
        written=document,
        vocabulary=vocabulary,
        metrics=metrics,
        own_metric=theirs,
    )
    _check_whole(sweep)
    return sweep


def _settings(
    parameters: Any, folder: Path, pins: Mapping[str, Any], run_code: bool
) -> tuple[Vocabulary, dict[str, Any]]:
    """The models' settings, and each one's part of `parameters`, whose groups mean nothing."""
    leaves = [
        (common_name(keys[-1], EXTRA), spec) for keys, spec in script_sweep.leaves_of(parameters)
    ]
    pins = {common_name(key, EXTRA): value for key, value in pins.items()}
    vocabulary = Vocabulary(
        _models(dict(leaves), anchored(pins, Path())), folder, run_code=run_code
    )
    given: dict[str, Any] = {}
    for key, spec in ((vocabulary.name(key, EXTRA), spec) for key, spec in leaves):
        if key in given:
            raise InputError(f"'{key}' is given twice; keep one")
        given[key] = spec
    named = {vocabulary.name(key, EXTRA): value for key, value in pins.items()}
    if "variant" in named:
        raise InputError("variant cannot be pinned; edit its list in the sweep file")
    pinned = {k: v if k == "model" else canonical(k, v, vocabulary) for k, v in named.items()}
    given |= {key: {"value": value} for key, value in anchored(pinned, Path()).items()}
    return vocabulary, given


def _listed(name: str, parameters: Mapping[str, Any]) -> Sequence[Any]:
    listed = space.parameter(name, parameters[name]) if name in parameters else None
    return listed.values if isinstance(listed, Choice) else []


def _models(parameters: Mapping[str, Any], pins: Mapping[str, Any]) -> Sequence[Any]:
    own = [pins["model"]] if "model" in pins else _listed("model", parameters)
    return [*variants.models_in(_listed("variant", parameters) or [{}], own or [default_model()])]


def _check_grid(parameters: dict[str, Parameter]) -> None:
    size = 1
    for name, parameter in parameters.items():
        if isinstance(parameter, Range):
            size *= parameter.listed[1] if parameter.listed else len(space.points(name, parameter))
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
    variants.check(sweep.variants, sweep.varied)
    objectives.check(
        sweep.objectives,
        sweep.vocabulary.families,
        {*sweep.varied, *(k for one in sweep.variants for k in one)},
    )
    if sweep.hyperband and len(sweep.objectives) > 1:
        raise InputError("early_terminate ranks by one objective, and there are several")
    if sweep.repeats > 1 and "seed" in sweep.varied:
        raise InputError("repeats already runs several seeds: give seed one value, or drop repeats")
    if sweep.method != "grid" or sweep.hyperband:
        if sweep.fixed.get("val_fraction") == 0:
            raise InputError(
                "val_fraction is 0, but a search or early stopping ranks by validation"
            )
        if "judge" in sweep.varied:
            raise InputError("the scores of two judges cannot be compared, so a search needs one")
        for name in (*DATA_SETTINGS, "val_fraction"):
            if name in sweep.varied:
                raise InputError(
                    f"{name} changes the validation data, so a search cannot rank across it"
                )
