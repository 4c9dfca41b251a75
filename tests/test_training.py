"""The fast loop against a plain one, and what every model must do."""

import copy
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import trainer
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save
from torch import nn
from torch.nn import functional as F

from condlab.core import load_data
from condlab.core.models import kernels
from condlab.core.models.building import epoch_seed
from condlab.core.models.conditioning import CONDITIONINGS
from condlab.core.models.layers import Down
from condlab.core.store.study import Training
from condlab.core.training.checkpoints import fit
from condlab.core.training.engine import Engine
from condlab.core.training.replay import Replayed


class Eager(Engine):
    fewest_recorded = 0  # so that even these short runs are replayed


def plain_layers(network):
    layers = [nn.Linear(layer.in_features, layer.out_features) for layer in network.layers]
    for ours, theirs in zip(network.layers, layers, strict=True):
        theirs.load_state_dict(ours.state_dict())
    return layers


def batches(fast, data):
    torch.manual_seed(epoch_seed(0, 1))
    x, y = (
        torch.from_numpy(data.train.images).flatten(1) / 255,
        torch.from_numpy(data.train.labels[:, 0]),
    )
    for rows in fast.kept[torch.randperm(len(fast.kept))].split(128):
        yield x[rows], y[rows]


def assert_same(network, layers):
    for ours, theirs in zip(network.layers, layers, strict=True):
        assert (ours.weight - theirs.weight).abs().mean() < 2e-6  # a step moves a weight by 1e-3


@pytest.mark.parametrize("weight", [0, 1, 4])
def test_the_cvae_follows_a_plain_loop(digits, weight):
    fast = trainer(digits, Eager(), hidden=[256, 200], latent_dim=5, kl_weight=weight)
    e, d = plain_layers(fast.model.encoder), plain_layers(fast.model.decoder)
    encoder = nn.Sequential(e[0], nn.ReLU(), e[1], nn.ReLU(), e[2])
    decoder = nn.Sequential(d[0], nn.ReLU(), d[1], nn.ReLU(), d[2], nn.Sigmoid())
    adam, total = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 1e-3), 0
    for x, y in batches(fast, digits):
        label = F.one_hot(y, 10)
        mean, log_var = encoder(torch.cat([x, label], 1)).chunk(2, 1)
        z = mean + torch.randn_like(mean) * (log_var / 2).exp()
        kl = -0.5 * (1 + log_var - mean**2 - log_var.exp()).sum()
        loss = (
            F.binary_cross_entropy(decoder(torch.cat([z, label], 1)), x, reduction="sum")
            + weight * kl
        )
        adam.zero_grad()
        (loss / len(x)).backward()
        adam.step()
        total += loss.item()
    assert fast.epoch()["loss"] == pytest.approx(total / len(fast.kept), rel=1e-5)
    assert_same(fast.model.encoder, e)
    assert_same(fast.model.decoder, d)


def test_the_cgan_follows_a_plain_loop(digits):
    fast = trainer(digits, Eager(), model="cgan", hidden=[256], latent_dim=64)
    networks = fast.model.generator, fast.model.discriminator
    g, d = map(plain_layers, networks)
    tables = [
        nn.Embedding.from_pretrained(n.conditioning.table.detach().clone(), freeze=False)
        for n in networks
    ]
    generator = nn.Sequential(g[0], nn.LeakyReLU(0.1), g[1], nn.Tanh())
    critic = nn.Sequential(d[0], nn.LeakyReLU(0.1), d[1])
    adams = [
        torch.optim.Adam([*n.parameters(), t.weight], 1e-3, (0.5, 0.999))
        for n, t in zip((generator, critic), tables, strict=True)
    ]

    def miss(images, y, target):
        logits = critic(torch.cat([images, tables[1](y)], 1))
        return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, target))

    for x, y in batches(fast, digits):
        fake = generator(torch.cat([torch.randn(len(x), 64), tables[0](y)], 1))
        adams[1].zero_grad()
        (miss(2 * x - 1, y, 1) + miss(fake.detach(), y, 0)).backward()
        adams[1].step()
        adams[0].zero_grad()
        miss(fake, y, 1).backward()
        adams[0].step()
    fast.epoch()
    assert_same(networks[0], g)
    assert_same(networks[1], d)
    assert torch.allclose(networks[0].conditioning.table, tables[0].weight, atol=1e-4)


def assert_same_gradients(ours, theirs, inputs):
    assert torch.allclose(ours, theirs, rtol=1e-4, atol=1e-4)
    push = torch.randn_like(ours)
    for a, b in zip(
        *(torch.autograd.grad(out, inputs, push) for out in (ours, theirs)), strict=True
    ):
        assert torch.allclose(a, b, rtol=1e-3, atol=1e-3)


@given(
    st.sampled_from([1, 37, 128]),
    st.sampled_from([1, 64, 300]),
    st.integers(0, 12),
    st.sampled_from([1, 30, 1000]),
)
def test_kernels_equal_the_plain_operations(rows, width, joined, scale):
    torch.manual_seed(0)
    x, extra, weight, bias = (
        torch.randn(s, requires_grad=True)
        for s in ((rows, width), (rows, joined), (150, width + joined), (150,))
    )
    plain = F.linear(torch.cat([x, extra], 1), weight, bias)
    assert_same_gradients(kernels.linear(x, extra, weight, bias), plain, [x, extra, weight, bias])
    assert_same_gradients(kernels.tanh(scale * x / 30), torch.tanh(scale * x / 30), [x])
    target = torch.rand(rows, width)
    plain = F.binary_cross_entropy_with_logits(scale * x, target, reduction="none")
    assert torch.allclose(
        kernels.cross_entropy_rows(scale * x.detach(), target), plain.sum(1), rtol=1e-4, atol=1e-3
    )
    assert_same_gradients(kernels.cross_entropy(scale * x, target), plain.sum(), [x])


EVERYTHING = [
    {
        "dropout": 0.2,
        "batch_norm": True,
        "kl_warmup": 2,
        "kl_cycles": 2,
        "free_bits": 0.1,
        "adversary_weight": 1,
    },
    {
        "model": "cgan",
        "spectral_norm": True,
        "projection": True,
        "gan_loss": "hinge",
        "architecture": "conv",
    },
]


@pytest.mark.parametrize("settings", EVERYTHING)
def test_replaying_and_resuming_change_no_bit(digits, settings):
    whole, resumed = Training(Path("a")), Training(Path("b"))
    replayed = trainer(digits, Eager(), epochs=3, **settings)
    assert replayed.recording.repeats > 2
    fit(replayed, whole, 3)
    fit(trainer(digits, epochs=3, **settings), resumed, 1)
    seen, second = [], trainer(digits, epochs=3, **settings)
    fit(second, resumed, 3, (), lambda history: seen.append(len(history)))
    assert seen == [2, 3] and resumed.kept() == [1, 3] and not resumed.checkpoint.exists()
    assert save(replayed.model.state_dict()) == save(second.model.state_dict())
    assert replayed.history == second.history


def test_a_model_too_large_to_replay_trains_in_the_plain_loop(digits, monkeypatch):
    size = sum(p.numel() for p in trainer(digits).model.parameters())
    limit = "condlab.core.training.recorded_epoch.MOST_PARAMETERS"
    monkeypatch.setattr(limit, size)
    assert trainer(digits, Eager()).recording is not None
    monkeypatch.setattr(limit, size - 1)
    assert trainer(digits, Eager()).recording is None


def test_the_plain_operations_serve_where_the_private_ones_are_gone(digits, monkeypatch):
    monkeypatch.setattr(kernels, "ONEDNN", kernels.HAS_ONEDNN)  # also where it is the slower one
    fast = trainer(digits, hidden=[256, 200])
    fast.epoch()
    monkeypatch.setattr(kernels, "ONEDNN", False)
    monkeypatch.setattr("condlab.core.models.adam.FUSED_ADAM", False)
    monkeypatch.delattr(torch, "_fused_adam_")
    plain = trainer(digits, hidden=[256, 200])
    plain.epoch()
    assert_same(fast.model.decoder, plain.model.decoder.layers)


@pytest.mark.parametrize("architecture", ["mlp", "conv"])
@pytest.mark.parametrize("model", ["cvae", "cgan"])
@pytest.mark.parametrize("conditioning", CONDITIONINGS)
def test_every_network_trains_on_odd_colour_images_with_two_attributes(
    conditioning, model, architecture
):
    random = np.random.default_rng(0)
    labels = np.stack([np.arange(81) % 3, np.arange(81) % 2], 1)
    data = load_data((random.random((81, 7, 13, 3)), labels))
    t = trainer(
        data,
        model=model,
        conditioning=conditioning,
        architecture=architecture,
        batch_norm=True,
        val_fraction=0,
        batch_size=13,
    )
    assert len(t.kept) % 13 == 1  # a last batch of one
    before = copy.deepcopy(t.model.state_dict())
    t.epoch()
    assert not t.diverged
    still = [
        name
        for name, p in t.model.named_parameters()
        if "bias" not in name and torch.equal(p, before[name])
    ]
    assert still == []
    z = torch.ones(1, 2)
    first, *others = (
        t.model.generate(z, t.model.one_hot(torch.tensor([y]))) for y in ([0, 0], [1, 0], [0, 1])
    )
    assert first.shape == (1, 3 * 7 * 13)
    assert [torch.equal(first, other) for other in others] == [conditioning == "none"] * 2


def test_the_default_networks_have_the_taught_sizes():
    data = load_data((np.random.default_rng(0).random((50, 28, 28)), np.arange(50) % 10))

    def sizes(network):
        return [network.layers[0].in_features, *(layer.out_features for layer in network.layers)]

    cvae = trainer(data, hidden=[256, 256], latent_dim=16).model
    assert (sizes(cvae.encoder), sizes(cvae.decoder)) == ([794, 256, 256, 32], [26, 256, 256, 784])
    cgan = trainer(data, model="cgan", hidden=[256], latent_dim=64).model
    assert (sizes(cgan.generator), sizes(cgan.discriminator)) == ([74, 256, 784], [794, 128, 1])


