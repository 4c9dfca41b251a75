"""The conditional GAN (Mirza and Osindero 2014): its settings and its advice."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from ...data.info import DataInfo
from ...models.network_family import LABELLED, NetworkFamily
from ...settings import Only
from ...values import Widths, Word

SEEING = Only("discriminator sees label", lambda s: s.discriminator_sees_label)


class CGAN(NetworkFamily):
    title = "cGAN"
    replayable = resumable = shares_lengths = True
    own_defaults: ClassVar = {"conditioning": "embedding", "latent_dim": 64, "hidden": (256,)}
    axes = ("latent_dim",)
    curves = ("discriminator_loss", "generator_loss")

    discriminator_sees_label: Annotated[bool, LABELLED] = Field(
        True, description="give the discriminator the label"
    )
    discriminator_hidden: Widths = Field((128,), description="discriminator widths")
    gan_loss: Annotated[Literal["non_saturating", "hinge"], Word] = Field(
        "non_saturating", description="non_saturating or hinge"
    )
    spectral_norm: bool = Field(False, description="spectral norm on the discriminator's layers")
    projection: Annotated[bool, LABELLED, SEEING] = Field(
        False, description="the discriminator takes the label by projection instead"
    )

    @property
    def hidden_widths(self) -> tuple[Widths, ...]:
        return self.hidden, self.discriminator_hidden

    def own_remedy(self, symptom: str, data: DataInfo) -> dict[str, Any]:
        if symptom in ("label_ignored", "weak_classes") and self.conditional:
            if not self.discriminator_sees_label:
                return {"discriminator_sees_label": True}
            return {"label_scale": 1} if self.label_scale < 1 else {}
        if symptom in ("too_alike", "mode_collapse") and self.latent_dim < 16:
            return {"latent_dim": 64}
        if data.shape[0] > 1 and self.architecture == "mlp":
            return {"architecture": "conv"}
        return {} if self.batch_norm or self.batch_size < 2 else {"batch_norm": True}
