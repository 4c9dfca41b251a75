"""Runs that can be compared: their factors, cells, baseline and ranking."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...core.data.info import DataInfo
from ...core.files import digest
from ...core.models.family import families
from ...core.settings import DATA_SETTINGS
from ...core.store.records import Manifest, Objective, Trial
from ...core.user_code.code import file_of
from ...core.values import show
from ..measure.metrics import metric_of
from .results import Entry, most_fail

Levels = dict[str, Any]
FEWEST_SEARCHED = 5


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def _order(level: Any) -> tuple[int, Any]:
    if isinstance(level, int | float):
        return 0, level
    if isinstance(level, tuple):
        return 1, (len(level), str(level))
    return 2, show(level)


@dataclass(eq=False)
class Cell:
    """Runs that differ in nothing but their seed. A factor that does not apply is None."""

    levels: Levels
    entries: list[Entry]
    own_metrics: Mapping[str, str] = field(default_factory=dict)  # the digests that count

    @property
    def label(self) -> str:
        return self.changes_from(None) or "the only setting"

    def changes_from(self, other: "Cell | None") -> str:
        """The levels that the other cell does not share."""
        return ", ".join(
            f"{name}={show(level)}"
            for name, level in self.levels.items()
            if level is not None and not (other and other.levels[name] == level)
        )

    @cached_property
    def measured(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.measured]

    @property
    def diverged(self) -> int:
        return sum(entry.outcome.status == "diverged" for entry in self.entries)

    @property
    def lost(self) -> int:
        """Seeds that diverged, failed or were pruned. Those that are left flatter the cell."""
        return sum(entry.lost for entry in self.entries)

    @property
    def findings(self) -> Counter[str]:
        return Counter(name for entry in self.entries for name in entry.findings)

    @cached_property
    def fails_validation(self) -> bool:
        """Whether the findings' rules, applied to validation values, hit most of its seeds."""
        return most_fail(self.entries)

    def by_seed(self, metric: str) -> dict[Any, float]:
        name, some = metric.removeprefix("val_").partition(".")[0], self.measured
        if code := self.own_metrics.get(name):  # another sweep's seeds may have an earlier version
            some = [e for e in some if e.measured and e.measured.own_metrics.get(name) == code]
        values = {e.settings["seed"]: e.metrics.get(metric, math.nan) for e in some}
        return {seed: value for seed, value in values.items() if math.isfinite(value)}

    def mean(self, metric: str) -> float:
        values = self.by_seed(metric).values()
        return statistics.fmean(values) if values else math.nan


