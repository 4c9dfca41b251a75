"""Safetensors files of arrays that may fill the memory, and so must never be copied.

That library's own functions copy what they read, and hide that a disk is full.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
TYPES = {
    "BOOL": "bool",
    "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def save_arrays(arrays: Arrays, about: dict[str, str], path: Path) -> None:
    header: dict[str, Any] = {"__metadata__": about}
    codes, start = {name: code for code, name in TYPES.items()}, 0
    widest_first = sorted(arrays.items(), key=lambda item: -item[1].itemsize)  # to align them
    for name, array in widest_first:
        span = [start, start + array.nbytes]
        header[name] = {"dtype": codes[array.dtype.name], "shape": array.shape}
        header[name]["data_offsets"], start = span, span[1]
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for _, array in widest_first:
            file.write(array.data)


def mapped_arrays(path: Path) -> tuple[Arrays, dict[str, str]]:
    """All processes share these arrays' memory, and a change to one stays in its process."""
    content = np.asarray(np.memmap(path, np.uint8, "c"))
    body = 8 + int.from_bytes(content[:8].tobytes(), "little")
    header = json.loads(content[8:body].tobytes())
    about, arrays = header.pop("__metadata__"), {}
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        values = content[body + start : body + end].view(TYPES[entry["dtype"]])
        arrays[name] = values.reshape(entry["shape"])
    return arrays, about
