"""The settings to try next, for each symptom that a finding names."""

import math
from typing import Any

from .settings import DEFAULTS, Settings
from .store.records import DataInfo


def calmer_rate(s: Settings) -> float:
    return float(min(s.learning_rate / 10, DEFAULTS[s.model]["learning_rate"]))


def remedy(s: Settings, symptom: str, data: DataInfo) -> dict[str, Any]:
    usual_rate = DEFAULTS[s.model]["learning_rate"]
    if symptom == "unstable_training":
        return {"learning_rate": calmer_rate(s)}
    if symptom == "memorisation":
        return {"epochs": max(1, s.epochs // 3)}
    if s.learning_rate < usual_rate / 2:
        return {"learning_rate": usual_rate}
    if symptom in ("label_ignored", "weak_classes") and s.label_scale < 1:
        return {"label_scale": 1}
    own = _for_cvae(s, symptom, data) if s.model == "cvae" else _for_cgan(s, symptom)
    return own or {"epochs": 3 * s.epochs}


def _for_cvae(s: Settings, symptom: str, data: DataInfo) -> dict[str, Any]:
    # The reconstruction term grows with the image: 1 suits 28×28 pixels, and 0.2 suits 8×8.
    usual = float(f"{(math.prod(data.shape) / 784) ** 0.7:.1g}")
    if symptom in ("too_alike", "mode_collapse") and s.latent_dim < 8:
        return {"latent_dim": 16}
    if symptom == "label_leakage" and not s.encoder_sees_label:
        return {"encoder_sees_label": True}
    if symptom != "posterior_collapse" and s.kl_weight < usual / 2:
        return {"kl_weight": usual}
    if symptom == "label_leakage":
        return {"kl_weight": 2 * s.kl_weight}
    if symptom in ("posterior_collapse", "too_alike", "mode_collapse") and s.kl_weight:
        return {"kl_weight": min(usual, s.kl_weight / 2)}
    if symptom in ("label_ignored", "weak_classes") and s.resolved().get("label_scale", 3) < 3:
        return {"label_scale": 3}
    return {}


def _for_cgan(s: Settings, symptom: str) -> dict[str, Any]:
    if symptom in ("label_ignored", "weak_classes") and not s.discriminator_sees_label:
        return {"discriminator_sees_label": True}
    if symptom in ("too_alike", "mode_collapse") and s.latent_dim < 16:
        return {"latent_dim": 64}
    if symptom in ("too_alike", "mode_collapse", "unlike_real") and not s.batch_norm:
        return {"batch_norm": True} if s.batch_size > 1 else {}
    return {}
