"""The runs that a grid plans, so that a report can name those that never started."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, Self

from pydantic import Field

from .config import Config
from .records import Record


class PlannedRuns(Record):
    """plan.json. Each run is stored as the settings in which it differs from a model run."""

    models: list[Config] = Field(default_factory=list)
    runs: dict[str, tuple[int, dict[str, Any]]] = Field(default_factory=dict)

    @classmethod
    def of(cls, configs: Iterable[Config]) -> Self:
        plan, numbers = cls(), dict[tuple[Any, ...], int]()
        for config in configs:
            kind = config.data.fingerprint, config.title, config.version, *config.settings
            if kind not in numbers:
                numbers[kind] = len(plan.models)
                plan.models.append(config)
            usual = plan.models[numbers[kind]].settings
            changes = {k: v for k, v in config.settings.items() if v != usual[k]}
            plan.runs[config.run_id] = numbers[kind], changes
        return plan

    def configs(self, *, but: Collection[str]) -> Iterator[Config]:
        for run_id, (number, changes) in self.runs.items():
            if run_id not in but:
                model = self.models[number]
                update = {"run_id": run_id, "settings": model.settings | changes}
                yield model.model_copy(update=update)
