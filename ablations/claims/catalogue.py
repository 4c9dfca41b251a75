"""The sixteen claims, each with its experiment and the rules that decide it."""

from string import digits
from typing import Any

import pandas as pd

from ...analysis.measure.metrics import margin_of
from .rules import BySeed, Claim, Rule, gap, level, over_chance

EMBEDDING_LENGTH = 10**0.5  # of a 10-wide embedding at the start; a one-hot vector has 1
QUALITY_MARGIN = margin_of("quality", {})  # a smaller gap in quality counts as none

ARMS: dict[str, dict[str, Any]] = {
    "CVAE": {},
    "KL weight 0": {"kl_weight": 0},
    "KL weight 0.1": {"kl_weight": 0.1},
    "KL weight 64": {"kl_weight": 64},
    "latent 2": {"latent_dim": 2},
    "latent 64": {"latent_dim": 64},
    "plain VAE": {"conditioning": "none"},
    "blind encoder": {"encoder_sees_label": False},
    "embedding": {"conditioning": "embedding"},
    "FiLM": {"conditioning": "film"},
    "cross-attention": {"conditioning": "cross_attention"},
    "scaled concat": {"label_scale": EMBEDDING_LENGTH},
    "dropout 0.2": {"dropout": 0.2},
    "batch norm": {"batch_norm": True},
    "cGAN": {"model": "cgan"},
    "plain GAN": {"model": "cgan", "conditioning": "none"},
    "blind discriminator": {"model": "cgan", "discriminator_sees_label": False},
    "pairs, 10-wide embedding": {"pairs": True, "conditioning": "embedding"},
    "pairs, 50-wide embedding": {
        "pairs": True,
        "conditioning": "embedding",
        "embedding_dim": 50,
        "label_scale": EMBEDDING_LENGTH / 50**0.5,
    },
    "pairs, scaled concat": {"pairs": True, "label_scale": EMBEDDING_LENGTH},
}
NARROW, WIDE = "pairs, 10-wide embedding", "pairs, 50-wide embedding"
ONE_HOT = "pairs, scaled concat"
EASY, HARD = "107", "4589"


def obeyed(arm: str, *, that: str) -> Rule:
    words = f"swap_accuracy of {arm}, over the judge's accuracy"
    return Rule(
        words, "below", 0.8, lambda e: e(arm, "swap_accuracy") / e(arm, "judge_accuracy"), that=that
    )


def happens(words: str, name: str, *, that: str) -> Rule:
    return Rule(words, "above", 0.5, lambda e: e("mistake", name), exact=True, that=that)


def _closed(e: BySeed) -> pd.Series:
    seeing, blind, plain = (e(arm, "probe_z") for arm in ("CVAE", "blind encoder", "plain VAE"))
    return (blind - seeing) / (plain - seeing)


def _by_digit(e: BySeed, name: str, real: str | None) -> pd.DataFrame:
    """A column for each digit, divided by its `real` counterpart if one is named."""
    return pd.DataFrame(
        {d: e("CVAE", f"{name}@{d}") / (e("CVAE", f"{real}@{d}") if real else 1) for d in digits}
    ).dropna()


def _hard_minus_easy(e: BySeed, name: str, real: str | None) -> pd.Series:
    table = _by_digit(e, name, real)
    return table[list(HARD)].mean(axis=1) - table[list(EASY)].mean(axis=1)


def _ranked(e: BySeed, group: str, *, best: bool) -> pd.Series:
    ranks = _by_digit(e, "class_fid", "real_class_fid").rank(axis=1, ascending=best)
    return (ranks[list(group)] <= len(group)).mean(axis=1)


