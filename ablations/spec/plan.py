"""From a sweep's parameters to the runs that they stand for."""

import itertools
import json
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...analysis.measure.own_metrics import digests
from ...core.errors import InputError
from ...core.files import digest
from ...core.models.family import default_model
from ...core.settings import DATA_SETTINGS
from ...core.store.config import Config
from ...core.store.sweep_records import Manifest, Trial
from ...core.user_code.code import is_reference
from ...core.values import show
from . import space, variants
from .configs import Configs
from .sweepfile import SweepFile, canonical

SEARCH_TRIALS = 50  # for a search with neither run_cap nor --trials
DRY_DRAWS = 1000  # draws in a row with nothing new, after which a space counts as used up
FRESH_SEEDS = 3
COMPARED_POINTS = 200  # at which two variants have to be the same, to count as one model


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
            self.sweep.vocabulary.parse(variants.applied(self.sweep.fixed | dict(drawn)))
        except InputError:
            return None
        return self.job({n: canonical(n, v, self.sweep.vocabulary) for n, v in drawn.items()})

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
        axes = [
            [canonical(n, v, self.sweep.vocabulary) for v in space.points(n, self.sweep.varied[n])]
            for n in names
        ]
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

    def check_variants_differ(self) -> None:
        points = {}  # of the other parameters, at one seed
        for job in self.jobs if self.sweep.variants else ():
            others = {name: value for name, value in job.params.items() if name != "variant"}
            if others.get("seed") == self.jobs[0].params.get("seed"):
                points[describe(others)] = others
        some = list(points.values())[:COMPARED_POINTS]
        seen: dict[tuple[str, ...], str] = {}
        for variant in self.sweep.variants:
            runs = tuple(self.job(params | {"variant": variant}).key for params in some)
            first = seen.setdefault(runs, variant["name"])
            if first != variant["name"]:
                raise InputError(
                    f"the variants {first} and {variant['name']} are the same model: what parts "
                    "them is a default, or does not apply"
                )

    def shard(self, index: int, count: int) -> list[Job]:
        """Runs that share a training go to the same shard."""
        if count == 1:
            return self.jobs
        order: dict[str, int] = {}
        places = (order.setdefault(job.configs[0].training_id, len(order)) for job in self.jobs)
        return [job for job, place in zip(self.jobs, places, strict=True) if place % count == index]

    def confirmations(self, best: list[Trial], trials: list[Trial]) -> list[Job]:
        """The best settings again, on seeds that had no part in choosing them."""
        used = max(t.params.get("seed", self.sweep.fixed.get("seed", 0)) for t in trials)
        seeds = range(used + 1000, used + 1000 + FRESH_SEEDS)
        return [self.job(t.params | {"seed": seed}, t.key) for t in best for seed in seeds]

    @cached_property
    def sweep_id(self) -> str:
        """The same for the same sweep on any machine; a higher run_cap goes on with it."""
        sweep, first = self.sweep, self.jobs[0]
        given = {name: space.Choice((value,)) for name, value in sweep.fixed.items()} | sweep.varied
        spaces = {
            name: [[self._content(name, value) for value in p.values], p.probabilities]
            if isinstance(p, space.Choice)
            else [p.draw(u / 7) for u in range(1, 7)]
            for name, p in given.items()
        }
        # Stored sweeps are found by this hash, so these two classes' reprs must stay as they are.
        rules = [sweep.method, sweep.repeats, str(sweep.objectives), str(sweep.hyperband)]
        about = [rules, spaces, list(sweep.varied), first.key]
        return f"{re.sub(r'[^A-Za-z0-9_-]+', '-', sweep.name)[:40].strip('-')}-{digest(about)[:8]}"

    def _content(self, name: str, value: Any) -> Any:
        """What a path leads to, since the path differs between machines."""
        if name == "variant":
            return {key: self._content(key, one) for key, one in value.items()}
        family = self.sweep.vocabulary.theirs.get(value) if name == "model" else None
        if family and family.code:
            return self.configs.versions.current(family.code).version
        if self.sweep.script or not (
            name == "dataset" or (name in ("conditioning", "judge") and is_reference(value))
        ):
            return value
        data = {
            k: v for k, v in (self.sweep.fixed | self.jobs[0].params).items() if k in DATA_SETTINGS
        }
        return self.configs.plain(data | {name: value}, self.sweep.folder).run_id

    def manifest(self, command: str, looks: Sequence[int] = (), *, ended: bool = False) -> Manifest:
        grid = self.sweep.method == "grid"
        planned = [config.run_id for job in self.jobs for config in job.configs] if grid else []
        return manifest_of(self.sweep, self.sweep_id, command, planned).model_copy(
            update={
                "looks": list(looks),
                "cap": None if grid else self.cap,
                "ended": ended or (grid and not looks),
            }
        )


def manifest_of(sweep: SweepFile, sweep_id: str, command: str, planned: list[str]) -> Manifest:
    factors = [name for name in sweep.varied if name != "seed"]
    changed = {name for variant in sweep.variants for name in variant} - {"name"}
    # A script's defaults are not known, so the values that its sweep lists first are the baseline.
    listed_first = {
        name: parameter.values[0]
        for name, parameter in sweep.varied.items()
        if sweep.script and isinstance(parameter, space.Choice)
    }
    return Manifest(
        sweep_id=sweep_id,
        name=sweep.name,
        method=sweep.method,
        factors=factors,
        baseline={
            family.model_name(): {name: family.usual().get(name) for name in factors} | listed_first
            for family in sweep.vocabulary.families
        },
        objectives=sweep.objectives,
        command=command,
        definition=json.loads(json.dumps(sweep.definition, default=str)),
        planned=planned,
        own_metrics=digests(sweep.metrics),
        variants={
            variant["name"]: {
                k: v
                for k, v in ({"model": default_model()} | sweep.fixed | variant).items()
                if k in changed
            }
            for variant in sweep.variants
        },
    )
