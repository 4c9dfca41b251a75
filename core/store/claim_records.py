"""What a study stores about the claims."""

from typing import Literal

from pydantic import BaseModel, Field

from .records import Record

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
