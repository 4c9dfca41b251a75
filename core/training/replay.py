"""Records the operations of a few training steps, and repeats them without autograd or modules.

The replay runs the very same kernels in the same order, so it gives the same bits.
"""

from collections.abc import Callable
from operator import getitem
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# It reads and writes tensors that stay in place, and reads no value back to Python.
Work = Callable[[], None]

aten = torch.ops.aten
READS = "a step that reads a tensor's value cannot be replayed, so do not declare it replayable"
# These are called as methods of their first argument, which costs half as much.
METHODS = {
    *("abs", "add", "add_", "addmm", "div", "exp", "mm", "mul", "mul_", "neg", "relu"),
    *("sigmoid", "sigmoid_", "sub", "sub_", "sum", "t", "unsqueeze", "view", "expand"),
    *("addcmul", "dot", "index_select", "log_", "mean", "prod", "select", "squeeze"),
}


class Replayed:
    """Runs `work` as written the first time, records it the second, and then replays it."""

    def __init__(self, work: Work) -> None:
        self.work, self.calls = work, 0

    def __call__(self) -> None:
        self.calls += 1
        if self.calls == 2:
            self.work = record(self.work)
        else:
            self.work()


def record(work: Work) -> Work:
    """Does the work once, and returns its replay."""
    recorder = _Recorder()
    with _NoReading(), recorder:
        work()
    recorder.graph.output(None)
    module = fx.GraphModule(recorder.persistent, recorder.graph)
    vars(module).update(module.named_buffers())  # plain attributes are found faster
    return torch.inference_mode()(module.forward)


class _NoReading(TorchFunctionMode):
    """These ways from a tensor to Python are no operations, so the recorder would miss them."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__):
            raise RuntimeError(READS)
        if func in (torch.tensor, torch.as_tensor, Tensor.new_tensor):
            listed = tree_leaves([arg for arg in args if not isinstance(arg, Tensor)])
            if any(isinstance(item, Tensor) for item in listed):
                raise RuntimeError(READS)
        return func(*args, **kwargs or {})


def _reads(func: Any, args: Any) -> bool:
    """Whether a tensor's values reach Python, as a number or as the shape of the result."""
    if func is aten.index.Tensor:
        return any(index is not None and index.dtype is torch.bool for index in args[1])
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*func.tags})


class _Recorder(TorchDispatchMode):
    """Writes down each operation. PyTorch's own tracer takes longer than a short training."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or PyTorch imports its compiler

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.graph, self.persistent = fx.Graph(), nn.Module()
        self.nodes: dict[Tensor, fx.Node] = {}  # a tensor is hashed by its identity

    def _node(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        if value not in self.nodes:  # it was there before: a weight, say, or the images
            name = f"persistent_{len(self.nodes)}"
            self.persistent.register_buffer(name, value.detach())
            self.nodes[value] = self.graph.get_attr(name)
        return self.nodes[value]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is aten.lift_fresh.default:  # a literal, which each replay must get anew
            func = aten.lift_fresh_copy.default
        if _reads(func, args):
            raise RuntimeError(READS)
        result = func(*args, **kwargs or {})
        name = func.overloadpacket.__name__
        given, named = fx.node.map_aggregate((args, kwargs or {}), self._node)
        if func is aten.t.default and given[0].op == "get_attr":
            return result  # a weight's transpose follows its updates, so it is persistent too
        if func in (aten.detach.default, aten.alias.default):
            node = given[0]
        elif func is aten.t.default and given[0].target == "t":
            node = given[0].args[0]
        elif name in METHODS and isinstance(args[0], Tensor) and "out" not in named:
            node = self.graph.call_method(name, given, named)
        else:
            node = self.graph.call_function(func, given, named)
        if isinstance(result, Tensor):
            self.nodes[result] = node
        elif isinstance(result, tuple | list):
            self.nodes |= {
                part: self.graph.call_function(getitem, (node, i)) for i, part in enumerate(result)
            }
        return result
