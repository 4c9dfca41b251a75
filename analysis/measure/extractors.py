"""Networks that turn images into features for a judge: pretrained ones, and a user's own."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.errors import InputError
from ...core.files import digest
from ...core.models import kernels
from ...core.models.family import parse_value
from ...core.models.randomness import repeatable
from ...core.user_code.code import Code, is_reference, label_of
from ...core.user_code.importing import Program, record
from .distances import Floats
from .eval_mode import in_eval_mode
from .placement import device
from .pretrained_weights import full_name, weights_of

PAPERS_SIDE = 224  # at which Stein et al. (2023) use DINOv2
BATCH, MOST_FEATURES = 50, 4096


@dataclass(frozen=True)
class Extractor:
    title: str
    key: str  # the same just when the features are. A user's network gets it from `known_by`
    function: Callable[[Tensor], Any]  # of N×C×H×W in 0..1

    def known_by(self, images: Floats, shape: tuple[int, ...]) -> "Extractor":
        """Its code need not show its weights, so it goes by what it makes of these images."""
        with repeatable(0):
            found, again = self.features(images, shape), self.features(images, shape)
        if found.shape[1] > MOST_FEATURES:
            raise InputError(
                f"the judge {self.title} gives {found.shape[1]:,} features; the limit is "
                f"{MOST_FEATURES:,}"
            )
        if not np.allclose(found, again, rtol=1e-4, atol=1e-5):
            raise InputError(
                f"the judge {self.title} gives other features each time that it is called"
            )
        return replace(self, key=digest([self.title, np.float16(found).tobytes().hex()]))

    def features(self, images: Floats, shape: tuple[int, ...]) -> Floats:
        parts = []
        for batch in torch.tensor(images, dtype=torch.float32).view(-1, *shape).split(BATCH):
            with torch.no_grad():
                out = self.function(batch)
            if not isinstance(out, Tensor | np.ndarray) or out.ndim < 2 or len(out) != len(batch):
                raise InputError(
                    f"the judge {self.title} has to return a row of features for each image"
                )
            parts.append(torch.as_tensor(out).detach().float().flatten(1).cpu().numpy())
        found = np.concatenate(parts)
        if not np.isfinite(found).all():
            raise InputError(f"the judge {self.title} returned NaN or infinity")
        return found


@lru_cache(maxsize=1)
def pretrained(judge: str, side: int) -> Extractor:
    """`side` is the longer one of the images."""
    path, options = weights_of(judge), dict[str, Any]()
    name = full_name(judge)
    if "dinov2" in name:  # for small images, half the size sees as much in a quarter of the time
        options["img_size"] = PAPERS_SIDE // 2 if judge == "dinov2" and side <= 128 else PAPERS_SIDE
    with path.open("rb") as file:
        key = digest([name, options, hashlib.file_digest(file, "sha256").hexdigest()])

    @lru_cache(maxsize=1)
    def network() -> Any:
        import timm

        with repeatable(0):
            built = timm.create_model(
                name, True, pretrained_cfg_overlay={"file": str(path)}, num_classes=0, **options
            )
        for layer in built.modules():
            if type(layer) is nn.Linear:
                vars(layer)["forward"] = partial(_fast_linear, layer)
        return built.eval()

    def function(images: Tensor) -> Any:
        usual = network().pretrained_cfg
        size = options.get("img_size", usual["input_size"][-1])
        scaled = F.interpolate(images.to(device()), (size, size), mode="bicubic", antialias=True)
        mean, spread = (scaled.new_tensor(usual[part]).view(-1, 1, 1) for part in ("mean", "std"))
        return network().to(device())((scaled.clamp(0, 1) - mean) / spread)

    return Extractor(re.sub(r"\..*", "", judge), key, function)


def _fast_linear(layer: nn.Linear, x: Tensor) -> Tensor:
    rows = kernels.product(x.reshape(-1, x.shape[-1]), layer.weight, layer.bias)
    return rows.view(*x.shape[:-1], -1)


def of_code(code: Code) -> Extractor:
    program = Program(code)
    with program.active():
        function = program.active()(in_eval_mode()(program.target()))
    return Extractor(label_of(code.name), "", function)


def from_python(judge: Any) -> str | Extractor:
    if callable(judge):
        return Extractor(
            getattr(judge, "__name__", type(judge).__name__), "", in_eval_mode()(judge)
        )
    name = parse_value("judge", "auto" if judge is None else judge)
    return of_code(record(name).code) if is_reference(name) else str(name)
