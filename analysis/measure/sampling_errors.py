"""The standard error of each measurement behind a finding, from the images that it rests on."""

import math

import numpy as np

from .model_outputs import Labelling, Samples
from .reading import Values


def _of_share(share: float, count: int) -> float:
    """With one more of each outcome, so that a share of 0 or 1 is not taken as certain."""
    smoothed = (share * count + 1) / (count + 2)
    return math.sqrt(smoothed * (1 - smoothed) / max(1, count))


def _of_width(reaches: np.ndarray) -> float:
    """Relative. Each point is in many distances, which doubles its part."""
    return float(2 * reaches.std() / max(reaches.mean(), 1e-9) / math.sqrt(len(reaches)))


def _in_class(s: Samples, v: Values, a: Labelling) -> dict[str, float]:
    errors = {
        "label_accuracy": _of_share(v["label_accuracy"], len(s.seen)),
        "judge_accuracy": _of_share(v["judge_accuracy"], len(s.real.features)),
    }
    if "quality" in v:
        labels = errors["label_accuracy"] / max(v["judge_accuracy"], 1e-9)
        affinity = s.affinity
        errors["quality"] = (
            math.hypot(v["quality"] * affinity.relative_error, affinity.cosine * labels)
            if affinity
            else 0.0
        )
        if affinity:
            errors["diversity"] = v["diversity"] * affinity.relative_error_of_diversity
        sides = s.against_real.real.inner.reaches, s.against_real.fake.inner.reaches
        errors["variety"] = v["variety"] * math.hypot(*map(_of_width, sides))
        counts = len(s.nearness), len(s.real.own_nearness)
        errors["copying"] = math.sqrt((sum(counts) + 1) / (12 * math.prod(counts)))
        errors["near_copies"] = _of_share(max(0.0, v["near_copies"]), counts[0])
    if "kl" in v:
        own = a.evidence.posterior.kl[a.truth == s.real.index].sum(1)
        errors["kl"] = float(own.std() / math.sqrt(len(own)))
    if "swap_accuracy" in v:
        errors["swap_accuracy"] = _of_share(
            v["swap_accuracy"], int((a.swap[1] == s.real.index).sum())
        )
    return errors


def in_classes(a: Labelling, by_class: list[dict[str, float]]) -> list[dict[str, float]]:
    pairs = zip(a.samples, by_class, strict=True)
    return [_in_class(s, v, a) if "label_accuracy" in v else {} for s, v in pairs]


def overall(a: Labelling, v: Values, by_class: list[dict[str, float]]) -> dict[str, float]:
    """`by_class` has the errors of the classes."""
    errors = {}
    for name in dict.fromkeys(name for one in by_class for name in one):
        some = [one[name] for one in by_class if name in one]
        errors[name] = math.hypot(*some) / len(some)
    if "kl" in v:
        images = len(a.truth)  # several swaps of one image are not independent
        errors["kl"] = float(a.evidence.posterior.kl.sum(1).std() / math.sqrt(images))
        errors["swap_accuracy"] = _of_share(v["swap_accuracy"], min(images, len(a.swap[0])))
        counts = np.bincount(a.truth)
        each = [_of_share(v["probe_z_balanced"], int(count)) for count in counts if count]
        errors["probe_z_balanced"] = math.hypot(*each) / len(each)
    return errors