class Experiment:
    def __init__(
        self,
        entries: list[Entry],
        manifest: Manifest | None = None,
        trials: Iterable[Trial] = (),
        *,
        finished: bool = True,
        looks: Sequence[int] = (),
    ) -> None:
        self.manifest, self.trials, self.finished = manifest, list(trials), finished
        self.looks = list(looks)  # the counts of seeds at which `--settle` tried its verdicts
        self.superseded = False  # the user's model has been edited and swept again
        self.metric: str | None = None  # for the verdicts, in place of the objective
        self.data: DataInfo = entries[0].config.data
        self.model = str(entries[0].settings["model"])
        self.config = entries[0].config
        self.titles = list(dict.fromkeys(entry.config.title for entry in entries))
        self.family = self.config.user or families().get(self.model)
        # Fresh seeds confirm a search's choice, so they must have no part in it.
        fresh = {run_id for trial in self.trials if trial.confirms for run_id in trial.run_ids}
        self.confirming = {entry.run.id: entry for entry in entries if entry.run.id in fresh}
        self.entries = [entry for entry in entries if entry.run.id not in fresh] or entries

        rows = _rows(self.entries)
        self.tied = _untie_latent(rows) if self.config.external else None
        placed = list(zip(rows, self.entries, strict=True))
        self.variants = list(manifest.variants) if manifest else []
        if manifest and self.variants:  # the variant stands for the settings that it changes
            placed = [
                ({k: v for k, v in row.items() if k in manifest.factors} | {"variant": name}, entry)
                for row, entry in placed
                for name in entry.variants_in(manifest)
            ] or placed
        shared = {k: v for k, v in rows[0].items() if all(row.get(k, v) == v for row in rows)}
        rows = [row for row, _ in placed]
        names = dict.fromkeys(
            [*(manifest.factors if manifest else ()), *(k for row in rows for k in row)]
        )
        found = {
            name: sorted({row[name] for row in rows if name in row}, key=_order) for name in names
        }
        if self.variants and "variant" in found:
            found["variant"] = [name for name in self.variants if name in found["variant"]]
        self.levels = {name: levels for name, levels in found.items() if len(levels) > 1}
        self.fixed = shared | {
            name: levels[0] for name, levels in found.items() if len(levels) == 1
        }
        self.factors = list(self.levels)
        groups = defaultdict(list)
        for row, entry in placed:
            groups[tuple(row.get(name) for name in self.factors)].append(entry)
        self._cells = {
            key: Cell(
                dict(zip(self.factors, key, strict=True)),
                sorted(groups[key], key=lambda e: _order(e.settings["seed"])),
                manifest.own_metrics if manifest else {},
            )
            for key in sorted(groups, key=self._position)
        }
        self.cells = list(self._cells.values())
        self._gaps = sorted({tuple(level is None for level in key) for key in groups})
        self.baseline = self._default_baseline()
        if not manifest and self.adaptive:
            self.trials = [self._as_trial(*pair) for pair in enumerate(self.cells)]

    def _position(self, key: tuple[Any, ...]) -> list[tuple[int, Any]]:
        return [
            _order(self.variants.index(level) if self.variants and name == "variant" else level)
            for name, level in zip(self.factors, key, strict=True)
        ]

    @cached_property
    def adaptive(self) -> bool:
        """A search's points are not crossed, so it has no contrasts.

        Single runs count as one if they fill little of a grid, and do not each vary one factor.
        """
        if self.manifest:
            return self.manifest.method != "grid"
        cells, size = len(self.cells), math.prod(map(len, self.levels.values()))
        if cells < FEWEST_SEARCHED or cells > size / 2:
            return False
        keys = np.array([[show(level) for level in key] for key in self._cells])
        neighbours = max(((keys != key).sum(1) <= 1).sum() for key in keys)
        return bool(neighbours < 3 / 4 * cells)

    def _as_trial(self, number: int, cell: Cell) -> Trial:
        value, ids = cell.mean(self.objectives[0].name), [entry.run.id for entry in cell.entries]
        return Trial(
            key=digest(ids),
            number=number,
            params=cell.levels,
            run_ids=ids,
            status=cell.entries[0].outcome.status,
            values=[value] if math.isfinite(value) else None,
            fails=cell.fails_validation,
        )

    @property
    def objectives(self) -> list[Objective]:
        return (
            self.manifest.objectives if self.manifest else [Objective(name=f"val_{self.headline}")]
        )

    @cached_property
    def headline(self) -> str:
        """`quality`, unless a run was measured before condlab had it."""
        older = (e.metrics for e in self.entries if "coverage" in e.metrics)
        return "quality" if all("quality" in metrics for metrics in older) else "coverage"

    @property
    def primary(self) -> str:
        """What verdicts are on: by default the objective's counterpart on the test split."""
        return self.metric or self.objectives[0].name.removeprefix("val_")

    @property
    def goal(self) -> str | None:
        """None where neither more nor less of `primary` is better."""
        own = [o.goal for o in self.objectives if o.name.removeprefix("val_") == self.primary]
        return own[0] if own else metric.better if (metric := metric_of(self.primary)) else None

    def cell(self, **changes: Any) -> Cell | None:
        """The baseline's cell, with some factors at other levels."""
        return self.at(self.baseline | changes)

    def at(self, levels: Mapping[str, Any]) -> Cell | None:
        for gaps in self._gaps:
            key = tuple(
                None if gap else levels[name] for name, gap in zip(self.factors, gaps, strict=True)
            )
            if key in self._cells:
                return self._cells[key]
        return None

    def _default_baseline(self) -> Levels:
        """The default settings, or the measured cell that comes closest to them."""
        usual = self.config.usual | (
            self.manifest.baseline.get(self.model, {}) if self.manifest else {}
        )
        usual = usual | ({"variant": self.variants[0]} if self.variants else {})
        wanted = {
            n: _nearest(levels, _hashable(usual.get(n)) if usual.get(n) is not None else "none")
            for n, levels in self.levels.items()
        }
        closest = max(
            self.cells,
            key=lambda c: (
                bool(c.measured),
                sum(c.levels[n] in (level, None) for n, level in wanted.items()),
            ),
        )
        return wanted | {name: level for name, level in closest.levels.items() if level is not None}

    @cached_property
    def scores(self) -> dict[Cell, list[float]]:
        """Each cell's validation objective. A cell with a diverged seed has none.

        The whole cells of a grid use the seeds that they all have. If they share none, the
        commonest seed decides among the cells that have it.
        """
        found = {cell: cell.by_seed(self.objectives[0].name) for cell in self.cells}
        found = {cell: values for cell, values in found.items() if values and not cell.diverged}
        if "val_fraction" in self.factors:  # fewer validation images give higher scores
            most = max((cell.levels["val_fraction"] for cell in found), default=0)
            found = {c: values for c, values in found.items() if c.levels["val_fraction"] == most}
        whole = [values for cell, values in found.items() if not (cell.lost or self.adaptive)]
        counts = Counter(seed for values in whole for seed in values).most_common()
        seeds = [s for s, count in counts if count == len(whole)] or [s for s, _ in counts[:1]]
        return {
            cell: [v[seed] for seed in (v if cell.lost or self.adaptive else seeds)]
            for cell, v in found.items()
            if cell.lost or self.adaptive or seeds[0] in v
        }

    def score(self, cell: Cell) -> float:
        return statistics.fmean(self.scores[cell])

    def rank(self, cell: Cell) -> tuple[bool, float, float]:
        """Lower is better: first no failure, then no lost seed, then the objective."""
        cost = self.objectives[0].cost(self.score(cell))
        return cell.fails_validation, cell.lost / len(cell.entries), cost

    @cached_property
    def ranked(self) -> list[Cell]:
        """Best first, by validation alone."""
        return sorted(self.scores, key=self.rank)

    @property
    def recommended(self) -> Cell | None:
        """A search with several objectives ends in a front, and leaves the choice to its user."""
        return None if self.adaptive and self.objectives[1:] else next(iter(self.ranked), None)


