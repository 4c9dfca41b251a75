"""The conditional variational autoencoder (Sohn et al. 2015): its settings and its advice."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field

from ...data.info import DataInfo
from ...models.network_family import LABELLED, NetworkFamily
from ...settings import SAMPLING, Only
from ...values import Real, Whole, Word

WITH_KL = Only("KL weight above 0", lambda s: s.kl_weight > 0)
GAUSSIAN = Only("Gaussian", lambda s: s.likelihood == "gaussian")
PHOTO_WEIGHT = 0.1
FEW_STEPS = 500  # below which more training is the likeliest cure


class CVAE(NetworkFamily):
    title = "CVAE"
    is_default = True
    has_encoder = True
    replayable = resumable = shares_lengths = True
    axes = ("kl_weight", "latent_dim")
    curves = ("recon", "kl", "active_units")
    changes_units = ("likelihood", "noise_variance", "binarize")

    kl_weight: Real = Field(
        1.0,
        ge=0,
        description=(
            "how hard the model's inner code, z, is pushed toward pure noise; 1 gives the ELBO"
        ),
    )
    encoder_sees_label: Annotated[bool, LABELLED] = Field(
        True, description="give the encoder the label"
    )
    kl_warmup: Annotated[Real, WITH_KL] = Field(
        0.0, ge=0, description="epochs over which the KL weight rises from 0"
    )
    kl_cycles: Annotated[Whole, WITH_KL] = Field(
        0, ge=0, description="cycles of annealing: the KL weight rises over the first half of each"
    )
    free_bits: Annotated[Real, WITH_KL] = Field(
        0.0, ge=0, description="nats of KL in each dimension that cost nothing"
    )
    adversary_weight: Real = Field(
        0.0, ge=0, description="weight on confusing a network that reads the label from z"
    )
    likelihood: Annotated[Literal["bernoulli", "gaussian"], Word] = Field(
        "bernoulli", description="bernoulli, or gaussian on a linear output"
    )
    noise_variance: Annotated[Real, GAUSSIAN] = Field(
        0.1, gt=0, description="variance of the Gaussian likelihood"
    )
    binarize: bool = Field(False, description="round the pixels to 0 or 1")
    prior: Annotated[Literal["standard", "fitted"], Word, SAMPLING] = Field(
        "standard",
        description="where z is drawn from; standard, or fitted to each class's training images",
    )

    @property
    def fits_sampler(self) -> bool:
        return self.prior == "fitted"

    @property
    def schedule_follows_epochs(self) -> bool:
        return self.kl_cycles > 0 and self.kl_weight > 0

    def own_remedy(self, symptom: str, data: DataInfo) -> dict[str, Any]:
        # The reconstruction term grows with the image: 1 suits 28×28 pixels, and 0.2 suits 8×8.
        usual = float(f"{(math.prod(data.shape) / 784) ** 0.7:.1g}")
        if data.shape[0] > 1:  # photos have so much detail that such a weight leaves only blobs
            usual = PHOTO_WEIGHT
            if symptom == "unlike_real" and self.architecture == "mlp":
                return {"architecture": "conv"}
            if symptom == "unlike_real" and self.kl_weight > usual:
                return {"kl_weight": usual, "prior": "fitted"}
        if symptom == "prior_misses" and self.prior == "standard":
            return {"prior": "fitted"}
        alike = symptom in ("too_alike", "mode_collapse")
        if alike and self.latent_dim < 8:
            return {"latent_dim": 16}
        if symptom == "label_leakage" and not self.encoder_sees_label:
            return {"encoder_sees_label": True}
        if symptom == "label_leakage":
            return {"kl_weight": usual if self.kl_weight < usual else 2 * self.kl_weight}
        if (alike or symptom == "posterior_collapse") and self.kl_weight > usual:
            return {"kl_weight": usual}
        if symptom in ("label_ignored", "mode_collapse") and self.kl_weight < usual / 4:
            return {"kl_weight": usual}  # else more training would only end in a leak
        if self.epochs * data.train_size < FEW_STEPS * self.batch_size:
            return {}
        if symptom == "posterior_collapse" and self.kl_weight:
            return {"kl_weight": self.kl_weight / 2}
        faint = self.conditional and self.label_scale < 3
        return {"label_scale": 3} if faint and symptom in ("label_ignored", "weak_classes") else {}
