"""Which runs `--device auto` sends to a GPU. The figures are rough, and need only be so."""

import math

from ...core.store.config import Config

STEP_SECONDS = 0.0007  # of a step on a core, apart from its products
CORE_SPEED = 65e9  # multiplications a second
PLAIN_GPU_STEP = 0.003  # seconds, with no graph, and for one run at a time
TINY = 1.0  # seconds on a core, below which a run is measured for longer than it trains
OPENING = 8.0  # seconds until a GPU's process trains


def step_seconds(config: Config) -> float:
    settings = config.parsed
    images = min(settings.batch_size, config.data.train_size)
    return STEP_SECONDS + 3 * images * settings.work_per_image(config.data) / CORE_SPEED


def core_seconds(config: Config) -> float:
    settings = config.settings
    images = config.data.train_size * (1 - settings["val_fraction"])
    return float(
        settings["epochs"] * math.ceil(images / settings["batch_size"]) * step_seconds(config)
    )


def gains(config: Config, cores: int, *, graphs: bool) -> bool:
    """Whether an open GPU trains this sooner than the cores that would share the runs."""
    if graphs and config.source is None:
        return core_seconds(config) >= TINY
    return step_seconds(config) / cores > PLAIN_GPU_STEP


def worth_opening(configs: list[Config], cores: int) -> bool:
    longest = {c.training_id: c for c in sorted(configs, key=lambda c: c.settings["epochs"])}
    cores = min(cores, len(longest))
    seconds = [core_seconds(c) for c in longest.values() if gains(c, cores, graphs=True)]
    return bool(seconds) and max(*seconds, sum(seconds) / cores) > OPENING
