"""A judge that sees through a pretrained network, and the choice between it and the small one."""

import sys
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from ...core.checksums import is_whole, publish_checked
from ...core.data.dataset import Data, Split, floats, rows_by_class
from ...core.data.info import DataInfo
from ...core.files import cache_dir
from ...core.settings import DATASETS
from ...core.store.study import UNSEEN_BY_JUDGE, Study, judge_hash, lock
from . import probes
from .distances import Floats
from .extractors import Extractor, pretrained
from .feature_cache import cached_features
from .findings import weak_judge
from .judge import RECIPE, Judge, judge_for
from .judge_choice import TINY, is_beyond_small

HEAD_IMAGES, CHECKED_IMAGES = 3000, 1000


class FeatureJudge:
    """A linear head on the features reads the labels, or the small judge if that is better."""

    is_costly = True

    def __init__(self, content: bytes, data: DataInfo, extractor: Extractor) -> None:
        self.content, self.hash, self.extractor = content, judge_hash(content), extractor
        self.key, self.title = extractor.key, extractor.title
        state = safetensors.torch.load(content)
        self.weight, self.bias, self.uses_head = (state.pop(k).numpy() for k in ("w", "b", "head"))
        self.small = Judge.of(state, data)
        self.shape, self.sizes = self.small.shape, self.small.sizes

    def read(self, images: Floats, *, real: bool = False) -> tuple[Floats, list[Floats]]:
        if not len(images):
            features = np.zeros((0, self.weight.shape[1]), np.float32)
        elif real:
            features = cached_features(self.extractor, images, self.shape)
        else:
            features = _latest_features(
                self.extractor, images.astype(np.float32).tobytes(), self.shape
            )
        by_head = np.split(features @ self.weight.T + self.bias, np.cumsum(self.sizes)[:-1], 1)
        choices = zip(self.uses_head, by_head, self.small.read(images)[1], strict=True)
        return features, [head if uses_head else small for uses_head, head, small in choices]


AnyJudge = Judge | FeatureJudge


@lru_cache(maxsize=1)
def _latest_features(extractor: Extractor, images: bytes, shape: tuple[int, ...]) -> Floats:
    """The judges of the two splits are shown the same samples, one after the other."""
    return extractor.features(np.frombuffer(images, np.float32), shape)


def _in_chunks(split: Split, read: Callable[[Floats], Floats]) -> Floats:
    parts = split.chunks(np.arange(len(split)))
    return np.concatenate([read(floats(part.images)) for part in parts])


def _logits(small: Judge, split: Split, attribute: int) -> Floats:
    return _in_chunks(split, lambda images: small.read(images)[1][attribute])


def _accuracy(logits: Floats, labels: np.ndarray) -> float:
    """Each class counts alike."""
    hits, counts = np.bincount(labels, logits.argmax(1) == labels), np.bincount(labels)
    return float((hits[counts > 0] / counts[counts > 0]).mean())


def _unseen(data: Data, val_fraction: float) -> tuple[np.ndarray, Split]:
    """The rows that a judge learns from, and some other training images to try it on."""
    kept, held = data.hold_out(max(val_fraction, UNSEEN_BY_JUDGE))
    return kept, data.train.view((held if len(held) else kept)[:CHECKED_IMAGES])


def _train(data: Data, val_fraction: float, small: Judge, extractor: Extractor) -> bytes:
    print(
        f"The judge {extractor.title} reads the real images. This happens once, and may take "
        "minutes.",
        file=sys.stderr,
    )
    kept, checked = _unseen(data, val_fraction)
    each = max(10, HEAD_IMAGES // sum(small.sizes))
    columns = zip(data.train.labels[kept].T, small.sizes, strict=True)
    rows = np.unique(np.concatenate([r[:each] for c, n in columns for r in rows_by_class(c, n)]))
    learnt = data.train.view(kept[rows])
    features = partial(cached_features, extractor, shape=small.shape)
    x, unseen = _in_chunks(learnt, features), _in_chunks(checked, features)
    weights, biases, uses_head = [], [], []
    for index in range(len(small.sizes)):
        by_small = _logits(small, checked, index)
        weight, bias = probes.linear_head(x, learnt.labels[:, index], small.sizes[index])
        truth = checked.labels[:, index]
        uses_head.append(_accuracy(unseen @ weight.T + bias, truth) >= _accuracy(by_small, truth))
        weights.append(weight)
        biases.append(bias)
    head: dict[str, Tensor] = {
        "w": torch.from_numpy(np.concatenate(weights)).contiguous(),
        "b": torch.from_numpy(np.concatenate(biases)),
        "head": torch.tensor(uses_head),
    }
    return safetensors.torch.save(small.state_dict() | head)


def feature_judge_for(
    data: Data, study: Study | None, val_fraction: float, extractor: Extractor
) -> FeatureJudge:
    """As `judge_for`."""
    fingerprint = data.info.fingerprint
    kept = study.judge(fingerprint, val_fraction, extractor.key) if study else None
    if not (kept and is_whole(kept)):
        cached: Path = Study(cache_dir()).judge(
            f"{fingerprint}-{RECIPE}", val_fraction, extractor.key
        )
        with lock(cached.with_suffix(".lock")):
            if not is_whole(cached):
                small = judge_for(data, study, val_fraction)
                publish_checked(cached, _train(data, val_fraction, small, extractor))
        if not study:
            return FeatureJudge(cached.read_bytes(), data.info, extractor)
        kept = study.keep_judge(cached.read_bytes(), fingerprint, val_fraction, extractor.key)
    return FeatureJudge(kept.read_bytes(), data.info, extractor)


def extractor_for(judge: str | Extractor, data: Data, study: Study | None) -> Extractor | None:
    """None stands for the small judge."""
    if isinstance(judge, Extractor):
        return judge.known_by(floats(data.train.images[:4]), data.info.shape)
    if judge == "small":
        return None
    sides = data.info.shape[1:]
    if judge == "auto" and not is_beyond_small(data.info):
        if min(sides) < TINY or data.name in DATASETS:
            return None
        small, checked = judge_for(data, study), _unseen(data, 0)[1]
        accuracy = _accuracy(_logits(small, checked, 0), checked.labels[:, 0])
        if not weak_judge(accuracy, small.sizes[0]):
            return None
    return pretrained("dinov2" if judge == "auto" else judge, max(sides))
