"""What a study stores as JSON. Reading a record needs neither torch nor a user's code."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import InputError
from ..files import digest, publish
from ..values import command_text, show
from . import migrations

FORMAT = 3  # of the files. `migrations` has the way here from the earlier ones
MATHEMATICS = 1  # of training: raise it when the same settings would train another model
# A dimension is active when its posterior mean varies more (Burda et al. 2016).
ACTIVE_VARIANCE = 0.01
# A run's blended samples go through the z of so many real images, in so many steps each.
STYLES, BLENDS = 4, 4
DRAWN = ("samples", "best", "worst", "fixed_z")  # a run's grids that start from no real image

# The columns of the results that are neither settings nor measurements.
RESERVED = (
    "run_id",
    "status",
    "parameters",
    "train_seconds",
    "train_clock",
    "findings",
    "borderline",
    "note",
)

Status = Literal["complete", "diverged", "pruned", "failed", "unfinished"]
History = list[dict[str, float]]


class Record(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings", defer_build=True)

    format: int = FORMAT
    # From an earlier format. Most records only lack fields that have a default.
    migration: ClassVar[Callable[[dict[str, Any], Path], dict[str, Any]] | None] = None

    def write(self, path: Path) -> None:
        publish(path, self.model_dump_json())

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None for a file that is missing or damaged: its work counts as not done."""
        try:
            content = path.read_bytes()
            stored = Record.model_validate_json(content).format
            if stored > FORMAT:
                raise InputError(f"{path} was written by a newer condlab; please upgrade")
            if stored < FORMAT and cls.migration:
                content = json.dumps(cls.migration(json.loads(content), path)).encode()
            record = cls.model_validate_json(content)
            record.format = FORMAT
            return record
        except (FileNotFoundError, NotADirectoryError, ValidationError, KeyError):
            return None


class Proof(BaseModel):
    """Some of what the trained model gave for fixed inputs, under these sampling settings."""

    sampling: dict[str, Any] = {}
    values: list[float | None]  # None where another device would give something else


class Inputs(Record):
    """code/VERSION.inputs.json: the files that the runs of a user's code have read."""

    checksums: dict[str, str] = {}  # by the digest of each file's place
    places: dict[str, str] = {}  # by the same digests. These never leave the machine
    outputs: set[str] = set()  # the digests of those that a run has written, which are no inputs
    followed: bool = True  # not if a script may have read files before condlab could see that

    def add(self, place: str, checksum: str) -> None:
        self.checksums[digest(place)], self.places[digest(place)] = checksum, place


class TrainingLog(Record):
    """history.json: how training went."""

    history: History = []
    seconds: float = 0.0
    parameters: int | None = None
    device: str | None = None
    versions: dict[str, str] = {}
    proof: Proof | None = None
    torch_seed: int | None = None  # the last that a user's loop gave PyTorch


class Midway(Record):
    """midway.json: objectives measured during training, by name and epoch."""

    values: dict[str, dict[int, float]] = {}
    version: int = 0  # of the measurements' definitions


class Outcome(Record):
    """status.json: written last, so a run that has it has everything else."""

    status: Status
    reason: str = ""
    traceback: str = ""


class Finding(BaseModel):
    name: str
    evidence: str
    advice: str
    doubtful: bool = False  # it rests on a judge that is too weak
    symptom: str = ""  # what a remedy has to cure: the name, or one of its kinds
    change: dict[str, Any] = {}  # the settings to try next, for a model that has them
    by_set: bool = False  # its family's settings have no flags of their own
    aside: str = ""  # what else would help, short of a cure

    def sentence(self) -> str:
        """The fault, and then the cure."""
        parts = [self.evidence]
        if self.doubtful:
            parts.append("This rests on a judge too weak to trust on this dataset.")
        parts.append(self.advice)
        flags = [
            f"--set {name}={show(value)}"
            if self.by_set
            else f"--{name.replace('_', '-')} {show(value)}"
            for name, value in self.change.items()
        ]
        if flags:
            parts.append(f"Try {' '.join(flags)}.")
        return " ".join([*parts, self.aside]).strip()


