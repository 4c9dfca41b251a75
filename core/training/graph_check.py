"""Before a process trusts a recording of a model's steps, it compares that with plain steps."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from ..data.dataset import Data
from ..errors import InputError
from ..models.building import as_bytes, build_model
from ..models.model import Model
from ..models.user_family import start_afresh
from ..store.config import Config
from .engine import Engine
from .lanes import GraphError, Lane
from .loop import Trainer

IMAGES, BATCH = 64, 8
EPOCHS = 3  # an epoch's end is run, recorded and replayed
_checking = threading.Lock()
_trusted: set[tuple[object, ...]] = set()
_replayable: dict[str, bool] = {}
_stateful: set[str] = set()  # digests of code that keeps state in Python


class _TrialEngine(Engine):
    """Also notices a draw from Python or NumPy, which a replay would repeat for ever."""

    fewest_recorded = 0
    drew = False

    @contextmanager
    def seeded(self, seed: int) -> Iterator[torch.Generator]:
        with super().seeded(seed) as shuffler:
            before = repr((random.getstate(), np.random.get_state()))
            yield shuffler
            self.drew |= repr((random.getstate(), np.random.get_state())) != before


def _briefly_trained(config: Config, data: Data, engine: Engine, *, plain: bool) -> Trainer:
    kept, held = data.hold_out(config.settings["val_fraction"])
    few = kept[:IMAGES], held[:BATCH]
    trainer = Trainer(config.changed(batch_size=BATCH), data, engine, plain=plain, rows=few)
    for _ in range(EPOCHS):
        trainer.epoch()
    return trainer


def _same_when_recorded(config: Config, data: Data, plain: Trainer) -> bool:
    recorded = _briefly_trained(config, data, plain.engine, plain=False)
    weights = {as_bytes(one.model.state_dict()) for one in (plain, recorded)}
    # A user's curves may be computed in Python.
    return len(weights) == 1 and (not config.user or repr(plain.history) == repr(recorded.history))


@torch.no_grad()
def _outputs(model: Model, trainer: Trainer) -> bytes:
    x, label = trainer.images[:BATCH] / 255, model.eval().one_hot(trainer.labels[:BATCH])
    with Engine().seeded(0):
        found = [model.generate(torch.randn(len(x), model.latent_dim), label)]
        found += model.encode(x, label) if model.settings.has_encoder else ()
    return as_bytes({str(index): tensor for index, tensor in enumerate(found)})


def _refuse_lost_state(config: Config, code: str, trainer: Trainer) -> None:
    """A model is rebuilt from its weights before it is measured, so they must be all it needs."""
    trained = _outputs(trainer.model, trainer)
    start_afresh(code)
    rebuilt = build_model(config.changed(batch_size=BATCH), trust_code=True)
    rebuilt.load_state_dict(trainer.model.state_dict())
    if _outputs(rebuilt, trainer) != trained:
        raise InputError(
            f"{config.title} gives other results when it is rebuilt from its weights, because "
            "training changes something that it keeps in Python. Keep that in a buffer, with "
            "self.register_buffer."
        )


def _passes_trial(config: Config, code: str, data: Data) -> bool:
    try:
        plain = _briefly_trained(config, data, engine := _TrialEngine(), plain=True)
        if not plain.progress.resumable:  # its state may steer a later step, as in a warm-up
            _stateful.add(code)
            _refuse_lost_state(config, code, plain)
            return False
        return not engine.drew and _same_when_recorded(config, data, plain)
    except InputError:
        raise
    except Exception:  # an error of its own shows again in the plain loop
        return False


def replayable(config: Config, data: Data) -> bool:
    """Ours are. A user's model may read a tensor's value, or keep state in Python.

    Code that keeps state is started afresh here, so that no run inherits it from another.
    """
    if not config.user:
        return True
    if (code := config.user.code) in _stateful:
        start_afresh(code)
    if (kind := config.changed(seed=0).training_id) not in _replayable:
        _replayable[kind] = _passes_trial(config, code, data)
    return _replayable[kind]


def check_graphs(config: Config, data: Data, lane: Lane) -> None:
    kind = (
        config.settings["model"],
        config.settings.get("architecture"),
        config.user and config.user.code,
    )
    with _checking, lane.turn():
        if not lane.records or config.source is not None or kind in _trusted:
            return
        if replayable(config, data) and not _same_when_recorded(
            config, data, _briefly_trained(config, data, lane, plain=True)
        ):
            raise GraphError("recorded steps gave other weights than plain ones")
        _trusted.add(kind)