def test_film_starts_as_the_identity_and_attention_depends_on_its_query(digits):
    label, hidden = torch.eye(10), torch.randn(10, 16)
    film = trainer(digits, conditioning="film").model.decoder.conditioning
    assert torch.equal(film.modulate(0, hidden, label), hidden)
    attention = trainer(digits, conditioning="cross_attention").model.decoder.conditioning
    added = [attention.modulate(0, h, label) - h for h in (hidden, -hidden)]
    assert not torch.allclose(*added, atol=1e-3)


def test_blind_networks_ignore_the_label(digits):
    x, one, two = torch.rand(1, 64), torch.eye(10)[:1], torch.eye(10)[1:2]
    for sees in (True, False):
        cvae = trainer(digits, encoder_sees_label=sees).model
        assert torch.equal(cvae.encode(x, one)[0], cvae.encode(x, two)[0]) != sees
        cgan = trainer(digits, model="cgan", discriminator_sees_label=sees).model
        assert torch.equal(cgan.score(x, one), cgan.score(x, two)) != sees


def test_kl_schedules(digits):
    def weights(**settings):
        model = trainer(digits, epochs=8, kl_weight=2, **settings).model
        return [float(model.kl_weight(torch.tensor(epoch))) for epoch in (0.0, 1.0, 3.0, 4.0, 5.0)]

    assert weights() == [2] * 5
    assert weights(kl_warmup=4) == [0, 0.5, 1.5, 2, 2]
    assert weights(kl_cycles=2) == [0, 1, 2, 0, 1]


def last_epoch(data, epochs=15, **settings):
    t = trainer(data, epochs=epochs, learning_rate=0.01, **settings)
    return [t.epoch() for _ in range(epochs)][-1]


def test_free_bits_charge_only_what_exceeds_the_allowance(digits):
    model = trainer(digits, kl_weight=3, free_bits=0.5).model
    mean = torch.tensor([[0.5, 2.0]], requires_grad=True)  # KL of 0.125 and 2 nats
    model.encode = lambda x, label: (mean, torch.zeros(1, 2))
    model.recon_loss = lambda *_: torch.zeros(())
    loss, figures = next(model.losses(torch.rand(1, 64), torch.eye(10)[:1], torch.tensor(0.0)))
    assert (loss.item(), figures["kl"].item()) == (3 * (0.5 + 2), 2.125)
    assert torch.autograd.grad(loss, mean)[0].tolist() == [[0, 3 * 2]]


def test_the_adversary_is_left_guessing(digits):
    free, opposed = (
        last_epoch(digits, 30, kl_weight=0.01, adversary_weight=w)["adversary_loss"]
        for w in (1e-6, 30)
    )
    assert free < 1.7 and opposed > 2.1  # guessing costs ln 10 = 2.3


def test_spectral_norm_bounds_each_layer(digits):
    t = trainer(digits, model="cgan", spectral_norm=True)
    t.epoch()
    for layer in t.model.train().discriminator.layers:
        weights = [layer.weight for _ in range(100)]  # each reading is one more power iteration
        assert torch.linalg.matrix_norm(weights[-1], 2).item() == pytest.approx(1, abs=0.01)


def test_weight_zero_stays_finite_and_the_callers_state_is_kept(digits):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    assert all(map(math.isfinite, last_epoch(digits, 60, kl_weight=0).values()))
    assert torch.equal(state, torch.get_rng_state()) and threads == torch.get_num_threads()
    assert last_epoch(digits, 1) == last_epoch(digits, 1) != last_epoch(digits, 1, seed=1)


@pytest.mark.parametrize("image", [(1, 8, 8), (3, 7, 13)])
def test_a_label_joins_a_convolution_as_flat_planes(image):
    torch.manual_seed(0)
    layer = Down(image[0] + 4, 5, image)
    x, label = torch.randn(6, *image, requires_grad=True), torch.randn(6, 4, requires_grad=True)
    joined = torch.cat([x, label[:, :, None, None].expand(-1, -1, *image[1:])], 1)
    plain = torch.nn.Conv2d.forward(layer, joined).movedim(1, -1)
    ours = layer(x.flatten(1), label)
    torch.testing.assert_close(ours, plain)
    gradients = (
        torch.autograd.grad(out.square().mean(), [x, label, *layer.parameters()])
        for out in (ours, plain)
    )
    torch.testing.assert_close(*gradients)


def test_a_replay_repeats_literals_and_refuses_to_read_a_value():
    total = torch.zeros(2)

    def work():
        total.add_(torch.tensor([1.0, 2.0]).mul_(2))

    step = Replayed(work)
    for _ in range(5):
        step()
    assert total.tolist() == [10, 20] and step.work is not work
    reading = Replayed(lambda: total.mul_(2 if total.sum() > 0 else 1))
    reading()
    with pytest.raises(RuntimeError, match="reads a tensor's value"):
        reading()


def test_a_convolution_takes_a_label_of_no_width():
    layer, x = Down(1, 4, (1, 8, 8)), torch.rand(3, 64)
    assert torch.equal(layer(x, x[:, :0]), layer(x))