class Measurements(Record):
    """measurements.json. `judge` and `version` say which others it may be compared with."""

    judge: str
    version: int
    judge_title: str = "small"
    features: str = Field("", pattern=r"^[0-9a-f]*$")  # the key of the judge's pretrained network
    val_fraction: float = 0.0
    halved_test: bool = False  # one half of the test images stood in for validation images
    val_judge: str | None = None  # where `judge` has learnt from some of the validation images
    full: bool = False
    seconds: float = 0.0
    device: str = "cpu"  # on which it was measured
    metrics: dict[str, float]
    real: dict[str, float]  # the same measurements with real images in place of samples
    per_class: list[dict[str, Any]]
    errors: dict[str, float] = {}  # the standard error of each measurement behind a finding
    findings: list[Finding]
    borderline: list[Finding] = []  # too near their line to count as findings
    val_findings: list[str] = []  # the same rules, on validation images
    score: str = "quality"  # the measurement that a report leads with
    probe: str = "probe_z_balanced"  # the one by which leakage was judged
    weak_judge: bool
    conditional: bool = True
    unvalidated: list[str] = []  # classes scored on test images, but too small for validation
    kl_profile: list[float] = []
    confusion: dict[str, list[list[int]]] = {}
    own_metrics: dict[str, str] = {}  # the digest of each user's metric
    pictures_withheld: bool = False  # it came from W&B without those of the user's own images
    notes: list[str] = []  # on how far the figures can be trusted

    migration: ClassVar = migrations.measurements

    def class_columns(self) -> list[str]:
        """The measurements that a table of the classes shows."""
        usual = ("label_accuracy", "swap_accuracy", "quality", "real_quality", "diversity", "recon")
        return [n for n in (*usual, *self.own_metrics) if any(n in row for row in self.per_class)]

    def counts(self, prefix: str = "") -> tuple[float, ...]:
        """Of a class, on average: its samples, and the real images that they are compared with."""
        found = (self.metrics.get(prefix + name, 0) for name in ("sample_count", "compared_count"))
        return tuple(count for count in found if count > 0)

    def sentences(self) -> list[str]:
        lines = [f"{finding.name}: {finding.sentence()}" for finding in self.findings]
        if all("note" in row for row in self.per_class):
            return [*lines, "No class has enough images to measure its samples."]
        doubt = "The judge is too weak to trust on this dataset, and so is what rests on it."
        small = [row["class"] for row in self.per_class if "note" in row]
        unscored = f"These classes have too few images for a score: {', '.join(small[:30])}."
        if not self.conditional:
            lines.append(
                "This model takes no label, so it cannot be asked for a class. Each class is "
                "scored on the samples that happen to show it."
            )
        elif not lines:
            lines.append(
                "No clear failure was found." if self.borderline else "No failure was found."
            )
        lines += [f"Borderline {one.name}: {one.evidence}" for one in self.borderline]
        return lines + [unscored] * bool(small) + [doubt] * self.weak_judge + self.notes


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
            f"{len(points)} {cause}: {'; '.join(points[:10])}{'; and more' * (len(points) > 10)}."
            for cause, points in self.missing.items()
        ]


Verdict = Literal["reproduced", "partly", "not_reproduced", "inconclusive"]
Side = Literal["above", "below", "shown"]  # a shown quantity decides nothing


class Check(BaseModel):
    """One rule of a claim, and how it came out."""

    quantity: str
    side: Side
    bound: float
    exact: bool
    step: float
    values: list[float]
    mean: float | None
    interval: tuple[float, float] | None
    result: Literal["holds", "fails", "unclear", "shown"]


class ClaimResult(Record):
    """One item of claims.json."""

    id: str = Field(pattern=r"^[\w-]+$")
    verdict: Verdict
    statement: str
    experiment: str
    setting: str
    tutorial_setting: bool
    checks: list[Check]
    runs: list[str]
    unmeasured: int  # runs that diverged or failed
    weak_judge: bool
    why: str = ""  # one sentence on how the verdict follows
    arms: dict[str, str] = {}  # the settings of each
    controls: list[str] = []
    broken_control: str | None = None  # why the experiment could decide nothing
    findings: dict[str, str] = {}  # in the seeds of each model that has any
    picture: str | None  # how to read figures/claim-<id>.png
    transcript: list[str]
    next_step: str = ""  # for a claim that is inconclusive
    next_command: str = ""
    looks: list[int] = []  # the counts of seeds at which `--settle` has tried it
    command: str
