"""Writes labelled images so that `load_data` reads them back, and never over anything."""

import csv
import io
import re
import tempfile
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files import publish
from ..values import spreadsheet
from .dataset import Split
from .info import DataInfo
from .readers.on_disk import LABELS_FILE
from .sheets import encode, sheet

PORTABLE = r"(?!(con|prn|aux|nul|com\d|lpt\d|train|test|__MACOSX)$)\w([\w +-]{0,60}\w)?"


def check_free(target: Path) -> None:
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise InputError(f"{target} exists already, and was left as it is")


def write_labelled(target: Path, split: Split, info: DataInfo) -> None:
    """As an .npz, or else as a folder of PNG files."""
    check_free(target)
    columns = zip(info.attributes, split.labels.T, strict=True)
    names = np.stack([np.array(attribute.classes)[column] for attribute, column in columns], 1)
    attributes = [attribute.name for attribute in info.attributes]
    if target.suffix.lower() == ".npz":
        content = io.BytesIO()
        labels = names if attributes[1:] else names[:, 0]
        np.savez_compressed(content, images=split.images, labels=labels, attributes=attributes)
        publish(target, content.getvalue())
        return
    classes = info.attributes[0].classes
    distinct = len({name.lower() for name in classes}) == len(classes)
    by_folder = (
        distinct and not attributes[1:] and all(re.fullmatch(PORTABLE, c, re.I) for c in classes)
    )
    files = [f"{row[0] if by_folder else 'images'}/{i:06}.png" for i, row in enumerate(names)]
    target.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=target.absolute().parent) as scratch:
        draft = Path(scratch, "images")
        for file, image in zip(files, split.images, strict=True):
            (draft / file).parent.mkdir(parents=True, exist_ok=True)
            (draft / file).write_bytes(encode(sheet(image[None, None]), "png"))
        if not by_folder:
            rows = [
                ["file", *attributes],
                *([f, *row] for f, row in zip(files, names, strict=True)),
            ]
            with (draft / LABELS_FILE).open("w", encoding="utf-8", newline="") as table:
                csv.writer(table).writerows(map(spreadsheet, row) for row in rows)
        draft.replace(target)
