"""Residual blocks and the two ways of upsampling."""

import pytest
import torch
from helpers import trainer
from torch.nn import functional as F

from condlab.core import load_data
from condlab.core.models.layers import Up

CONV = {"architecture": "conv", "channels": [6, 8]}


def test_nearest_upsampling_repeats_each_pixel_and_then_convolves():
    torch.manual_seed(0)
    layer, x = Up(5, 4, (13, 10), last=False, nearest=True), torch.randn(3, 7, 5, 5)
    repeated = F.interpolate(x.movedim(-1, 1), scale_factor=2)
    plain = F.conv2d(repeated, layer.weight.transpose(0, 1).flip(2, 3), layer.bias, padding=1)
    assert torch.allclose(layer(x), plain[:, :, :13].movedim(1, -1), atol=1e-5)


@pytest.mark.parametrize("nearest", [True, False])
def test_only_transposed_upsampling_turns_a_flat_image_into_a_chequerboard(nearest):
    torch.manual_seed(0)
    inner = Up(3, 1, (16, 16), last=False, nearest=nearest)(torch.ones(1, 8, 8, 3))[:, 2:-2, 2:-2]
    assert (inner.std() < 1e-6) == nearest


@pytest.mark.parametrize("model", ["cvae", "cgan"])
def test_each_network_has_a_residual_block_at_each_size_and_all_of_them_learn(model):
    images = torch.rand(60, 3, 11, 14, generator=torch.Generator().manual_seed(0))
    data = load_data((images, torch.arange(60) % 3))
    fast = trainer(data, model=model, residual=True, upsampling="nearest", **CONV)
    before = {k: v.clone() for k, v in fast.model.state_dict().items() if "residuals" in k}
    fast.epoch()
    after = fast.model.state_dict()
    assert len(before) == 2 * 2 * 4  # networks, sizes, and the tensors of two convolutions
    assert not any(
        torch.equal(after[name], old) for name, old in before.items() if "weight" in name
    )


def test_spectral_norm_covers_the_residual_blocks(digits):
    model = trainer(digits, model="cgan", residual=True, spectral_norm=True, **CONV).model
    for block in model.discriminator.residuals.values():
        for layer in (block.wide, block.narrow):
            assert torch.linalg.matrix_norm(layer.weight.flatten(1), 2).item() == pytest.approx(
                1, 0.05
            )
