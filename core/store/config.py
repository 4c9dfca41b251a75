"""What a run is, and what identifies it."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, Field

from ..data.info import DataInfo
from ..files import digest
from ..models.family import Allowance, Family, defaults, families, parse_settings
from ..settings import DATA_SETTINGS
from ..user_code.code import Script, is_reference, label_of, title_in
from . import migrations
from .records import MATHEMATICS, Record


class UserCode(BaseModel):
    """A user's model or conditioning. Its text lies beside the runs, and not in them."""

    name: str  # FILE.py:NAME, or a script's file, with the whole path
    version: str = Field(pattern=r"^[0-9a-f]+$")
    meaning: str = ""
    allows: list[Allowance] = []
    text: str | None = None  # of a conditioning that format 1 or 2 stored, whose id hashes it


class Declared(BaseModel):
    """What is needed of a user's model without running its code."""

    title: str
    defaults: dict[str, Any]
    sampling: list[str]
    axes: tuple[str, ...]
    curves: tuple[str, ...]
    work_per_image: float = 0.0


class Config(Record):
    """config.json: what a run is."""

    run_id: str = Field(pattern=r"^[0-9a-f]+$")
    settings: dict[str, Any]
    data: DataInfo
    mathematics: int = MATHEMATICS
    loop: Literal["condlab", "user"] = "condlab"  # whose loop trains it
    code: dict[str, UserCode] = Field(default_factory=dict)  # under `model` and `conditioning`
    declared: Declared | None = None
    script: Script | None = None
    judge: UserCode | None = None  # if the setting names a user's function

    migration: ClassVar = migrations.config

    @classmethod
    def of(cls, settings: Family, data: DataInfo, code: Mapping[str, UserCode] = {}) -> Self:
        """The run for these settings, with the user's code that they name."""
        values = settings.resolved() | {
            setting: label_of(one.name) for setting, one in code.items()
        }
        run = cls(run_id="0", settings=values, data=data, loop=settings.loop, code=dict(code))
        run.judge = run.code.pop("judge", None)  # it has no part in training
        if "model" in code:
            run.declared = Declared(
                title=settings.title,
                defaults=settings.usual(),
                sampling=settings.sampling(),
                axes=settings.axes,
                curves=settings.curves,
                work_per_image=settings.work_per_image(data),
            )
            run.script = settings.script
        return run._with(values)

    def _identity(self, settings: dict[str, Any], mathematics: int) -> str:
        usual = self.usual | {"model": None}
        changed = {
            k: v for k, v in settings.items() if v != usual.get(k, ...) and k not in DATA_SETTINGS
        }
        data = self.data.fingerprint
        if self.script:  # it picks its data itself, and has defaults that nobody knows
            given = self.script.parameters
            changed, data = {k: [settings[k], given.get(k)] for k in (*given, "seed")}, ""
        if self.judge and "judge" in changed:
            changed["judge"] = self.judge.version
        for setting, code in self.code.items():
            changed[setting] = code.version
            if code.text is not None:
                changed[setting] = [title_in(code.name), code.text]
        return digest([changed, data, mathematics])

    def _with(self, settings: dict[str, Any]) -> Self:
        run_id = self._identity(settings, MATHEMATICS)
        judge = self.judge if is_reference(settings.get("judge")) else None
        return self.model_copy(update={"run_id": run_id, "settings": settings, "judge": judge})

    def changed(self, **changes: Any) -> Self:
        """The run that differs from this one in these settings."""
        settings = self.settings | changes
        return self._with(settings if self.declared else parse_settings(settings).resolved())

    @property
    def setting(self) -> str:
        """The same for runs that differ in nothing but their seed."""
        return digest([self._identity(self.settings | {"seed": None}, self.mathematics), self.loop])

    @property
    def is_saved(self) -> bool:
        """Whether it is a result alone, which no code of the study could train."""
        return self.loop == "user" and not self.code

    @property
    def version(self) -> str | None:
        """Of all the user's code in it."""
        return "".join(code.version for _, code in sorted(self.code.items())) or None

    @property
    def usual(self) -> dict[str, Any]:
        """Its family's defaults."""
        if self.declared:
            return self.declared.defaults
        return defaults(str(self.settings.get("model")))

    @property
    def family(self) -> Declared | type[Family] | None:
        return self.declared or families().get(str(self.settings.get("model")))

    @property
    def title(self) -> str:
        return self.family.title if self.family else str(self.settings.get("model"))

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
    def sampling(self) -> list[str]:
        """The settings that leave its weights as they are."""
        return self.declared.sampling if self.declared else parse_settings(self.settings).sampling()

    @property
    def work_per_image(self) -> float:
        if self.declared:
            return self.declared.work_per_image
        return parse_settings(self.settings).work_per_image(self.data)

    def allows(self, allowance: Allowance) -> bool:
        """Whether its family and its conditioning both declare this."""
        if not self.declared and allowance not in parse_settings(self.settings).allowances():
            return False
        return all(allowance in code.allows for code in self.code.values())

    @property
    def plainly_sampled(self) -> Self:
        """The run with the same weights, and every sampling setting at its default."""
        return self.changed(**self._usual_sampling())

    def _usual_sampling(self) -> dict[str, Any]:
        return {name: self.usual.get(name) for name in self.sampling if name in self.settings}

    @property
    def training_id(self) -> str:
        """The same for all runs whose weights lie along one training."""
        length = {"epochs": 1} if self.allows("shares_lengths") else {}
        return self.changed(**self._usual_sampling() | length).run_id
