"""Finds or downloads the weights of a pretrained judge. For DINOv2, this needs no torch."""

import os
from pathlib import Path

from ...core.errors import InputError, suggest

DINOV2, REVISION = "vit_small_patch14_dinov2.lvd142m", "4610ca143709d58a633b6397a74412c2c3842454"
FOLDER = "CONDLAB_WEIGHTS"  # a variable with a folder, for a machine with no network


def full_name(name: str) -> str:
    """With the tag of its weights."""
    if name == "dinov2":
        return DINOV2
    import timm

    name = name.removeprefix("timm/")
    known = timm.list_pretrained()
    if name not in known and not ("." not in name and timm.is_model_pretrained(name)):
        raise InputError(
            f"judge: timm has no pretrained model '{name}'. "
            f"{suggest(name, ['small', 'dinov2', *known])}"
        )
    return name if "." in name else f"{name}.{timm.get_pretrained_cfg_value(name, 'tag')}"


def weights_of(judge: str) -> Path:
    """The file of `dinov2` or of a timm model, which is downloaded on first use."""
    from huggingface_hub import hf_hub_download

    name = full_name(judge)
    revision = REVISION if name == DINOV2 else "main"
    folder = os.environ.get(FOLDER)
    if folder:
        path = Path(folder, name, "model.safetensors")
        if path.is_file():
            return path
        cause = f"{path} does not exist"
    else:
        try:
            return Path(hf_hub_download(f"timm/{name}", "model.safetensors", revision=revision))
        except Exception as error:  # each HTTP library has errors of its own
            cause = f"they could not be downloaded ({type(error).__name__})"
    raise InputError(
        f"the judge needs the weights of {name}, and {cause}. On a machine with a network, run "
        f"`hf download timm/{name} model.safetensors --revision {revision} --local-dir "
        f"weights/{name}`. Copy the folder weights here, and set {FOLDER} to its path."
    )
