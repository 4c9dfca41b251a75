"""Classifiers that try to read the label from the latent."""

import copy
import math
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from ...core.data.dataset import Indices
from .distances import Floats

IMAGES = 30_000  # most training images that a probe learns from
RATES = (0.01, 0.002)
PATIENCE = 100  # steps without a gain that end the training at one rate
GAIN = 0.005  # nats


class Probe:
    """A `balanced` one counts a rare class as much as a common one."""

    def __init__(
        self, x: Floats, y: Indices, classes: int, *, linear: bool, balanced: bool = False
    ) -> None:
        weights = compute_sample_weight("balanced", y) if balanced else None
        self.classes = classes
        self.scaler = StandardScaler().fit(x)
        x = self.scaler.transform(x)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            self.model = (
                LogisticRegression(tol=1e-3).fit(x, y, weights) if linear else _mlp(x, y, weights)
            )

    def probabilities(self, x: Floats) -> Floats:
        out = np.zeros((len(x), self.classes))
        out[:, self.model.classes_] = self.model.predict_proba(self.scaler.transform(x))
        return out


def _mlp(x: Floats, y: Indices, weights: Floats | None) -> MLPClassifier:
    """Trained at each rate until its cross-entropy on a tenth of the rows stops falling."""
    watched = np.arange(len(x)) % 10 == 0
    classes, firsts = np.unique(y, return_index=True)
    watched[firsts] = False  # every class has to be learnt from
    x_fit, y_fit = x[~watched], y[~watched]
    seen = watched if watched.any() else ~watched
    x_watch, y_watch = x[seen], y[seen]
    w_fit, w_watch = (None, None) if weights is None else (weights[~watched], weights[seen])
    truth = np.arange(len(y_watch)), np.searchsorted(classes, y_watch)
    batch = int(np.clip(len(x_fit) // 10, 1, 512))
    patience = math.ceil(PATIENCE * batch / len(x_fit))

    best = MLPClassifier(
        (128, 48), alpha=0.03, batch_size=batch, max_iter=1, warm_start=True, random_state=0
    )
    lowest = math.inf
    for rate in RATES:
        # `fit` starts a new optimiser at this rate, and `partial_fit` goes on with it.
        model = (
            copy.deepcopy(best)
            .set_params(learning_rate_init=rate)
            .fit(x_fit, y_fit, sample_weight=w_fit)
        )
        stalled = 0
        while True:
            loss = -np.average(np.log(model.predict_proba(x_watch)[truth] + 1e-12), weights=w_watch)
            stalled = 0 if loss < lowest - GAIN else stalled + 1
            if loss < lowest:
                best, lowest = copy.deepcopy(model), loss
            if stalled >= patience:
                break
            model.partial_fit(x_fit, y_fit, sample_weight=w_fit)
    return best
