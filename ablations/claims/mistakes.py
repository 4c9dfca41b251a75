"""Programming mistakes, made on purpose with the real networks."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ...core.data.info import DataInfo
from ...core.families.cvae import CVAE
from ...core.families.cvae.model import CVAEModel
from ...core.models.building import build_model
from ...core.models.family import parse_settings
from ...core.store.config import Config

BATCH = 128


@dataclass
class Attempt:
    title: str
    shapes: dict[str, tuple[int, ...]]
    log: list[str] = field(default_factory=list)
    as_claimed: bool = False

    def run(self, code: str, step: Callable[[], Tensor]) -> Tensor | None:
        self.log.append(f">>> {code}")
        try:
            with torch.no_grad():
                result = step()
        except (RuntimeError, IndexError) as error:
            self.log.append(f"{type(error).__name__}: {error}")
            return None
        self.log.append(f"a tensor of shape {tuple(result.shape)}")
        return result


def _parts(data: DataInfo, latent_dim: int) -> tuple[CVAEModel, Tensor, Tensor]:
    model = build_model(Config.of(parse_settings({"latent_dim": latent_dim}), data))
    assert isinstance(model, CVAEModel)
    labels = torch.zeros(BATCH, len(data.attributes), dtype=torch.long)
    return model, torch.zeros(BATCH, latent_dim), model.one_hot(labels)


def _along_dim0(data: DataInfo, latent_dim: int) -> Attempt:
    model, z, label = _parts(data, latent_dim)
    attempt = Attempt(f"latent of {latent_dim}", {"z": tuple(z.shape), "label": tuple(label.shape)})
    joined = attempt.run("joined = torch.cat([z, label], dim=0)", lambda: torch.cat([z, label], 0))
    if joined is not None:
        attempt.shapes["joined"] = tuple(joined.shape)
        first = model.decoder.layers[0]
        later = attempt.run("first_layer(joined)", lambda: first(joined))
        attempt.as_claimed = len(joined) == 2 * BATCH and later is None
    return attempt


def _as_number(data: DataInfo, *, column: bool) -> Attempt:
    model, z, label = _parts(data, CVAE().latent_dim)
    numbers = label.argmax(1, keepdim=column).float()
    shapes = {"z": tuple(z.shape), "wanted": tuple(label.shape), "given": tuple(numbers.shape)}
    attempt = Attempt("numbers as a column" if column else "numbers as a flat vector", shapes)
    attempt.as_claimed = (
        attempt.run("decoder(z, numbers)", lambda: model.decoder(z, numbers)) is None
    )
    return attempt


def make_mistakes(data: DataInfo) -> dict[str, Attempt]:
    return {
        "dim0_equal": _along_dim0(data, sum(len(a.classes) for a in data.attributes)),
        "dim0_default": _along_dim0(data, CVAE().latent_dim),
        "scalar_column": _as_number(data, column=True),
        "scalar_flat": _as_number(data, column=False),
    }