CLAIMS = {
    claim.id: claim
    for claim in (
        Claim(
            "posterior-collapse",
            "With too high a KL weight the latent goes unused and every label yields its average "
            "digit.",
            "Train at KL weight 64. from_mean is how far samples lie from their class's mean "
            "training image, as a share of how far real images do.",
            ("CVAE", "KL weight 64"),
            "samples",
            (
                level("kl", "KL weight 64", "below", 1, that="z goes unused at KL weight 64"),
                level(
                    "from_mean",
                    "KL weight 64",
                    "below",
                    0.25,
                    that="the samples at weight 64 are close to each class's average",
                ),
                level("kl", "CVAE", "above", 1, that="the default model does use z"),
            ),
        ),
        Claim(
            "label-leakage",
            "With too low a KL weight, 0 included, the digit's identity moves into the latent "
            "and the label stops working.",
            "Train at KL weights 0 and 0.1. Probe the sampled z for the label, and decode it "
            "with another.",
            ("CVAE", "KL weight 0.1", "KL weight 0"),
            "swap",
            (
                obeyed("KL weight 0", that="a swapped label is often disobeyed at KL weight 0"),
                over_chance(
                    "probe_z",
                    "KL weight 0",
                    "above",
                    0.5,
                    that="the class can be read from z at weight 0",
                ),
                obeyed("KL weight 0.1", that="a swapped label is often disobeyed at weight 0.1"),
                over_chance(
                    "probe_z",
                    "KL weight 0.1",
                    "above",
                    0.5,
                    that="the class can be read from z at weight 0.1",
                ),
                gap(
                    "swap_accuracy",
                    "CVAE",
                    "KL weight 0",
                    "above",
                    that="the default model obeys a swapped label more often than at weight 0",
                ),
            ),
        ),
        Claim(
            "fixed-z-test",
            "Decoding one z under all ten labels reveals leakage.",
            "Decode 200 prior draws under every label. distinct is the share of the classes that "
            "the judge sees along one such row. Rows of garbage score low too, so only the swap "
            "test shows that the class is in z.",
            ("CVAE", "KL weight 0.1", "KL weight 0"),
            "fixed_z",
            (
                gap(
                    "distinct",
                    "CVAE",
                    "KL weight 0",
                    "above",
                    0.3,
                    that="one z gives far fewer classes across the labels at KL weight 0",
                ),
                gap(
                    "distinct",
                    "CVAE",
                    "KL weight 0.1",
                    "above",
                    0.3,
                    that="one z gives far fewer classes at weight 0.1",
                ),
            ),
        ),
        Claim(
            "large-latent",
            "A latent of 64 risks posterior collapse.",
            "Train with 64 dimensions, and test both senses of collapse: dead dimensions, and a "
            "latent that carries less as a whole.",
            ("CVAE", "latent 64"),
            "samples",
            (
                level(
                    "active_units",
                    "latent 64",
                    "below",
                    32,
                    that="under half of 64 dimensions stay in use",
                ),
                Rule(
                    "kl of latent 64, over that of CVAE",
                    "below",
                    0.5,
                    lambda e: e("latent 64", "kl") / e("CVAE", "kl"),
                    that="a latent of 64 carries under half of what the default one does",
                ),
                gap("quality", "latent 64", "CVAE", "shown"),
            ),
        ),
        Claim(
            "tiny-latent",
            "A latent of 2 limits style.",
            "Train with 2 dimensions, and compare the samples' quality and variety.",
            ("CVAE", "latent 2"),
            "samples",
            (
                gap(
                    "quality",
                    "latent 2",
                    "CVAE",
                    "below",
                    -QUALITY_MARGIN,
                    that=f"a latent of 2 lowers the samples' quality by over {QUALITY_MARGIN:g}",
                ),
                gap(
                    "variety",
                    "latent 2",
                    "CVAE",
                    "below",
                    that="a latent of 2 gives less varied samples",
                ),
                gap(
                    "recon",
                    "latent 2",
                    "CVAE",
                    "above",
                    that="a latent of 2 reconstructs images worse",
                ),
            ),
        ),
        Claim(
            "takes-requests",
            "A plain VAE or GAN cannot be asked for a digit; the conditional ones can.",
            "Train each model with and without the label, and ask all four for every class.",
            ("CVAE", "plain VAE", "cGAN", "plain GAN"),
            "samples",
            (
                over_chance(
                    "label_accuracy",
                    "CVAE",
                    "above",
                    0.5,
                    that="the CVAE draws the class asked for",
                ),
                over_chance(
                    "label_accuracy",
                    "cGAN",
                    "above",
                    0.5,
                    that="the cGAN draws the class asked for",
                ),
                over_chance(
                    "label_accuracy", "plain VAE", "below", 0.1, that="the plain VAE is near chance"
                ),
                over_chance(
                    "label_accuracy", "plain GAN", "below", 0.1, that="the plain GAN is near chance"
                ),
            ),
            ("CVAE", "cGAN"),
        ),
        Claim(
            "centroids",
            "Decoding a plain VAE's cluster centres gives some control, but it is brittle "
            "between runs.",
            "Decode the mean code of each class. own_centres is how often the judge sees that "
            "class; borrowed_centres is the same with the centres of the next seed's run. "
            "Neighbouring seeds share a run, so that interval is approximate.",
            ("plain VAE",),
            "centres",
            (
                over_chance(
                    "own_centres",
                    "plain VAE",
                    "above",
                    0.25,
                    that="a plain VAE's own cluster centres give some control",
                ),
                Rule(
                    "own_centres minus borrowed_centres",
                    "above",
                    0.25,
                    lambda e: e("plain VAE", "own_centres") - e("plain VAE", "borrowed_centres"),
                    step=0.1,
                    that="the centres of another run give much less control",
                ),
            ),
            ("plain VAE",),
        ),
        Claim(
            "shared-style",
            "One z keeps thickness, slant and vertical position across labels.",
            "Decode 100 prior draws under every label, and correlate each trait between classes. "
            "Shuffled z would give 0.",
            ("CVAE",),
            "fixed_z",
            (
                level(
                    "style_thickness",
                    "CVAE",
                    "above",
                    0.5,
                    that="one z keeps its thickness across labels",
                ),
                level("style_slant", "CVAE", "above", 0.5, that="one z keeps its slant"),
                level(
                    "style_position", "CVAE", "above", 0.5, that="one z keeps its vertical position"
                ),
            ),
        ),
        Claim(
            "latent-overlap",
            "Classes overlap in a working CVAE's latent and separate in a plain VAE's, because "
            "the encoder is given the label.",
            "Probe the sampled z of a CVAE, a plain VAE, and a CVAE whose encoder does not see "
            "the label. If the encoder's label is the cause, hiding it closes most of the gap.",
            ("CVAE", "blind encoder", "plain VAE"),
            "scatter",
            (
                gap(
                    "probe_z",
                    "plain VAE",
                    "CVAE",
                    "above",
                    0.2,
                    that="the class is far easier to read from a plain VAE's z than from a CVAE's",
                ),
                over_chance(
                    "probe_z",
                    "plain VAE",
                    "above",
                    0.5,
                    that="the classes separate in the plain VAE",
                ),
                over_chance(
                    "probe_z", "CVAE", "below", 0.5, that="the classes overlap in the CVAE"
                ),
                Rule(
                    "probe_z: blind encoder minus the midpoint of CVAE and plain VAE",
                    "above",
                    0,
                    lambda e: (
                        e("blind encoder", "probe_z")
                        - (e("CVAE", "probe_z") + e("plain VAE", "probe_z")) / 2
                    ),
                    that="giving the encoder the label explains most of the gap between the two",
                ),
                Rule("share of the gap that hiding the label closes", "shown", 0, _closed),
            ),
        ),
        Claim(
            "digit-difficulty",
            "1, 0 and 7 come out cleanest; 4, 5, 8 and 9 are hardest.",
            "Divide each digit's class_fid and label_accuracy by what real images of that digit "
            "get. It needs a dataset of digits.",
            ("CVAE",),
            "by_class",
            (
                Rule(
                    "relative class_fid: hard digits minus easy ones",
                    "above",
                    0,
                    lambda e: _hard_minus_easy(e, "class_fid", "real_class_fid"),
                    that="4, 5, 8 and 9 have a worse relative class_fid than 1, 0 and 7",
                ),
                Rule(
                    "relative label_accuracy: hard digits minus easy ones",
                    "below",
                    0,
                    lambda e: _hard_minus_easy(e, "label_accuracy", "judge_accuracy"),
                    that="4, 5, 8 and 9 are mistaken more often",
                ),
                Rule(
                    "share of 1, 0 and 7 among the best three",
                    "above",
                    0.7,
                    lambda e: _ranked(e, EASY, best=True),
                    step=1 / 3,
                    that="1, 0 and 7 are the best three",
                ),
                Rule(
                    "share of 4, 5, 8 and 9 among the worst four",
                    "above",
                    0.7,
                    lambda e: _ranked(e, HARD, best=False),
                    step=1 / 4,
                    that="4, 5, 8 and 9 are the worst four",
                ),
                Rule(
                    "raw class_fid: hard digits minus easy ones",
                    "shown",
                    0,
                    lambda e: _hard_minus_easy(e, "class_fid", None),
                ),
            ),
        ),
        Claim(
            "film-power",
            "FiLM is more powerful than concatenation and has more parameters.",
            "Compare FiLM with concatenation, and with the scale control: concatenation with the "
            "label vector as long as an embedding starts. Only beating that credits the "
            "mechanism.",
            ("CVAE", "scaled concat", "FiLM", "embedding", "cross-attention"),
            "samples",
            (
                gap(
                    "label_accuracy",
                    "FiLM",
                    "CVAE",
                    "above",
                    that="FiLM obeys the label more often than concatenation",
                ),
                gap(
                    "label_accuracy",
                    "FiLM",
                    "scaled concat",
                    "above",
                    that="FiLM obeys the label more often than a scaled-up one-hot vector",
                ),
                gap(
                    "quality",
                    "FiLM",
                    "scaled concat",
                    "above",
                    QUALITY_MARGIN,
                    that=f"FiLM's quality is over {QUALITY_MARGIN:g} above that of a scaled-up "
                    "one-hot vector",
                ),
                gap("parameters", "FiLM", "CVAE", "above", that="FiLM has more parameters"),
                gap("label_accuracy", "embedding", "scaled concat", "shown"),
                gap("label_accuracy", "cross-attention", "scaled concat", "shown"),
            ),
        ),
        Claim(
            "embedding-scales",
            "Embeddings scale better than one-hot vectors when classes are many.",
            "Train on two images side by side, which makes 100 classes. Every label vector starts "
            "equally long. One embedding is 50 wide, half the count of classes, and one is 10 "
            "wide, as for ten classes. Each must be as good as one-hot vectors, with fewer "
            "parameters. This needs a built-in dataset.",
            (WIDE, NARROW, ONE_HOT),
            "samples",
            (
                gap(
                    "label_accuracy",
                    WIDE,
                    ONE_HOT,
                    "above",
                    -0.02,
                    that="a 50-wide embedding obeys 100 labels about as well as one-hot vectors",
                ),
                gap(
                    "quality",
                    WIDE,
                    ONE_HOT,
                    "above",
                    -QUALITY_MARGIN,
                    that="the 50-wide embedding's samples are about as good",
                ),
                gap(
                    "parameters",
                    WIDE,
                    ONE_HOT,
                    "below",
                    that="the 50-wide embedding has fewer parameters",
                ),
                gap(
                    "label_accuracy",
                    NARROW,
                    ONE_HOT,
                    "above",
                    -0.02,
                    that="a 10-wide embedding obeys 100 labels about as well",
                ),
                gap(
                    "quality",
                    NARROW,
                    ONE_HOT,
                    "above",
                    -QUALITY_MARGIN,
                    that="the 10-wide embedding's samples are about as good",
                ),
                gap(
                    "parameters",
                    NARROW,
                    ONE_HOT,
                    "below",
                    that="the 10-wide embedding has fewer parameters",
                ),
            ),
            (ONE_HOT,),
        ),
        Claim(
            "discriminator-label",
            "A cGAN's discriminator has to see the label too.",
            "Train a cGAN whose generator alone gets the label. It may still tie a label to some "
            "digit, but nothing makes that the right one.",
            ("cGAN", "blind discriminator"),
            "samples",
            (
                gap(
                    "label_accuracy",
                    "cGAN",
                    "blind discriminator",
                    "above",
                    0.25,
                    that="a cGAN obeys the label far less if its discriminator does not see it",
                ),
                over_chance(
                    "label_accuracy",
                    "blind discriminator",
                    "below",
                    0.25,
                    that="such a cGAN is near chance",
                ),
            ),
            ("cGAN",),
        ),
        Claim(
            "concat-dim0",
            "Joining the label along dimension 0 silently doubles the batch and fails further on.",
            "Make the mistake at the decoder's input: once with a latent as wide as the label, "
            "and once with the default sizes.",
            (),
            "dim0",
            (
                happens(
                    "with equal widths, the batch doubles and a later step fails",
                    "dim0_equal",
                    that="the batch doubles in silence where z and the label are equally wide",
                ),
                happens(
                    "with the default sizes, the batch doubles and a later step fails",
                    "dim0_default",
                    that="the batch doubles with the default sizes",
                ),
            ),
            (),
        ),
        Claim(
            "scalar-label",
            "Passing the label as a number in place of a one-hot vector gives a shape error.",
            "Give the default decoder class numbers, as a column and as a flat vector.",
            (),
            "scalar",
            (
                happens(
                    "a column of numbers raises an error",
                    "scalar_column",
                    that="a column of numbers in place of one-hot vectors raises an error",
                ),
                happens(
                    "a flat vector of numbers raises an error",
                    "scalar_flat",
                    that="a flat vector of numbers raises an error",
                ),
            ),
            (),
        ),
        Claim(
            "eval-mode",
            "Generating without eval() gives noisier samples.",
            "Decode each z twice in training mode, in two different batches of its class. "
            "mode_noise is the root mean square difference of a pixel, which in eval mode is 0. "
            "The default network has neither dropout nor batch norm.",
            ("CVAE", "dropout 0.2", "batch norm"),
            "modes",
            (
                level(
                    "mode_noise",
                    "dropout 0.2",
                    "above",
                    0.01,
                    that="leaving out eval() visibly changes the samples of a model with dropout",
                ),
                level(
                    "mode_noise",
                    "batch norm",
                    "above",
                    0.01,
                    that="leaving it out visibly changes the samples of a model with batch norm",
                ),
                level(
                    "mode_noise",
                    "CVAE",
                    "above",
                    0.01,
                    that="leaving it out visibly changes the samples of the default model",
                ),
            ),
        ),
    )
}
