"""Every setting, declared once. Flags, sweep checks and the docs' table come from here."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from .errors import InputError, suggest
from .values import Names, Real, Size, Whole, Widths, Word, show, word

CONDITIONINGS = ("concat", "embedding", "film", "cross_attention", "none")
BASE_DATASETS = ("mnist", "fashion-mnist", "kmnist", "digits")
DATASETS = tuple(base + kind for kind in ("", "-pairs", "-style") for base in BASE_DATASETS)
CGAN_DEFAULTS = {"conditioning": "embedding", "latent_dim": 64, "hidden": (256,)}
# These choose the data, whose fingerprint stands for them in a run's identity.
DATA_SETTINGS = ("dataset", "image_size", "labels")


@dataclass(frozen=True)
class Only:
    """Marks a setting that has an effect only in some runs."""

    text: str
    holds: Callable[["Settings"], bool]


CVAE = Only("CVAE", lambda s: s.model == "cvae")
CGAN = Only("cGAN", lambda s: s.model == "cgan")
LABELLED = Only("conditional", lambda s: s.conditioning != "none")
WITH_KL = Only("KL weight above 0", lambda s: s.kl_weight > 0)
EMBEDDED = Only(
    "embedding or your own", lambda s: s.conditioning == "embedding" or ":" in s.conditioning
)
GAUSSIAN = Only("Gaussian", lambda s: s.likelihood == "gaussian")
CONV = Only("conv", lambda s: s.architecture == "conv")
SEEING = Only("discriminator sees label", lambda s: s.discriminator_sees_label)


class Settings(BaseModel):
    """What one run is trained with.

    A run's identity leaves out the settings at their default, so a setting added later must
    default to what happened before it, and a changed default needs a new `MATHEMATICS`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: Annotated[Literal["cvae", "cgan"], Word] = Field("cvae", description="cvae or cgan")
    dataset: str = Field(
        "mnist", description="mnist, fashion-mnist, kmnist, digits, or the path of your images"
    )
    image_size: Size | None = Field(
        None, description="scale and centre-crop to this side, or to height,width"
    )
    labels: Names | None = Field(None, description="the label columns to use; unset means all")
    conditioning: str = Field(
        "concat", description=", ".join(CONDITIONINGS) + ", or FILE.py:CLASS for your own"
    )
    architecture: Annotated[Literal["mlp", "conv"], Word] = Field(
        "mlp", description="mlp, or conv for strided convolutions on each network's image side"
    )
    latent_dim: Whole = Field(16, ge=1, le=4096, description="latent size, or a cGAN's noise size")
    kl_weight: Annotated[Real, CVAE] = Field(1.0, ge=0, description="1 gives the ELBO")
    label_scale: Annotated[Real, LABELLED] = Field(
        1.0, ge=0, description="multiplies the label vector"
    )
    embedding_dim: Annotated[Whole, EMBEDDED] = Field(
        10, ge=1, le=4096, description="width of the label embedding"
    )
    encoder_sees_label: Annotated[bool, CVAE, LABELLED] = Field(
        True, description="give the encoder the label"
    )
    discriminator_sees_label: Annotated[bool, CGAN, LABELLED] = Field(
        True, description="give the discriminator the label"
    )
    hidden: Widths = Field(
        (256, 256), description="encoder or generator widths; the decoder mirrors the encoder"
    )
    discriminator_hidden: Annotated[Widths, CGAN] = Field(
        (128,), description="discriminator widths"
    )
    channels: Annotated[Widths, CONV] = Field(
        (16, 32), min_length=1, max_length=6, description="channels of each convolution"
    )
    dropout: Real = Field(0.0, ge=0, lt=1, description="dropout after each hidden layer")
    batch_norm: bool = Field(False, description="batch norm in all networks but the discriminator")
    epochs: Whole = Field(50, ge=1, le=100_000, description="passes over the training images")
    batch_size: Whole = Field(128, ge=1, description="images a step")
    learning_rate: Real = Field(0.001, gt=0, description="Adam's step size")
    seed: Whole = Field(0, ge=0, lt=2**53, description="seeds weights, batch order and noise")
    val_fraction: Real = Field(
        0.1, ge=0, lt=1, description="share of the training split held out, alike for every seed"
    )
    kl_warmup: Annotated[Real, CVAE, WITH_KL] = Field(
        0.0, ge=0, description="epochs over which the KL weight rises from 0"
    )
    kl_cycles: Annotated[Whole, CVAE, WITH_KL] = Field(
        0, ge=0, description="cycles of annealing: the KL weight rises over the first half of each"
    )
    free_bits: Annotated[Real, CVAE, WITH_KL] = Field(
        0.0, ge=0, description="nats of KL in each dimension that cost nothing"
    )
    adversary_weight: Annotated[Real, CVAE] = Field(
        0.0, ge=0, description="weight on confusing a network that reads the label from z"
    )
    likelihood: Annotated[Literal["bernoulli", "gaussian"], Word, CVAE] = Field(
        "bernoulli", description="bernoulli, or gaussian on a linear output"
    )
    noise_variance: Annotated[Real, CVAE, GAUSSIAN] = Field(
        0.1, gt=0, description="variance of the Gaussian likelihood"
    )
    binarize: Annotated[bool, CVAE] = Field(False, description="round the pixels to 0 or 1")
    gan_loss: Annotated[Literal["non_saturating", "hinge"], Word, CGAN] = Field(
        "non_saturating", description="non_saturating or hinge"
    )
    spectral_norm: Annotated[bool, CGAN] = Field(
        False, description="spectral norm on the discriminator's layers"
    )
    projection: Annotated[bool, CGAN, LABELLED, SEEING] = Field(
        False, description="the discriminator takes the label by projection instead"
    )

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_model(cls, given: dict[str, Any]) -> dict[str, Any]:
        return CGAN_DEFAULTS | given if word(given.get("model")) == "cgan" else given

    @field_validator("dataset", mode="before")
    @classmethod
    def _dataset(cls, value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.path.abspath(value)  # noqa: PTH100 - a link keeps its own name
        squeezed = re.sub(r"[-_\s]", "", str(value).lower())
        return next((name for name in DATASETS if name.replace("-", "") == squeezed), value)

    @field_validator("conditioning", mode="before")
    @classmethod
    def _conditioning(cls, value: Any) -> Any:
        if re.fullmatch(r".+\.py:\w+", str(value)):
            return value
        name = word(str(value))  # YAML's null arrives as None, which reads "none"
        if name not in CONDITIONINGS:
            raise ValueError(f"is unknown. {suggest(name, [*CONDITIONINGS, 'FILE.py:CLASS'])}")
        return name

    @model_validator(mode="after")
    def _can_train(self) -> Self:
        if self.batch_norm and self.batch_size < 2:
            raise ValueError("batch_norm needs a batch_size of 2 or more")
        layers = self.architecture == "conv" or (self.hidden and self.discriminator_hidden)
        if self.conditioning in ("film", "cross_attention") and not layers:
            raise ValueError(f"{self.conditioning} acts on hidden layers, and there are none")
        return self

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Settings from a user's words, or an `InputError` that names the key."""
        try:
            return cls(**{setting_name(key): value for key, value in given.items()})
        except ValidationError as error:
            raise InputError(explain(error)) from None

    def resolved(self) -> dict[str, Any]:
        """The settings that apply to this run, as JSON values."""
        values = self.model_dump(mode="json", exclude_none=True)
        return {k: v for k, v in values.items() if all(only.holds(self) for only in APPLIES[k])}

    def changes(self) -> dict[str, Any]:
        """The model, and the resolved settings that differ from its defaults."""
        defaults = DEFAULTS[self.model]
        return {k: v for k, v in self.resolved().items() if k == "model" or v != defaults[k]}


APPLIES = {
    name: [mark for mark in field.metadata if isinstance(mark, Only)]
    for name, field in Settings.model_fields.items()
}
DEFAULTS = {
    model: Settings.model_validate({"model": model}).model_dump(mode="json")
    for model in ("cvae", "cgan")
}


def default_text(name: str) -> str:
    cvae, cgan = (DEFAULTS[model][name] for model in ("cvae", "cgan"))
    return ("unset" if cvae is None else show(cvae)) + f"; cGAN {show(cgan)}" * (
        name in CGAN_DEFAULTS
    )


def setting_name(key: object, also: tuple[str, ...] = ()) -> str:
    name: str = word(str(key))
    known = [*Settings.model_fields, *also]
    if name not in known:
        usual = {"lr": "learning_rate", "beta": "kl_weight", "z_dim": "latent_dim"}
        raise InputError(f"'{key}' is not a setting. {suggest(usual.get(name, name), known)}")
    return name


def explain(error: ValidationError) -> str:
    """Pydantic's first complaint, as one line that starts with the key."""
    first = error.errors()[0]
    message = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
    key = ".".join(part for part in first["loc"] if isinstance(part, str))
    if first["type"] == "missing":
        return f"'{key}' is missing"
    return f"{key}: {first['input']!r:.80} {message[0].lower()}{message[1:]}" if key else message
