"""An experiment as the report shows it: its statistics, and the cells that stand for it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import safetensors.numpy

from ..analysis.answers.record import Answers, answers_of
from ..analysis.compare.axis import Axis
from ..analysis.compare.cells import Cell
from ..analysis.compare.entries import Entry
from ..analysis.compare.experiments import Experiment
from ..analysis.measure.metrics import margin_of
from ..core.store import migrations
from ..core.store.measurements import BLENDS, STYLES
from ..core.values import show
from .render.text import counted, listed, said_counts


def gallery_of(entry: Entry) -> dict[str, Any]:
    return migrations.gallery(safetensors.numpy.load_file(entry.run.samples), STYLES, BLENDS)


def link_to(cell: Cell) -> str:
    """The address of its runs in the report."""
    return f"#runs?setting={cell.entries[0].setting}"


@dataclass(eq=False)
class View:
    experiment: Experiment
    margins: Mapping[str, float]
    slug: str = ""

    @property
    def model(self) -> str:
        return listed(self.experiment.titles)

    @property
    def title(self) -> str:
        origin = (
            f"sweep {self.experiment.manifest.name}" if self.experiment.manifest else "single runs"
        )
        if self.experiment.superseded:
            origin += ", earlier code"
        if self.experiment.has_old_quality:
            origin += ", earlier measurements"
        if self.experiment.judge != "small":
            origin += f", judge {self.experiment.judge}"
        return f"{self.model} on {self.experiment.data.name} ({origin})"

    @property
    def stem(self) -> str:
        words = [
            self.experiment.manifest.name if self.experiment.manifest else "runs",
            self.experiment.model,
        ]
        return (
            re.sub(r"[^a-z0-9]+", "-", "-".join(dict.fromkeys(words)).lower())[:50].strip("-")
            or "x"
        )

    @property
    def epochs(self) -> str:
        trained = [entry.config for entry in self.experiment.started if not entry.config.is_saved]
        lengths = sorted({config.epochs for config in trained if config.epochs})
        if len(lengths) == 1:
            return f"at {counted(lengths[0], 'epoch')}"
        return f"at {lengths[0]} to {lengths[-1]} epochs" if lengths else "as trained"

    @property
    def margin(self) -> float:
        return margin_of(self.experiment.primary, self.margins)

    @cached_property
    def measured(self) -> list[Entry]:
        return [entry for entry in self.experiment.entries if entry.measured]

    @cached_property
    def own_metrics(self) -> list[str]:
        return list(
            dict.fromkeys(n for e in self.measured if e.measured for n in e.measured.own_metrics)
        )

    def has(self, metric: str) -> bool:
        return any(cell.by_seed(metric) for cell in self.experiment.cells)

    @property
    def spread(self) -> str:
        """The measurement that falls when samples look alike. Earlier releases lack `diversity`."""
        return "recall" if self.experiment.has_old_quality else "diversity"

    @property
    def between_models(self) -> list[str]:
        """What papers compare generators by."""
        return ["fd", "kd"] if len(self.experiment.titles) > 1 else []

    def counts_of(self, metrics: Iterable[str]) -> str:
        """The sentences for a table with measurements that depend on the count of images."""
        rivals, by_counts = self.experiment.rivals, defaultdict(list)
        for name in metrics:
            counts = rivals.counts(name)
            if counts:
                by_counts[counts].append(name)
        words = "".join(f" {said_counts(names, counts)}" for counts, names in by_counts.items())
        left_out = any(
            entry.counts_behind(name) not in (None, counts)
            for counts, names in by_counts.items()
            for name in names
            for entry in self.measured
        )
        if left_out:
            words += " Runs with other counts are left out of those columns."
        return words

    @cached_property
    def encoders(self) -> "View | None":
        """The same without the runs that have no encoder, as a user's saved GAN."""
        some = [entry for entry in self.measured if "kl" in entry.metrics]
        if not some or len(some) == len(self.measured):
            return self if some else None
        return View(Experiment(some, self.experiment.manifest), self.margins, self.slug)

    @cached_property
    def answers(self) -> Answers:
        return answers_of(self.experiment, self.margins)

    @property
    def featured(self) -> Cell:
        """Only for an experiment that has measurements."""
        assert self.answers.use.featured
        return self.answers.use.featured

    @property
    def featured_title(self) -> str:
        use = self.answers.use
        if not use.recommended:
            return "on the front" if use.leaders else "baseline"
        if self.answers.missing:
            return "best so far"
        return "recommended" if use.recommended.works else "least poor"

    @property
    def variants(self) -> dict[str, str]:
        """What each one changes, if they differ."""
        x = self.experiment
        return {name: x.changes_of(name) for name in x.variants if "variant" in x.factors}

    @property
    def variant_key(self) -> str:
        """For a caption, where the variants' names alone have room."""
        named = "; ".join(f"{name} ({changes})" for name, changes in self.variants.items())
        return f" The variants are {named}." if named else ""

    @cached_property
    def axis(self) -> Axis:
        return Axis(self.experiment)

    def level(self, cell: Cell) -> str:
        return (
            cell.level(self.axis.factor).removesuffix(f" ({cell.changes})")
            if self.axis.factor
            else "all runs"
        )

    def name(self, cell: Cell) -> str:
        return f"{self.axis.factor}={self.level(cell)}" if self.axis.factor else self.model

    def held(self, *free: str | None) -> str:
        """The sentence that says where the other factors stand."""
        others = [
            f"{n}={show(level)}" for n, level in self.experiment.baseline.items() if n not in free
        ]
        return f" Held at {listed(others, most=12)}." if others else ""

    @property
    def held_on_line(self) -> str:
        if self.axis.crossed or len(self.experiment.factors) < 2:
            return self.held(self.axis.factor)
        return " These runs differ in the other factors too."
