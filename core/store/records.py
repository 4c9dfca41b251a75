"""What a study stores as JSON. Reading a record needs neither torch nor a user's code."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..data.info import DataInfo
from ..errors import InputError
from ..files import digest, publish
from ..models.family import Family, defaults, families, parse_settings
from ..models.network_family import NetworkFamily
from ..models.user_family import trusted
from ..settings import DATA_SETTINGS
from ..user_code.code import file_of, is_reference, label_of, title_in, untrusted
from ..values import show

FORMAT = 1  # of the files
MATHEMATICS = 1  # of training: raise it when the same settings would train another model
# A dimension is active when its posterior mean varies more (Burda et al. 2016).
ACTIVE_VARIANCE = 0.01
# A run's blended samples go through the z of so many real images, in so many steps each.
STYLES, BLENDS = 4, 4

RESERVED = ("run_id", "status", "parameters", "train_seconds", "findings", "note")  # columns

Status = Literal["complete", "diverged", "pruned", "failed", "unfinished"]
History = list[dict[str, float]]


class Record(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings", defer_build=True)

    format: int = FORMAT

    def write(self, path: Path) -> None:
        publish(path, self.model_dump_json())

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None for a file that is missing or damaged: its work counts as not done."""
        try:
            content = path.read_bytes()
            if Record.model_validate_json(content).format > FORMAT:
                raise InputError(f"{path} was written by a newer condlab; please upgrade")
            return cls.model_validate_json(content)
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return None


class UserModel(BaseModel):
    """What reports need to know of a user's family or function, whose code they never run."""

    name: str  # FILE.py:NAME, with the file's whole path
    code: str = Field(pattern=r"^[0-9a-f]+$")  # its digest
    title: str
    is_function: bool
    defaults: dict[str, Any]
    sampling: list[str]
    schedule_follows_epochs: bool
    axes: tuple[str, ...]
    curves: tuple[str, ...]

    @classmethod
    def of(cls, settings: Family) -> Self | None:
        if not settings.code:
            return None
        return cls(
            name=settings.code.name,
            code=settings.code.digest,
            title=settings.title,
            is_function=not settings.network,
            defaults=settings.usual(),
            sampling=settings.sampling(),
            schedule_follows_epochs=settings.schedule_follows_epochs,
            axes=settings.axes,
            curves=settings.curves,
        )


class Config(Record):
    """config.json: what a run is."""

    run_id: str = Field(pattern=r"^[0-9a-f]+$")
    settings: dict[str, Any]
    data: DataInfo
    source: str | None = None  # of a user's conditioning
    source_name: str | None = None  # FILE.py:CLASS, with the file's whole path
    mathematics: int = MATHEMATICS
    external: bool = False  # a user's own model: measured here, trained elsewhere
    user: UserModel | None = None  # a user's own model, trained here

    @classmethod
    def of(cls, settings: Family, data: DataInfo) -> Self:
        """The run for these settings. A user's code is read, but not executed."""
        resolved, source, user = settings.resolved(), None, UserModel.of(settings)
        name = getattr(settings, "conditioning", None)
        if name := name if is_reference(name) and isinstance(settings, NetworkFamily) else None:
            try:
                source = file_of(name).read_text(encoding="utf-8-sig")
            except (OSError, UnicodeError) as error:
                raise InputError(f"conditioning: cannot read {file_of(name)}: {error}") from None
            resolved["conditioning"] = label_of(name)
        run = cls(
            run_id="0", settings=resolved, data=data, source=source, source_name=name, user=user
        )
        return run._with(resolved)

    def _with(self, settings: dict[str, Any]) -> Self:
        usual = self.usual | {"model": None}
        changed = {
            k: v for k, v in settings.items() if v != usual.get(k, ...) and k not in DATA_SETTINGS
        }
        if self.source is not None:
            changed["conditioning"] = [title_in(settings["conditioning"]), self.source]
        if self.user:
            changed["model"] = self.user.code
        run_id = digest([changed, self.data.fingerprint, MATHEMATICS])
        return self.model_copy(update={"run_id": run_id, "settings": settings})

    @property
    def usual(self) -> dict[str, Any]:
        """Its family's defaults."""
        return self.user.defaults if self.user else defaults(str(self.settings.get("model")))

    @property
    def title(self) -> str:
        family = self.user or families().get(model := str(self.settings.get("model")))
        return family.title if family else model

    @property
    def is_function(self) -> bool:
        return self.user is not None and self.user.is_function

    @property
    def epochs(self) -> int | None:
        """None where the user's own loop does not say."""
        epochs = self.settings.get("epochs")
        return epochs if type(epochs) is int else None

    @property
    def data_settings(self) -> Family:
        """Those that choose its data, with the rest at their defaults."""
        return parse_settings({k: v for k, v in self.settings.items() if k in DATA_SETTINGS})

    @property
    def parsed(self) -> Family:
        if not self.user:
            return parse_settings(self.settings)
        if not (found := trusted(self.user.code)):
            raise untrusted(self.settings["model"])
        return found[0].parse(self.settings)

    @property
    def sampling(self) -> list[str]:
        """The settings that leave its weights as they are."""
        return self.user.sampling if self.user else self.parsed.sampling()

    @property
    def shares_lengths(self) -> bool:
        return not (self.user or self.parsed).schedule_follows_epochs

    def changed(self, **changes: Any) -> Self:
        """The run that differs from this one in these settings."""
        settings = self.settings | changes
        return self._with(settings if self.user else parse_settings(settings).resolved())

    @property
    def plainly_sampled(self) -> Self:
        """The run with the same weights, and every sampling setting at its default."""
        return self.changed(**{name: self.usual.get(name) for name in self.sampling})

    @property
    def training_id(self) -> str:
        """The same for all runs whose weights lie along one training."""
        return self.plainly_sampled.changed(**{"epochs": 1} if self.shares_lengths else {}).run_id


