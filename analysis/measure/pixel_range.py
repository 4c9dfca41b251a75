"""What to do about a model whose pixels are not in 0..1."""

import numpy as np

from ...core.errors import InputError
from .distances import Floats

ROUNDING = 1e-3
SLIGHT = 0.25  # of the range: how far a linear output may stray from it


def check_range(images: Floats) -> None:
    low, high = images.min(), images.max()
    if low < -ROUNDING or high > 1 + ROUNDING:
        raise InputError(
            f"decode returned values from {low:.3g} to {high:.3g}, not 0..1. {_advice(images)}"
        )


def _advice(images: Floats) -> str:
    """Most of the values show which range was meant, and the extremes only whether to clamp."""
    dark, bright = np.quantile(images, [0.02, 0.98])
    low, high = images.min(), images.max()
    if dark > -SLIGHT * min(high, 1) and bright < 1 + SLIGHT:
        return "They overshoot that range a little: return x.clamp(0, 1)."
    if low >= -1 - ROUNDING and high <= 1 + ROUNDING:
        return "They look like a tanh's output: return (x + 1) / 2."
    if dark > -1 - 2 * SLIGHT and bright < 1 + 2 * SLIGHT:
        return "They look like -1..1 with some overshoot: return ((x + 1) / 2).clamp(0, 1)."
    if dark > -SLIGHT * high and high > 32 and bright < 255 * (1 + SLIGHT):
        return "They look like 0..255: return (x / 255).clamp(0, 1)."
    if low >= 0:
        return "Scale them to that range."
    return (
        "If they are logits, apply a sigmoid. If you standardised the training images, undo "
        "that, and clamp."
    )
