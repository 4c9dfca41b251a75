"""The settings that the claims' experiments start from, and the runs of each arm."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ...core.data.info import DataInfo
from ...core.errors import InputError
from ...core.models.family import setting_name
from ...core.models.vocabulary import Vocabulary
from ...core.settings import BASE_DATASETS
from ...core.store.config import Config
from ...core.values import show
from ..execute.options import Options
from ..spec.configs import Configs, with_dataset
from ..spec.sweepfile import MAX_REPEATS, canonical, count
from .catalogue import ARMS

TAUGHT = {"dataset": "mnist", "epochs": 50, "val_fraction": 0.0, "repeats": 5}
QUICK = {"epochs": 10, "repeats": 3}


class StartingPoint:
    """The tutorials' setting, as changed by `--quick` and by the user's pins."""

    def __init__(
        self, pins: Mapping[str, Any], dataset: Any, quick: bool, options: Options
    ) -> None:
        named = {setting_name(name, ("repeats",)): value for name, value in pins.items()}
        self.pins = {
            name: canonical(name, value, Vocabulary())
            for name, value in with_dataset(named, dataset, options).items()
        }
        for name in ("model", "conditioning", "prior"):
            if name in self.pins:
                raise InputError(f"the claims choose {name} themselves; it cannot be pinned")
        self.quick = quick
        self.settings = TAUGHT | (QUICK if quick else {}) | self.pins
        self.repeats = count("repeats", self.settings.pop("repeats"), MAX_REPEATS)
        self.is_taught = self.settings | {"repeats": self.repeats} == TAUGHT
        self._configs = Configs(options.data_dir, out=options.out)

    @cached_property
    def data(self) -> DataInfo:
        return self._configs(self.settings)[0].data

    def runs(self, arm: str, seeds: int) -> list[Config]:
        """Empty for an arm on pairs of images, unless the dataset is built in."""
        settings = self.settings | ARMS[arm]
        if settings.pop("pairs", False):
            if settings["dataset"] not in BASE_DATASETS:
                return []
            settings["dataset"] += "-pairs"
        return self._configs(settings, seeds)

    def words(self, fewest_seeds: int, most_seeds: int) -> str:
        seeds = str(most_seeds)
        if fewest_seeds < most_seeds:
            seeds = f"{fewest_seeds} to {most_seeds}"
        parts = [self.data.name, f"{self.settings['epochs']} epochs", f"{seeds} seeds"]
        for name, value in self.settings.items():
            if name not in ("dataset", "epochs") and TAUGHT.get(name) != value:
                parts.append(f"{name}={show(value)}")
        return ", ".join(parts)

    def flags(self, settle: int | None) -> list[str]:
        """What `condlab claims` needs to run the same experiments again."""
        flags = []
        if self.quick:
            flags.append("--quick")
        if settle:
            flags += ["--settle", str(settle)]
        for name, value in self.pins.items():
            if name == "dataset":
                flags += ["--dataset", value]
            else:
                flags += ["--set", f"{name}={show(value)}"]
        return flags
