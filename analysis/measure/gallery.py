"""The pictures that a run keeps, so that a report never needs the model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from ...core.data.dataset import Data, Pixels, floats
from ...core.data.sheets import GAP
from ...core.settings import DATASETS
from ...core.store.measurements import BLENDS, DRAWN, STYLES
from .distances import Floats, K
from .metrics import NEAR_COPY
from .model_outputs import Evidence, Posterior
from .real_images import Reference, nearest

Gallery = dict[str, NDArray[Any]]
COLUMNS, SIDE_BY_SIDE = 30, 10  # classes in a grid of samples, and in one that crosses labels
SAMPLES, EXTREMES, POINTS = 6, 2, 500
SAME_PIXELS = 0.02  # a typical difference, up to which two images count as one


def collect(e: Evidence) -> Gallery:
    """Grids of rows × classes images, for the first attribute, and the latent scatter."""
    _, height, width = e.tested.data.shape
    columns = int(np.clip(COLUMNS * height // width, SIDE_BY_SIDE, COLUMNS))
    samples = e.attributes[0].samples[:columns]
    few = min(SIDE_BY_SIDE, len(samples))
    best, worst = [], []
    for s in samples:
        logits = s.logits[: len(s.images)]
        lead = logits[:, s.real.index] - np.delete(logits, s.real.index, 1).max(1)
        order = np.argsort(-lead, kind="stable")
        best.append(_filled(s.images[order[:EXTREMES]], EXTREMES))
        worst.append(_filled(s.images[order[-EXTREMES:]], EXTREMES))
    grids = {
        "samples": np.stack([_filled(s.images[:SAMPLES], SAMPLES) for s in samples]),
        "best": np.stack(best),
        "worst": np.stack(worst),
    }
    if e.tested.decoder:
        z = e.tested.draw(e.some_labels(SAMPLES), "fixed")
        grids["fixed_z"] = e.under_each_label(z, e.labels[:1].repeat(SAMPLES, 0), few)
    gallery: Gallery = {}
    if e.tested.encoder:
        rows = np.unique(e.labels[:, 0], return_index=True)[1][:SAMPLES]
        swapped = e.under_each_label(e.posterior.z[rows], e.labels[rows], few)
        grids["swap"] = np.concatenate([floats(e.split.images[rows])[None], swapped])
        styles = e.posterior.z[rows[:STYLES]]
        along = np.arange((len(styles) - 1) * BLENDS + 1) / BLENDS
        blended = np.stack([np.interp(along, range(len(styles)), column) for column in styles.T], 1)
        others = e.labels[rows[along.round().astype(int)]]
        grids["blend"] = e.under_each_label(blended.astype(np.float32), others, few)
        points = e.posterior.z[:POINTS] @ _plane(e.learners.posterior)
        gallery = {"scatter": points.astype(np.float32), "scatter_labels": e.labels[:POINTS, 0]}
    data = e.learners.reference.data
    if data.name not in DATASETS:
        gallery |= _copies({name: grids[name] for name in DRAWN if name in grids}, data)
    gallery["class_means"] = class_means(e.learners.reference, columns)
    for name, grid in grids.items():
        images = grid.reshape(*grid.shape[:2], *e.tested.data.shape).swapaxes(0, 1)
        gallery[name] = (255 * images).round().astype(np.uint8)
    return {name: np.ascontiguousarray(array) for name, array in gallery.items()}


def _copies(grids: dict[str, Floats], data: Data) -> Gallery:
    """Which of these samples are near-copies of any real image, and so must not be uploaded."""
    # The grids are searched together, since reading all real images is the costly part.
    flat = [grid.reshape(-1, grid.shape[-1]) for grid in grids.values()]
    images, parts = np.concatenate(flat, dtype=np.float32), []
    for split in (data.train, data.test):
        parts.append(nearest(images, split.images, split.distinct(np.arange(len(split)))))
    distances = np.sort(np.hstack(parts), 1)[:, :K]
    limit = np.maximum(NEAR_COPY * distances[:, 1:].mean(1), SAME_PIXELS * images.shape[1] ** 0.5)
    is_copy, marks = distances[:, 0] < limit, {}
    for name, grid in grids.items():
        rows, columns = grid.shape[:2]
        marks[f"{name}.copies"] = is_copy[: rows * columns].reshape(rows, columns).T
        is_copy = is_copy[rows * columns :]
    return marks


def class_means(reference: Reference, columns: int) -> Pixels:
    """As a grid of one row."""
    return np.asarray((255 * reference.class_means[None, :columns]).round(), np.uint8)


def _filled(images: Floats, count: int) -> Floats:
    """Grey stands in where a user gave too few samples."""
    return np.pad(images, ((0, count - len(images)), (0, 0)), constant_values=GAP / 255)


def _plane(posterior: Posterior) -> Floats:
    """The two directions of z that best separate the classes of the training images."""
    z, classes = posterior.z.astype(float), posterior.labels[:, 0]
    if z.shape[1] <= 2:
        return np.eye(z.shape[1], 2)
    counts = np.bincount(classes).clip(1)
    centres = np.stack([np.bincount(classes, column) / counts for column in z.T], 1)[classes]
    total = np.cov(z.T)
    ridge = (1e-6 * total.trace() + 1e-12) * np.eye(len(total))
    return np.asarray(eigh(np.cov(centres.T), total + ridge)[1][:, :-3:-1])