def _nearest(levels: list[Any], default: Any) -> Any:
    if default in levels:
        return levels[levels.index(default)]
    if all(isinstance(value, int | float) for value in (default, *levels)):
        return min(
            levels, key=lambda level: abs(math.log((abs(level) + 1e-9) / (abs(default) + 1e-9)))
        )
    return levels[0]


def _untie_latent(rows: list[Levels]) -> str | None:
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


def _rows(entries: list[Entry]) -> list[Levels]:
    """Everything but the seed that tells these runs apart."""
    rows, mathematics = [], {entry.config.mathematics for entry in entries}
    own = dict.fromkeys((key for e in entries if e.config.external for key in e.settings), "unset")
    codes = {entry.config.user.code for entry in entries if entry.config.user}
    sources = Counter(
        name
        for name, _ in {(show(e.settings.get("conditioning")), e.config.source) for e in entries}
    )
    for entry in entries:
        settings = {k: _hashable(v) for k, v in entry.settings.items() if v is not None}
        if user := entry.config.user:  # where None is a value like any other
            settings = {k: "none" if v is None else _hashable(v) for k, v in entry.settings.items()}
            settings |= (
                {"code": f"{file_of(user.name).parent.name}@{user.code[:6]}"}
                if len(codes) > 1
                else {}
            )
        if entry.config.external:  # where true and 1 may be two variants
            settings |= {k: show(v) for k, v in settings.items() if isinstance(v, bool)}
        if entry.config.source and sources[settings["conditioning"]] > 1:  # the file was edited
            settings["conditioning"] += f"@{digest(entry.config.source)[:6]}"
        if len(mathematics) > 1:  # the same settings trained other models in different releases
            settings["mathematics"] = entry.config.mathematics
        skipped = ("seed", "model", *(() if entry.config.external else DATA_SETTINGS))
        rows.append({k: v for k, v in (own | settings).items() if k not in skipped})
    return rows
