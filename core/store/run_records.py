"""What a run stores about its training and about how it ended."""

from typing import Any, Literal

from pydantic import BaseModel

from ..files import digest
from .records import Record

Status = Literal["complete", "diverged", "pruned", "failed", "unfinished"]
History = list[dict[str, float]]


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
