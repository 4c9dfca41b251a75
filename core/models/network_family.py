"""The settings of families that are built from `Network`s and a conditioning method."""

import math
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from ..data.info import DataInfo
from ..errors import suggest
from ..settings import Only
from ..user_code.code import is_reference
from ..values import Real, Whole, Widths, Word, word
from .conditioning import CONDITIONINGS
from .family import Family

ON_HIDDEN = ("film", "cross_attention")
LABELLED = Only("conditional", lambda s: s.conditional)
EMBEDDED = Only(
    "embedding or your own", lambda s: s.conditioning not in ("concat", "none", *ON_HIDDEN)
)
CONV = Only("conv", lambda s: s.architecture == "conv")


class NetworkFamily(Family):
    conditioning: str = Field(
        "concat",
        description=(
            f"how the label enters the networks; {', '.join(CONDITIONINGS)}, or FILE.py:CLASS"
        ),
    )
    architecture: Annotated[Literal["mlp", "conv"], Word] = Field(
        "mlp", description="mlp, or conv for strided convolutions on each network's image side"
    )
    latent_dim: Whole = Field(
        16, ge=1, le=4096, description="the length of the model's inner code, z"
    )
    label_scale: Annotated[Real, LABELLED] = Field(
        1.0, ge=0, description="the length of the label vector"
    )
    embedding_dim: Annotated[Whole, EMBEDDED] = Field(
        10, ge=1, le=4096, description="width of the label embedding"
    )
    hidden: Widths = Field(
        (256, 256), description="encoder or generator widths; the decoder mirrors the encoder"
    )
    channels: Annotated[Widths, CONV] = Field(
        (16, 32), min_length=1, max_length=6, description="channels of each convolution"
    )
    residual: Annotated[bool, CONV] = Field(
        False, description="a residual block at each size of the image"
    )
    upsampling: Annotated[Literal["transposed", "nearest"], Word, CONV] = Field(
        "transposed", description="transposed, or nearest, which leaves no chequerboard"
    )
    dropout: Real = Field(0.0, ge=0, lt=1, description="dropout after each hidden layer")
    batch_norm: bool = Field(False, description="batch norm in all networks but the discriminator")

    @field_validator("conditioning", mode="before")
    @classmethod
    def _conditioning(cls, value: Any) -> Any:
        if is_reference(value):
            return value
        name = word(str(value))  # YAML's null arrives as None, which reads "none"
        if name not in CONDITIONINGS:
            raise ValueError(f"is unknown. {suggest(name, [*CONDITIONINGS, 'FILE.py:CLASS'])}")
        return name

    @model_validator(mode="after")
    def _can_train(self) -> Self:
        if self.batch_norm and self.batch_size < 2:
            raise ValueError("batch_norm needs a batch_size of 2 or more")
        layers = self.architecture == "conv" or all(self.hidden_widths)
        if self.conditioning in ON_HIDDEN and not layers:
            raise ValueError(f"{self.conditioning} acts on hidden layers, and there are none")
        return self

    @property
    def hidden_widths(self) -> tuple[Widths, ...]:
        """Of each network."""
        return self.hidden, self.hidden

    @property
    def conditional(self) -> bool:
        return self.conditioning != "none"

    def work_per_image(self, data: DataInfo) -> float:
        features, area, work = data.shape[0], float(math.prod(data.shape[1:])), 0.0
        for width in self.channels if self.architecture == "conv" else ():
            area /= 4
            # 9 taps down and 16 up, at a third of the speed of a dense layer.
            features, work = width, work + 3 * 25 * area * features * width
            if self.residual:  # 5 taps in each of two networks
                work += 3 * 10 * area * width * width
        chains = ([features * area, *widths, self.latent_dim] for widths in self.hidden_widths)
        return work + sum(a * b for chain in chains for a, b in pairwise(chain))
