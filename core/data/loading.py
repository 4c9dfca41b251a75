"""Finds the reader for a dataset, and keeps what it decodes."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..checksums import is_whole, remove_checked
from ..errors import InputError, suggest
from ..files import cache_dir, data_folder, digest
from ..models.family import parse_settings
from ..settings import BASE_DATASETS, DATASETS, Settings
from ..store.study import lock
from .builtin import load_builtin
from .copies import with_known_copies
from .dataset import Data, Split
from .labelled import Labelled, assemble, choose
from .pixels import Size, resize
from .readers.pictures import SUFFIXES

DECODER = 5  # raise it when the same files would decode to other data
Where = str | os.PathLike[str] | None


def load_data(
    dataset: Any = "mnist",
    *,
    data_dir: Where = None,
    image_size: int | tuple[int, int] | None = None,
    labels: Sequence[str] | None = None,
) -> Data:
    """From a name, a path, `(images, labels)`, a torch `Dataset`, or a dictionary by split."""
    options = {"image_size": image_size, "labels": labels}
    if isinstance(dataset, str | os.PathLike):
        check_not_shadowed(dataset)
        return data_for(parse_settings({"dataset": dataset} | options), data_dir)
    parsed = parse_settings(options)
    if isinstance(dataset, Data):
        return _adapt(dataset, parsed.image_size, parsed.labels)
    from .readers.in_memory import from_python  # the readers import pandas, which is slow

    found = from_python(dataset, parsed.image_size, parsed.labels)
    return assemble("arrays", found, "dataset", from_files=False)


def check_not_shadowed(typed: object) -> None:
    """A folder of the user's images must not pass for the built-in set of the same name."""
    if isinstance(typed, str) and parse_settings({"dataset": typed}).dataset in DATASETS:
        files = [*Path(typed).glob("*/*"), *Path(typed).glob("t*/*/*")]
        if not Path(typed, "runs").exists() and any(
            f.suffix.lower() in (*SUFFIXES, ".parquet") for f in files
        ):
            raise InputError(
                f"dataset: '{typed}' is both a built-in set and a folder of images here. Write "
                f"./{typed} for the folder, or rename it."
            )


def data_for(settings: Settings, data_dir: Where = None) -> Data:
    name, size, wanted = settings.dataset, settings.image_size, settings.labels
    if name in DATASETS:
        return _builtin(name, data_folder(data_dir), size, wanted)
    path = Path(name).expanduser().absolute()
    if not name or not path.exists():
        raise InputError(
            f"dataset: there is no file, folder or built-in set '{name}'. "
            + suggest(path.name, BASE_DATASETS)
        )
    return _from_disk(path, size, wanted)


@lru_cache(maxsize=1)
def _builtin(name: str, folder: Path, size: Size, wanted: tuple[str, ...] | None) -> Data:
    return _adapt(with_known_copies(load_builtin(name, folder)), size, wanted)


def _adapt(data: Data, size: Size, wanted: tuple[str, ...] | None) -> Data:
    """Scales, and picks attributes of, data that is loaded already."""
    name = data.name
    if not (size or wanted):
        return data
    chosen = choose({a.name: [i] for i, a in enumerate(data.attributes)}, wanted, name)
    columns = [index for (index,) in chosen.values()]
    train, test = (
        Split(
            np.stack([resize(x.transpose(1, 2, 0), size).transpose(2, 0, 1) for x in split.images]),
            np.ascontiguousarray(split.labels[:, columns]),
            split.copies,
        )
        for split in (data.train, data.test)
    )
    return Data(
        name,
        tuple(data.attributes[index] for index in columns),
        train,
        test,
        data.known_copies,
        data.notes,
    )


def _from_disk(path: Path, size: Size, wanted: tuple[str, ...] | None) -> Data:
    suffix = "" if path.is_dir() else path.suffix.lower()
    name = Path(path.name.removesuffix(".gz")).stem if suffix else path.resolve().name
    if suffix == ".safetensors":  # arrays from Python, as a study keeps them
        try:
            return _adapt(Data.read(path), size, wanted)
        except (KeyError, TypeError):
            raise InputError(f"{path} is not a dataset that condlab stored") from None
    from .readers.on_disk import reader_for

    return _cached(name, path, [size, wanted], *reader_for(path, size, wanted))


def read_labelled(source: Any, size: Size, where: str) -> Labelled:
    """Anything that `load_data` takes, with no split made and nothing cached."""
    from .readers.in_memory import from_python
    from .readers.on_disk import reader_for

    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if path and not path.exists() and source not in DATASETS:
        raise InputError(f"{where}: there is no file or folder '{source}'")
    if path and path.exists() and path.suffix != ".safetensors":
        return reader_for(path, size, None).read()
    if not (path or isinstance(source, Data)):
        return from_python(source, size, None)
    data = load_data(source, image_size=size)
    labels = np.concatenate([data.train.labels, data.test.labels])
    columns = {a.name: np.array(a.classes)[labels[:, i]] for i, a in enumerate(data.attributes)}
    return Labelled(np.concatenate([data.train.images, data.test.images]), columns, [])


def _cached(
    name: str,
    path: Path,
    options: object,
    files: Sequence[str | Path],
    read: Callable[[], Labelled],
    listing: object = None,
) -> Data:
    """Decoding and the search for copies happen once, until one of the files changes."""
    stamps = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, files)]
    folder = cache_dir() / "decoded" / digest([str(path), options])
    cached = folder / f"{digest([DECODER, listing, stamps])}.safetensors"
    with lock(folder / ".lock"):
        if not is_whole(cached):
            data = assemble(name, read(), str(path))
            for outdated in folder.glob("*.safetensors"):
                remove_checked(outdated)
            data.write(cached)
        return dataclasses.replace(Data.read(cached), name=name)
