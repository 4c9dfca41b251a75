"""Finds images that are copies or near-copies of one another."""

import dataclasses
import hashlib
import json
import math

import numpy as np
from numpy.typing import NDArray

from ..files import cache_dir, publish
from ..store.study import lock
from .dataset import Data, Indices, Pixels, chunk_size

NEAR = 0.25  # of the distance at which an image has its ordinary neighbours
VERY_NEAR = 0.1  # of the distance within which a tenth of all images lie
LANDMARKS = 500
AXES = 24
LEAF, ROUNDS, NEAREST = 64, 12, 3


def find_copies(images: Pixels, classes: Indices, order: Indices | None = None) -> Indices | None:
    """For each image, the first row of its group of copies. None if no image has a copy.

    With an `order`, all is as for `images[order]`, which is not made.
    """
    keys = b"".join(hashlib.blake2b(image.tobytes(), digest_size=16).digest() for image in images)
    _, distinct, same = np.unique(np.frombuffer(keys, "V16"), True, True)
    same = same if order is None else same[order]
    _, firsts, groups = np.unique(_near_groups(images, distinct)[same], True, True)
    # What most of a class looks like belongs on both sides of a split.
    pairs, counts = np.unique(np.stack([groups, classes]), axis=1, return_counts=True)
    typical = pairs[0, 2 * counts > np.bincount(classes)[pairs[1]]]
    rows = np.arange(len(images))
    leaders = np.where(np.isin(groups, typical), rows, firsts[groups])
    return None if (leaders == rows).all() else leaders


def with_known_copies(data: Data) -> Data:
    """For a published set, whose training rows stay as they are: copies leave the validation."""
    path = cache_dir() / "copies" / f"{data.info.fingerprint}.json"
    with lock(path.with_suffix(".lock")):
        try:
            groups = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):
            found = find_copies(data.train.images, data.train.labels[:, 0])
            groups = [] if found is None else found.tolist()
            publish(path, json.dumps(groups))
    return dataclasses.replace(data, known_copies=np.array(groups)) if groups else data


def _flat(images: Pixels, rows: Indices) -> NDArray[np.float32]:
    return images[rows].reshape(len(rows), images[0].size).astype(np.float32)


def _parts(count: int, images: Pixels) -> int:
    """Into how many to cut so many rows."""
    return 1 + count // (2 * chunk_size(images.shape[1:]))


def _near_groups(images: Pixels, rows: Indices) -> Indices:
    """A group number for each of these rows, which all differ."""
    from scipy.sparse import coo_array, csgraph

    points, reach = _sketch(images, rows)
    # A sketch's distances are never too long, so they name the candidates, and pixels decide.
    pairs = _candidates(points, reach)
    near = [
        np.linalg.norm(_flat(images, rows[a]) - _flat(images, rows[b]), axis=1) < reach[a]
        for a, b in np.array_split(pairs, _parts(pairs.size, images), 1)
    ]
    pairs = pairs[:, np.concatenate(near)]
    links = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(rows), len(rows)))
    return np.asarray(csgraph.connected_components(links, directed=False)[1])


def _candidates(points: NDArray[np.float32], reach: NDArray[np.float32]) -> Indices:
    """Pairs of points within reach. The work grows as n log n, where a search tree's grows faster.

    The points are halved along random directions until few are left together. Two that are close
    seldom part, and hardly ever in all the rounds.
    """
    random, count = np.random.RandomState(0), len(points)
    levels = max(0, math.ceil(math.log2(count / LEAF)))
    size, found = math.ceil(count / 2**levels), []
    for _ in range(ROUNDS if levels else 1):
        groups = np.resize(random.permutation(count), (1, size << levels))
        for direction in random.standard_normal((levels, points.shape[1])).astype(np.float32):
            half = groups.shape[1] // 2
            order = np.argpartition((points @ direction)[groups], half, 1)
            groups = np.take_along_axis(groups, order, 1).reshape(-1, half)
        for some in np.array_split(groups, 1 + len(groups) // 500):
            x = points[some] - points[some[:, :1]]
            norms = (x * x).sum(2)
            squares = norms[:, :, None] + norms[:, None] - 2 * x @ x.transpose(0, 2, 1)
            squares[some[:, :, None] == some[:, None]] = np.inf
            group, this = np.nonzero(squares.min(2) < reach[some] ** 2)
            nearest = np.argsort(squares[group, this], 1)[:, :NEAREST]
            close = (
                squares[group[:, None], this[:, None], nearest]
                < reach[some[group, this], None] ** 2
            )
            found.append((count * some[group, this, None] + some[group[:, None], nearest])[close])
    return np.stack(np.divmod(np.unique(np.concatenate(found)), count))


def _sketch(images: Pixels, rows: Indices) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each image along a few principal axes, and the distance within which another is its copy."""
    landmarks = _flat(images, rows[:LANDMARKS])  # the rows come in the order of a hash
    centre = landmarks.mean(0)
    landmarks -= centre
    axes = np.linalg.svd(landmarks, full_matrices=False)[2][:AXES].T
    # In a small set the nearest landmarks may be the image's own copies, so look past them.
    rank = min(max(4, 10 * LANDMARKS // len(rows)), len(rows) // 10)
    points, reach, norms = [], [], (landmarks**2).sum(1)
    for part in np.array_split(rows, _parts(len(rows), images)):
        x = _flat(images, part) - centre
        squares = (x * x).sum(1)[:, None] + norms - 2 * x @ landmarks.T
        near, far = np.sqrt(np.sort(squares, 1)[:, [rank, len(landmarks) // 10]].clip(0)).T
        reach.append(np.maximum(NEAR * near, VERY_NEAR * far))  # the second, among many copies
        points.append(x @ axes)
    return np.concatenate(points), np.concatenate(reach)
