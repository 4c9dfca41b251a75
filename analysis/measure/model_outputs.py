"""What a model does on one held-out split. Each piece is computed when a metric first asks."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from ...core.data.dataset import Indices, Split, chunks, floats
from ...core.data.strokes import strokes
from . import probes
from .affinity import Affinity, RealSide
from .budget import DrawingProgress
from .distances import MIN_VALIDATION, Cloud, Comparison, Floats
from .feature_judge import AnyJudge
from .judge import train_judge
from .model_under_test import ModelUnderTest
from .real_images import NEARNESS, SCORED, HeldOut, RealClass, Reference, kept_count, noise

NLL_IMAGES, NLL_DRAWS = 1000, 500
CAS_IMAGES = 20_000
SWAPS = 3000
FEW_SWAPS, FEW_DECODED = 350, 30  # for a costly judge: of a split, and of a class
STYLE_DRAWS, STYLE_CLASSES = 100, 10


class Posterior:
    """The encoder's answer for some images, and one z drawn for each."""

    def __init__(self, tested: ModelUnderTest, split: Split, purpose: str) -> None:
        parts = [
            tested.encode(floats(split.images[rows]), split.labels[rows])
            for rows in chunks(len(split), tested.data.shape)
        ]
        self.labels = split.labels
        self.mean, self.log_var = (np.concatenate(part) for part in zip(*parts, strict=True))
        self.z = self.mean + np.exp(self.log_var / 2) * noise(*self.mean.shape, "z", purpose)

    @cached_property
    def kl(self) -> Floats:
        """For each image and dimension."""
        mean, log_var = self.mean.astype(float), self.log_var.astype(float)
        return np.asarray(0.5 * (mean * mean + np.exp(log_var) - log_var - 1))

    @property
    def kl_from_fitted(self) -> float:
        """The mean KL from the Gaussian that fits each class best, in place of the prior."""
        classes, total = self.labels[:, 0], 0.0
        for rows in (classes == one for one in np.unique(classes)):
            spread = self.mean[rows].var(0, dtype=float) + np.exp(self.log_var[rows]).mean(0)
            total += 0.5 * (np.log(spread + 1e-30) - self.log_var[rows]).sum()
        return total / len(classes)


class Drawn:
    """Images that are meant to be of one class, as each judge sees them."""

    def __init__(
        self,
        parts: Iterable[Floats],
        judges: Iterable[AnyJudge],
        kept: int = NEARNESS,
        *,
        real: bool = False,
    ) -> None:
        by_hash = {judge.hash: judge for judge in judges}
        first: list[Floats] = []
        read: dict[str, list[tuple[Floats, list[Floats]]]] = {name: [] for name in by_hash}
        for images in parts:
            first.append(images[: max(0, kept - sum(map(len, first)))].copy())
            for name, judge in by_hash.items():
                read[name].append(judge.read(images, real=real))
        self.images = np.concatenate(first)
        self.features = {name: np.concatenate([f for f, _ in some]) for name, some in read.items()}
        self.logits = {
            name: [np.concatenate(one) for one in zip(*(logits for _, logits in some), strict=True)]
            for name, some in read.items()
        }


