"""The model being measured, ours or a user's, as functions of arrays that check their output."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...core.data.dataset import Indices, Split
from ...core.data.info import DataInfo
from ...core.data.samples import read_samples
from ...core.errors import InputError
from ...core.models.family import parse_value
from ...core.models.model import Model
from ...core.models.randomness import plain_random
from ...core.values import MAX_SIDE
from .class_order import their_numbers
from .distances import Floats
from .eval_mode import in_eval_mode
from .pixel_range import check_range
from .real_images import noise

MAX_LATENT = 4 * MAX_SIDE**2  # four values for each pixel of the largest image


class NotFinite(InputError):
    """The model returned NaN or infinity."""


@dataclass(frozen=True)
class ModelUnderTest:
    data: DataInfo
    latent_dim: int
    decoder: Callable[..., Any] | None
    encoder: Callable[..., Any] | None = None
    likelihood: Callable[..., Any] | None = None  # -log p(x | z, y); else cross-entropy on decode
    conditional: bool = True
    device: torch.device | str = "cpu"
    prior: Callable[..., Any] | None = None  # as `Model.draw`; else z is standard normal
    fitted_prior: bool = False
    samples: Split | None = None  # in place of a decoder
    learned_prior: Callable[..., Any] | None = None  # the mean and log-variance of p(z | y)
    prior_known: bool = True  # else it is only assumed to be standard normal
    count: int | None = None  # of the samples of each class; else `budget` decides
    is_cheap: bool = False  # one of condlab's own networks, which always get the usual count
    numbers: Indices | None = None  # what the model calls each class of the first attribute
    dtype: torch.dtype = field(default_factory=torch.get_default_dtype)  # that it was built with

    @classmethod
    def of_keywords(
        cls,
        data: DataInfo,
        *,
        decode: Callable[..., Any] | None = None,
        encode: Callable[..., Any] | None = None,
        latent_dim: int | None = None,
        prior: Callable[..., Any] | None = None,
        samples: Any = None,
        classes: Any = None,
        conditional: bool = True,
        device: torch.device | str | None = None,
    ) -> "ModelUnderTest":
        """From what a user gives `diagnose`, or returns from a training function."""
        numbers = None if classes is None else their_numbers(classes, data)
        count = None
        if isinstance(samples, int | np.integer):  # as the setting
            count, samples = parse_value("samples", int(samples)), None
        if samples is not None:
            if any(part is not None for part in (decode, encode, prior)) or not conditional:
                raise InputError("give either samples with their labels, or decode and its kin")
            given = read_samples(samples, data, numbers)
            return cls(data, 0, None, samples=given, device=device or "cpu")
        if not callable(decode):
            raise InputError("give decode(z, labels) and latent_dim, or else samples")
        if not isinstance(latent_dim, int | np.integer) or not 1 <= latent_dim <= MAX_LATENT:
            raise InputError(f"latent_dim should be the length of z, 1 to {MAX_LATENT:,}")
        where = device or device_of(decode) or "cpu"
        return cls(
            data,
            int(latent_dim),
            decode,
            encode,
            conditional=conditional,
            device=where,
            count=count,
            numbers=numbers,
            learned_prior=prior,
            prior_known=prior is not None,
        ).inside(in_eval_mode)

    @classmethod
    def of(cls, model: Model, data: DataInfo) -> "ModelUnderTest":
        def decode(z: Tensor, y: Tensor) -> Tensor:
            return model.generate(z, model.one_hot(y))

        def encode(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
            return model.encode(x.flatten(1), model.one_hot(y))

        return cls(
            data,
            model.latent_dim,
            decode,
            encode if model.settings.has_encoder else None,
            lambda z, y, x: model.recon_loss(z, model.one_hot(y), x, each=True),
            model.settings.conditional,
            model.starts.device,
            prior=lambda noise, y: model.draw(noise, model.one_hot(y)),
            fitted_prior=model.settings.fits_sampler,
            count=model.settings.samples,
            is_cheap=not model.settings.code,
        )

    def inside(self, context: Callable[[], Any]) -> "ModelUnderTest":
        """With every call of the model inside a context that `contextmanager` has made."""
        wrapped: dict[str, Any] = {}
        for part in ("decoder", "encoder", "likelihood", "prior", "learned_prior"):
            if getattr(self, part) is not None:
                wrapped[part] = context()(getattr(self, part))
        return replace(self, **wrapped)

    def _call(
        self, function: Callable[..., Any], x: Floats | None, labels: Indices, *more: Floats
    ) -> Any:
        if self.numbers is not None:
            labels = np.column_stack([self.numbers[labels[:, 0]], labels[:, 1:]])
        labels = labels[:, 0] if labels.shape[1] == 1 else labels
        # Copies, since a user's function may write into its arguments.
        given = [torch.tensor(a, device=self.device) for a in (x, labels, *more) if a is not None]
        with torch.no_grad(), default_dtype(self.dtype):
            return function(*(a.to(self.dtype) if a.is_floating_point() else a for a in given))

    def draw(self, labels: Indices, *purpose: object) -> Floats:
        """z from the prior, with noise that all runs share for one purpose."""
        return self.latent(noise(len(labels), self.latent_dim + 1, *purpose), labels)

    def latent(self, normal: Floats, labels: Indices) -> Floats:
        if not self.prior:
            return normal[:, :-1]
        return _array(self._call(self.prior, normal, labels), "the prior")

    def _frame(self, labels: Indices) -> tuple[Floats, Floats]:
        """The learned prior. Every z in here is measured from its mean, in its deviations.

        That leaves the KL as it is, and lets one z stand for the same style in every class.
        """
        assert self.learned_prior
        mean, log_var = _pair(self._call(self.learned_prior, None, labels), "prior")
        shape = len(labels), self.latent_dim
        if not {mean.shape, log_var.shape} <= {shape, shape[1:], ()}:
            raise InputError(
                f"prior returned shapes {mean.shape} and {log_var.shape}; each should be {shape}"
            )
        return mean, log_var

    def decode(self, z: Floats, labels: Indices) -> Floats:
        """Flat images in 0..1."""
        images = self.unchecked_decode(z, labels)
        check_range(images)
        return images.clip(0, 1)

    def unchecked_decode(self, z: Floats, labels: Indices) -> Floats:
        """Flat images, whatever their range."""
        assert self.decoder
        if self.learned_prior:
            mean, log_var = self._frame(labels)
            z = mean + np.exp(log_var / 2) * z
        images = _array(self._call(self.decoder, z, labels), "decode")
        shape, flat = self.data.shape, (math.prod(self.data.shape),)
        allowed = [shape, flat, shape[1:]] if shape[0] == 1 else [shape, flat]
        if images.shape not in [(len(z), *one) for one in allowed]:
            raise InputError(
                f"decode returned shape {images.shape} for {len(z)} labels; expected "
                f"{(len(z), *shape)}, channels first, or {(len(z), *flat)}"
            )
        return images.reshape(len(z), -1)

    def encode(self, images: Floats, labels: Indices) -> tuple[Floats, Floats]:
        assert self.encoder
        out = self._call(self.encoder, images.reshape(-1, *self.data.shape), labels)
        mean, log_var = _pair(out, "encode")
        if not mean.shape == log_var.shape == (len(images), self.latent_dim):
            raise InputError(
                f"encode returned shapes {mean.shape} and {log_var.shape}; with "
                f"latent_dim={self.latent_dim} each should be {(len(images), self.latent_dim)}"
            )
        if self.learned_prior:
            centre, spread = self._frame(labels)
            mean, log_var = (mean - centre) * np.exp(-spread / 2), log_var - spread
        # No VAE is wider than its prior in every dimension for every image.
        if not self.likelihood and log_var.min() > 0 and log_var.mean() > 0.02:
            raise InputError(
                "encode's second value is positive throughout, like a standard deviation or a "
                "variance. Return the log-variance."
                + (
                    " If it is that, and the model learns its own prior, pass prior=."
                    if not self.prior_known
                    else ""
                )
            )
        return mean, log_var

    def recon_loss(self, z: Floats, labels: Indices, images: Floats) -> Floats:
        """-log p(x | z, y) for each image."""
        if self.likelihood:
            return _array(self._call(self.likelihood, z, labels, images), "the likelihood")
        p = self.decode(z, labels).clip(1e-7, 1 - 1e-7)
        return np.asarray(-(images * np.log(p) + (1 - images) * np.log1p(-p)).sum(1))


def device_of(*parts: object) -> torch.device | None:
    """Where the first module, method of a module or tensor among these lies."""
    for part in (getattr(one, "__self__", one) for one in parts):
        tensors = part.parameters() if isinstance(part, nn.Module) else [part]
        for tensor in (one for one in tensors if isinstance(one, Tensor)):
            return tensor.device
    return None


def _pair(out: Any, who: str) -> tuple[Floats, Floats]:
    if not (isinstance(out, tuple | list) and len(out) == 2):
        raise InputError(f"{who} must return two values: the mean and the log-variance")
    return _array(out[0], who), _array(out[1], who)


def _array(out: Any, who: str) -> Floats:
    if not isinstance(out, Tensor | np.ndarray):
        raise InputError(f"{who} returned a {type(out).__name__}, not a tensor")
    array: Floats = torch.as_tensor(out).detach().float().cpu().numpy().copy()
    if not np.isfinite(array).all():
        raise NotFinite(f"{who} returned NaN or infinity; the model may have diverged")
    return array


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    usual = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(usual)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Every random stream, and all as they were afterwards."""
    gpus = list(range(torch.cuda.device_count())) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(gpus), plain_random(seed):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed_all(seed)
        yield


@contextmanager
def undisturbed() -> Iterator[None]:
    """Every random stream is seeded inside, and as it was afterwards."""
    # The judge and the probes train, in float32, whatever mode the caller is in.
    with (
        seeded(0),
        torch.inference_mode(False),
        torch.autocast("cpu", enabled=False),
        default_dtype(torch.float32),
    ):
        yield
