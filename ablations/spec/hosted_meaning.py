"""Where a sweep file would mean something else on W&B, which reads it more strictly."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ...analysis.measure.metrics import metric_of
from ...core.values import show, word
from . import space
from .agent_command import OURS
from .space import Choice
from .sweepfile import SweepFile, anchored

NUMBERS = (
    "min",
    "max",
    "q",
    "mu",
    "sigma",
    "a",
    "b",
    "min_iter",
    "max_iter",
    "s",
    "eta",
    "run_cap",
    "target",
)
WORDS = ("method", "distribution", "type")


def is_steered(sweep: SweepFile) -> bool:
    """Whether the metric decides what is trained."""
    has_target = sweep.hosted_objective.target is not None
    return sweep.method == "bayes" or sweep.hyperband is not None or has_target


def wrong_goal(sweep: SweepFile) -> str | None:
    """Why W&B would not go toward what the file means."""
    objective, given = sweep.hosted_objective, sweep.written.get("metric")
    right = f"metric: {{name: {objective.name}, goal: {objective.goal}}}"
    if sweep.own_metric:
        return None
    if not given:
        return f"W&B has no metric to follow. Add {right}." if is_steered(sweep) else None
    if given.get("name") != objective.name:
        return f"W&B looks for the metric's name exactly as it is written. Write {right}."
    if objective.goal == "maximize" and given.get("goal") != "maximize":
        return f"W&B minimises under any goal but exactly 'maximize'. Write {right}."
    metric = metric_of(objective.name)
    usual = metric.better if metric else None
    if usual == "maximize" != objective.goal:
        return f"W&B would seek the worst {objective.name}. Write goal: maximize."
    return None


def _spelling(where: str, given: Mapping[str, Any]) -> Iterator[str]:
    for key, value in given.items():
        name = word(key)
        if key != name and name != "apiversion":
            yield f"{where}W&B knows '{key}' only as '{name}'."
        if name in WORDS and value != word(value):
            yield f"{where}W&B knows '{value}' only as '{word(value)}'."
        if name in NUMBERS and isinstance(value, str):
            yield f"{where}W&B reads {key}: {value} as a text. Write it with a point, as in 1.0e-3."
        if name in ("metric", "early_terminate") and isinstance(value, Mapping):
            yield from _spelling(f"{name}: ", value)
        for inner, spec in value.items() if name == "parameters" else ():
            yield from _spelling(f"{inner}: ", spec)


def _paths(sweep: SweepFile) -> Iterator[str]:
    if sweep.script:
        if Path(sweep.script.folder) != Path.cwd():
            yield f"An agent looks for the script in its own folder, so start it in {sweep.folder}."
        return
    written = [
        (name, spec)
        for name, spec in sweep.definition["parameters"].items()
        if name in ("dataset", "model", "conditioning", "metrics", "variant")
    ]
    for name, spec in written:
        listed = space.parameter(name, spec)
        for value in listed.values if isinstance(listed, Choice) else ():
            given = value if name == "variant" else {name: value}
            if anchored(given, sweep.folder) != anchored(given, Path()):
                yield (
                    f"An agent looks for {show(value)} from its own folder, so start it in "
                    f"{sweep.folder}."
                )
                return


def differences(sweep: SweepFile, *, changed: bool) -> list[str]:
    """`changed` says whether options such as --set have changed the sweep."""
    found = [*_spelling("", sweep.written), *filter(None, [wrong_goal(sweep)]), *_paths(sweep)]
    command = sweep.definition.get("command")
    if sweep.script:
        if isinstance(command, str):
            found.append("An agent ignores a command that is not a list.")
        if sweep.own_metric and is_steered(sweep):
            found.append(f"W&B steers by {sweep.own_metric}, and condlab by val_quality.")
    elif not (isinstance(command, list) and "${args_json}" in command):
        found.append(f"An agent needs {OURS}.")
    if changed:
        found.append("W&B gets only the file, and not --set, --trials or --shard.")
    if sweep.method != "grid":
        found.append(
            "W&B's search draws other points, and does not repeat the best on fresh seeds."
        )
        found += ["With no run_cap, W&B's search never ends."] if not sweep.run_cap else []
    if sweep.method == "bayes" and sweep.hyperband:
        found.append(
            "W&B steers by a trial's best epoch, and condlab by the best of its bands and its "
            "last epoch."
        )
    if sweep.objectives != [sweep.hosted_objective]:
        found.append("W&B follows metric alone, and not the parameter objectives.")
    return found
