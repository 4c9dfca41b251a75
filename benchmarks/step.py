"""Where the time of one training step goes, for the default CVAE on MNIST."""

import time
from collections import Counter

from speed import prepare, seconds
from torch.utils._python_dispatch import TorchDispatchMode

from condlab.core import Trainer
from condlab.core.models.building import build_model
from condlab.core.store.config import Config

KINDS = dict.fromkeys(("_linear_pointwise", "mm", "addmm"), "matrix products")
KINDS |= {"_fused_adam_": "Adam"}


class Stopwatch(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.spent, self.calls = Counter(), Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        start = time.perf_counter()
        result = operation(*args, **kwargs or {})
        kind = KINDS.get(operation.overloadpacket.__name__, "the rest")
        self.spent[kind] += time.perf_counter() - start
        self.calls[kind] += 1
        return result


if __name__ == "__main__":
    data, settings = prepare("MNIST, cvae, concat")
    trainer = Trainer(build_model(Config.of(settings, data.info)), data, replay=True)
    steps = len(data.train) / settings.batch_size
    replayed = seconds(trainer.epoch)
    with Stopwatch() as watch:
        trainer.epoch()
    trainer.recording = None
    plain = seconds(trainer.epoch)
    print("| part of a step | calls | ms |\n| --- | --- | --- |")
    for kind, spent in watch.spent.most_common():
        print(f"| {kind} | {watch.calls[kind] / steps:.0f} | {1000 * spent / steps:.2f} |")
    print(f"| all, with no stopwatch | | {1000 * replayed / steps:.2f} |")
    print(f"| all, with autograd in place of the replay | | {1000 * plain / steps:.2f} |")
