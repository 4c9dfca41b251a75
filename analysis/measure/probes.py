"""Classifiers that try to read the label from the latent."""

import copy
import math
from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import softmax
from torch import Tensor, nn

from ...core.data.dataset import Indices
from ...core.models.adam import Adam
from ...core.models.layers import Dense
from ...core.models.randomness import repeatable
from ...core.training.replay import Replayed
from .distances import Floats
from .placement import device, placed

IMAGES = 30_000  # most training images that a probe learns from
RATES = (0.01, 0.002)
PATIENCE = 100  # steps without a gain that end the training at one rate
GAIN = 0.005  # nats
HEAD_FREEDOM = 10  # one over the penalty of a linear head, for all features together
PENALTY = 0.03  # on the squared weights, against the loss of a whole batch


class Probe:
    """A `balanced` one counts a rare class as much as a common one."""

    def __init__(
        self, x: Floats, y: Indices, classes: int, *, linear: bool, balanced: bool = False
    ) -> None:
        self.classes = classes
        self.seen, y, counts = np.unique(y, return_inverse=True, return_counts=True)
        weights = counts.mean() / counts if balanced else np.ones(len(counts))
        self.centre, spread = x.mean(0, dtype=float), x.std(0, dtype=float)
        self.spread = np.where(spread > 1e-12 * np.abs(self.centre), spread, 1)
        self.logits: Callable[[Floats], Floats]
        if linear:
            weight, bias = _logistic(self._standardised(x), y, weights, penalty=1)
            self.logits = lambda x: x @ weight.T + bias
        else:
            self.logits = _mlp(self._standardised(x), y, weights)

    def _standardised(self, x: Floats) -> Floats:
        return np.asarray((x - self.centre) / self.spread, np.float32)

    def probabilities(self, x: Floats) -> Floats:
        out = np.zeros((len(x), self.classes))
        out[:, self.seen] = softmax(self.logits(self._standardised(x)), axis=1)
        return out


def _logistic(x: Floats, y: Indices, weights: Floats, penalty: float) -> tuple[Floats, Floats]:
    """The weight and the bias of a logistic regression. `penalty` is on half the squared weights.

    Images lie along the last axis here, as a softmax over a few classes is much faster that way.
    """
    inputs = placed(np.column_stack([x, np.ones(len(x), np.float32)]))
    across, truth = inputs.T.contiguous(), placed(y)[None]
    shares = placed(np.asarray(weights[y] / weights[y].sum(), np.float32))
    wanted = torch.zeros(len(weights), len(y), device=device()).scatter_(0, truth, 1)
    decay = np.append(np.full(x.shape[1], penalty / weights[y].sum()), 0)  # not of the bias

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        table = flat.reshape(len(weights), -1)
        logs = (placed(table.astype(np.float32)) @ across).log_softmax(0)
        loss = -(logs.gather(0, truth) * shares).sum(dtype=torch.float64).item()
        gradient = (logs.exp_().sub_(wanted).mul_(shares) @ inputs).cpu().numpy()
        return loss + (decay * table**2).sum() / 2, (gradient + decay * table).ravel()

    start, options = np.zeros(len(weights) * len(decay)), {"maxiter": 100, "gtol": 1e-3}
    found = minimize(loss_and_gradient, start, method="L-BFGS-B", jac=True, options=options)
    table = found.x.reshape(len(weights), -1).astype(np.float32)
    return table[:, :-1], table[:, -1]


class _Network(nn.Module):
    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = Dense(inputs, (128,)), Dense(128, (48,))
        self.last = nn.Linear(48, classes)

    def forward(self, x: Tensor) -> Tensor:
        """Logits, with a column for each image, as in `_logistic`."""
        hidden = self.second(self.first(x).relu_()).relu_()
        return torch.addmm(self.last.bias[:, None], self.last.weight, hidden.T)


def _mlp(x: Floats, y: Indices, weights: Floats) -> Callable[[Floats], Floats]:
    """Trained at each rate until its cross-entropy on a tenth of the rows stops falling."""
    watched = np.arange(len(x)) % 10 == 0
    watched[np.unique(y, return_index=True)[1]] = False  # every class has to be learnt from
    fitted = torch.from_numpy(np.flatnonzero(~watched))
    checked = torch.from_numpy(np.flatnonzero(watched)) if watched.any() else fitted
    inputs, truth, weight = placed(x), placed(y), placed(weights).float()
    batch = fitted[: int(np.clip(len(fitted) // 10, 1, 512))].to(device(), copy=True)
    steps = len(fitted) // len(batch)

    def loss(rows: Tensor) -> Tensor:
        classes = truth.index_select(0, rows)
        logits: Tensor = model(inputs.index_select(0, rows))
        logs = logits.log_softmax(0).gather(0, classes[None])[0]
        counts = weight.index_select(0, classes)
        return -logs.dot(counts) / counts.sum()

    def learn() -> None:
        adam.minimise(loss(batch))

    with repeatable(0), torch.enable_grad():
        model = _Network(x.shape[1], len(weights)).to(device())
        best, lowest = copy.deepcopy(model.state_dict()), math.inf
        for rate in RATES:
            adam = Adam([*model.parameters()], rate, (0.9, 0.999), PENALTY / len(batch))
            step, stalled = Replayed(learn), 0
            while stalled < PATIENCE:
                order = fitted[torch.randperm(len(fitted))].to(device())
                for rows in order.split(len(batch))[:steps]:
                    batch.copy_(rows)
                    step()
                found = loss(checked.to(device())).item()
                stalled = 0 if found < lowest - GAIN else stalled + steps
                if found < lowest:
                    best, lowest = copy.deepcopy(model.state_dict()), found
            model.load_state_dict(best)
    return lambda x: model(placed(x)).detach().T.cpu().numpy()


def linear_head(x: Floats, y: Indices, classes: int) -> tuple[Floats, Floats]:
    """A weight and a bias that give logits. A class that `y` lacks is never named."""
    seen, y, counts = np.unique(y, return_inverse=True, return_counts=True)
    centre, size = x.mean(0), float(x.std(0).mean()) or 1.0
    penalty = x.shape[1] / HEAD_FREEDOM
    fitted, offset = _logistic((x - centre) / size, y, counts.mean() / counts, penalty)
    weight, bias = np.zeros((classes, x.shape[1]), np.float32), np.full(classes, -1e4, np.float32)
    weight[seen] = fitted / size
    bias[seen] = offset - weight[seen] @ centre
    return weight, bias
