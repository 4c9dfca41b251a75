"""Puts the modules that a user's function uses into eval mode, and back afterwards."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn
from torch.nn.modules.module import register_module_forward_pre_hook

_one_thread = threading.RLock()


@contextmanager
def in_eval_mode() -> Iterator[None]:
    """A module is switched at the moment when it is called, or when its mode is looked at.

    The second matters for a method such as `model.decode`, which never calls the model itself.
    """
    modes: dict[int, tuple[nn.Module, bool]] = {}
    seen: set[int] = set()

    def switch(module: nn.Module, *_: object) -> None:
        if id(module) in seen:
            return
        new = [part for part in module.modules() if id(part) not in seen]
        seen.update(map(id, new))
        for part in new:
            modes[id(part)] = part, part.training
            part.training = False

    def get_mode(module: nn.Module) -> bool:
        if "training" not in vars(module):  # TorchScript keeps it elsewhere
            raise AttributeError("training")
        switch(module)
        return bool(vars(module)["training"])

    def set_mode(module: nn.Module, mode: bool) -> None:
        if "training" in vars(module):  # else the module is only now being made
            switch(module)
        vars(module)["training"] = mode

    with _one_thread:
        if "training" in vars(nn.Module):  # one of these functions calls another
            yield
            return
        nn.Module.training = property(get_mode, set_mode)  # type: ignore[assignment]
        try:
            with register_module_forward_pre_hook(switch):
                yield
        finally:
            del nn.Module.training
            for module, mode in modes.values():
                module.training = mode
