"""Faster forms of a few building blocks. Each is tested against the plain PyTorch one."""

import platform
from typing import Any

import torch
from torch import Tensor

# PyTorch sends float32 products to MKL, which leaves AVX-512 unused on AMD processors. oneDNN uses
# it, and is then twice as fast. Without AVX-512 it is slower, as it is for small products.
# The call is private to PyTorch, so the plain product serves where it is gone.
HAS_ONEDNN = platform.machine() in ("x86_64", "AMD64") and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)
ONEDNN = HAS_ONEDNN and torch.backends.cpu.get_cpu_capability() == "AVX512"
LARGE = 2**20


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`, outside autograd. The size alone picks the library, so runs repeat."""
    # Shapes that do not fit get PyTorch's plain message; oneDNN's does not name them.
    if ONEDNN and _large(x, weight) and x.shape[1] == weight.shape[1]:
        out: Tensor = torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")
        return out
    return torch.nn.functional.linear(x, weight, bias)


def _large(x: Tensor, weight: Tensor) -> bool:
    usual_type = x.dtype in (torch.float32, torch.bfloat16)
    return x.shape[0] * weight.numel() > LARGE and x.is_cpu and usual_type


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, extra: Tensor | None, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.width = x.shape[1]
        if extra is not None:
            x = torch.cat([x, extra], 1)
        ctx.save_for_backward(x, weight)
        return product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        for_x, for_extra, for_weight, for_bias = ctx.needs_input_grad
        return (
            product(grad, weight.t())[:, : ctx.width] if for_x else None,
            # An embedding needs its few columns only, not the gradient of the image beside it.
            grad @ weight[:, ctx.width :] if for_extra else None,
            product(grad.t(), x.t()) if for_weight else None,
            grad.sum(0) if for_bias else None,
        )


def linear(x: Tensor, extra: Tensor | None, weight: Tensor, bias: Tensor) -> Tensor:
    """`F.linear(torch.cat([x, extra], 1), weight, bias)`."""
    if _large(x, weight):
        if torch.is_autocast_enabled("cpu"):  # which does not know this function
            x, weight, bias = x.bfloat16(), weight.bfloat16(), bias.bfloat16()
            extra = None if extra is None else extra.bfloat16()
        out: Tensor = _Linear.apply(x, extra, weight, bias)
        return out
    return torch.nn.functional.linear(
        x if extra is None else torch.cat([x, extra], 1), weight, bias
    )


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, target: Tensor) -> Tensor:
        ctx.save_for_backward(logits, target)
        if logits.is_cuda:  # where the count of kernels is what costs
            return torch.nn.functional.softplus(logits).addcmul_(logits, target, value=-1).sum()
        # softplus(l) - l*t = (|l| + l)/2 - l*t - log sigmoid(|l|). Each sigmoid is at least
        # one half, so 64 of them multiply safely and share one logarithm, the slow part.
        size = logits.abs()
        straight = (size.sum() + logits.sum()) / 2 - torch.dot(logits.ravel(), target.ravel())
        curved = size.sigmoid_()
        if curved.numel() % 64 == 0:
            curved = curved.reshape(64, -1).prod(0)
        return straight - curved.log_().sum()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        logits, target = ctx.saved_tensors
        return logits.sigmoid().sub_(target).mul_(grad), None


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    """`F.binary_cross_entropy_with_logits(logits, target, reduction="sum")`."""
    out: Tensor = _CrossEntropy.apply(logits, target)
    return out


def cross_entropy_rows(logits: Tensor, target: Tensor) -> Tensor:
    """The same for each row, outside autograd."""
    return (logits.relu() - logits * target - logits.abs().sigmoid_().log_()).sum(1)


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        y = (x + x).sigmoid_().mul_(2).sub_(1)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        out: Tensor = torch.ops.aten.tanh_backward.default(grad, *ctx.saved_tensors)
        return out


def tanh(x: Tensor) -> Tensor:
    """`torch.tanh`, by way of the sigmoid, which is several times faster on a CPU."""
    out: Tensor = x.tanh() if x.is_cuda else _Tanh.apply(x)
    return out


def has_fast_bfloat16() -> bool:
    """Whether this processor has instructions for it."""
    if platform.machine() in ("x86_64", "AMD64"):
        return torch.cpu._is_avx512_bf16_supported()
    return torch.backends.mkldnn.is_available() and bool(
        torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )
