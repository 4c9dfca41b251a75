"""A study's runs as they are stored, each read once."""

import operator
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.models.family import parse_settings
from ...core.models.vocabulary import COMMON
from ...core.settings import DATA_SETTINGS, DATASETS
from ...core.store.config import Config
from ...core.store.measurements import Measurements
from ...core.store.run_records import Outcome, TrainingLog
from ...core.store.study import Run, Study
from ...core.store.sweep_records import Manifest
from ...core.user_code.code import is_reference, label_of
from ...core.values import command_text, number, show
from ..measure.freshness import comparable, up_to_date
from ..measure.metrics import SAME_QUALITY, metric_of

STALE = "measured by another judge or under older definitions; run condlab analyze"
SHARED_CLOCK = "shared GPU"  # it ran on while the card trained other runs


@dataclass(frozen=True, eq=False)
class Entry:
    """All that a run stores, but for its weights and pictures."""

    run: Run
    config: Config
    outcome: Outcome
    training: TrainingLog
    measured: Measurements | None
    started: bool = True  # else it is only planned, and has no folder

    @classmethod
    def read(cls, run: Run, config: Config | None = None) -> "Entry":
        """`config` is the planned one, for a run that may have none yet."""
        if not (config and config.data.is_read):  # a script names its data only as it ends
            config = Config.read(run.path / "config.json") or config or run.config()
        outcome = run.outcome()
        measured = (
            comparable(run, config.data.fingerprint) if outcome.status == "complete" else None
        )
        return cls(run, config, outcome, run.training(), measured)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """With any setting added since the run was stored at its default."""
        if self.config.loop == "condlab" and not self.config.declared:
            with suppress(InputError):  # a setting or a value that this condlab does not know
                return parse_settings(self.config.settings).resolved()
        return self.config.settings

    @cached_property
    def setting(self) -> str:
        """The same for runs that differ in nothing but their seed."""
        return self.config.setting

    def variants_in(self, manifest: Manifest) -> list[str]:
        """Two variants are one run where the setting that parts them does not apply."""

        def plain(value: Any) -> str:
            return show(number(label_of(value) if is_reference(value) else value)).lower()

        def fits(name: str, given: Any) -> bool:
            whole = self.config.code[name].name if name in self.config.code else ""
            rivals = [
                one[name] for one in manifest.variants.values() if is_reference(one.get(name))
            ]
            # Two files may have one name, and lie elsewhere on the machine that trained them.
            parts = Path(whole).parts[::-1]
            shared = {one: sum(map(operator.eq, Path(one).parts[::-1], parts)) for one in rivals}
            return plain(given) == plain(self.settings[name]) and (
                not is_reference(given) or shared[given] == max(shared.values())
            )

        changed = {name for variant in manifest.variants.values() for name in variant}
        return [
            title
            for title, variant in manifest.variants.items()
            if all(
                fits(name, (self.config.usual | variant).get(name))
                for name in changed & self.settings.keys()
            )
        ]

    @property
    def metrics(self) -> dict[str, float]:
        return self.measured.metrics if self.measured else {}

    @property
    def findings(self) -> list[str]:
        return [finding.name for finding in self.measured.findings] if self.measured else []

    @property
    def borderline(self) -> list[str]:
        return [finding.name for finding in self.measured.borderline] if self.measured else []

    @property
    def yardstick(self) -> tuple[bool, str] | None:
        """Its definition of quality and its judge. Runs are compared only if these agree."""
        return (self.has_old_quality, self.measured.features) if self.measured else None

    @property
    def has_old_quality(self) -> bool:
        return self.measured is not None and self.measured.version < SAME_QUALITY

    def counts_behind(self, column: str) -> tuple[float, ...] | None:
        """The counts of images, for a measurement that depends on them."""
        if not self.measured or column not in self.metrics:
            return None
        name, metric = column.removeprefix("val_").partition(".")[0], metric_of(column)
        if not (name in self.measured.own_metrics or (metric and metric.counted)):
            return None
        return self.measured.counts("val_" if column.startswith("val_") else "")

    @property
    def fails_validation(self) -> bool:
        """Whether it is no usable conditional model, as the validation images show."""
        found = self.measured
        if not found:
            return False
        return not found.conditional or bool(found.val_findings)

    @property
    def epochs_trained(self) -> int | None:
        """A user's function may log a row for each step, or none."""
        return self.config.epochs if self.config.loop == "user" else len(self.training.history)

    @property
    def clock(self) -> str | None:
        """What its training time counts. Times on different clocks cannot be compared."""
        device = self.training.device or "cpu"
        if not self.training.seconds:
            return None
        if self.config.loop == "user":
            return f"elapsed on {device}"
        return "one core" if device == "cpu" else SHARED_CLOCK

    @property
    def lost(self) -> bool:
        return self.outcome.status in ("diverged", "pruned", "failed")

    @property
    def outdated(self) -> bool:
        """Measured by an earlier release, and shown as that left it."""
        return self.measured is not None and not up_to_date(self.measured)

    @property
    def changes(self) -> str:
        """Its model, and the settings that are not that model's defaults."""
        own = self.settings | {"dataset": self.config.data.name}
        kept = ("model", "dataset", "epochs")
        return ", ".join(
            f"{k}={show(v)}"
            for k, v in own.items()
            if k in kept or (k != "seed" and v != self.config.usual.get(k))
        )

    @property
    def is_public(self) -> bool:
        """Whether anyone has what it takes to train it."""
        return self.config.settings.get("dataset") in DATASETS and not (
            self.config.code or self.config.judge
        )

    def command(self, change: Mapping[str, Any], *, anywhere: bool = False) -> str | None:
        """The command that trains this run with some settings changed, if there is one.

        With `anywhere`, it needs neither the study nor any other file.
        """
        config, words = self.config, []
        if config.is_saved or config.script or (anywhere and not self.is_public):
            return None
        own = {setting: code.name for setting, code in config.code.items()}
        if config.judge:
            own["judge"] = config.judge.name
        for name, value in (self.settings | own | dict(change)).items():
            if name in ("model", *change) or value != config.usual.get(name):
                text = ",".join(value) if name == "labels" else show(value).replace("n/a", "none")
                flag = [f"--{name.replace('_', '-')}", text]
                words += (
                    ["--set", f"{name}={text}"]
                    if config.declared and name not in (*COMMON, "model")
                    else flag
                )
        out = [] if anywhere else ["--out", self.run.study.typed]
        return command_text(["condlab", "train", *words, *out])

    @property
    def drawing_command(self) -> str | None:
        if not (self.measured and self.run.weights.exists()):
            return None
        trust = ["--trust-code"] if self.config.code else []
        return command_text(
            ["condlab", "generate", self.run.id, "--study", self.run.study.typed, *trust]
        )

    @property
    def next_command(self) -> str | None:
        """What its advice comes to, unless the study has tried that already."""
        changes = [f.change for f in (self.measured.findings if self.measured else ()) if f.change]
        with suppress(InputError):  # a family or a setting that this condlab does not know
            for change in changes:
                if not self.run.study.run(self.config.changed(**change).run_id).measurements():
                    return self.command(change)
        return None

    @property
    def ended(self) -> bool:
        """Whether it has a result: measurements, or divergence."""
        return self.measured is not None or self.outcome.status == "diverged"

    @property
    def stale(self) -> bool:
        return self.outcome.status == "complete" and not self.measured

    @property
    def note(self) -> str:
        if self.measured and self.measured.weak_judge:
            return "the judge is too weak to trust on this dataset"
        if self.stale and self.config.code and not self.run.weights.exists():
            return "measured by another judge or under older definitions; run its sweep again"
        return STALE if self.stale else self.outcome.reason


def read_entries(study: Study) -> list[Entry]:
    configs = ((run, Config.read(run.path / "config.json")) for run in study.runs())
    entries = [Entry.read(run, config) for run, config in configs if config]
    return with_data(entries)


def with_data(entries: list[Entry]) -> list[Entry]:
    """A script that did not end has named no data. It counts against its setting all the same."""
    if all(entry.config.data.is_read for entry in entries):
        return entries
    known: dict[str | None, Config] = {}
    for entry in entries:
        if entry.config.data.is_read:
            known[entry.setting] = known[entry.config.version] = entry.config
    completed = []
    for entry in entries:
        like = known.get(entry.setting) or known.get(entry.config.version)
        if like and not entry.config.data.is_read:
            chosen = {
                k: v for k, v in like.settings.items() if k in (*DATA_SETTINGS, "val_fraction")
            }
            update = {"data": like.data, "settings": entry.config.settings | chosen}
            entry = replace(entry, config=entry.config.model_copy(update=update))
        completed.append(entry)
    return completed
