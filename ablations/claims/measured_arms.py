"""Answers the rules' questions, one value a seed."""

import math
from functools import cached_property

import pandas as pd

from ...analysis.compare.entries import Entry
from ...core.data.info import DataInfo
from ...core.data.loading import data_for
from ...core.models.family import parse_settings
from ..execute.options import Options
from .mistakes import Attempt, make_mistakes
from .weight_experiments import WeightExperiments

EXPERIMENTS = ("from_mean", "distinct", "own_centres", "borrowed_centres", "mode_noise")


class MeasuredArms:
    """The evidence: stored measurements, and experiments on the stored weights."""

    def __init__(self, arms: dict[str, list[Entry]], data: DataInfo, options: Options) -> None:
        self.arms, self.data, self.options = arms, data, options
        self._experiments: dict[str, list[WeightExperiments]] = {}

    @cached_property
    def mistakes(self) -> dict[str, Attempt]:
        return make_mistakes(self.data)

    def measured(self, arm: str) -> list[Entry]:
        return [entry for entry in self.arms[arm] if entry.measured]

    def experiments(self, arm: str) -> list[WeightExperiments]:
        if arm not in self._experiments:
            some = [
                WeightExperiments(
                    e.run, data_for(parse_settings(e.settings), self.options.data_dir)
                )
                for e in self.measured(arm)
            ]
            for trained, following in zip(some, some[1:] + some[:1], strict=True):
                trained.other = following
            self._experiments[arm] = some
        return self._experiments[arm]

    def __call__(self, arm: str, name: str) -> pd.Series:
        if arm == "mistake":
            return pd.Series([float(self.mistakes[name].as_claimed)])
        entries = self.measured(arm)
        if name in EXPERIMENTS:
            values = [getattr(trained, name)() for trained in self.experiments(arm)]
        else:
            values = [_stored(entry, name) for entry in entries]
        return pd.Series(values, [entry.settings["seed"] for entry in entries], float)


def _stored(entry: Entry, name: str) -> float:
    assert entry.measured
    metric, _, digit = name.partition("@")
    if digit:
        rows = (
            r for r in entry.measured.per_class if (r["attribute"], r["class"]) == ("digit", digit)
        )
        return float(next(rows, {}).get(metric, math.nan))
    sizes = [len(attribute.classes) for attribute in entry.config.data.attributes]
    more = {
        "parameters": entry.training.parameters,
        "chance": sum(1 / n for n in sizes) / len(sizes),
    }
    return float((entry.metrics | more)[name] or 0)
