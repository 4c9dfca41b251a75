"""What a user's training function is given."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor, nn

from ..data.dataset import Data, Split
from ..data.info import DataInfo
from ..data.loading import load_data
from ..models.proof import OtherModel
from ..store.run_records import History


class TrainingTask:
    """The images, the seed and the device of one run, and the ways to report back."""

    def __init__(
        self,
        info: DataInfo,
        data: Callable[[], Data],
        seed: int = 0,
        val_fraction: float = 0.1,
        device: str = "cpu",
    ) -> None:
        self.seed, self.shape = seed, info.shape
        sizes = [len(attribute.classes) for attribute in info.attributes]
        self.classes: Any = sizes[0] if len(sizes) == 1 else sizes
        self.history: History = []
        self.kept: list[nn.Module | Tensor] = []
        self.stored: dict[str, Tensor] | None = None  # weights to load in place of training
        self.torch_seed: int | None = None  # as the function left it
        self.on_row: Callable[[History], object] = lambda _: None
        self.on_model: Callable[[int, dict[str, Any]], None] = lambda *_: None
        self.on_loop_end: Callable[[], None] = lambda: None
        self._data, self._val_fraction, self._device = data, val_fraction, device
        self._epoch, self._handed_over = 0, 0
        self._logged: dict[str, list[float]] | None = None  # within an epoch

    @classmethod
    def on(cls, dataset: Any = "mnist", *, seed: int = 0, device: str = "cpu") -> Self:
        """For calling your function yourself, as in a debugger."""
        data = load_data(dataset)
        return cls(data.info, lambda: data, seed, device=device)

    @cached_property
    def _train(self) -> Split:
        data = self._data()
        return data.train[data.hold_out(self._val_fraction)[0]]

    @cached_property
    def images(self) -> Tensor:
        """N×C×H×W in 0..1, on the CPU, without the validation images."""
        return torch.from_numpy(self._train.images).float().div_(255)

    @cached_property
    def labels(self) -> Tensor:
        """Class indices: N, or N×attributes."""
        return torch.from_numpy(self._train.labels).squeeze(1)

    @cached_property
    def device(self) -> torch.device:
        found = "cuda" if self._device == "auto" and torch.cuda.is_available() else "cpu"
        return torch.device(found if self._device == "auto" else self._device)

    @property
    def loading(self) -> bool:
        """Whether this call only builds the model again, around stored weights."""
        return self.stored is not None

    def log(self, **figures: Any) -> None:
        """Adds a row to the curves. Inside `epochs`, an epoch's calls are averaged into one."""
        try:
            row = {k: float(v.detach() if isinstance(v, Tensor) else v) for k, v in figures.items()}
        except (TypeError, ValueError, RuntimeError) as error:
            raise TypeError(f"task.log takes single numbers, as in loss=0.3: {error}") from None
        if self._logged is None:
            self._add({"epoch": len(self.history) + 1} | row)
            return
        for name, value in row.items():
            self._logged[name].append(value)

    def _add(self, row: dict[str, float]) -> None:
        self.history.append(row)
        self.on_row(self.history)

    def epochs(self, count: int, *networks: nn.Module | Tensor) -> Iterator[int]:
        """`range(count)`, which also keeps these networks' weights with the run.

        When the run is loaded again, it fills them with those weights and is empty.
        """
        if not all(isinstance(one, nn.Module | Tensor) for one in networks):
            raise TypeError("task.epochs takes a count, and then modules or tensors")
        self.kept += networks
        self.restore()
        return self._counted(range(count if self.stored is None else 0))

    def _counted(self, numbers: range) -> Iterator[int]:
        for number in numbers:
            self._epoch, self._logged = self._epoch + 1, defaultdict(list)
            try:
                yield number
            finally:  # also after a break
                means = {name: sum(values) / len(values) for name, values in self._logged.items()}
                self._logged = None
                self._add(means | {"epoch": self._epoch})
        self.on_loop_end()

    def hand_over(self, **model: Any) -> None:
        """Shows the model as it is after an epoch, in the keywords that the function returns.

        It is measured only where early stopping asks, and a stopped run ends in this call.
        """
        self._handed_over += 1
        self.on_model(self._epoch or self._handed_over, model)

    def weights(self) -> dict[str, Tensor]:
        return {
            f"{index}.{name}": tensor
            for index, one in enumerate(self.kept)
            for name, tensor in ({"": one} if isinstance(one, Tensor) else one.state_dict()).items()
        }

    @torch.no_grad()
    def restore(self) -> None:
        if self.stored is None:
            return
        for index, one in enumerate(self.kept):
            start = f"{index}."
            own = {k.removeprefix(start): v for k, v in self.stored.items() if k.startswith(start)}
            if not own.keys() >= ({""} if isinstance(one, Tensor) else one.state_dict().keys()):
                raise OtherModel("the function built other networks than it did in training")
            if isinstance(one, Tensor):
                one.copy_(own[""])
            else:
                one.load_state_dict(own)
