"""Classifiers that try to read the label from the latent."""

import copy
import math
import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.data.dataset import Indices
from ...core.models import kernels
from ...core.training.replay import Replayed
from .distances import Floats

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
        self.predict = (_logistic if linear else _mlp)(self._standardised(x), y, weights)

    def _standardised(self, x: Floats) -> Floats:
        return np.asarray((x - self.centre) / self.spread, np.float32)

    def probabilities(self, x: Floats) -> Floats:
        out = np.zeros((len(x), self.classes))
        out[:, self.seen] = self.predict(self._standardised(x))
        return out


def _logistic(x: Floats, y: Indices, weights: Floats) -> Callable[[Floats], Floats]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(tol=1e-3).fit(x, y, weights[y])
    return lambda x: np.asarray(model.predict_proba(x))


def _mlp(x: Floats, y: Indices, weights: Floats) -> Callable[[Floats], Floats]:
    """Trained at each rate until its cross-entropy on a tenth of the rows stops falling."""
    watched = np.arange(len(x)) % 10 == 0
    watched[np.unique(y, return_index=True)[1]] = False  # every class has to be learnt from
    fitted = torch.from_numpy(np.flatnonzero(~watched))
    checked = torch.from_numpy(np.flatnonzero(watched)) if watched.any() else fitted
    inputs, truth, weight = torch.from_numpy(x), torch.from_numpy(y), torch.tensor(weights).float()
    batch = fitted[: int(np.clip(len(fitted) // 10, 1, 512))].clone()
    steps = len(fitted) // len(batch)

    def loss(rows: Tensor) -> Tensor:
        logits = model(inputs.index_select(0, rows))
        return F.cross_entropy(logits, truth.index_select(0, rows), weight)

    def learn() -> None:
        adam.minimise(loss(batch))

    with kernels.repeatable(0), torch.enable_grad():
        layers = nn.Linear(x.shape[1], 128), nn.Linear(128, 48), nn.Linear(48, len(weights))
        model = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
        best, lowest = copy.deepcopy(model.state_dict()), math.inf
        for rate in RATES:
            adam = kernels.Adam([*model.parameters()], rate, (0.9, 0.999), PENALTY / len(batch))
            step, stalled = Replayed(learn), 0
            while stalled < PATIENCE:
                for rows in fitted[torch.randperm(len(fitted))].split(len(batch))[:steps]:
                    batch.copy_(rows)
                    step()
                found = loss(checked).item()
                stalled = 0 if found < lowest - GAIN else stalled + steps
                if found < lowest:
                    best, lowest = copy.deepcopy(model.state_dict()), found
            model.load_state_dict(best)
    return lambda x: model(torch.from_numpy(x)).detach().softmax(1).numpy()


def linear_head(x: Floats, y: Indices, classes: int) -> tuple[Floats, Floats]:
    """A weight and a bias that give logits. A class that `y` lacks is never named."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    weight, bias = np.zeros((classes, x.shape[1])), np.full(classes, -1e4)
    centre, size = x.mean(0), float(x.std(0).mean()) or 1.0
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=HEAD_FREEDOM / x.shape[1], class_weight="balanced", tol=1e-3)
        model.fit((x - centre) / size, y)
    bias[model.classes_] = 0
    fitted = model.classes_[-len(model.coef_) :]  # of two classes, only the second has a row
    weight[fitted] = model.coef_ / size
    bias[fitted] = model.intercept_ - weight[fitted] @ centre
    return weight.astype(np.float32), bias.astype(np.float32)
