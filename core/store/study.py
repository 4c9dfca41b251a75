"""The study folder. Its run folders are the record; all else can be made again from them."""

import hashlib
import json
import os
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ..checksums import checksum_file, is_whole, publish_checked, publish_shared
from ..errors import InputError
from ..files import digest, publish
from ..outputs import Outputs
from ..user_code.code import Code
from . import migrations
from .config import Config
from .measurements import Measurements
from .planned import PlannedRuns
from .run_records import Inputs, Midway, Outcome, Status, TrainingLog
from .sweep_records import Manifest, Trial

if TYPE_CHECKING:
    from filelock import BaseFileLock

TABLES = ("results.csv", "per_class.csv")
REPORT = (*TABLES, "effects.csv", "grid_effects.csv", "report.html", "report.md")
CLAIMS_REPORT = (*TABLES, "claims.json", "claims.html", "claims.md")
UNSEEN_BY_JUDGE = 0.1  # of the training split: the default validation images


def lock(path: Path) -> "BaseFileLock":
    """An OS lock, which ends with its process however that dies."""
    from filelock import FileLock  # slow to import, and `status` takes no lock

    if os.name == "posix":
        _check_locks_work(path.absolute().parent)
    return FileLock(path)


@cache
def _check_locks_work(folder: Path) -> None:
    """Where they do not, filelock would use a file that a killed process leaves behind."""
    import fcntl

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            raise InputError(
                f"the file system of {folder} has no locks ({error.strerror}), and condlab needs "
                "them. Use a folder on another one. Lustre has them if it is mounted with -o flock."
            ) from None


def judge_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


@dataclass(frozen=True)
class Run:
    path: Path

    @classmethod
    def find(cls, where: str | os.PathLike[str], out: Path | None = None) -> Self:
        """From a run's folder, a study with one run, or the start of an id."""
        path = Path(where)
        found = [path / "config.json"] if (path / "config.json").is_file() else []
        found = found or list(path.glob("runs/*/config.json"))
        if not found and path.name == str(where) and path.name.isalnum():
            pattern = f"runs/{where}*/config.json"
            found = list(out.glob(pattern) if out else Path("studies").glob(f"*/{pattern}"))
        if len(found) != 1:
            raise InputError(
                f"'{where}' matches {len(found)} runs. Give one run's folder, STUDY/runs/RUN_ID; "
                "results.csv lists the ids."
            )
        return cls(found[0].parent.resolve())

    @property
    def id(self) -> str:
        return self.path.name

    @property
    def study(self) -> "Study":
        return Study(self.path.parent.parent)

    @property
    def weights(self) -> Path:
        return self.path / "weights.safetensors"

    @property
    def sampler(self) -> Path:
        """What was fitted after training, for a way of sampling that needs it."""
        return self.path / "sampler.safetensors"

    @property
    def samples(self) -> Path:
        return self.path / "samples.safetensors"

    @property
    def output(self) -> Path:
        """What a user's script printed."""
        return self.path / "output.log"

    def is_whole(self) -> bool:
        """Whether none of its files of tensors is damaged, or gone."""
        stored = [path for path in (self.weights, self.samples) if checksum_file(path).exists()]
        stored += filter(Path.exists, (self.weights, self.sampler, self.samples))
        return all(map(is_whole, stored))

    def copy_from(self, other: "Run") -> None:
        for path in other.files():
            if path == other.weights:
                self.store_weights(other.config(), path.read_bytes())
            else:
                write = publish_checked if path.suffix == ".safetensors" else publish
                write(self.path / path.name, path.read_bytes())

    def store_weights(self, config: Config, content: bytes) -> None:
        """Runs that differ only in how they are sampled or measured share one file."""
        shared = self.study.training(config).weights(config.epochs or 0)
        publish_shared(self.weights, content, shared)

    def files(self) -> list[Path]:
        """What makes up the run. The status comes last, as it vouches for the rest."""
        records = (
            self.path / f"{name}.json"
            for name in ("history", "midway", "measurements", "config", "status")
        )
        return [
            path for path in (self.weights, self.sampler, self.samples, *records) if path.exists()
        ]

    def judges(self) -> list[Path]:
        config = self.config()
        fractions = (0.0, config.settings["val_fraction"])
        measured = self.measurements()
        features = measured.features if measured else ""
        paths = {self.study.judge(config.data.fingerprint, part, features) for part in fractions}
        return sorted(path for path in paths if path.exists())

    def lock(self) -> "BaseFileLock":
        return lock(self.study.path / "locks" / self.id)

    def config(self) -> Config:
        config = Config.read(self.path / "config.json")
        if config is None:
            raise InputError(f"{self.path / 'config.json'} is missing or damaged")
        return config

    def training(self) -> TrainingLog:
        return TrainingLog.read(self.path / "history.json") or TrainingLog()

    def measurements(self) -> Measurements | None:
        return Measurements.read(self.path / "measurements.json")

    def midway(self) -> Midway:
        return Midway.read(self.path / "midway.json") or Midway()

    def outcome(self) -> Outcome:
        return Outcome.read(self.path / "status.json") or Outcome(status="unfinished")

    def store(self, record: Config | TrainingLog | Measurements | Midway) -> None:
        names = {
            Config: "config",
            TrainingLog: "history",
            Measurements: "measurements",
            Midway: "midway",
        }
        record.write(self.path / f"{names[type(record)]}.json")

    def end(self, status: Status, reason: str = "", traceback: str = "") -> None:
        Outcome(status=status, reason=reason, traceback=traceback).write(self.path / "status.json")


