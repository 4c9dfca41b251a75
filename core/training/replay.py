"""Records the operations of a few training steps, and repeats them without autograd or modules.

The replay runs the very same kernels in the same order, so it gives the same bits.
"""

from collections.abc import Callable

import torch

# It reads and writes tensors that stay in place, and reads no value back to Python.
Work = Callable[[], None]


class Replayed:
    """Runs `work` as written the first time, records it the second, and then replays it."""

    def __init__(self, work: Work) -> None:
        self.work, self.calls = work, 0

    def __call__(self) -> None:
        self.calls += 1
        if self.calls == 2:
            self.work = _record(self.work)
        else:
            self.work()


def _record(work: Work) -> Work:
    """Does the work once."""
    try:
        from torch.fx.experimental.proxy_tensor import make_fx  # a second to import
    except ImportError:  # PyTorch makes no promise to keep it
        work()
        return work
    module = make_fx(lambda: work())()
    for node in list(module.graph.nodes):
        if node.target in (torch.ops.aten.detach.default, torch.ops.aten.alias.default):
            node.replace_all_uses_with(node.args[0])
            module.graph.erase_node(node)
        elif node.target is torch.ops.aten.t.default and node.args[0].op == "get_attr":
            # A weight's transpose is a view that follows its updates, so it is made once.
            setattr(module, node.name, getattr(module, node.args[0].target).detach().t())
            node.op, node.target, node.args = "get_attr", node.name, ()
    module.recompile()
    # Plain attributes are found faster than a module's parameters.
    vars(module).update(module.named_parameters(recurse=False))
    return torch.inference_mode()(module.forward)
