"""What a run stores about its measurements and its findings."""

from typing import Any, ClassVar

from pydantic import BaseModel, Field

from ..values import show
from . import migrations
from .records import Record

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
        return (
            lines
            + ([unscored] if small else [])
            + ([doubt] if self.weak_judge else [])
            + self.notes
        )
