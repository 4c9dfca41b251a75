"""Before a process trusts a recording of a model's steps, it compares that with plain steps."""

import threading

from ..data.dataset import Data
from ..models.building import as_bytes
from ..store.config import Config
from .engine import Engine
from .lanes import GraphError, Lane
from .loop import Trainer

IMAGES, BATCH = 64, 8
EPOCHS = 3  # an epoch's end is run, recorded and replayed
_checking = threading.Lock()
_trusted: set[tuple[object, ...]] = set()
_replayable: dict[str, bool] = {}


def _same_when_recorded(config: Config, data: Data, engine: Engine) -> bool:
    rows = data.hold_out(config.settings["val_fraction"])
    few, results = (rows[0][:IMAGES], rows[1][:BATCH]), set()
    for plain in (True, False):
        trainer = Trainer(config.changed(batch_size=BATCH), data, engine, plain=plain, rows=few)
        for _ in range(EPOCHS):
            trainer.epoch()
        if not trainer.progress.resumable:  # its state may steer a later step, as in a warm-up
            return False
        curves = repr(trainer.history) if config.user else None  # they may be computed in Python
        results.add((as_bytes(trainer.model.state_dict()), curves))
    return len(results) == 1


def replayable(config: Config, data: Data) -> bool:
    """Ours are. A user's model may read a tensor's value, or keep state in Python."""
    if config.user and (kind := config.changed(seed=0).training_id) not in _replayable:
        engine = Engine()
        engine.fewest_recorded = 0
        try:
            _replayable[kind] = _same_when_recorded(config, data, engine)
        except Exception:  # an error of its own shows again in the plain loop
            _replayable[kind] = False
    return not config.user or _replayable[kind]


def check_graphs(config: Config, data: Data, lane: Lane) -> None:
    kind = (
        config.settings["model"],
        config.settings.get("architecture"),
        config.user and config.user.code,
    )
    with _checking, lane.turn():
        if not lane.records or config.source is not None or kind in _trusted:
            return
        if replayable(config, data) and not _same_when_recorded(config, data, lane):
            raise GraphError("recorded steps gave other weights than plain ones")
        _trusted.add(kind)
