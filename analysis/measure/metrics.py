"""Every measurement, each defined once. Importing this needs no torch.

A metric's scope says what it is given and what it returns:
  run        the `Evidence` of a split; a number, or a value for each image
  attribute  one attribute's `Labelling`; a number, or values with the class of each
  class      one class's `Samples`; a number, and the run's figure is the mean over classes
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from ...core.errors import InputError
from ...core.store.measurements import ACTIVE_VARIANCE
from .distances import Cloud, Floats, farther_share, frechet_distance, kernel_distance

if TYPE_CHECKING:
    from ...core.data.dataset import Indices
    from .model_outputs import Evidence, Labelling, Samples

    Rows = tuple[Any, Indices]

VERSION = 4  # raise it when a measurement or a finding changes: runs are then measured again
OLDEST_COMPARABLE = 1  # until then, reports leave out what is older than this
SAME_QUALITY = 4  # the version since which `quality` has today's definition
NEAR_COPY = 0.7

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Metric:
    name: str
    compute: Callable[..., Any]
    scope: Literal["run", "attribute", "class"]
    better: Literal["maximize", "minimize"] | None = None
    margin: float | None = None  # a smaller difference counts as none
    encoder: bool = False
    decoder: bool = False  # it needs a z, so samples alone do not have it
    slow: bool = False
    strokes: bool = False  # it assumes bright strokes on a dark ground
    pretrained: bool = False  # the small judge cannot see it
    floor: bool = False  # also taken with real images in place of the samples
    counted: bool = False  # it depends on the count of images, and is compared only at one count
    code: str | None = None  # the digest of a user's metric


METRICS: dict[str, Metric] = {}


def metric(*facts: Any, **more: Any) -> Callable[[Function], Function]:
    def declare(function: Function) -> Function:
        if function.__module__ != __name__:  # the processes that measure would never see it
            raise InputError(
                f"@metric is for condlab's own file. Write {function.__name__}(samples, real), and "
                "list it under `metrics` in the sweep or in diagnose."
            )
        METRICS[function.__name__] = Metric(function.__name__, function, *facts, **more)
        return function

    return declare


def metric_of(column: str) -> Metric | None:
    """The metric behind a column such as `val_probe_z.smiling`."""
    return METRICS.get(column.removeprefix("val_").partition(".")[0])


def margin_of(column: str, margins: Mapping[str, float]) -> float:
    metric = metric_of(column)
    name = column.removeprefix("val_").partition(".")[0]
    return margins.get(column, margins.get(name, (metric and metric.margin) or 0.0))


@metric("run", "minimize", 1.0, encoder=True)
def recon(e: Evidence) -> Floats:
    return e.recon


@metric("run", None, 1.0, encoder=True)
def kl(e: Evidence) -> Floats:
    return np.asarray(e.posterior.kl.sum(1))


@metric("run", "minimize", 1.0, encoder=True, slow=True)
def nll(e: Evidence) -> Floats:
    return e.importance_bound()


@metric("run", None, 1.0, encoder=True)
def active_units(e: Evidence) -> float:
    return float((e.posterior.mean.var(0) > ACTIVE_VARIANCE).sum())


@metric("run", None, 1.0, encoder=True)
def active_units_within_class(e: Evidence) -> float:
    mean, groups = e.posterior.mean, e.held.groups
    counts = np.bincount(groups)
    centres = np.stack([np.bincount(groups, column) / counts for column in mean.T], 1)
    variance = np.square(mean - centres[groups]).sum(0) / max(1, len(mean) - len(counts))
    return float((variance > ACTIVE_VARIANCE).sum())


@metric("run", "maximize", 2.0, encoder=True)
def latent_use(e: Evidence) -> Floats:
    # Each image gets the z of the next one with the same labels, or else of its class.
    partner = _next_in_group(e.held.groups)
    alone = partner == np.arange(len(partner))
    partner[alone] = _next_in_group(e.labels[:, 0])[alone]
    cost = e.recon_loss(e.posterior.z[partner]) - e.recon
    return np.where(partner == np.arange(len(partner)), np.nan, cost)


def _next_in_group(groups: Indices) -> Indices:
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    start, size = np.repeat(sizes.cumsum() - sizes, sizes), np.repeat(sizes, sizes)
    partner = np.empty_like(order)
    partner[order] = order[start + (np.arange(len(order)) - start + 1) % size]
    return partner


@metric("attribute", "minimize", 0.05, encoder=True)
def probe_z(a: Labelling) -> Rows:
    return a.probe("z").argmax(1) == a.truth, a.truth


@metric("attribute", "minimize", 0.05, encoder=True)
def probe_z_balanced(a: Labelling) -> float:
    hits = a.probe("z", balanced=True).argmax(1) == a.truth
    counts = np.bincount(a.truth)
    return float((np.bincount(a.truth, hits)[counts > 0] / counts[counts > 0]).mean())


@metric("attribute", None, 0.05, encoder=True)
def probe_mu(a: Labelling) -> Rows:
    return a.probe("mean").argmax(1) == a.truth, a.truth


@metric("attribute", "minimize", 0.05, encoder=True)
def probe_z_linear(a: Labelling) -> Rows:
    return a.probe("z", linear=True).argmax(1) == a.truth, a.truth


@metric("attribute", None, 0.05, encoder=True)
def probe_mu_linear(a: Labelling) -> Rows:
    return a.probe("mean", linear=True).argmax(1) == a.truth, a.truth


@metric("attribute", encoder=True)
def probe_baseline(a: Labelling) -> float:
    return float((a.truth == a.shares.argmax()).mean())


@metric("attribute", "minimize", 0.1, encoder=True)
def leak_nats(a: Labelling) -> Rows:
    on_truth = a.probe("z")[np.arange(len(a.truth)), a.truth]
    return np.log(on_truth.clip(1e-6) / a.shares[a.truth]), a.truth


@metric("attribute", "maximize", 0.02, encoder=True)
def swap_accuracy(a: Labelling) -> Rows:
    _, asked, seen = a.swap
    return seen == asked, asked


@metric("attribute", "minimize", 0.02, encoder=True)
def source_accuracy(a: Labelling) -> Rows:
    source, _, seen = a.swap
    return seen == source, source


@metric("class", "maximize", 0.02)
def label_accuracy(s: Samples) -> float:
    return float((s.seen == s.real.index).mean())


@metric("class")
def judge_accuracy(s: Samples) -> float:
    return s.real.judge_accuracy


@metric("class")
def sample_count(s: Samples) -> float:
    return len(s.features)


@metric("class")
def compared_count(s: Samples) -> float:
    return len(s.real.rows)


@metric("class", "maximize", 0.03, floor=True)
def quality(s: Samples) -> float:
    obeyed = label_accuracy(s) / judge_accuracy(s) if judge_accuracy(s) else 1.0
    if s.shown:  # a model that takes no label only has to draw each class as often as it occurs
        obeyed = s.shown[1]
    return s.affinity.cosine * min(1.0, obeyed) if s.affinity else 0.0


@metric("class", "maximize", 0.05, floor=True)
def diversity(s: Samples) -> float:
    return s.affinity.diversity if s.affinity else math.nan


@metric("class", "maximize", 0.03, floor=True, counted=True)
def coverage(s: Samples) -> float:
    return s.against_real.coverage


@metric("class", "maximize", 0.05, floor=True, counted=True)
def density(s: Samples) -> float:
    return s.against_real.density


@metric("class", "maximize", 0.03, floor=True, counted=True)
def precision(s: Samples) -> float:
    return s.against_real.precision


@metric("class", "maximize", 0.03, floor=True, counted=True)
def recall(s: Samples) -> float:
    return s.against_real.recall


@metric("class", "minimize", 0.05, floor=True)
def class_kid(s: Samples) -> float:
    return s.against_real.kid


@metric("class", "minimize", 1.0, floor=True, counted=True)
def class_fid(s: Samples) -> float:
    return frechet_distance(s.against_real.real, s.against_real.fake)


@metric("attribute", "minimize", 0.5, counted=True)
def fd(a: Labelling) -> float:
    return frechet_distance(*map(Cloud, a.pooled)) if a.pooled else math.nan


@metric("attribute", "minimize", 0.02, counted=True)
def kd(a: Labelling) -> float:
    return kernel_distance(*a.pooled) if a.pooled else math.nan


@metric("attribute", "maximize", 0.03, pretrained=True)
def realism(a: Labelling) -> float:
    return a.realism


@metric("class", None, 0.05, floor=True)
def variety(s: Samples) -> float:
    real = s.real.cloud.inner.width
    return s.against_real.fake.inner.width / real if real > 1e-4 else 1.0


@metric("class", None, 0.05)
def copying(s: Samples) -> float:
    return farther_share(s.nearness, s.real.own_nearness)


@metric("class", "minimize", 0.05)
def near_copies(s: Samples) -> float:
    return float((s.nearness < NEAR_COPY).mean() - (s.real.own_nearness < NEAR_COPY).mean())


@metric("attribute", "maximize", 0.02, slow=True)
def cas(a: Labelling) -> Rows:
    return a.student_answers() == a.truth, a.truth


def _agreement(e: Evidence, trait: str) -> float:
    """Mean correlation between classes over z. Shuffling z would make it 0 in expectation."""
    covariance = np.cov(e.learners.traits[trait])
    # Without a floor, the invisible tremor of a collapsed model would correlate perfectly.
    spread = np.sqrt(covariance.diagonal().clip(e.held.trait_variance[trait] / 16 + 1e-12))
    correlation = covariance / np.outer(spread, spread)
    return float(correlation[np.triu_indices(len(spread), 1)].mean())


@metric("run", "maximize", 0.1, decoder=True, strokes=True)
def style_thickness(e: Evidence) -> float:
    return _agreement(e, "thickness")


@metric("run", "maximize", 0.1, decoder=True, strokes=True)
def style_slant(e: Evidence) -> float:
    return _agreement(e, "slant")


@metric("run", "maximize", 0.1, decoder=True, strokes=True)
def style_position(e: Evidence) -> float:
    return _agreement(e, "position")
