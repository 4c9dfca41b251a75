"""The settings that every family has. Flags, sweep checks and the docs come from the fields."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic.fields import FieldInfo

from .values import Names, Real, Size, Whole, Word

BASE_DATASETS = ("mnist", "fashion-mnist", "kmnist", "cifar10", "svhn", "digits")
DATASETS = tuple(base + kind for kind in ("", "-pairs", "-style") for base in BASE_DATASETS)
# These choose the data, whose fingerprint stands for them in a run's identity.
DATA_SETTINGS = ("dataset", "image_size", "labels")
# Parameters of a sweep that are no settings of a model.
EXTRA = ("repeats", "objectives", "metrics", "variant")
SAMPLING = "sampling"  # marks a setting that changes how a model is sampled, and not its weights
MEASURING = {"samples": None, "judge": "auto"}  # they shape measuring only, and have these defaults
MOST_SAMPLES = 10_000  # of one class


@dataclass(frozen=True)
class Only:
    """Marks a setting that has an effect only in some runs."""

    text: str
    holds: Callable[[Any], bool]


class Settings(BaseModel):
    """A run's identity leaves out the settings at their default.

    So a setting added later must default to what happened before it, and a changed default needs
    a new `MATHEMATICS`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    model: str = Field("", description="the family of models")
    dataset: str = Field(
        "mnist",
        description=(
            "mnist, fashion-mnist, kmnist, cifar10, svhn, digits, or the path of your images"
        ),
    )
    image_size: Size | None = Field(
        None, description="scale and centre-crop to this side, or to height,width"
    )
    labels: Names | None = Field(None, description="the label columns to use; unset means all")
    epochs: Whole = Field(
        50, ge=1, le=100_000, description="the number of passes over the training images"
    )
    batch_size: Whole = Field(128, ge=1, description="the number of images in a step")
    learning_rate: Real = Field(0.001, gt=0, description="Adam's step size")
    precision: Annotated[Literal["float32", "bfloat16"], Word] = Field(
        "float32", description="the number format of the products in training; float32 or bfloat16"
    )
    seed: Whole = Field(0, ge=0, lt=2**53, description="seeds weights, batch order and noise")
    val_fraction: Real = Field(
        0.1, ge=0, lt=1, description="share of the training split held out, alike for every seed"
    )
    samples: Annotated[Whole | None, SAMPLING] = Field(
        None,
        ge=10,
        le=MOST_SAMPLES,
        description="images drawn of each class; unset means 500, or fewer for a slow model",
    )
    judge: Annotated[str, SAMPLING] = Field(
        "auto",
        description=(
            "the network that reads samples; auto, small, dinov2, a timm model, or FILE.py:NAME"
        ),
    )

    @field_validator("judge", mode="before")
    @classmethod
    def _judge(cls, value: Any) -> Any:
        if not isinstance(value, str) or re.fullmatch(r".+\.py:\w+", value):
            return value
        name = value.strip().lower().removeprefix("timm/")
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise ValueError("should be auto, small, dinov2, a timm model's name, or FILE.py:NAME")
        return name

    @field_validator("dataset", mode="before")
    @classmethod
    def _dataset(cls, value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.path.abspath(value)  # noqa: PTH100 - a link keeps its own name
        squeezed = re.sub(r"[-_\s]", "", str(value).lower())
        return next((name for name in DATASETS if name.replace("-", "") == squeezed), value)

    @classmethod
    @lru_cache(maxsize=100)
    def declared(cls) -> dict[str, FieldInfo]:
        """By the names that users write."""
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    @classmethod
    @lru_cache(maxsize=1000)
    def conditions(cls, name: str) -> list[Only]:
        return [mark for mark in cls.declared()[name].metadata if isinstance(mark, Only)]

    @classmethod
    def sampling(cls) -> list[str]:
        return [name for name, field in cls.declared().items() if SAMPLING in field.metadata]

    def resolved(self) -> dict[str, Any]:
        """The settings that apply to this run, as JSON values."""
        unset = dict.fromkeys(DATA_SETTINGS) | MEASURING
        return {
            name: value
            for name, value in self.model_dump(mode="json", by_alias=True, warnings=False).items()
            if value != unset.get(name, ...)
            and all(only.holds(self) for only in self.conditions(name))
        }
