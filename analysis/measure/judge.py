"""The small judge: a CNN, trained on real images, that reads samples."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.checksums import is_whole, publish_checked
from ...core.data.dataset import Data, Indices, Split, chunk_size
from ...core.data.info import DataInfo
from ...core.files import cache_dir
from ...core.models.adam import Adam
from ...core.models.layers import Dense, halved
from ...core.models.randomness import repeatable
from ...core.store.study import UNSEEN_BY_JUDGE, Study, judge_hash, lock
from .distances import Floats
from .placement import device, placed

RECIPE = 1  # names the cached judges; a study keeps the one that it has
FEATURES = 128
BATCH = 128
LONGEST_SIDE = 64  # larger images are scaled down, or the judge would train for an hour


class Judge(nn.Module):
    scale: Tensor
    hash = key = ""
    title, is_costly = "small", False

    def __init__(self, data: DataInfo) -> None:
        super().__init__()
        self.shape = data.shape
        self.seen = tuple(min(side, LONGEST_SIDE) for side in data.shape[1:])
        self.sizes = [len(attribute.classes) for attribute in data.attributes]
        self.first = nn.Conv2d(data.shape[0], 16, 5, stride=2, padding=2)
        self.second = nn.Conv2d(16, 32, 3, stride=2, padding=1)
        self.dense = Dense(32 * math.prod(halved((data.shape[0], *self.seen), 2)), (FEATURES,))
        self.head = nn.Linear(FEATURES, sum(self.sizes))
        self.register_buffer("scale", torch.ones(()))

    @classmethod
    def of(cls, state: dict[str, Tensor], data: DataInfo) -> "Judge":
        with repeatable(0):
            judge = cls(data).eval()
        judge.load_state_dict(state)
        return judge

    @property
    def content(self) -> bytes:
        return safetensors.torch.save(self.state_dict())

    def forward(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Features, and each attribute's logits."""
        x = images.reshape(-1, *self.shape)
        if x.shape[2:] != self.seen:
            x = F.interpolate(x, self.seen, mode="area")
        x = x.to(memory_format=torch.channels_last)
        x = self.second(self.first(x).relu_()).relu_()
        features = self.dense(x.movedim(1, -1)).relu()
        logits = self.head(features)
        return features / self.scale, logits.split(self.sizes, 1)

    @torch.no_grad()
    def read(self, images: Floats, *, real: bool = False) -> tuple[Floats, list[Floats]]:
        self.to(device())
        parts = [self(part) for part in placed(images).split(250)]
        features, logits = zip(*parts, strict=True)
        by_attribute = [torch.cat(one).cpu().numpy() for one in zip(*logits, strict=True)]
        return torch.cat(features).cpu().numpy(), by_attribute


def train_judge(data: DataInfo, split: Split, kept: Indices | None = None) -> Judge:
    """On the rows that are `kept`, or on all."""
    kept = np.arange(len(split)) if kept is None else kept
    images, labels, places = placed(split.images), placed(split.labels[kept]), placed(kept)
    steps = int(np.clip(5 * len(kept) / BATCH, 600, 3000))
    with repeatable(0), torch.enable_grad():
        judge = Judge(data).to(device())
        adam = Adam(list(judge.parameters()), 0.0, (0.9, 0.999))
        # A rare class counts as much as a common one.
        weights = [
            1 / column.bincount(minlength=size).clamp(min=1)
            for column, size in zip(labels.T, judge.sizes, strict=True)
        ]
        for step in range(steps):
            adam.rate = 0.005 * min(10 * (step + 1) / steps, 1 - step / steps)
            rows = torch.randint(len(kept), (BATCH,)).to(device())
            _, logits = judge(images[places[rows]] / 255)
            each = zip(logits, labels[rows].T, weights, strict=True)
            adam.minimise(torch.stack([F.cross_entropy(*one) for one in each]).sum())
        # Features of unit size, so that distances mean about the same under every judge.
        with torch.no_grad():
            parts = places[:1000].split(chunk_size(data.shape))
            features = torch.cat([judge.eval()(images[part] / 255)[0] for part in parts])
        judge.scale.copy_(features.square().mean().sqrt().clamp(min=1e-6))
    return judge.cpu()


def _load(path: Path, data: DataInfo) -> Judge | None:
    if not is_whole(path):
        return None
    content = path.read_bytes()
    judge = Judge.of(safetensors.torch.load(content), data)
    judge.hash = judge_hash(content)
    return judge


def judge_for(data: Data, study: Study | None = None, val_fraction: float = 0.0) -> Judge:
    """The study's judge; else the user's cached one, trained if need be, which the study keeps.

    It has seen none of the validation images that `val_fraction` holds out.
    """
    fingerprint = data.info.fingerprint
    judge = _load(study.judge(fingerprint, val_fraction), data.info) if study else None
    if judge:
        return judge
    path = Study(cache_dir()).judge(f"{fingerprint}-{RECIPE}", val_fraction)
    with lock(path.with_suffix(".lock")):
        while not (judge := _load(path, data.info)):
            kept, _ = data.hold_out(max(val_fraction, UNSEEN_BY_JUDGE))
            publish_checked(path, train_judge(data.info, data.train, kept).content)
    if study:
        in_study = study.keep_judge(path.read_bytes(), fingerprint, val_fraction)
        return _load(in_study, data.info) or judge
    return judge


def start_judges(data: Data, study: Study, val_fraction: float) -> None:
    """Make each judge now unless another worker is at it, so that neither waits for it later."""
    for fraction in (0.0, val_fraction):
        path = study.judge(data.info.fingerprint, fraction)
        if not path.exists():
            making = lock(study.path / "locks" / f"making-{path.stem}")
            with suppress(TimeoutError), making.acquire(timeout=0):
                judge_for(data, study, fraction)
