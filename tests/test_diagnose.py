import functools
import math
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from planted import STYLE, TRUTH, Planted
from scipy import stats
from torch import nn

from condlab.analysis import diagnose, load_results
from condlab.analysis.measure import metrics
from condlab.analysis.measure.model_under_test import ModelUnderTest
from condlab.core import InputError, load_data
from condlab.reports import write_report, write_run_report


@functools.cache
def planted():
    return Planted()


@functools.cache
def result(name):
    return diagnose(**planted().models()[name], dataset="digits")


@pytest.mark.parametrize("name", TRUTH)
def test_a_planted_model_gets_its_findings_and_no_others(name):
    assert result(name).findings == TRUTH[name]
    assert all(math.isfinite(value) for value in result(name).metrics.values())
    assert all(f.evidence and f.advice and not f.doubtful for f in result(name).evidence)


@pytest.mark.slow
@pytest.mark.parametrize("name", TRUTH)
def test_planted_models_on_mnist(mnist, name):
    found = diagnose(**Planted(mnist).models()[name], dataset=mnist)
    print(
        name,
        {
            key: round(found.metrics[key], 2)
            for key in ("quality", "variety", "copying", "near_copies")
        },
    )
    # At 500 images a class, quality sees a blur that 36 images hide, and snow spoils all alike.
    on_mnist = {"blurred generator": ["poor_samples"], "snowy": ["poor_samples"]}
    assert found.findings == (TRUTH | on_mnist)[name]


def test_the_probe_on_the_mean_cries_wolf_and_the_one_on_z_does_not():
    values = result("whispering means").metrics
    assert values["probe_mu"] == 1 and values["probe_z"] < 0.2
    assert values["active_units"] == 0 and values["leak_nats"] < 0.05
    assert (
        values["label_accuracy"] == 1 and values["coverage"] < result("healthy").metrics["coverage"]
    )


def test_known_values_of_the_class_mean_model(digits):
    values, p = result("class means").metrics, planted().means.numpy().clip(1e-7, 1 - 1e-7)
    x, p = digits.test.images.reshape(-1, 64) / 255, p[digits.test.labels[:, 0]]
    assert values["recon"] == pytest.approx(
        -(x * np.log(p) + (1 - x) * np.log(1 - p)).sum(1).mean(), 1e-4
    )
    assert [values[name] for name in ("kl", "latent_use", "source_accuracy")] == [0, 0, 0]
    assert values["variety"] < 1e-3 and abs(values["style_slant"]) < 1e-3


def test_a_copied_label_is_active_but_is_no_style():
    values = result("label in z").metrics
    assert (values["active_units"], values["active_units_within_class"]) == (STYLE + 10, STYLE)
    assert values["leak_nats"] == pytest.approx(math.log(10), abs=0.05)
    assert values["source_accuracy"] > 0.9 and values["swap_accuracy"] < 0.05
    assert result("healthy").metrics["latent_use"] > 3


def test_per_class_singles_out_the_one_failing_class():
    found = result("draws 3 for 8")
    table = found.per_class.set_index("class")
    assert dict(table["findings"][table["findings"] != ""]) == {"8": "label_ignored"}
    assert table["coverage"].idxmin() == table["class_kid"].idxmax() == "8"
    assert np.argmax(found.measurements.confusion["digit"][8]) == 3


def test_nll_matches_numerical_integration_and_cas_sees_wrong_labels(digits):
    def decode(z, y):
        return (planted().means[y].clamp(0.05, 0.95).logit() + 0.3 * z).sigmoid()

    def encode(x, y):
        return torch.full((len(x), 1), -0.2), torch.full((len(x), 1), -0.1)

    values = diagnose(
        decode=decode, encode=encode, latent_dim=1, dataset="digits", full=True
    ).metrics
    x, y = (
        torch.from_numpy(digits.test.images).flatten(1) / 255,
        torch.from_numpy(digits.test.labels[:, 0]),
    )
    grid = np.linspace(-7, 7, 281)
    joint = [
        stats.norm.logpdf(z)
        - nn.functional.binary_cross_entropy(decode(float(z), y), x, reduction="none").sum(1)
        for z in grid
    ]
    exact = -(torch.stack(joint).logsumexp(0) + math.log(grid[1] - grid[0])).mean().item()
    assert values["nll"] == pytest.approx(exact, abs=0.02)
    assert values["nll"] < values["recon"] + values["kl"] and values["cas"] > 0.7
    shifted = diagnose(
        decode=lambda z, y: decode(z, (y + 1) % 10), latent_dim=1, dataset="digits", full=True
    )
    assert shifted.metrics["cas"] < 0.1 and "cas" not in result("healthy").metrics


