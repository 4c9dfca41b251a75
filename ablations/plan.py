"""From a sweep's parameters to the runs that they stand for."""

import itertools
import json
import random
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..core.data.loading import Where, data_for, load_data
from ..core.errors import InputError
from ..core.files import digest
from ..core.records import Config, DataInfo, Manifest, Trial
from ..core.settings import DATA_SETTINGS, DATASETS, DEFAULTS, Settings
from ..core.study import Study
from ..core.values import show
from . import space
from .options import Options
from .sweepfile import SweepFile, anchored, canonical

SEARCH_TRIALS = 50  # for a search with neither run_cap nor --trials
DRY_DRAWS = 1000  # draws in a row with nothing new, after which a space counts as used up
FRESH_SEEDS = 3


@dataclass(frozen=True)
class Job:
    """A trial that has not started: its parameters, and a run for each repeat."""

    params: dict[str, Any]
    configs: list[Config]
    confirms: str | None = None

    @cached_property
    def key(self) -> str:
        return digest([config.run_id for config in self.configs])

    def trial(self, number: int) -> Trial:
        ids = [config.run_id for config in self.configs]
        return Trial(
            key=self.key, number=number, params=self.params, run_ids=ids, confirms=self.confirms
        )


def describe(params: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={show(value)}" for name, value in params.items())


class Configs:
    """Makes runs from settings, loading each dataset once."""

    def __init__(self, data_dir: Where, *, load: bool = True) -> None:
        self.data_dir, self.load = data_dir, load
        self._infos: dict[tuple[Any, ...], DataInfo] = {}

    def __call__(
        self, given: Mapping[str, Any], repeats: int = 1, folder: Path = Path()
    ) -> list[Config]:
        first = Settings.parse(anchored(given, folder))
        key = tuple(getattr(first, name) for name in DATA_SETTINGS)
        if key not in self._infos:
            if self.load or first.dataset not in DATASETS:
                self._infos[key] = data_for(first, self.data_dir).info
            else:  # a listing is no reason to download
                self._infos[key] = DataInfo(
                    name=first.dataset,
                    fingerprint=digest(key),
                    shape=(0, 0, 0),
                    attributes=(),
                    train_size=0,
                    test_size=0,
                )
        seeds = range(first.seed, first.seed + repeats)
        return [Config.of(first.model_copy(update={"seed": s}), self._infos[key]) for s in seeds]


class Plan:
    def __init__(self, sweep: SweepFile, configs: Configs, trials: int | None = None) -> None:
        self.sweep, self.configs = sweep, configs
        self.cap = trials or sweep.run_cap or (None if sweep.method == "grid" else SEARCH_TRIALS)

    def job(self, params: Mapping[str, Any], confirms: str | None = None) -> Job:
        repeats = 1 if confirms else self.sweep.repeats
        configs = self.configs(self.sweep.fixed | dict(params), repeats, self.sweep.folder)
        return Job(dict(params), configs, confirms)

    def try_job(self, drawn: Mapping[str, Any]) -> Job | None:
        """None for a draw from a distribution's tail that is no valid setting."""
        try:
            values = Settings.parse(self.sweep.fixed | dict(drawn)).model_dump(mode="json")
        except InputError:
            return None
        return self.job({name: values[name] for name in drawn})

    def draws(self) -> Iterator[Job]:
        """Distinct random points, always in the same order."""
        stream, seen, dry = random.Random(0), set(), 0
        while dry < DRY_DRAWS:
            job = self.try_job(
                {n: p.draw(stream.uniform(1e-12, 1 - 1e-12)) for n, p in self.sweep.varied.items()}
            )
            dry += 1
            if job and job.key not in seen:
                seen.add(job.key)
                dry = 0
                yield job
        if not seen:
            raise InputError("no draw from these parameters is a valid set of settings")

    def _grid(self) -> Iterator[Job]:
        # Seeds change last, so that a study stopped early has whole seeds to compare.
        names = sorted(self.sweep.varied, key=lambda name: name != "seed")
        axes = [[canonical(n, v) for v in space.points(n, self.sweep.varied[n])] for n in names]
        seen = set()
        for values in itertools.product(*axes):
            point = dict(zip(names, values, strict=True))
            job = self.job({name: point[name] for name in self.sweep.varied})
            if job.key not in seen:
                seen.add(job.key)
                yield job

    @cached_property
    def jobs(self) -> list[Job]:
        """All of a grid or a random search; for a Bayesian one, the draws that it starts from."""
        source = self._grid() if self.sweep.method == "grid" else self.draws()
        return list(itertools.islice(source, self.cap))

    def confirmations(self, best: list[Trial], trials: list[Trial]) -> list[Job]:
        """The best settings again, on seeds that had no part in choosing them."""
        used = max(t.params.get("seed", self.sweep.fixed.get("seed", 0)) for t in trials)
        seeds = range(used + 1000, used + 1000 + FRESH_SEEDS)
        return [self.job(t.params | {"seed": seed}, t.key) for t in best for seed in seeds]

    @cached_property
    def sweep_id(self) -> str:
        """The same for the same sweep on any machine; a higher run_cap goes on with it."""
        sweep = self.sweep
        given = {name: space.Choice((value,)) for name, value in sweep.fixed.items()} | sweep.varied
        spaces = {
            name: [[self._content(name, value) for value in p.values], p.probabilities]
            if isinstance(p, space.Choice)
            else [p.draw(u / 7) for u in range(1, 7)]
            for name, p in given.items()
        }
        rules = [sweep.method, sweep.repeats, str(sweep.objectives), str(sweep.hyperband)]
        about = [rules, spaces, list(sweep.varied), self.jobs[0].key]
        return f"{re.sub(r'[^A-Za-z0-9_-]+', '-', sweep.name)[:40].strip('-')}-{digest(about)[:8]}"

    def _content(self, name: str, value: Any) -> Any:
        """What a path leads to, since the path differs between machines."""
        if name != "dataset" and not (name == "conditioning" and ":" in value):
            return value
        data = {
            k: v for k, v in (self.sweep.fixed | self.jobs[0].params).items() if k in DATA_SETTINGS
        }
        return self.configs(data | {name: value}, 1, self.sweep.folder)[0].run_id

    def manifest(self, command: str) -> Manifest:
        grid = self.sweep.method == "grid"
        planned = [config.run_id for job in self.jobs for config in job.configs] if grid else []
        return manifest_of(self.sweep, self.sweep_id, command, planned)


def manifest_of(sweep: SweepFile, sweep_id: str, command: str, planned: list[str]) -> Manifest:
    factors = [name for name in sweep.varied if name != "seed"]
    return Manifest(
        sweep_id=sweep_id,
        name=sweep.name,
        method=sweep.method,
        factors=factors,
        baseline={
            model: {name: DEFAULTS[model][name] for name in factors} for model in sweep.models
        },
        objectives=sweep.objectives,
        command=command,
        definition=json.loads(json.dumps(sweep.definition, default=str)),
        planned=planned,
    )


def check_code(configs: Iterable[Config]) -> None:
    """Runs users' conditioning files once, so that a mistake in one shows before any training."""
    for name, source in {
        (c.settings["conditioning"], c.source) for c in configs if c.source is not None
    }:
        from ..core.conditioning import find_method

        try:
            find_method(name, source)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"conditioning: {name}: {type(error).__name__}: {error}") from None


def with_dataset(settings: dict[str, Any], dataset: Any, options: Options) -> dict[str, Any]:
    """Names the dataset. Arrays are stored in the study first, for workers and for later."""
    dataset = settings.get("dataset") if dataset is None else dataset
    if dataset is None or isinstance(dataset, str | Path):
        return settings if dataset is None else settings | {"dataset": str(dataset)}
    data = load_data(dataset, image_size=settings.get("image_size"), labels=settings.get("labels"))
    path = Study.at(options.out, data.name).data(data.info.fingerprint)
    if not path.exists():
        data.write(path)
    applied = {name: None for name in ("image_size", "labels") if name in settings}
    return settings | applied | {"dataset": str(path)}
