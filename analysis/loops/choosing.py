"""The one place that asks whose loop a run has."""

from collections.abc import Callable

from ...core.data.dataset import Data
from ...core.store.config import Config
from ...core.store.study import Run
from .condlab_loop import CondlabLoop
from .protocol import Loop
from .users_loop import UsersLoop


def loop_of(run: Run, config: Config, data: Callable[[], Data], *, trust_code: bool) -> Loop:
    kind = UsersLoop if config.loop == "user" else CondlabLoop
    return kind(run, config, data, trust_code)