@pytest.mark.parametrize("shared", [True, False])
def test_style_is_shared_only_when_one_z_sets_it_for_every_label(shared):
    def bars(z, y):
        thick, slant, height = (
            (z[:, :3] if shared else z.view(len(z), 10, 3)[range(len(z)), y])
            .tanh()
            .T[:, :, None, None]
        )
        rows, columns = torch.arange(8.0)[:, None] - 3.5, torch.arange(8.0) - 3.5
        across = (1.6 + 0.9 * thick - (columns + 0.5 * slant * rows).abs()).clamp(0, 1)
        return across * (3 - (rows - 1.2 * height).abs()).clamp(0, 1)

    values = diagnose(decode=bars, latent_dim=30, dataset="digits").metrics
    for trait in ("thickness", "slant", "position"):
        assert values[f"style_{trait}"] == pytest.approx(float(shared), abs=0.1)


@pytest.mark.parametrize(
    ("output", "words"),
    [
        (lambda n: 5 * torch.randn(n, 64), "logits"),
        (lambda n: torch.randn(n, 64).tanh(), "tanh"),
        (lambda n: 255 * torch.rand(n, 64), "255"),
        (lambda n: torch.full((n, 64), math.nan), "NaN"),
        (lambda n: torch.rand(n, 8, 8, 1), "channels first"),
        (lambda n: torch.rand(2 * n, 64), "shape"),
        (lambda n: (torch.rand(n, 64), 1), "tuple"),
    ],
)
def test_wrong_output_is_named(output, words):
    with pytest.raises(InputError, match=words):
        diagnose(decode=lambda z, y: output(len(z)), latent_dim=2, dataset="digits")


@pytest.mark.parametrize("dataset", ["digits", "grey photos"])
@pytest.mark.parametrize("noise", [0, 0.04])
@pytest.mark.parametrize(("scale", "shift"), [(1.06, -0.06), (1.1, 0), (2, -1), (255, 0)])
def test_following_the_advice_on_pixels_gives_the_images_back(digits, dataset, noise, scale, shift):
    stream = torch.Generator().manual_seed(0)
    real = torch.from_numpy(digits.test.images) / 255
    if dataset == "grey photos":
        real = (0.5 + 0.22 * torch.randn(real.shape, generator=stream)).clamp(0, 1)
    x = scale * (real + noise * torch.randn(real.shape, generator=stream)) + shift
    with pytest.raises(InputError, match=r"not 0\.\.1") as refusal:
        diagnose(
            decode=lambda z, y: x[torch.arange(len(z)) % len(x)], latent_dim=2, dataset="digits"
        )
    advised = eval(str(refusal.value).rpartition("return ")[2].rstrip("."))
    assert advised.min() >= 0 and advised.max() <= 1 and (advised - real).abs().mean() < 0.07


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda mean, log_var: mean, "two values"),
        (lambda mean, log_var: (mean[:, :3], log_var[:, :3]), "latent_dim=12"),
        (lambda mean, log_var: (mean, (log_var / 2).exp()), "standard deviation"),
    ],
)
def test_a_wrong_posterior_is_named(change, words):
    with pytest.raises(InputError, match=words):
        diagnose(
            decode=planted().draw,
            encode=lambda x, y: change(*planted().style(x, y)),
            latent_dim=STYLE,
            dataset="digits",
        )


def test_modules_and_random_states_are_left_as_they_were():
    net = nn.Sequential(nn.Linear(4, 64), nn.BatchNorm1d(64), nn.Dropout(0.5), nn.Sigmoid())
    net[3].eval()
    modes = []

    def decode(z, y):
        modes.append(net.training or net[2].training)
        random.random(), np.random.rand(), torch.rand(1), y.zero_()
        return net(z).view(-1, 1, 8, 8)

    def states():
        return random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().tolist()

    before = states()
    first, second = (diagnose(decode=decode, latent_dim=4, dataset="digits").metrics for _ in "12")
    assert first == second and states() == before and not any(modes)
    assert [m.training for m in net.modules()] == [True, True, True, True, False]
    assert net[1].num_batches_tracked == 0


