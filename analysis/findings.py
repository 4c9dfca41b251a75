"""The rules that turn measurements into named failures."""

import math
from collections import defaultdict
from collections.abc import Mapping

from ..core.records import Finding

COLLAPSE_NATS = 1.0
SWAP_SHARE = 0.8
VARIETY = 0.25
COPYING, NEAR_COPIES = 0.45, 0.25
TRUSTED = 0.75  # of the way from chance to 1 that the judge's accuracy must reach

NAMES = ("label_leakage", "posterior_collapse", "label_ignored", "mode_collapse", "memorisation")
MEANINGS = {
    "label_leakage": "Under label leakage z decides the class.",
    "posterior_collapse": f"Under posterior collapse z carries less than {COLLAPSE_NATS:g} nat.",
    "label_ignored": "An ignored label has an accuracy nearer to chance than to the judge's.",
    "mode_collapse": f"Under mode collapse samples have under {VARIETY:.0%} of the real variety.",
    "memorisation": "Under memorisation samples are near-copies of training images.",
}
ADVICE = {
    "posterior_collapse": "Lower kl_weight, or try free_bits or kl_warmup.",
    "label_leakage": "Raise kl_weight, or shrink latent_dim.",
    "label_ignored": "Check that every network gets the label, train longer, or raise label_scale.",
    "mode_collapse": (
        "Check that z reaches the output. If kl_weight is near 0, raise it; for a GAN, try "
        "spectral_norm."
    ),
    "memorisation": "Train on more images or for fewer epochs, or use a smaller network.",
}


def weak_judge(accuracy: float, classes: int) -> bool:
    return not accuracy >= 1 / classes + TRUSTED * (1 - 1 / classes)


def readable_from(chance: float) -> float:
    """The accuracy from which a probe counts as reading the label."""
    return (chance + 1) / 2


def find(values: Mapping[str, float], classes: int, *, conditional: bool) -> list[Finding]:
    """For one attribute. A value that was not measured is NaN, and so triggers nothing."""
    v = defaultdict(lambda: math.nan, values)
    judge, found = v["judge_accuracy"], {}
    if v["kl"] < COLLAPSE_NATS:
        found["posterior_collapse"] = (
            f"The latent carries {v['kl']:.2f} nats an image, under {COLLAPSE_NATS:g}."
        )
    elif v["variety"] < VARIETY:
        found["mode_collapse"] = (
            f"Samples of a class vary {v['variety']:.0%} as much as real images do."
        )
    readable = v["probe_z"] >= readable_from(v["probe_baseline"])
    if conditional and readable and v["swap_accuracy"] < SWAP_SHARE * judge:
        found["label_leakage"] = (
            f"A probe reads the label from z {v['probe_z']:.0%} of the time (chance is "
            f"{v['probe_baseline']:.0%}), and a swapped label is obeyed {v['swap_accuracy']:.0%} "
            "of the time."
        )
    elif conditional and v["label_accuracy"] < (1 / classes + judge) / 2:
        found["label_ignored"] = (
            f"{v['label_accuracy']:.0%} of samples show the class asked for (chance is "
            f"{1 / classes:.0%}, and real images get {judge:.0%})."
        )
    if v["copying"] < COPYING and v["near_copies"] > NEAR_COPIES:
        found["memorisation"] = (
            f"Near-copies of training images are {100 * v['near_copies']:.0f} points more common "
            "among samples than among held-out images."
        )
    on_judge = ("label_leakage", "label_ignored", "mode_collapse")
    return [
        Finding(
            name=name,
            evidence=evidence,
            advice=ADVICE[name],
            doubtful=name in on_judge and weak_judge(judge, classes),
        )
        for name, evidence in found.items()
    ]
