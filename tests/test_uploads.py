"""What a sweep on private images sends to W&B."""

import base64
import io
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from helpers import definition
from PIL import Image
from test_wandb import AGENT, METRIC, server, wandb  # noqa: F401 - a fixture

from condlab.ablations import sweep
from condlab.analysis import load_results
from condlab.analysis.measure import gallery
from condlab.core import Study, load_data

CODE = """
from pathlib import Path
import torch
from condlab.core import Conditioning

class Gate(Conditioning):
    def join(self, label):  # PRIVATE_LINE
        return None

def fit(task, kind="blurs", logs=Path.cwd() / "logs"):
    if kind == "fails":
        raise OSError(f"PRIVATE_LINE {logs}")
    images, table = task.images.flatten(1), torch.zeros(1)
    for _ in task.epochs(1, table):
        task.hand_over(decode=lambda z, y: images[: len(z)], latent_dim=64)

    def decode(z, y):
        if kind == "copies":
            return images[(z[:, 0].abs() * 1e4).long() % len(images)]
        return z.sigmoid()

    def encode(x, y):  # so that every reconstruction is the real image itself
        return x.flatten(1).clamp(1e-4, 1 - 1e-4).logit(), torch.full((len(x), 64), -30.0)

    return dict(decode=decode, encode=encode, latent_dim=64)
"""
VARIANTS = (
    {"name": "ours", "epochs": 2, "hidden": [16]},
    {"name": "gated", "epochs": 2, "hidden": [16], "conditioning": "mine.py:Gate"},
    *({"name": k, "model": "mine.py:fit", "kind": k} for k in ("blurs", "copies", "fails")),
)


def sweep_of(dataset):
    parameters = {"dataset": {"value": dataset}, "variant": {"values": list(VARIANTS)}}
    return definition(top=METRIC) | {"parameters": parameters}


@pytest.fixture
def private(digits):
    Path("mine.py").write_text(CODE)
    Path("ward").mkdir()
    np.savez("ward/scans.npz", images=digits.train.images[:700], labels=digits.train.labels[:700])
    data = load_data("ward/scans.npz")
    return np.concatenate([data.train.images, data.test.images])[:, 0]


def pictures_in(body):
    """Every array of pixels that it holds, as a file of tensors, a picture or inside a page."""
    if body[8:10] == b'{"':
        yield from (a for a in safetensors.numpy.load(body).values() if a.dtype == np.uint8)
    inner = re.findall(rb"data:image/(?:png|webp);base64,([\w+/=]+)", body)
    for content in [body] if body.startswith(b"\x89PNG") else map(base64.b64decode, inner):
        yield np.asarray(Image.open(io.BytesIO(content)).convert("L"))


def real_images_in(bodies, images):
    known, found = {image.tobytes() for image in images}, 0
    for array in (array for body in bodies for array in pictures_in(body)):
        if array.ndim == 2 and array.size < 60_000:  # a sheet, with its images anywhere
            array = np.lib.stride_tricks.sliding_window_view(array, (8, 8))
        if array.shape[-2:] == (8, 8):
            found += sum(tile.tobytes() in known for tile in array.reshape(-1, 8, 8))
    return found


def assert_nothing_private(server, images, tmp_path):  # noqa: F811
    assert real_images_in(server.bodies, images) == 0
    for secret in (
        b"PRIVATE_LINE",
        b"def join",
        str(tmp_path).encode(),
        str(Path(__file__).parents[1]).encode(),
    ):
        assert [body[:3000] for body in server.bodies if secret in body] == []


def test_agents_send_no_image_code_or_path_and_pull_draws_the_pictures(
    server,  # noqa: F811
    private,
    condlab,
    tmp_path,
):
    Path("s.json").write_text(json.dumps(sweep_of("ward/scans.npz")))
    wandb("sweep", "-e", "team", "-p", "lab", "s.json")
    agents = [subprocess.Popen(AGENT) for _ in range(2)]
    assert [agent.wait(240) for agent in agents] == [0, 0]
    condlab("pull", "team/lab/s1", "--out", "all", "--wandb", "online", expect=1)
    assert len(server.runs) == 6 and any(b"<html" in body for body in server.bodies)
    assert_nothing_private(server, private, tmp_path)

    ids = load_results("all")[0].set_index("variant")["run_id"]

    def pictures(study, variant):
        return safetensors.numpy.load_file(Study(Path(study)).run(ids[variant]).samples)

    for variant, drawn in (("ours", "swap"), ("blurs", "class_means")):
        assert np.array_equal(
            pictures("all", variant)[drawn], pictures("studies/scans", variant)[drawn]
        )
    assert "not sent to W&amp;B" in Path("all/report.html").read_text()
    condlab("analyze", "all", "--trust-code", "--workers", "1")
    assert np.array_equal(
        pictures("all", "blurs")["swap"], pictures("studies/scans", "blurs")["swap"]
    )
    assert "not sent to W&amp;B" not in Path("all/report.html").read_text()


def test_a_local_sweep_sends_images_only_if_asked(server, private, tasks, tmp_path, monkeypatch):  # noqa: F811
    import wandb as client

    given = sweep_of(str(tmp_path / "ward/scans.npz"))
    sweep(given, out=tmp_path / "s", wandb="online", workers=1)
    assert len(server.runs) == 5 and any(b"<html" in body for body in server.bodies)
    assert_nothing_private(server, private, tmp_path)

    monkeypatch.setenv("CONDLAB_UPLOAD_IMAGES", "1")
    sweep(given, out="asked", wandb="online", workers=1)
    client.teardown()
    for kind in (b'{"', b"PNG", b"<html"):  # which shows that the search finds them in each form
        bodies = [body for body in server.bodies if kind in body[:30]]
        assert real_images_in(bodies, private) > 0, kind


def test_each_copy_is_marked_in_its_own_grid_and_place(digits):
    rng = np.random.default_rng(0)
    grids = {"samples": rng.random((3, 5, 64)), "best": rng.random((4, 2, 64))}
    grids["samples"][2, 1] = digits.train.images[7].ravel() / 255
    grids["best"][3, 0] = digits.test.images[9].ravel() / 255
    marks = gallery._copies(grids, digits)
    assert np.argwhere(marks["samples.copies"].T).tolist() == [[2, 1]]
    assert np.argwhere(marks["best.copies"].T).tolist() == [[3, 0]]
