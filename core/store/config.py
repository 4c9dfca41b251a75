"""What a run is, and what identifies it."""

from typing import Any, Self

from pydantic import BaseModel, Field

from ..data.info import DataInfo
from ..errors import InputError
from ..files import digest
from ..models.family import Family, defaults, families, parse_settings
from ..models.network_family import NetworkFamily
from ..models.user_family import trusted
from ..settings import DATA_SETTINGS
from ..user_code.code import file_of, is_reference, label_of, title_in, untrusted
from .records import MATHEMATICS, Record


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
