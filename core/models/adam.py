"""The optimiser of every training, the judge's and the probes' included."""

from typing import Any

import torch
from torch import Tensor

# The fused call is private to PyTorch, so plain operations serve where it is gone.
FUSED_ADAM = hasattr(torch, "_fused_adam_")


class Adam:
    """`torch.optim.Adam(fused=True)` without its per-step bookkeeping and slow first import."""

    def __init__(
        self, parameters: list[Tensor], rate: float, betas: tuple[float, float], decay: float = 0.0
    ) -> None:
        self.parameters, self.rate, self.betas, self.decay = parameters, rate, betas, decay
        self.means = [torch.zeros_like(p) for p in parameters]
        self.squares = [torch.zeros_like(p) for p in parameters]
        self.steps = torch.zeros((), device=parameters[0].device)

    def state(self) -> list[Tensor]:
        return [self.steps, *self.means, *self.squares]

    def minimise(self, loss: Tensor) -> None:
        grads = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        self.steps += 1
        with torch.no_grad():
            (self._fused if FUSED_ADAM else self._plain)([grad.contiguous() for grad in grads])

    def _fused(self, grads: list[Tensor]) -> None:
        tensors = self.parameters, grads, self.means, self.squares
        numbers: dict[str, Any] = {
            "lr": self.rate,
            "beta1": self.betas[0],
            "beta2": self.betas[1],
            "eps": 1e-8,
        }
        numbers |= {"weight_decay": self.decay, "amsgrad": False, "maximize": False}
        torch._fused_adam_(*tensors, [], [self.steps] * len(grads), **numbers)

    def _plain(self, grads: list[Tensor]) -> None:
        first, second = (1 - beta**self.steps for beta in self.betas)
        for p, grad, mean, square in zip(
            self.parameters, grads, self.means, self.squares, strict=True
        ):
            grad = grad.add(p, alpha=self.decay)
            mean.lerp_(grad, 1 - self.betas[0])
            square.lerp_(grad * grad, 1 - self.betas[1])
            p.addcdiv_(mean / first, (square / second).sqrt() + 1e-8, value=-self.rate)
