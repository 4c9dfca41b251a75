"""What tells the runs of an experiment apart, as a row of levels for each."""

import json
import math
from collections import defaultdict
from typing import Any

from ...core.settings import DATA_SETTINGS
from ...core.user_code.code import file_of
from ...core.values import show
from .cells import Levels
from .entries import Entry


def hashable(value: Any) -> Any:
    if isinstance(value, dict):  # a script's parameter
        return json.dumps(value, sort_keys=True)
    return tuple(map(hashable, value)) if isinstance(value, list) else value


def level_order(level: Any) -> tuple[int, Any]:
    if isinstance(level, int | float):
        return 0, level
    if isinstance(level, tuple):
        return 1, (len(level), str(level))
    return 2, show(level)


def nearest_level(levels: list[Any], default: Any) -> Any:
    if default in levels:
        return levels[levels.index(default)]
    if all(isinstance(value, int | float) for value in (default, *levels)):
        return min(
            levels, key=lambda level: abs(math.log((abs(level) + 1e-9) / (abs(default) + 1e-9)))
        )
    return levels[0]


def untie_latent(rows: list[Levels]) -> str | None:
    """Drops the `latent_dim` that `save` adds, where it only follows a setting of the user's.

    Returns that setting, unless it is the latent's size under another name.
    """
    sizes = [row.get("latent_dim") for row in rows]
    columns = {k: [row.get(k) for row in rows] for k in rows[0] if k != "latent_dim"}
    leading = [
        name
        for name, values in columns.items()
        if len(set(zip(values, sizes, strict=True))) == len(set(values)) == len(set(sizes)) > 1
    ]
    for row in rows if leading else ():
        row.pop("latent_dim", None)
    return leading[0] if leading and sizes not in columns.values() else None


def level_rows(entries: list[Entry]) -> list[Levels]:
    """Everything but the seed that tells these runs apart."""
    rows, mathematics = [], {entry.config.mathematics for entry in entries}
    saved = [entry for entry in entries if entry.config.is_saved]
    own = dict.fromkeys((key for entry in saved for key in entry.settings), "unset")
    versions = defaultdict(set)
    for entry in entries:
        for setting, code in entry.config.code.items():
            versions[setting if setting == "model" else entry.settings[setting]].add(code.version)
    for entry in entries:
        config, model = entry.config, entry.config.code.get("model")
        settings = {k: hashable(v) for k, v in entry.settings.items() if v is not None}
        if model:  # where None is a value like any other
            settings = {k: "none" if v is None else hashable(v) for k, v in entry.settings.items()}
            if len(versions["model"]) > 1:
                settings["code"] = f"{file_of(model.name).parent.name}@{model.version[:6]}"
        if config.is_saved:  # where true and 1 may be two variants
            settings |= {k: show(v) for k, v in settings.items() if isinstance(v, bool)}
        if "conditioning" in config.code and len(versions[settings["conditioning"]]) > 1:
            settings["conditioning"] += f"@{config.code['conditioning'].version[:6]}"
        if len(mathematics) > 1:  # the same settings trained other models in different releases
            settings["mathematics"] = entry.config.mathematics
        skipped = ("seed",) if config.is_saved else ("seed", "model", *DATA_SETTINGS)
        rows.append({k: v for k, v in (own | settings).items() if k not in skipped})
    return rows
