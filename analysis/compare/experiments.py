"""Runs that can be compared: their factors, cells, baseline and ranking."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...core.data.info import DataInfo
from ...core.files import digest
from ...core.store.sweep_records import Manifest, Objective, Trial
from ...core.user_code.code import is_reference, label_of
from ...core.values import show
from ..measure.metrics import margin_of, metric_of
from .cells import Cell, Levels, Rivals
from .entries import Entry
from .levels import hashable, level_order, level_rows, nearest_level, untie_latent

FEWEST_SEARCHED = 5


class Experiment:
    def __init__(
        self,
        entries: list[Entry],
        manifest: Manifest | None = None,
        trials: Iterable[Trial] = (),
        *,
        unnamed: int = 0,
        looks: Sequence[int] = (),
    ) -> None:
        self.manifest, self.trials = manifest, list(trials)
        self.unnamed = unnamed  # planned runs that have not started, and whose settings are lost
        self.looks = list(looks)  # the counts of seeds at which `--settle` tried its verdicts
        self.superseded = False  # the user's model has been edited and swept again
        self.metric: str | None = None  # for the verdicts, in place of the objective
        self.data: DataInfo = entries[0].config.data
        self.model = str(entries[0].settings["model"])
        self.config = entries[0].config
        self.titles = list(dict.fromkeys(entry.config.title for entry in entries))
        self.family = self.config.family
        # Fresh seeds confirm a search's choice, so they must have no part in it.
        fresh = {run_id for trial in self.trials if trial.confirms for run_id in trial.run_ids}
        self.confirming = {entry.run.id: entry for entry in entries if entry.run.id in fresh}
        self.entries = [entry for entry in entries if entry.run.id not in fresh] or entries

        self.rivals = Rivals(entries)
        self.has_old_quality = any(entry.has_old_quality for entry in entries)
        self.yardstick = next((entry.yardstick for entry in entries if entry.measured), None)
        self.judge = next((e.measured.judge_title for e in entries if e.measured), "small")

        rows = level_rows(self.entries)
        self.tied = untie_latent(rows) if self.config.is_saved else None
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
            name: sorted({row[name] for row in rows if name in row}, key=level_order)
            for name in names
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
                sorted(groups[key], key=lambda e: level_order(e.settings["seed"])),
                manifest.own_metrics if manifest else {},
                self.rivals,
                self.changes_of(key[self.factors.index("variant")])
                if "variant" in self.levels
                else "",
            )
            for key in sorted(groups, key=self._position)
        }
        self.cells = list(self._cells.values())
        self._gaps = sorted({tuple(level is None for level in key) for key in groups})
        self.baseline = self._default_baseline()
        if not manifest and self.adaptive:
            self.trials = [self._as_trial(*pair) for pair in enumerate(self.cells)]

    def changes_of(self, variant: Any) -> str:
        """The settings that a variant stands for, beyond those of the first."""
        declared = self.manifest.variants if self.manifest else {}
        if variant not in declared:
            return ""
        first = {} if variant == self.variants[0] else declared[self.variants[0]]
        own = {name: self.config.usual.get(name) for name in first} | declared[variant]
        changes = [
            f"{name}={label_of(str(value)) if is_reference(value) else show(value)}"
            for name, value in own.items()
            if name not in first or first[name] != value
        ]
        return ", ".join(changes) or "the baseline"

    @property
    def started(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.started]

    def _position(self, key: tuple[Any, ...]) -> list[tuple[int, Any]]:
        return [
            level_order(
                self.variants.index(level) if self.variants and name == "variant" else level
            )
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
        """The score that all its runs have. Those that are not measured again keep an older one."""
        return min((e.measured.score for e in self.entries if e.measured), default="quality")

    @property
    def primary(self) -> str:
        """What verdicts are on: by default the objective's counterpart on the test split."""
        return self.metric or self.objectives[0].name.removeprefix("val_")

    @property
    def goal(self) -> str | None:
        """None where neither more nor less of `primary` is better."""
        own = [o.goal for o in self.objectives if o.name.removeprefix("val_") == self.primary]
        if own:
            return own[0]
        metric = metric_of(self.primary)
        return metric.better if metric else None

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
            n: nearest_level(levels, hashable(usual.get(n)) if usual.get(n) is not None else "none")
            for n, levels in self.levels.items()
        }
        closest = max(
            self.cells,
            key=lambda c: (
                bool(c.measured),
                not c.lost or bool(self.variants),  # lost seeds would leave every contrast open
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
        if "val_fraction" in self.factors:  # each has other validation images, and its own judge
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
        numbers = {run_id: trial.number for trial in self.trials for run_id in trial.run_ids}

        def order(cell: Cell) -> tuple[Any, ...]:
            # A search gives its fresh seeds to the earliest of several equal trials.
            return self.rank(cell), numbers.get(cell.entries[0].run.id, 0) if self.adaptive else 0

        return sorted(self.scores, key=order)

    @property
    def recommended(self) -> Cell | None:
        """A search with several objectives ends in a front, and leaves the choice to its user."""
        return None if self.adaptive and self.objectives[1:] else next(iter(self.ranked), None)

    @property
    def best_generator(self) -> Cell | None:
        """Leakage spoils swaps but not new samples, so a clearly better setting may have it."""
        best = self.recommended
        if not best or self.objectives[0].name != "val_quality":
            return best
        leaking = max((c for c in self.ranked if c.only_leaks), key=self.score, default=best)
        return (
            leaking if self.score(leaking) > self.score(best) + margin_of("quality", {}) else best
        )
