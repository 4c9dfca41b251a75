"""The features of real images, which are computed once and kept in the user's cache."""

import hashlib
import sqlite3
from contextlib import closing

import numpy as np

from ...core.files import cache_dir
from ...core.store.study import lock
from .distances import Floats
from .extractors import Extractor

AT_ONCE = 200  # images, after which they are stored and another process gets its turn


def cached_features(extractor: Extractor, images: Floats, shape: tuple[int, ...]) -> Floats:
    path = cache_dir() / "features" / f"{extractor.key}-{'x'.join(map(str, shape))}.sqlite"
    rows = []
    for start in range(0, len(images), AT_ONCE):
        some = images[start : start + AT_ONCE]
        keys = [hashlib.blake2b(image.tobytes(), digest_size=16).digest() for image in some]
        with lock(path.with_suffix(".lock")), closing(sqlite3.connect(path)) as table, table:
            table.execute("CREATE TABLE IF NOT EXISTS features (image BLOB PRIMARY KEY, row BLOB)")
            query = f"SELECT image, row FROM features WHERE image IN ({','.join('?' * len(keys))})"
            known = dict(table.execute(query, keys))
            missing = [index for index, key in enumerate(keys) if key not in known]
            if missing:
                computed = extractor.features(some[missing], shape)
                new = {keys[i]: row.tobytes() for i, row in zip(missing, computed, strict=True)}
                table.executemany("INSERT INTO features VALUES (?, ?)", new.items())
                known |= new
        rows += [np.frombuffer(known[key], np.float32) for key in keys]
    return np.stack(rows)
