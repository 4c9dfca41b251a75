"""Finds the training image that a sample most likely copies, also shifted or flipped."""

import itertools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...core.data.dataset import Indices, Pixels, chunks
from ...core.models import kernels
from .distances import Floats
from .placement import placed

SIDE, REACH = 16, 2  # images are scaled to this side, and shifted by up to so many of its pixels


def _middle(images: Tensor, down: int = 0, right: int = 0) -> Tensor:
    """As vectors whose product is their correlation."""
    rows, columns = (slice(REACH + shift, SIDE - REACH + shift) for shift in (down, right))
    part = images[:, :, rows, columns]
    return F.normalize((part - part.mean((2, 3), True)).flatten(1))


def likest(images: Floats, real: Pixels, rows: Indices) -> Indices:
    """For each image, one of these rows of the real ones."""
    small = F.adaptive_avg_pool2d(placed(images), SIDE)
    reach = range(-REACH, REACH + 1)
    shifts = itertools.product((small, small.flip(3)), reach, reach)
    variants, scores = torch.cat([_middle(*shift) for shift in shifts]), []
    for part in chunks(len(rows), real.shape[1:]):
        some = F.adaptive_avg_pool2d(placed(real[rows[part]]) / 255, SIDE)
        correlations = kernels.product(variants, _middle(some))
        scores.append(correlations.view(-1, len(images), len(some)).amax(0))
    return np.asarray(rows[torch.cat(scores, 1).argmax(1).cpu().numpy()])
