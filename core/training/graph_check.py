"""Before a process trusts a GPU's graphs, it compares some recorded steps with plain ones."""

import threading

from ..data.dataset import Data
from ..models.building import as_bytes, build_model
from ..store.config import Config
from ..user_code.workspace import Workspace
from .lanes import GraphError, Lane
from .loop import Trainer

IMAGES, BATCH = 64, 8
EPOCHS = 3  # an epoch's end is run, recorded and replayed
_checking = threading.Lock()
_trusted: set[tuple[object, ...]] = set()


def _weights(config: Config, workspace: Workspace, data: Data, lane: Lane, replay: bool) -> bytes:
    kept, held = data.hold_out(config.settings["val_fraction"])
    with lane.locked(workspace.active):
        model = build_model(config.changed(batch_size=BATCH), workspace)
        trainer = Trainer(model, data, lane, replay=replay, rows=(kept[:IMAGES], held[:BATCH]))
        for _ in range(EPOCHS):
            trainer.epoch()
        return as_bytes(model.state_dict())


def check_graphs(config: Config, workspace: Workspace, data: Data, lane: Lane) -> None:
    names = "model", "architecture", "residual", "upsampling", "precision"
    kind = *map(config.settings.get, names), config.version
    with _checking:
        if not (lane.records and config.allows("replayable")) or kind in _trusted:
            return
        plain = _weights(config, workspace, data, lane, replay=False)
        if _weights(config, workspace, data, lane, replay=True) != plain:
            raise GraphError("recorded steps gave other weights than plain ones")
        _trusted.add(kind)
