"""The refusal for a form that condlab does not read, with the lines that convert it."""

from pathlib import Path

from ...errors import InputError

LOADERS = {
    (".pt", ".pth"): "import torch; images, labels = torch.load({file}, weights_only=True)",
    (
        ".pkl",
        ".pickle",
        ".p",
    ): "import pickle; images, labels = pickle.load(open({file}, 'rb'))  # only if you trust it",
    (
        ".h5",
        ".hdf5",
        ".mat",
    ): "import h5py; f = h5py.File({file}); images, labels = f['images'], f['labels']",
    (".npy",): "images, labels = np.load({file}), np.load('labels.npy')",
}
TABLES = {".xlsx": "excel", ".xls": "excel", ".ods": "excel", ".json": "json", ".jsonl": "json"}
ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz")


def refusal(path: Path, cause: str, loader: str = "") -> InputError:
    file, suffix = repr(str(path)), path.suffix.lower()
    if suffix in ARCHIVES and not loader:
        lines = ["import shutil", f"shutil.unpack_archive({file}, 'data')"]
    elif suffix in TABLES:
        options = ", lines=True" if suffix == ".jsonl" else ""
        read = f"pd.read_{TABLES[suffix]}({file}{options})"
        lines = ["import pandas as pd", f"{read}.to_csv('data.csv', index=False)"]
    else:
        known = (line.format(file=file) for kinds, line in LOADERS.items() if suffix in kinds)
        lines = [
            "import numpy as np",
            loader or next(known, "images, labels = ...  # N×H×W or N×H×W×C, and N class names"),
            "np.savez('data.npz', images=images, labels=labels)",
        ]
    return InputError(
        "\n  ".join([f"{path} {cause}. Convert it once in Python, and name the result:", *lines])
    )
