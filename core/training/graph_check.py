"""Before a process trusts graphs with a kind of model, it compares them with plain steps."""

import dataclasses
import threading

import safetensors.torch

from ..data.dataset import Data
from ..store.records import Config
from .lanes import GraphError, Lane
from .loop import Trainer

IMAGES, BATCH = 64, 8
_checking = threading.Lock()
_trusted: set[tuple[object, ...]] = set()


def check_graphs(config: Config, data: Data, lane: Lane) -> None:
    kind = config.settings["model"], config.settings.get("architecture")
    few, results = dataclasses.replace(data, train=data.train[:IMAGES], known_copies=None), set()
    with _checking, lane.turn():
        if not lane.records or config.source is not None or kind in _trusted:
            return
        try:
            for lane.records in (False, True):
                trainer = Trainer(config.changed(batch_size=BATCH, val_fraction=0), few, lane)
                for _ in range(2):
                    trainer.epoch()
                results.add(safetensors.torch.save(trainer.model.state_dict()))
        finally:
            lane.records = True
        if len(results) > 1:
            raise GraphError("recorded steps gave other weights than plain ones")
        _trusted.add(kind)
