"""How a label enters a network. One implementation serves every network."""

from torch import Tensor, nn

from ..family import defined_in
from ..network_family import NetworkFamily


class Conditioning(nn.Module):
    """Ignores the label. Subclasses override `join` (and set `joined`), `modulate`, or both.

    `label` is one-hot, `classes` wide; with several attributes their one-hot vectors stand side
    by side. `widths` has the width of each hidden layer.

    A user's subclass may declare `replayable`, `resumable` and `shares_lengths`, as a family does.
    """

    joined = 0

    def __init__(self, classes: int, widths: list[int], settings: NetworkFamily) -> None:
        super().__init__()

    def join(self, label: Tensor) -> Tensor | None:
        """`joined` more features for the network's input."""
        return None

    def modulate(self, layer: int, hidden: Tensor, label: Tensor) -> Tensor:
        """A hidden layer before its activation. Features come last, and `label` broadcasts."""
        return hidden


def find_method(name: str) -> type[Conditioning]:
    """A built-in method."""
    return defined_in(f"{__package__}.{'base' if name == 'none' else name}", Conditioning)
