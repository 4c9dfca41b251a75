"""Training with its products in bfloat16."""

import pytest
import torch
from helpers import definition, trainer
from torch.utils._python_dispatch import TorchDispatchMode

from condlab.ablations import sweep
from condlab.core import Model
from condlab.core.models import kernels
from condlab.core.training.engine import Engine

PRODUCTS = ("mm", "addmm", "_linear_pointwise", "convolution", "convolution_backward")
KINDS = [
    {"hidden": [256, 256], "conditioning": "embedding"},
    {"architecture": "conv", "residual": True, "conditioning": "film", "batch_norm": True},
    {"model": "cgan", "architecture": "conv", "conditioning": "concat"},
]


class Products(TorchDispatchMode):
    """Collects the types that products are computed in."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation.overloadpacket.__name__ in PRODUCTS:
            self.types.add(args[1].dtype)
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("given", KINDS, ids=str)
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_products_have_the_precision_and_weights_stay_in_float32(digits, given, precision):
    fast = trainer(digits, precision=precision, **given)
    with Products() as seen:
        seen.types = set()
        fast.train_on(fast.kept[:128], torch.zeros(1))
    assert seen.types == {getattr(torch, precision)}
    assert {t.dtype for t in fast.state().values() if t.is_floating_point()} == {torch.float32}


@pytest.mark.parametrize("given", KINDS, ids=str)
def test_the_loss_moves_a_little_and_a_replay_gives_the_same_bits(digits, given):
    replaying = Engine()
    replaying.fewest_recorded = 0
    exact = trainer(digits, **given).epoch()
    plain, replayed = (trainer(digits, e, precision="bfloat16", **given) for e in (None, replaying))
    assert replayed.recording and not plain.recording
    rounded = plain.epoch()
    assert rounded == replayed.epoch() != exact
    losses = [name for name in exact if name.endswith("loss")]
    assert [rounded[n] for n in losses] == pytest.approx([exact[n] for n in losses], rel=0.02)


@pytest.mark.parametrize("fast", [True, False])
def test_a_processor_without_the_instructions_is_named_once(tasks, monkeypatch, capfd, fast):
    monkeypatch.setattr(kernels, "has_fast_bfloat16", lambda: fast)
    table = sweep(definition(precision=("float32", "BFloat16"), seed=(0, 1))).results
    assert capfd.readouterr().err.count("no instructions for bfloat16") == (not fast)
    counts = table.groupby("training_precision")["recon"].nunique().to_dict()
    assert counts == {"bfloat16": 2, "float32": 2} and table["precision"].between(0, 1).all()


def test_the_default_likelihood_keeps_a_bright_pixels_gradient(digits):
    class Bright(Model):
        def generate(self, z, label):
            return (z @ torch.ones(1, 64)).sigmoid()

    z = torch.tensor([[7.0]], requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        loss = Bright(None, digits.info, None).recon_loss(z, None, torch.zeros(1, 64))
    loss.backward()
    assert (loss.item(), z.grad.item()) == pytest.approx((64 * 7, 64), rel=0.01)
