"""The choice of judge, with networks that need no download."""

import http.server
import os
import threading
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import definition, weights
from planted import Planted

from condlab.ablations import analyze, sweep, train
from condlab.ablations.cli import main
from condlab.analysis import diagnose, load_results
from condlab.analysis.compare.entries import read_entries
from condlab.analysis.compare.grouping import experiments
from condlab.analysis.measure import distances, extractors, feature_judge, pretrained_weights
from condlab.analysis.measure.shifted_copies import likest
from condlab.core import InputError, Study, load_data
from condlab.reports import write_report

OWN = """
import torch
projection = torch.randn(64, 40, generator=torch.Generator().manual_seed(0))

def features(images):
    return (images.flatten(1) @ projection).tanh()
"""


def stripes(side, channels, *, readable=True):
    random = np.random.default_rng(0)
    images = random.integers(0, 100, (200, channels, side, side), np.uint8)
    images[::2, :, 3] += 150 * readable
    return load_data((images, np.arange(200) % 2))


@pytest.mark.parametrize(
    ("side", "channels", "readable", "is_small"),
    [(20, 1, True, True), (20, 1, False, False), (20, 3, True, False), (8, 3, False, True)],
)
def test_auto_keeps_the_small_judge_only_where_it_serves(
    monkeypatch, side, channels, readable, is_small
):
    monkeypatch.setattr(feature_judge, "pretrained", lambda name, side: name)
    found = feature_judge.extractor_for("auto", stripes(side, channels, readable=readable), None)
    assert found == (None if is_small else "dinov2")


def test_without_the_weights_nothing_trains_and_no_blind_judge_stands_in(tasks):
    with pytest.raises(
        InputError, match=r"hf download timm/\S+ .*--revision \w{40}.*CONDLAB_WEIGHTS"
    ):
        sweep(definition(), dataset=stripes(20, 3))
    assert not tasks
    with pytest.raises(InputError, match="Did you mean"):
        sweep(definition(judge="dino2"))


def test_a_sweep_with_the_small_judge_needs_no_weights(tasks):
    split = stripes(20, 3).train
    np.savez("colour.npz", images=split.images, labels=split.labels[:, 0])
    found = sweep(definition(dataset="colour.npz", judge="small"))
    assert list(found.results["status"]) == ["complete"]


def test_the_download_asks_for_the_pinned_revision(condlab):
    asked = []

    class Mirror(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Mirror) as mirror:
        threading.Thread(target=mirror.serve_forever, daemon=True).start()
        # The machine's own hub settings, such as a timeout or a token, are not for this mirror.
        own = ("HF_", pretrained_weights.FOLDER)
        variables = {k: v for k, v in os.environ.items() if not k.startswith(own)}
        variables |= {"HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}", "HF_HUB_CACHE": "hf"}
        said = condlab("train", "--dataset", "digits", "--judge", "DINOv2", expect=2, env=variables)
        mirror.shutdown()
    assert "hf download" in said and f"/resolve/{pretrained_weights.REVISION}/" in asked[0]


def test_a_timm_model_is_read_from_a_folder(monkeypatch, digits):
    import safetensors.torch
    import timm

    name = "test_vit.r160_in1k"
    (folder := Path("weights", name)).mkdir(parents=True)
    plain = timm.create_model(name).eval()
    safetensors.torch.save_model(plain, folder / "model.safetensors")
    monkeypatch.setenv(pretrained_weights.FOLDER, "weights")
    images = torch.rand(20, 3, 160, 160)
    found = extractors.pretrained("test_vit", 160).features(images.numpy(), (3, 160, 160))
    plain.reset_classifier(0)
    assert np.allclose(found, plain(2 * images - 1).detach(), atol=1e-4)


def test_another_judge_trains_nothing_and_is_never_compared(epochs):
    Path("own.py").write_text(OWN)
    sweep(definition(kl_weight=(0.1, 1)), out="s")
    trained = len(epochs)
    both = definition(kl_weight=(0.1, 1), judge=("auto", "own.py:features"))
    sweep(both, out="s")
    assert len(epochs) == trained and len(set(weights("s").values())) == 2
    assert sorted(load_results("s")[0]["judge"]) == ["own.py:features"] * 2 + ["small"] * 2
    found = experiments(study := Study(Path("s")), read_entries(study))
    assert [(x.judge, x.factors) for x in found] == [
        ("small", ["kl_weight"]),
        ("own.py:features", ["kl_weight"]),
    ]
    page = write_report("s").with_suffix(".md").read_text()
    assert "judge own.py:features" in page and "The models compared" not in page

    Path("own.py").write_text(OWN.replace("tanh", "relu"))
    sweep(both, out="s")
    assert len(epochs) == trained and len(load_results("s")[0]) == 6
    assert len(analyze("s")) == 4 and analyze("s", trust_code=True) == {}
    with pytest.raises(InputError, match="two judges"):
        sweep(both | {"method": "random"})