class TrainingLog(Record):
    """history.json: how training went."""

    history: History = []
    seconds: float = 0.0
    parameters: int | None = None
    device: str | None = None
    versions: dict[str, str] = {}
    resumable: bool = True  # not if the model keeps state that a checkpoint cannot hold


class Midway(Record):
    """midway.json: objectives measured during training, by name and epoch."""

    values: dict[str, dict[int, float]] = {}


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

    def sentence(self) -> str:
        return f"{self.evidence} {self.remedy()}"

    def remedy(self) -> str:
        doubt = "This rests on a judge too weak to trust on this dataset. " * self.doubtful
        values = " and ".join(f"{name}={show(value)}" for name, value in self.change.items())
        return f"{doubt}{self.advice}" + f" Try {values}." * bool(values)


class Measurements(Record):
    """measurements.json. `judge` and `version` say which others it may be compared with."""

    judge: str
    version: int
    val_fraction: float = 0.0
    val_judge: str | None = None  # where `judge` has learnt from some of the validation images
    full: bool = False
    seconds: float = 0.0
    metrics: dict[str, float]
    real: dict[str, float]  # the same measurements with real images in place of samples
    per_class: list[dict[str, Any]]
    findings: list[Finding]
    val_findings: list[str] | None = None  # the same rules, on validation images
    weak_judge: bool
    conditional: bool = True
    unvalidated: list[str] = []  # classes scored on test images, but too small for validation
    kl_profile: list[float] = []
    confusion: dict[str, list[list[int]]] = {}
    own_metrics: dict[str, str] = {}  # the digest of each user's metric
    notes: list[str] = []  # on how far the figures can be trusted

    def class_columns(self) -> list[str]:
        """The measurements that a table of the classes shows."""
        usual = ("label_accuracy", "swap_accuracy", "quality", "real_quality", "recall", "recon")
        return [n for n in (*usual, *self.own_metrics) if any(n in row for row in self.per_class)]

    def sentences(self) -> list[str]:
        lines = [f"{finding.name}: {finding.sentence()}" for finding in self.findings]
        if all("note" in row for row in self.per_class):
            return [*lines, "No class has enough images to measure its samples."]
        doubt = "The judge is too weak to trust on this dataset, and so is what rests on it."
        small = [row["class"] for row in self.per_class if "note" in row]
        unscored = f"These classes have too few images for a score: {', '.join(small[:30])}."
        lines = lines or ["No failure was found."]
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
    command: str
