"""What the name of a table's column means."""

from collections.abc import Iterable

from ...analysis.measure.meanings import MEANINGS
from ...core.models.family import families

OTHERS = {
    "seed": "the number that fixes a training's random start",
    "seeds": "the count of trainings, each with its own random start",
    "settings": "the count of settings of the other factors that are averaged",
    "findings": "the failures that condlab found",
    "parameters": "the count of the model's weights",
    "variant": "the name of a group of changed settings",
    "p (Holm)": "the p value, corrected for the number of comparisons",
    "beyond the two effects added": "what the two changes do together, less what each does alone",
    "depends on": "another factor that changes this effect by more than its own size",
    "against the best": "whether the setting is within the margin of the recommended one",
}
# For a paper. Any other name only loses its underscores.
PLAIN = {"kl_weight": "KL weight", "latent_dim": "latent size", "kl": "KL", "fd": "FD", "kd": "KD"}
PLAIN |= {"recon": "reconstruction", "nll": "NLL", "cas": "CAS", "probe_z": "probe accuracy"}
PLAIN |= {"class_fid": "class FID", "class_kid": "class KID", "train_seconds": "training (s)"}
SPLITS = {"val_": "on validation images", "real_": "with real images in place of samples"}


def meaning_of(column: str, model: str = "") -> str | None:
    """It ends the sentence "NAME is …". With `model`, the column may be one of its settings."""
    if column.startswith("change in "):
        words = meaning_of(column.removeprefix("change in "))
        return words and f"the change in {words.partition(', from')[0]}"
    name = column.removesuffix(", fresh seeds").partition(".")[0]
    family = families().get(model)
    if family and name in family.declared() and name not in OTHERS:
        words = (family.declared()[name].description or "").partition(";")[0]
        return f"{words} or, where it is a number, {MEANINGS[name]}" if name in MEANINGS else words
    for prefix, words in SPLITS.items():
        if name.startswith(prefix) and name.removeprefix(prefix) in MEANINGS:
            return f"{MEANINGS[name.removeprefix(prefix)]}, {words}"
    return (MEANINGS | OTHERS).get(name)


def explained(columns: Iterable[str], model: str = "") -> dict[str, str]:
    meanings = {column: meaning_of(column, model) for column in columns}
    return {column: words for column, words in meanings.items() if words}


def plain(column: str) -> str:
    if column.startswith("val_") and column != "val_fraction":
        return f"{plain(column.removeprefix('val_'))} (validation)"
    words = PLAIN.get(column, column.replace("_", " "))
    return words[:1].upper() + words[1:] if column in MEANINGS | PLAIN | OTHERS else words