class Learners:
    """What both splits share: the samples, and the classifiers that learn from the model."""

    def __init__(
        self, tested: ModelUnderTest, reference: Reference, *, keep_samples: bool = False
    ) -> None:
        self.tested, self.reference, self.keep_samples = tested, reference, keep_samples
        self._probes: dict[tuple[str, int, bool, bool], probes.Probe] = {}

    @cached_property
    def posterior(self) -> Posterior:
        rows = self.reference.kept[: probes.IMAGES]
        return Posterior(self.tested, self.reference.data.train.view(rows), "probe")

    @cached_property
    def drawn(self) -> list[list[Drawn]]:
        """For each attribute and class."""
        reference, classes = self.reference, self.reference.splits[""].classes
        progress = DrawingProgress(sum(real.draws for some in classes for real in some))
        kept = 2 * SCORED if self.keep_samples else kept_count(self.tested.data.shape)
        judges = reference.judge, reference.val_judge
        return [
            [Drawn(self._draw(real, progress), judges, kept) for real in some] for some in classes
        ]

    def _draw(self, real: RealClass, progress: DrawingProgress) -> Iterator[Floats]:
        tested, given = self.tested, self.tested.samples
        if given is not None:
            rows = np.flatnonzero(given.labels[:, real.attribute] == real.index)[: real.draws]
            for part in chunks(max(1, len(rows)), tested.data.shape):
                yield floats(given.images[rows[part]])
            return
        labels = real.labels
        z = tested.draw(labels, "prior", "", real.attribute, real.index)
        for part in chunks(len(z), tested.data.shape):
            yield tested.decode(z[part], labels[part])
            progress.add(len(z[part]))

    @cached_property
    def traits(self) -> dict[str, Floats]:
        """classes × draws values of each stroke trait, with the same z down each column."""
        test = Evidence(self, self.reference.splits[""])
        classes = min(STYLE_CLASSES, len(test.held.classes[0]))
        draws = int(np.clip((test.held.count or 500) // 5, 10, STYLE_DRAWS))
        z = self.tested.draw(test.some_labels(draws), "style", "")
        images = test.under_each_label(z, test.labels[:1].repeat(draws, 0), classes)
        found = strokes(images.reshape(-1, *self.tested.data.shape))
        return {name: values.reshape(classes, -1) for name, values in found.items()}

    def probe(self, source: str, attribute: int, linear: bool, balanced: bool) -> probes.Probe:
        key = (source, attribute, linear, balanced)
        if key not in self._probes:
            x, y = getattr(self.posterior, source), self.posterior.labels[:, attribute]
            classes = self.reference.judge.sizes[attribute]
            self._probes[key] = probes.Probe(x, y, classes, linear=linear, balanced=balanced)
        return self._probes[key]

    @cached_property
    def student(self) -> Callable[[Floats], tuple[Floats, list[Floats]]]:
        """A classifier like the judge, trained on samples alone."""
        data, tested = self.reference.data, self.tested
        if tested.samples is not None:
            return train_judge(data.info, tested.samples[:CAS_IMAGES]).read
        labels = data.train.labels[self.reference.kept[:CAS_IMAGES]]
        z = tested.draw(labels, "cas")
        drawn = np.empty((len(z), math.prod(data.info.shape)), np.uint8)
        for part in chunks(len(z), data.info.shape):
            drawn[part] = (255 * tested.decode(z[part], labels[part])).round()
        return train_judge(data.info, Split(drawn, labels)).read


class Samples:
    """The images that were drawn for one class, beside its real images in one split."""

    def __init__(self, real: RealClass, drawn: Drawn) -> None:
        judge = real.held.judge.hash
        self.real, self.images = real, drawn.images[:NEARNESS]
        self.matched = drawn.images[: len(real.rows)]  # for a user's metrics
        self.features, self.logits = drawn.features[judge], drawn.logits[judge][real.attribute]
        # For a model that takes no label: the samples that show this class, and their share of
        # the count that its real images would lead one to expect.
        self.shown: tuple[Floats, float] | None = None

    @classmethod
    def of(cls, real: RealClass, images: Floats) -> "Samples":
        return cls(real, Drawn([images], [real.held.judge]))

    @cached_property
    def seen(self) -> Indices:
        return np.asarray(self.logits.argmax(1))

    @cached_property
    def against_real(self) -> Comparison:
        return Comparison(self.real.cloud, Cloud(self.features[: len(self.real.rows)]))

    @cached_property
    def affinity(self) -> Affinity | None:
        features = self.shown[0] if self.shown else self.features
        enough = len(features) >= MIN_VALIDATION
        return Affinity(self.real.side, features[:SCORED]) if enough else None

    @cached_property
    def nearness(self) -> Floats:
        images = self.images[: self.real.near_count]
        return self.real.nearness(images, self.features[: len(images)])


class Evidence:
    def __init__(self, learners: Learners, held: HeldOut) -> None:
        self.learners, self.tested, self.held = learners, learners.tested, held
        self.split, self.labels = held.split, held.split.labels
        self.attributes = [Labelling(self, index) for index in range(len(held.classes))]

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.tested, self.split, self.held.name)

    def recon_loss(self, z: Floats) -> Floats:
        images, tested = self.split.images, self.tested
        parts = chunks(len(z), tested.data.shape)
        losses = [tested.recon_loss(z[r], self.labels[r], floats(images[r])) for r in parts]
        return np.concatenate(losses).astype(float)

    @cached_property
    def recon(self) -> Floats:
        return self.recon_loss(self.posterior.z)

    def importance_bound(self) -> Floats:
        """Burda et al. (2016), equation 8, for the first images of the split."""
        mean, log_var = self.posterior.mean[:NLL_IMAGES], self.posterior.log_var[:NLL_IMAGES]
        weights = []
        for draw in range(NLL_DRAWS):
            epsilon = noise(*mean.shape, "nll", draw)
            z = mean + np.exp(log_var / 2) * epsilon
            weights.append(0.5 * (epsilon**2 + log_var - z**2).sum(1) - self.recon_loss(z))
        return np.asarray(math.log(NLL_DRAWS) - logsumexp(weights, axis=0))

    def some_labels(self, count: int) -> Indices:
        return self.labels[np.arange(count) % len(self.labels)]

    def under_each_label(self, z: Floats, labels: Indices, classes: int) -> Floats:
        """classes × len(z) images: the first attribute varies and the others stay."""
        every = np.repeat(np.arange(classes), len(z))
        asked = self.held.relabelled(np.tile(labels, (classes, 1)), 0, every)
        return self.tested.decode(np.tile(z, (classes, 1)), asked).reshape(classes, len(z), -1)


class Labelling:
    """The evidence about one attribute."""

    def __init__(self, evidence: Evidence, index: int) -> None:
        self.evidence, self.index = evidence, index
        self.classes = evidence.held.classes[index]
        self.truth = evidence.labels[:, index]

    @cached_property
    def samples(self) -> list[Samples]:
        drawn = self.evidence.learners.drawn[self.index]
        found = [Samples(real, one) for real, one in zip(self.classes, drawn, strict=True)]
        if not self.evidence.tested.conditional:
            features = np.concatenate([one.features for one in found])
            seen = np.concatenate([one.seen for one in found])
            for one, expected in zip(found, self.shares, strict=True):
                own = seen == one.real.index
                due = expected * (one.real.judge_accuracy if one.real.size else 1)
                one.shown = features[own], float(own.mean() / max(due, 1e-9))
        return found

    @cached_property
    def pooled(self) -> tuple[Floats, Floats] | None:
        """The features of all real images and of samples, with the same share of each class."""
        some = [one for one in self.samples if one.real.measurable]
        if not some:
            return None
        held, drawn = self.evidence.held, np.concatenate([one.features for one in some])
        if held.judge.is_costly and not held.name and len(drawn) >= len(held.train):  # as in papers
            parts = (floats(part.images) for part in held.train.chunks(np.arange(len(held.train))))
            return np.concatenate([held.judge.read(part, real=True)[0] for part in parts]), drawn
        times = min(len(one.features) / len(one.real.features) for one in some)
        real = np.concatenate([one.real.features for one in some])
        return real, np.concatenate(
            [s.features[: max(1, round(times * len(s.real.features)))] for s in some]
        )

    @property
    def realism(self) -> float:
        """How alike all samples and all real images are, whatever their labels."""
        if not self.pooled:
            return math.nan
        real, drawn = (some[:: -(-len(some) // SCORED)] for some in self.pooled)
        return Affinity(RealSide(real), drawn).cosine

    @property
    def confusion(self) -> Indices:
        """A row for each class that was asked for, and a column for each that the judge saw."""
        return np.stack([np.bincount(s.seen, minlength=len(self.classes)) for s in self.samples])

    def decoded(self, real: RealClass) -> Samples:
        """In place of samples, what the decoder makes of the z of training images."""
        tested, rows = self.evidence.tested, np.resize(real.train_rows, len(real.rows))
        if real.held.judge.is_costly:
            rows = rows[:FEW_DECODED]
        split = self.evidence.held.train[rows]
        z = Posterior(tested, split, "decoder").z
        return Samples.of(real, tested.decode(z, split.labels))

    def probe(self, source: str, *, linear: bool = False, balanced: bool = False) -> Floats:
        """Class probabilities for each image, read from `z` or from `mean`."""
        balanced &= bool(self.shares.max() > 1.5 * self.shares.min())  # else one probe serves both
        probe = self.evidence.learners.probe(source, self.index, linear, balanced)
        return probe.probabilities(getattr(self.evidence.posterior, source))

    @cached_property
    def shares(self) -> Floats:
        """How often each class occurs in the training images."""
        counts = np.array([len(real.train_rows) for real in self.classes])
        return np.asarray(counts / counts.sum())

    @cached_property
    def swap(self) -> tuple[Indices, Indices, Indices]:
        """For each swap: the image's class, the one that its z was decoded with, and the one seen.

        Few images are each decoded with several other classes.
        """
        e, size = self.evidence, len(self.classes)
        turns = int(np.clip(min(SWAPS, 6 * self.classes[0].draws) // len(self.truth), 1, size - 1))
        turn, rows = np.divmod(np.arange(turns * len(self.truth)), len(self.truth))
        if e.held.judge.is_costly:
            most = max(100, FEW_SWAPS // len(e.attributes))
            turn, rows = turn[:most], rows[:most]
        first = np.random.default_rng(0).integers(1, size, len(self.truth)) - 1
        other = (self.truth[rows] + 1 + (first[rows] + turn) % (size - 1)) % size
        asked, z = e.held.relabelled(e.labels[rows], self.index, other), e.posterior.z[rows]
        seen = [
            e.held.judge.read(e.tested.decode(z[r], asked[r]))[1][self.index].argmax(1)
            for r in chunks(len(asked), e.tested.data.shape)
        ]
        return self.truth[rows], other, np.concatenate(seen)

    def student_answers(self) -> Indices:
        read, split = self.evidence.learners.student, self.evidence.split
        parts = split.chunks(np.arange(len(split)))
        return np.concatenate([read(floats(p.images))[1][self.index].argmax(1) for p in parts])
