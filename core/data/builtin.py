"""The datasets that have a name."""

import contextlib
import hashlib
import http.client
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterable, Iterator
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..store.study import lock
from .dataset import Data, Split, stratify
from .info import Attribute
from .readers.idx import FILES, find_idx, read_idx
from .strokes import strokes

TORCHVISION = {"mnist": "MNIST", "fashion-mnist": "FashionMNIST", "kmnist": "KMNIST"}
CLASSES = {
    "fashion-mnist": "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot",
    "cifar10": "airplane,automobile,bird,cat,deer,dog,frog,horse,ship,truck",
    "kmnist": "o,ki,su,tsu,na,ha,ma,ya,re,wo",
}
# All three sets use the same file names, so a flat folder is told by its test labels.
KNOWN_LABELS = {"ddeff807876a9661": "mnist", "3d0e6c6ea990b53b": "fashion-mnist"}
DOWNLOAD_TIMEOUT = 10
DOWNLOAD_ERRORS = (OSError, RuntimeError, EOFError, http.client.HTTPException)


def load_builtin(name: str, data_dir: Path) -> Data:
    base = name.removesuffix("-pairs").removesuffix("-style")
    read = _from_idx if base in TORCHVISION else _in_colour
    train, test = _digits() if base == "digits" else read(base, data_dir)
    classes = tuple(CLASSES[base].split(",") if base in CLASSES else "0123456789")
    attribute = Attribute(name="class" if base in CLASSES else "digit", classes=classes)
    if name.endswith("-pairs"):
        names = tuple(f"{a}{' + ' if base in CLASSES else ''}{b}" for a in classes for b in classes)
        return Data(name, (Attribute(name="pair", classes=names),), _pairs(train), _pairs(test))
    if name.endswith("-style"):
        return _with_style(name, attribute, train, test)
    return Data(name, (attribute,), train, test)


def _digits() -> tuple[Split, Split]:
    """From scikit-learn's file, since importing that library takes longer than training on it."""
    table = distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")
    rows = np.loadtxt(str(table), np.int64, delimiter=",")
    images = np.round(rows[:, :-1].reshape(-1, 1, 8, 8) * 255 / 16).astype(np.uint8)
    whole = Split(images, rows[:, -1:])
    train, test = stratify(whole.labels, whole.copies, 0.2)
    return whole[train], whole[test]


def _from_idx(name: str, data_dir: Path) -> tuple[Split, Split]:
    home = data_dir / TORCHVISION[name] / "raw"
    other = ""
    for folder in (home, home.parent, data_dir / name, data_dir):
        paths = [path for path in find_idx(folder) if path]
        if len(paths) < len(FILES):
            continue
        found = KNOWN_LABELS.get(hashlib.sha256(read_idx(paths[3]).data).hexdigest()[:16])
        # Unknown files pass only in a folder that is named for the set.
        named = folder != data_dir or folder.name.lower() in (name, TORCHVISION[name].lower())
        if found == name or (not found and (named or _as_published(name, paths))):
            return _split(*paths[:2]), _split(*paths[2:])
        other = (
            f" The files in {folder} are "
            f"{found or 'not known to be ' + name}{f', not {name}' if found else ''}."
        )
        if folder == home:
            raise InputError(other.strip())
    try:
        _download(name, home)
    except DOWNLOAD_ERRORS as error:
        remedy = f"{other}\nPut these files, gzipped or not, into {home}:\n  " + "\n  ".join(FILES)
        raise _not_there(name, data_dir, error, remedy.lstrip(" ")) from None
    return _from_idx(name, data_dir)


def _as_published(name: str, paths: list[Path]) -> bool:
    import torchvision

    sums = {checksum for _, checksum in getattr(torchvision.datasets, TORCHVISION[name]).resources}
    return {
        hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest() for path in paths
    } == sums


