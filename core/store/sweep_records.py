"""What a study stores about a sweep and its trials."""

import re
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, Field

from ..values import command_text
from . import migrations
from .records import Record
from .run_records import Status


class Objective(BaseModel, frozen=True):
    name: str = "val_quality"
    goal: Literal["maximize", "minimize"] = "maximize"
    target: float | None = None

    def cost(self, value: float) -> float:
        """The value turned so that lower is better."""
        return -value if self.goal == "maximize" else value


class Trial(Record):
    """One point of a sweep: one run, or one for each repeat."""

    key: str = Field(pattern=r"^[0-9a-f]+$")
    number: int
    params: dict[str, Any]
    run_ids: list[str]
    status: Status = "unfinished"
    values: list[float] | None = None
    fails: bool = False  # most of its runs show a finding on validation images
    bands: dict[int, float] = {}  # the objective at each epoch where Hyperband decides
    bands_version: int = 0  # of the measurements' definitions
    confirms: str | None = None  # the key of the trial that this one repeats on fresh seeds


class Manifest(Record):
    """What a sweep declared. Its trials lie beside it."""

    sweep_id: str = Field(pattern=r"^[\w-]+$")
    name: str
    method: str
    factors: list[str]
    baseline: dict[str, Any] = {}
    objectives: list[Objective]
    command: str
    definition: dict[str, Any]
    planned: list[str] = []  # run ids, when they are known beforehand
    variants: dict[str, dict[str, Any]] = {}  # the settings of each, with the baseline first
    own_metrics: dict[str, str] = {}  # the digest of each user's metric
    looks: list[int] = []  # the counts of seeds at which `--settle` tries its verdicts
    missing: dict[str, list[str]] = {}  # a hosted sweep's points that have no result, by the cause
    finish: str = ""  # the command that trains them here
    cap: int | None = None  # the count of trials that a search is to run
    ended: bool = True  # not while a search, or `--settle`, may still add runs
    first_started: float = 0.0  # in seconds since 1970. A file's own time changes in a copy
    started: float = 0.0  # when it last became the study's latest sweep

    migration: ClassVar = migrations.manifest

    @property
    def flags(self) -> list[str]:
        """Those of its command that its definition does not hold."""
        return "".join(re.findall(r" --(?:trials \d+|settle \d+|full)\b", self.command)).split()

    def repeat_folder(self, study: str | Path) -> Path:
        """Where its file and its code lie as ordinary files."""
        return Path(study, "sweeps", self.sweep_id, "repeat")

    def going_on(self, study: str) -> str:
        """The command that finishes it from the current folder, if there is one."""
        source = re.match(r"""condlab sweep (?:['"](.+?)['"]|(\S+))""", self.command)
        if self.finish or not source:
            return self.finish
        name, stored = source[1] or source[2], self.repeat_folder(study) / "sweep.yaml"
        if Path(name).is_file() or re.fullmatch("[a-z-]+", name):  # as a built-in name does
            return f"{self.command} {command_text(['--out', study])}"
        words = ["condlab", "sweep", str(stored), *self.flags, "--out", study]
        return command_text(words) if stored.exists() else ""

    def missing_sentences(self) -> list[str]:
        return [
            f"{len(points)} {cause}: {'; '.join(points[:10])}{'; and more' if points[10:] else ''}."
            for cause, points in self.missing.items()
        ]