def test_the_callers_inference_mode_and_autocast_change_nothing():
    healthy = planted().models()["healthy"]
    with torch.inference_mode(), torch.autocast("cpu"):
        found = diagnose(**healthy, dataset="digits")
    assert found.metrics == result("healthy").metrics


def test_a_caller_who_works_in_float64_gets_the_same_answers():
    healthy, expected = planted().models()["healthy generator"], result("healthy generator").metrics

    def decode(z, y):
        assert z.dtype == torch.zeros(1).dtype == torch.float64
        return healthy["decode"](z.float(), y).double()

    torch.set_default_dtype(torch.float64)
    try:
        found = diagnose(**healthy | {"decode": decode}, dataset="digits")
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert found.metrics == expected


def test_a_weak_judge_is_admitted_and_a_small_class_is_not_scored():
    labels = np.repeat(["a", "b", "rare"], [150, 150, 12])
    data = load_data((np.random.default_rng(0).random((312, 6, 6)), labels))
    found = diagnose(decode=lambda z, y: torch.zeros(len(z), 36), latent_dim=2, dataset=data)
    assert found.evidence and all(finding.doubtful for finding in found.evidence)
    assert "too weak" in found.evidence[0].sentence()
    rare = found.per_class.set_index("class").loc["rare"]
    assert rare["note"] == "too small to measure" and math.isnan(rare["coverage"])


def test_saved_results_are_compared_and_stale_ones_are_not_mixed(monkeypatch):
    for seed in (0, 1):
        for name in ("healthy", "class means"):
            result(name).save("mine", settings={"variant": name, "beta": 1.0}, seed=seed)
    result("healthy").save("mine", settings={"variant": "healthy", "beta": 1}, seed=0)
    with pytest.raises(InputError, match="already holds"):
        result("class means").save("mine", settings={"variant": "healthy", "beta": 1}, seed=0)
    with pytest.raises(InputError, match="column"):
        result("healthy").save("mine", settings={"kl": 1})
    write_report("mine")
    page = Path("mine/report.md").read_text()
    assert "variant=healthy has the best val_quality" in page
    assert "every run with variant class means" in page
    assert "The latent carries" in write_run_report(result("class means")).read_text()

    monkeypatch.setattr(metrics, "OLDEST_COMPARABLE", metrics.VERSION + 1)
    table, per_class = load_results("mine")
    assert len(table) == 4 and "coverage" not in table and per_class.empty
    assert table["note"].str.contains("condlab analyze").all()


def test_a_saved_vae_and_gan_share_a_report():
    for name in ("healthy", "one image"):
        result(name).save("mine", settings={"variant": name, "latent_dim": [4, 8]})
    write_report("mine")
    page = Path("mine/report.md").read_text()
    assert "### Label leakage" in page and "every run with variant one image" in page


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_a_scripted_module_is_measured_in_eval_mode_too():
    net = torch.jit.script(nn.Sequential(nn.Linear(4, 64), nn.BatchNorm1d(64), nn.Sigmoid()))
    diagnose(decode=lambda z, y: net(z), latent_dim=4, dataset="digits")
    assert net.training and net.state_dict()["1.num_batches_tracked"] == 0


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 64), nn.Dropout(0.5))

    def decode(self, z, y):
        return (self.layers(z) + self.training * torch.randn(64)).sigmoid()

    def sample(self, z, y):
        self.eval()
        return self.decode(z, y)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("way", ["method", "behind a lambda", "sets its mode", "compiled"])
def test_a_module_is_measured_in_eval_mode_however_it_is_reached(way):
    net, z = Noisy(), torch.ones(3, 4)
    compiled = torch.compile(net.decode, backend="eager") if way == "compiled" else None
    decode = {
        "method": net.decode,
        "behind a lambda": lambda z, y: net.decode(z, y),
        "sets its mode": net.sample,
        "compiled": compiled,
    }[way]
    if compiled:
        compiled(z, None)  # as in training
    tested = ModelUnderTest.of_keywords(load_data("digits").info, decode=decode, latent_dim=4)
    drawn = tested.decode(z.numpy(), np.zeros((3, 1), int))
    assert all(module.training for module in net.modules())
    assert np.allclose(drawn, net.eval().decode(z, None).detach())