def test_real_images_are_read_once_and_a_run_sends_few(digits):
    sent, projection = [], torch.randn(64, 40, generator=torch.Generator().manual_seed(1))

    def features(images):
        sent.append(len(images))
        return images.flatten(1) @ projection

    models = Planted(digits).models()
    for name in ("healthy", "label in z"):
        sent.clear()
        found = diagnose(**models[name], dataset=digits, judge=features, val_fraction=0.25)
    assert found.findings == ["label_leakage"] and 1000 < sum(sent) <= 2500
    assert (
        found.save("s").measurements().features
        and len(load_results("s")[0]["quality"].dropna()) == 1
    )


def test_the_small_judge_reads_labels_that_the_features_hide(digits):
    found = diagnose(
        **Planted(digits).models()["healthy"], dataset=digits, judge=lambda x: x.mean(2)
    )
    assert found.metrics["judge_accuracy"] > 0.93


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x.mean(), "a row of features"),
        (lambda x: x.flatten(1) / 0, "NaN"),
        (torch.rand_like, "each time"),
    ],
)
def test_a_judge_that_cannot_serve_is_refused(digits, function, words):
    with pytest.raises(InputError, match=words):
        diagnose(samples=(digits.test.images, digits.test.labels), dataset=digits, judge=function)


def test_fd_and_kd_are_those_of_torchmetrics():
    from torchmetrics.image.fid import FrechetInceptionDistance
    from torchmetrics.image.kid import KernelInceptionDistance

    random, same = np.random.default_rng(0), torch.nn.Identity()
    real, fake = random.normal(size=(800, 24)), random.gamma(2, 0.5, (800, 24))
    same.num_features, theirs = 24, []
    for metric in (FrechetInceptionDistance(same), KernelInceptionDistance(same, 2, 800)):
        metric.update(torch.from_numpy(real), real=True)
        metric.update(torch.from_numpy(fake), real=False)
        theirs.append(float(np.ravel(metric.compute())[0]))
    fd = distances.frechet_distance(distances.Cloud(real), distances.Cloud(fake))
    assert [fd, distances.kernel_distance(real, fake)] == pytest.approx(theirs, rel=1e-6)


def test_with_as_many_samples_as_training_images_fd_is_against_those(digits):
    def pixels(images):
        return images.flatten(1)

    found = diagnose(
        samples=(digits.train.images, digits.train.labels), dataset=digits, judge=pixels
    )
    assert found.metrics["fd"] < 1e-3 < found.metrics["val_fd"]


def test_the_search_finds_shifted_and_flipped_copies():
    from scipy import ndimage

    noise = np.random.default_rng(0).normal(size=(700, 3, 40, 40))
    real = (128 + 600 * ndimage.gaussian_filter(noise, (0, 0, 2, 2))).clip(0, 255).astype(np.uint8)
    copies = np.roll(real[::70, :, :, ::-1], (3, -4), (2, 3)).astype(np.float32) / 255
    assert likest(copies, real, np.arange(700)).tolist() == list(range(0, 700, 70))


def test_strokes_are_measured_only_on_a_dark_ground(tasks, digits):
    for images, measured in ((digits.train.images, True), (255 - digits.train.images, False)):
        run = train(dataset=(images[:400], digits.train.labels[:400]), epochs=1, hidden=[8])
        assert ("style_slant" in run.measurements().metrics) == measured
    assert main(["train", "--dataset", "digits", "--judge", "a b"]) == 2


@pytest.mark.skipif(torch.cuda.is_available(), reason="it needs a GPU that fails")
def test_samples_are_judged_on_the_cpu_if_the_gpu_fails(digits, monkeypatch, capsys):
    def no_memory(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    usual = diagnose(samples=digits, dataset=digits).metrics
    monkeypatch.setattr("condlab.analysis.diagnosis.best_device", lambda: "cuda")
    monkeypatch.setattr(
        torch, "autocast", lambda where, **_: no_memory() if where == "cuda" else nullcontext()
    )
    assert diagnose(samples=digits, dataset=digits).metrics == usual
    assert "judged on the CPU: CUDA out of memory" in capsys.readouterr().err
