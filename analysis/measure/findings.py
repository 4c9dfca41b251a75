"""The rules that turn measurements into named failures."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence

from ...core.store.measurements import Finding
from ...core.store.run_records import History
from .reading import Reading

COLLAPSE_NATS = 1.0
SWAP_SHARE = 0.8
VARIETY = 0.25
COPYING, NEAR_COPIES = 0.45, 0.25
POOR = 0.4  # of the quality that real images reach
UNIFORM = 0.1  # of the diversity of real images
WEAK = 1 / 3  # of the quality, or the diversity, that the best fifth of the classes reach
REALISTIC = 0.6  # of `realism`: below it, samples show no class because they show nothing
PRIOR_GAP = 1.5  # times the samples' quality, above which decoded images show that the prior misses
EXPLODED = 10  # times the untrained model's loss
TRUSTED = 0.75  # of the way from chance to 1 that the judge's accuracy must reach

# From cause to symptom: a run with several findings is shown as the first.
MEANINGS = {
    "unstable_training": "means that the loss exploded.",
    "labels_permuted": "means that each label draws one class, but not the one that it names.",
    "label_leakage": (
        "means that the inner code z holds a class, which often wins over the one that you ask for."
    ),
    "posterior_collapse": "means that the model ignores z, and draws one average image a class.",
    "label_ignored": "means that the samples often show another class than the one asked for.",
    "mode_collapse": "means that the samples of a class all look the same.",
    "memorisation": "means that the samples are near-copies of training images.",
    "poor_samples": "are unlike real images, or far more alike than those are.",
    "weak_classes": "come out much worse than the other classes.",
}
NAMES = tuple(MEANINGS)
SYMPTOMS = ("poor_samples", "weak_classes")  # named only where no other finding explains them
ON_JUDGE = ("label_leakage", "label_ignored", "mode_collapse", "poor_samples", "weak_classes")
ON_PRIOR = ("label_leakage", "poor_samples")
BEHIND = {
    "label_leakage": ("swap_accuracy", "probe_z_balanced"),
    "posterior_collapse": ("kl",),
    "label_ignored": ("label_accuracy",),
    "mode_collapse": ("variety",),
    "memorisation": ("copying", "near_copies"),
    "poor_samples": ("quality", "diversity"),
}
# These name no setting, since they also serve models that condlab did not train.
ADVICE = {
    "unstable_training": "The learning rate is too high.",
    "labels_permuted": (
        "If the model numbers its classes in another order, give that order with --classes, or "
        "with `classes` in Python."
    ),
    "posterior_collapse": "Using z costs the model more than it gains.",
    "label_leakage": "It has to cost the model more to carry the label in z.",
    "label_ignored": "The label has to reach every network, and training has to last long enough.",
    "mode_collapse": "Different z have to give more different images.",
    "memorisation": "The model needs more images, less training or a smaller network.",
    "too_alike": "Different z have to give more different images.",
    "unlike_real": "The model needs more training or a stronger network.",
    "prior_misses": "A prior fitted to those z would mend the samples with no new training.",
    "weak_classes": "These classes need more images, a stronger label signal or more training.",
}

Values = Mapping[str, float]


def weak_judge(accuracy: float, classes: int) -> bool:
    return not accuracy >= 1 / classes + TRUSTED * (1 - 1 / classes)


def readable_from(chance: float) -> float:
    """The accuracy from which a probe counts as reading the label."""
    return (chance + 1) / 2


def _finding(name: str, evidence: str, symptom: str | None = None) -> Finding:
    symptom = symptom or name
    return Finding(name=name, evidence=evidence, advice=ADVICE[symptom], symptom=symptom)


def _ignores_label(v: Reading, classes: int) -> bool:
    if v["realism"] < REALISTIC:
        return False
    chance, legible = 1 / classes, 1.0
    if v["realism"] < 1:  # the less real a sample looks, the less often its class can be read
        legible = (v["realism"] - REALISTIC) / (1 - REALISTIC)
    return v.below("label_accuracy", chance + legible * (v["judge_accuracy"] - chance) / 2)


def _swaps_show_nothing(v: Reading, classes: int) -> bool:
    """Neither the class that was asked for nor the original one, as where photos are blobs."""
    shown = v["swap_accuracy"] + v["source_accuracy"] - 2 / classes
    if classes == 2:  # where the two always add up to 1
        shown = abs(v["swap_accuracy"] - 0.5)
    return v["realism"] < REALISTIC and shown < (v["judge_accuracy"] - 1 / classes) / 2


def _causes(v: Reading, classes: int, conditional: bool) -> Iterator[Finding]:
    if v.below("kl", COLLAPSE_NATS):
        yield _finding(
            "posterior_collapse",
            f"The latent carries {v['kl']:.2f} nats an image"
            + (f", under {COLLAPSE_NATS:g}." if v["kl"] < COLLAPSE_NATS else "."),
        )
    elif v.below("variety", VARIETY):
        yield _finding(
            "mode_collapse",
            f"Samples of a class vary {v['variety']:.0%} as much as real images do.",
        )
    # Where the label does nothing at all, a weaker trace of it in z is enough to name the cause.
    trace = (1 / classes + readable_from(1 / classes)) / 2
    needed = trace if _ignores_label(v, classes) else readable_from(1 / classes)
    readable = v.above("probe_z_balanced", needed) and not _swaps_show_nothing(v, classes)
    if conditional and readable and v.below("swap_accuracy", SWAP_SHARE * v["judge_accuracy"]):
        yield _finding(
            "label_leakage",
            f"A probe reads the label from z {v['probe_z_balanced']:.0%} of the time (chance is "
            f"{1 / classes:.0%}), and a swapped label is obeyed {v['swap_accuracy']:.0%} of the "
            "time.",
        )
    elif conditional and _ignores_label(v, classes):
        yield _finding(
            "label_ignored",
            f"{v['label_accuracy']:.0%} of samples show the class asked for (chance is "
            f"{1 / classes:.0%}, and real images get {v['judge_accuracy']:.0%}).",
        )
    if v.below("copying", COPYING) and v.above("near_copies", NEAR_COPIES):
        yield _finding(
            "memorisation",
            f"Near-copies of training images are {100 * v['near_copies']:.0f} points more common "
            "among samples than among held-out images.",
        )


def _poor_samples(v: Reading) -> Iterator[Finding]:
    low = v.below("quality", POOR * v["real_quality"])
    evidence = f"Quality is {v['quality']:.2f}, where real images reach {v['real_quality']:.2f}."
    if v.below("diversity", UNIFORM) and not v["realism"] < REALISTIC:
        evidence += (
            f" The samples are too alike: they have {v['diversity']:.0%} of the diversity of real "
            "images."
        )
        yield _finding("poor_samples", evidence, "too_alike")
    elif low or v.below("diversity", UNIFORM):
        yield _finding("poor_samples", f"{evidence} The samples are unlike them.", "unlike_real")


def _of_the_best(by_class: Mapping[str, Reading], name: str, poor: float) -> float:
    """What the best fifth of the classes reach. If that is poor, the poorest are no news."""
    values = sorted(v[name] for v in by_class.values() if math.isfinite(v[name]))
    best = values[len(values) * 4 // 5] if values else math.nan
    return best if best >= poor else 0.0


def _weak_classes(by_class: Mapping[str, Reading]) -> dict[str, str]:
    """What is wrong with each class that fails."""
    quality = _of_the_best(by_class, "quality", POOR)
    diversity = _of_the_best(by_class, "diversity", UNIFORM)
    weak = {}
    for name, v in by_class.items():
        if _ignores_label(v, len(by_class)):
            weak[name] = f"label accuracy {v['label_accuracy']:.2f}"
        elif v.below("quality", WEAK * min(quality, v["real_quality"])):
            weak[name] = f"quality {v['quality']:.2f}"
        elif v.below("diversity", WEAK * min(diversity, UNIFORM)):
            weak[name] = f"diversity {v['diversity']:.3f}"
    return weak


def state_of_label(v: Reading, classes: int) -> str:
    """Whether one attribute is obeyed, leaks or is ignored."""
    found = {finding.name for finding in _causes(v, classes, conditional=True)}
    if "label_leakage" in found:
        return "leaks"
    return "ignored" if "label_ignored" in found else "obeyed"


def find_in_class(v: Reading, classes: int, *, conditional: bool) -> list[str]:
    found = list(_causes(v, classes, conditional))
    return [finding.name for finding in found or (_poor_samples(v) if conditional else ())]


def _the_others_are_sound(v: Reading, others: list[Reading]) -> bool:
    def mean(name: str) -> float:
        known = [one[name] for one in others if math.isfinite(one[name])]
        return statistics.fmean(known) if known else math.nan

    return mean("quality") >= POOR * v["real_quality"] and mean("diversity") >= UNIFORM


def find(v: Reading, by_class: Mapping[str, Reading], *, conditional: bool) -> list[Finding]:
    """For one attribute. `real_NAME` is NAME with real images in place of the samples."""
    classes = len(by_class)
    found = list(_causes(v, classes, conditional))
    if not found:
        weak = _weak_classes(by_class) if conditional else {}
        # Weak classes pull the mean down. The samples are poor if the others are too.
        others = [one for name, one in by_class.items() if name not in weak]
        if not (weak and _the_others_are_sound(v, others)):
            found += _poor_samples(v)
        if weak:
            named = ", ".join(f"{name} ({fault})" for name, fault in list(weak.items())[:20])
            more = f", and {len(weak) - 20} more in per_class.csv" if len(weak) > 20 else ""
            verb = "may fail" if v.wary else "fail"
            found.append(_finding("weak_classes", f"These classes {verb}: {named}{more}."))
    for finding in found:
        finding.doubtful = finding.name in ON_JUDGE and weak_judge(v["judge_accuracy"], classes)
        near = v.at_the_line(BEHIND.get(finding.name, ())) if v.wary else []
        if near:
            finding.evidence = " ".join(near)
    return found


def with_permutation(
    found: list[Finding], names: Sequence[str], drawn: Sequence[int]
) -> list[Finding]:
    """`drawn` has the class that each label draws. That explains all that rests on the labels."""
    moved = [f"{i} is {names[c]}, not {names[i]}" for i, c in enumerate(drawn) if i != c]
    evidence = f"By what it draws, the model's label {'; '.join(moved[:12])}"
    evidence += f"; and {len(moved) - 12} more differ." if moved[12:] else "."
    permuted = _finding("labels_permuted", evidence)
    if len(names) <= 100:
        permuted.advice += f" It is {','.join(names[c] for c in drawn)}."
    return [permuted, *(f for f in found if f.name in ("posterior_collapse", "mode_collapse"))]


def blame_prior_or_decoder(
    found: list[Finding], drawn: float, decoded: float, *, fitted: bool
) -> None:
    """From the quality of samples, and of what the z of training images decode to."""
    start = f" Decoding the z of training images gives quality {decoded:.2f}"
    for finding in (finding for finding in found if finding.name in ON_PRIOR):
        if decoded < POOR:
            finding.evidence += f"{start}, so the decoder is poor too, and no prior would help."
        elif decoded > PRIOR_GAP * drawn:
            finding.evidence += (
                f"{start} against {drawn:.2f}, so the prior misses what the decoder knows."
            )
            if fitted:
                continue
            if finding.name == "poor_samples":
                finding.symptom, finding.advice = "prior_misses", ADVICE["prior_misses"]
            else:
                finding.aside = ADVICE["prior_misses"].replace(".", ", but not the leak.")


def instability(history: History, untrained: Values) -> Finding | None:
    """`untrained` has each of the history's losses before the first step."""
    start = sum(map(abs, untrained.values()))
    peak, epoch = max(
        ((row[name], row["epoch"]) for row in history for name in untrained), default=(0, 0)
    )
    if peak <= EXPLODED * start:
        return None
    return _finding(
        "unstable_training",
        f"The loss rose from {start:.3g} before training to {peak:.3g} in epoch {epoch:g}.",
    )
