"""The one place that chooses where a run trains, and where it is measured."""

import itertools
import math
import threading
from contextlib import suppress

from ...analysis.measure.judge_choice import has_pretrained_judge
from ...core.errors import InputError
from ...core.store.config import Config
from .gpus import Gpus, first_line, trouble_in
from .messages import Failed, OnEpoch, Result, Step, Stops, Train
from .pool import Pool
from .progress import say

# These figures are rough, and need only be so.
STEP_SECONDS = 0.0007  # of a step on a core, apart from its products
CORE_SPEED = 65e9  # multiplications a second
PLAIN_GPU_STEP = 0.003  # seconds, with no graph, and for one run at a time
TINY = 1.0  # seconds on a core, below which a run is measured for longer than it trains
OPENING = 8.0  # seconds until a GPU's process trains
MEASURED_IMAGES = 100_000  # passes through a network that measuring a run takes
ENOUGH_CORES = 8  # to measure small models as fast as a GPU trains them
LANES_FOR_A_WORKER = 4  # a worker that measures on a card takes the memory of some lanes


def step_seconds(config: Config) -> float:
    images = min(config.settings["batch_size"], config.data.train_size)
    return STEP_SECONDS + 3 * images * config.work_per_image / CORE_SPEED


def core_seconds(config: Config) -> float:
    settings = config.settings
    images = config.data.train_size * (1 - settings["val_fraction"])
    return float(
        settings["epochs"] * math.ceil(images / settings["batch_size"]) * step_seconds(config)
    )


def gains(config: Config, cores: int, *, graphs: bool) -> bool:
    """Whether an open GPU trains this sooner than the cores that would share the runs."""
    if graphs and config.allows("replayable"):
        return core_seconds(config) >= TINY
    return step_seconds(config) / cores > PLAIN_GPU_STEP


def worth_opening(configs: list[Config], cores: int) -> bool:
    if any(map(has_pretrained_judge, configs)):
        return True
    longest = {c.training_id: c for c in sorted(configs, key=lambda c: c.settings["epochs"])}
    cores = min(cores, len(longest))
    seconds = [core_seconds(c) for c in longest.values() if gains(c, cores, graphs=True)]
    return bool(seconds) and max(*seconds, sum(seconds) / cores) > OPENING


def gains_in_measuring(config: Config, cores: int) -> bool:
    """Processes take turns on a card, so small measurements there would only hold up training."""
    slow_model = MEASURED_IMAGES * config.work_per_image / CORE_SPEED > 2 * TINY
    return has_pretrained_judge(config) or slow_model or cores < ENOUGH_CORES


def _missing(device: str) -> InputError:
    return InputError(f"device: PyTorch finds no '{device}' device to use. Use --device cpu.")


def _can_use_lanes(config: Config) -> bool:
    """A user's loop is only told the device, and opens that itself."""
    return config.loop == "condlab"


class Devices:
    def __init__(self, pool: Pool, asked: str, workers: int) -> None:
        """`asked` is the option `--device`."""
        self.pool, self.asked, self.workers = pool, asked, workers
        self.gpus = Gpus(pool)
        self._measuring: dict[int, Pool] = {}  # the workers that measure on each card
        self._cards_in_turn = itertools.count()
        self.sharing = 1  # the cores that the runs would share
        self._said: set[str] = set()
        self._opening, self._opened = threading.Lock(), False

    def prepare(self, waiting: list[Config], untrained: list[Config]) -> None:
        self.sharing = max(1, min(self.workers, len(waiting)))
        without_lanes = waiting if self.asked == "mps" else not all(map(_can_use_lanes, waiting))
        if without_lanes and self.asked in ("mps", "cuda"):
            import torch

            if not torch.get_device_module(self.asked).is_available():
                raise _missing(self.asked)
        judged = [c for c in waiting if _can_use_lanes(c) and has_pretrained_judge(c)]
        self._open_gpus([c for c in untrained if _can_use_lanes(c)] + judged)

    def close(self) -> None:
        for pool in (self.pool, *self._measuring.values()):
            pool.close()

    def _open_gpus(self, configs: list[Config]) -> None:
        """Once, and under `auto` only if these runs are worth it."""
        forced, auto = self.asked == "cuda", self.asked == "auto"
        with self._opening:
            wanted = configs and (forced or (auto and worth_opening(configs, self.workers)))
            if wanted and not self._opened:
                self._opened = True
                # They import PyTorch while the GPU's process does. With no GPU, it joins them.
                self.pool.fill(self.sharing - 1)
                self.gpus.open()
                self.pool.fill(self.sharing + len(self.gpus.cards))
                for card in self.gpus.cards:
                    count = min(self.workers, math.ceil(card.lanes / LANES_FOR_A_WORKER))
                    self._measuring[card.index] = Pool(count)
        if wanted and forced and not self.gpus.cards:
            raise _missing("cuda")

    def train(self, step: Train, on_epoch: OnEpoch, stops: Stops, *, trained: bool) -> Result:
        """`trained` says that the weights are stored already, and only have to be copied."""
        config, forced = step.config, self.asked == "cuda"
        if not _can_use_lanes(config):
            step.device = self.asked
            if config.script and self.asked == "cpu":  # the one way to tell a script
                step.variables = step.variables | {"CUDA_VISIBLE_DEVICES": ""}
            return self.pool.perform(step, on_epoch, stops)
        if not trained:
            # By its whole length, so that a training stays on one device.
            whole = config.changed(epochs=max([config.settings["epochs"], *step.keep]))
            self._open_gpus([whole])
            result = self.gpus.perform(step, lambda: forced or self._gains(whole), on_epoch, stops)
            if result and (forced or not trouble_in(result)):
                return result
        step.device = "mps" if self.asked == "mps" else "cpu"
        if config.settings.get("precision") == "bfloat16" and step.device == "cpu" and not trained:
            self._warn_of_slow_bfloat16()
        return self.pool.perform(step, on_epoch, stops)

    def _warn_of_slow_bfloat16(self) -> None:
        from ...core.models.kernels import has_fast_bfloat16

        if not has_fast_bfloat16():
            self._say_once(
                "This processor has no instructions for bfloat16",
                "training will be slower than in float32",
            )

    def _say_once(self, what: str, detail: str) -> None:
        with self._opening:
            if what not in self._said:
                self._said.add(what)
                say(f"{what}: {first_line(detail)}.")

    def measure(self, step: Step) -> Result:
        """On a card if that gains. Whatever fails there is tried again on a core."""
        config, is_open = step.config, self._measuring and self.gpus.working
        if is_open and _can_use_lanes(config) and self._measures_on_card(config):
            cards = list(self._measuring)
            card = cards[next(self._cards_in_turn) % len(cards)]
            result = self._measuring[card].perform(step.model_copy(update={"card": card}))
            if not isinstance(result, Failed):
                return result
            on_core = self.pool.perform(step)
            if not isinstance(on_core, Failed):
                self._say_once(f"GPU {card} could not measure, so a core did", result.error)
            return on_core
        return self.pool.perform(step)

    def _measures_on_card(self, config: Config) -> bool:
        with suppress(InputError):  # a stored run's setting that this condlab does not know
            return self.asked == "cuda" or gains_in_measuring(config, self.workers)
        return False

    def _gains(self, config: Config) -> bool:
        return self.gpus.working and gains(config, self.sharing, graphs=self.gpus.graphs)