def _in_colour(name: str, data_dir: Path) -> tuple[Split, Split]:
    """torchvision reads a file only if it has the publisher's checksum, and unpickles no other."""
    from torchvision.datasets import CIFAR10, SVHN
    from torchvision.datasets.utils import check_integrity

    def read(folder: Path, *, download: bool) -> tuple[Split, Split]:
        if name == "svhn":
            sets = [SVHN(folder, split, download=download) for split in ("train", "test")]
            parts = [(one.data, one.labels) for one in sets]
        else:
            sets = [CIFAR10(folder, train, download=download) for train in (True, False)]
            parts = [(one.data.transpose(0, 3, 1, 2), one.targets) for one in sets]
        train, test = (
            Split(np.ascontiguousarray(x), np.array(y, np.int64)[:, None]) for x, y in parts
        )
        return train, test

    with contextlib.suppress(RuntimeError):  # it is not there
        return read(data_dir, download=False)
    published = {file: md5 for _, file, md5 in (SVHN.split_list[s] for s in ("train", "test"))}
    published = published if name == "svhn" else {CIFAR10.filename: CIFAR10.tgz_md5}
    try:
        with _downloading(data_dir), tempfile.TemporaryDirectory(dir=data_dir) as scratch:
            with contextlib.suppress(RuntimeError):  # unless another process has just fetched it
                return read(data_dir, download=False)
            # torchvision writes straight to the final name, and over a file that it does not know.
            for file, checksum in published.items():
                if (data_dir / file).exists() and not check_integrity(data_dir / file, checksum):
                    raise _damaged(data_dir / file)
                if (data_dir / file).exists():
                    shutil.copyfile(data_dir / file, Path(scratch, file))
            if name == "cifar10" and (data_dir / CIFAR10.base_folder).exists():
                raise _damaged(data_dir / CIFAR10.base_folder)
            splits = read(Path(scratch), download=True)
            _move_in(Path(scratch).iterdir(), data_dir)
            return splits
    except DOWNLOAD_ERRORS as error:
        raise _not_there(name, data_dir, error, f"Put {' and '.join(published)} there.") from None


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged, or is not what was published. Move it away.")


def _move_in(paths: Iterable[Path], folder: Path) -> None:
    for path in list(paths):
        if not (folder / path.name).exists():
            path.rename(folder / path.name)


def _not_there(name: str, data_dir: Path, error: Exception, remedy: str) -> InputError:
    cause = " ".join(str(error).split()) or "no answer"  # it has a line for each mirror
    return InputError(
        f"{name} is not in {data_dir}, and downloading it failed ({cause}). {remedy}\n"
        "Or point --data-dir or CONDLAB_DATA at a folder that has it."
    )


@contextlib.contextmanager
def _downloading(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(DOWNLOAD_TIMEOUT)  # torchvision sets none of its own
    try:
        with lock(folder / ".lock"), contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        socket.setdefaulttimeout(before)


def _split(images_path: Path, labels_path: Path) -> Split:
    images, labels = read_idx(images_path), read_idx(labels_path)
    if images.ndim != 3 or labels.shape != images.shape[:1] or labels.max(initial=0) > 9:
        raise InputError(
            f"{labels_path} does not hold a label 0..9 for each image of {images_path}"
        )
    return Split(images[:, None], labels[:, None].astype(np.int64))


def _download(name: str, home: Path) -> None:
    with _downloading(home), tempfile.TemporaryDirectory(dir=home) as scratch:
        if all(find_idx(home)):
            return
        import torchvision

        getattr(torchvision.datasets, TORCHVISION[name])(scratch, download=True)
        _move_in(Path(scratch).glob("*/raw/*.gz"), home)


def _pairs(split: Split) -> Split:
    """Two images side by side: 100 classes."""
    random, count = np.random.RandomState(0), max(len(split), 3000)
    left, right = (split[random.permutation(count) % len(split)] for _ in range(2))
    return Split(np.concatenate([left.images, right.images], 3), 10 * left.labels + right.labels)


def _with_style(name: str, attribute: Attribute, train: Split, test: Split) -> Data:
    """Adds measured thickness and slant, each cut into thirds within every class."""
    levels = {"thickness": ("thin", "medium", "thick"), "slant": ("left", "middle", "right")}
    measured = [strokes(split.images) for split in (train, test)]
    columns = [[split.labels[:, 0]] for split in (train, test)]
    for trait in levels:
        by_class = [measured[0][trait][train.labels[:, 0] == c] for c in range(10)]
        cuts = np.array([np.quantile(values, [1 / 3, 2 / 3]) for values in by_class])
        for labels, values in zip(columns, measured, strict=True):
            labels.append((values[trait][:, None] > cuts[labels[0]]).sum(1))
    return Data(
        name,
        (attribute, *(Attribute(name=trait, classes=names) for trait, names in levels.items())),
        Split(train.images, np.stack(columns[0], 1)),
        Split(test.images, np.stack(columns[1], 1)),
    )
