"""The four IDX files in which MNIST and its relatives come."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..dataset import Pixels
from ..pixels import check_size

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)


def find_idx(folder: Path) -> list[Path | None]:
    """Training images and labels, then test images and labels; None for each that is missing."""
    files = sorted(p for p in folder.glob("*[uU][bB][yY][tT][eE]*") if p.is_file())
    found: list[Path | None] = []
    for name in FILES:
        pattern = name.replace("t10k", "(t10k|test)").replace("-idx", "[-.]idx")
        matches = [p for p in files if re.fullmatch(rf"(\w.*-)?{pattern}(\.gz)?", p.name, re.I)]
        if len({p.name.removesuffix(".gz") for p in matches}) > 1:
            raise InputError(f"{folder} holds several sets: {matches[0].name}, {matches[-1].name}")
        found.append(matches[0] if matches else None)
    return found


def read_idx(path: Path) -> Pixels:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            zero, kind, rank = struct.unpack(">HBB", file.read(4))
            if (zero, kind) != (0, 8):
                raise ValueError("it does not start as an IDX file of bytes does")
            shape = struct.unpack(f">{rank}I", file.read(4 * rank))
            check_size(math.prod(shape), str(path))
            array = np.empty(shape, np.uint8)
            if file.readinto(array.data) != array.size or file.read(1):
                raise ValueError("its length does not match its header")
            return array
    except InputError:
        raise
    except (OSError, EOFError, ValueError, TypeError, struct.error, zlib.error) as error:
        raise InputError(f"{path} is damaged: {error}") from None