@dataclass(frozen=True)
class Training:
    """Weights and optimiser state along one training, from which runs are taken."""

    path: Path

    def snapshot(self, epoch: int) -> Path:
        return self.path / f"epoch-{epoch}.safetensors"

    def weights(self, epoch: int) -> Path:
        """The file to which the runs' own weights are links."""
        return self.path / f"weights-{epoch}.safetensors"

    def preview(self, epoch: int) -> Path:
        """Some samples, for W&B."""
        return self.path / f"samples-{epoch}.png"

    @property
    def trained_by(self) -> Path:
        """Holds the id of the run that has the weights, where a user's loop trained them."""
        return self.path / "run.txt"

    def kept(self) -> list[int]:
        """The epochs that have a snapshot."""
        return sorted(int(path.stem[6:]) for path in self.path.glob("epoch-[0-9]*.safetensors"))

    @property
    def checkpoint(self) -> Path:
        """The same between two snapshots."""
        return self.path / "checkpoint.safetensors"

    def lock(self) -> "BaseFileLock":
        return lock(self.path.parents[1] / "locks" / f"training-{self.path.name}")


@dataclass(frozen=True)
class Study:
    path: Path

    @classmethod
    def open(cls, where: "str | os.PathLike[str] | Study") -> "Study":
        """An existing study."""
        study = where if isinstance(where, Study) else cls(Path(where))
        if not any((study.path / part).is_dir() for part in ("runs", "sweeps")):
            below = min(study.path.glob("*/runs"), default=None)
            hint = f" Did you mean {below.parent}?" if below else ""
            raise InputError(f"{study.path} is not a study: it has no runs/ or sweeps/.{hint}")
        return study

    @classmethod
    def at(cls, out: str | os.PathLike[str] | None, dataset: str) -> Self:
        """Where new runs go."""
        path = Path(out or os.environ.get("CONDLAB_OUT") or Path("studies") / dataset)
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file; a study needs a folder")
        return cls(path.absolute())

    @property
    def typed(self) -> str:
        """Its path, as a command would name it from here."""
        path = self.path.absolute()
        return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)

    def outputs(self) -> Outputs:
        """Its reports, tables and figures."""
        outputs = Outputs(self.path / "written")
        migrations.adopt_outputs(self.path, outputs)
        return outputs

    def check_outputs(self, names: Iterable[str], *, figures: bool = True) -> None:
        """Before any work, refuses a folder in which writing these would replace a user's file."""
        outputs, is_new = self.outputs(), not self.runs()
        for name in names:
            outputs.check(self.path / name)
        # The figures' names are not known yet, but a study that has drawn them has marked them.
        for path in (*self.path.glob("figures/*"), *self.path.glob("tables/*")) if figures else ():
            if is_new or outputs.has_written(path):
                outputs.check(path)

    def claim_runs(self) -> set[str]:
        """The ids of the runs that the claims have asked for."""
        marks = {path.name for path in self.path.glob("claim-runs/*")}
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            marks |= {
                i
                for claim in json.loads((self.path / "claims.json").read_bytes())
                for i in claim["runs"]
            }
        return marks

    def mark_claim_run(self, run_id: str) -> None:
        folder = self.path / "claim-runs"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / run_id).touch()

    def run(self, run_id: str) -> Run:
        return Run(self.path / "runs" / run_id)

    def training(self, config: Config) -> Training:
        return Training(self.path / "trainings" / config.training_id)

    def runs(self) -> list[Run]:
        return [Run(path.parent) for path in sorted(self.path.glob("runs/[!.]*/config.json"))]

    def judge(self, fingerprint: str, val_fraction: float = 0.0, features: str = "") -> Path:
        """The dataset's judge, or one that has seen none of so many validation images.

        `features` is the key of a pretrained network that it sees through.
        """
        larger = f"-{val_fraction:g}" if val_fraction > UNSEEN_BY_JUDGE else ""
        return (
            self.path
            / "judges"
            / f"{fingerprint}{larger}{'-' if features else ''}{features}.safetensors"
        )

    def keep_judge(
        self, content: bytes, fingerprint: str, val_fraction: float, features: str = ""
    ) -> Path:
        """Stores it, unless the study has such a judge already."""
        path = self.judge(fingerprint, val_fraction, features)
        with lock(self.path / "locks" / path.name):
            if not is_whole(path):
                publish_checked(path, content)
        return path

    def data(self, fingerprint: str) -> Path:
        """Where images that came as arrays are kept."""
        return self.path / "data" / f"{fingerprint}.safetensors"

    def store_code(self, version: str, code: Code) -> None:
        """Beside the runs and not in them, so that no upload of a run includes it."""
        publish(self.path / "code" / f"{version}.json", code.model_dump_json())

    def code(self, version: str) -> Code | None:
        try:
            return Code.model_validate_json((self.path / "code" / f"{version}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def inputs(self, version: str) -> Inputs:
        path = self.path / "code" / f"{version}.inputs.json"
        return Inputs.read(path) or Inputs(followed=not path.exists())

    def store_inputs(self, version: str, inputs: Inputs) -> None:
        inputs.write(self.path / "code" / f"{version}.inputs.json")

    def input_copy(self, checksum: str) -> Path:
        return self.path / "code" / "inputs" / digest(checksum)

    def sweep(self, sweep_id: str) -> Path:
        return self.path / "sweeps" / sweep_id

    def manifests(self) -> list[Manifest]:
        found = map(Manifest.read, sorted(self.path.glob("sweeps/*/manifest.json")))
        return [manifest for manifest in found if manifest]

    def trials(self, sweep_id: str) -> list[Trial]:
        found = map(Trial.read, self.sweep(sweep_id).glob("trials/*.json"))
        return sorted((trial for trial in found if trial), key=lambda trial: trial.number)

    def run_ids(self, manifest: Manifest, trials: list[Trial] | None = None) -> list[str]:
        """Those that a sweep plans or, for a search, has tried. Give its trials if already read."""
        if manifest.planned:
            return manifest.planned
        trials = self.trials(manifest.sweep_id) if trials is None else trials
        return [run_id for trial in trials for run_id in trial.run_ids]

    def plan(self, sweep_id: str) -> PlannedRuns:
        return PlannedRuns.read(self.sweep(sweep_id) / "plan.json") or PlannedRuns()

    def store_plan(self, sweep_id: str, configs: list[Config]) -> None:
        PlannedRuns.of(configs).write(self.sweep(sweep_id) / "plan.json")

    def store_manifest(self, manifest: Manifest) -> None:
        """Makes it the latest sweep."""
        others = {one.sweep_id: one for one in self.manifests()}
        old = others.pop(manifest.sweep_id, None)
        latest = max((one.started for one in others.values()), default=0.0)
        now = max(time.time(), latest + 1)  # clocks differ between machines
        # A grid that is run again with fewer trials still has the others.
        kept = old if old and len(old.planned) > len(manifest.planned) else manifest
        lasting = {
            # A look that was taken has used its part of the error rate, whatever the plan is now.
            "looks": sorted({*manifest.looks, *(old.looks if old else ())}),
            "ended": manifest.ended,
            "first_started": old.first_started if old else now,
            "started": old.started if old and old.started > latest else now,
        }
        kept.model_copy(update=lasting).write(self.sweep(manifest.sweep_id) / "manifest.json")

    def store_trial(self, sweep_id: str, trial: Trial) -> None:
        trial.write(self.sweep(sweep_id) / "trials" / f"{trial.key}.json")
