"""Records the operations of one training step, and repeats them without autograd or modules.

The replay runs the very same kernels in the same order, so it gives the same bits.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Step = Callable[..., dict[str, Tensor]]


def record(step: Step, *inputs: Tensor) -> tuple[dict[str, Tensor], Step]:
    """Takes one real step. Returns its result, and a replay for inputs of the same shapes."""
    from torch.fx.experimental.proxy_tensor import make_fx  # a second to import

    result: dict[str, Tensor] = {}

    def watched(*tensors: Tensor) -> list[Tensor]:
        result.update(step(*tensors))
        return list(result.values())

    module = make_fx(watched)(*inputs)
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

    def replay(*tensors: Tensor) -> dict[str, Tensor]:
        with torch.inference_mode():
            return dict(zip(result, module.forward(*tensors), strict=True))

    return result, replay
