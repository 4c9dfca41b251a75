import gzip
import json
import signal
import struct
import time
from pathlib import Path

from condlab.core import Study, Trainer
from condlab.core.data.readers.idx import FILES
from condlab.core.models.building import build_model
from condlab.core.models.family import parse_settings
from condlab.core.store.config import Config

ROOT = Path(__file__).parents[1]
TINY = {"dataset": "digits", "epochs": 2, "hidden": [16], "latent_dim": 2}


def definition(method="grid", top=None, **parameters):
    """A tiny sweep. A tuple lists values, a dictionary is a W&B parameter, the rest is fixed."""
    spec = {
        name: given
        if isinstance(given, dict)
        else {"values": list(given)}
        if isinstance(given, tuple)
        else {"value": given}
        for name, given in (TINY | parameters).items()
    }
    command = ["condlab", "trial", "${args_json}"]
    return {"method": method, "command": command, "parameters": spec} | (top or {})


def sweep_file(name="tiny.json", **given):
    Path(name).write_text(json.dumps(definition(**given)))
    return name


def idx_files(folder, arrays, packed=False):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, array in zip(FILES, arrays, strict=True):
        content = (
            struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()
        )
        Path(folder, name + ".gz" * packed).write_bytes(
            gzip.compress(content) if packed else content
        )


def trainer(data, engine=None, **settings):
    model = build_model(Config.of(parse_settings(TINY | settings), data.info))
    return Trainer(model, data, engine, replay=True)


def weights(folder):
    return {
        run.id: run.weights.read_bytes()
        for run in Study(Path(folder)).runs()
        if run.weights.exists()
    }


def trials(folder):
    study = Study(Path(folder))
    return [trial for manifest in study.manifests() for trial in study.trials(manifest.sweep_id)]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


SETTINGS_OF_EVERY_KIND = [
    {},
    {"conditioning": "embedding", "kl_weight": 0},
    {"conditioning": "film", "kl_warmup": 2, "kl_cycles": 2, "free_bits": 0.1},
    {"conditioning": "cross_attention", "likelihood": "gaussian", "binarize": True},
    {"architecture": "conv", "dropout": 0.2},
    {"batch_norm": True, "adversary_weight": 1},
    {"learning_rate": 1e30},
    {"model": "cgan"},
    {"model": "cgan", "conditioning": "concat", "spectral_norm": True, "gan_loss": "hinge"},
    {"model": "cgan", "conditioning": "film", "batch_norm": True, "dropout": 0.1},
    {"model": "cgan", "architecture": "conv", "projection": True},
    {"architecture": "conv", "residual": True, "upsampling": "nearest", "conditioning": "film"},
    {"precision": "bfloat16", "hidden": [256, 256], "conditioning": "embedding"},
    {"model": "cgan", "architecture": "conv", "residual": True, "spectral_norm": True}
    | {"precision": "bfloat16", "batch_norm": True},
]


def hear_ctrl_c():
    """For a child process: tests that run in the background would pass on that it is ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
