"""Early stopping by W&B's Hyperband rule, with epochs as its iterations."""

from dataclasses import dataclass
from typing import Any

from ...core.errors import InputError
from ...core.values import number, word
from .yaml_file import section


@dataclass(frozen=True)
class Hyperband:
    bands: tuple[int, ...]
    eta: float
    strict: bool

    @classmethod
    def parse(cls, given: Any) -> "Hyperband":
        spec = section(
            given, "early_terminate", ("type", "min_iter", "max_iter", "s", "eta", "strict")
        )
        if word(spec.pop("type", None)) != "hyperband":
            raise InputError("early_terminate: type should be hyperband")
        strict = spec.pop("strict", True)
        n = {key: number(value) for key, value in spec.items()}
        for key, value in n.items():
            if (
                not isinstance(value, int | float)
                or not 1 + (key == "eta") * 0.1 <= value <= 100_000
            ):
                raise InputError(
                    f"early_terminate: {key} should be a number from {1 + (key == 'eta')}"
                )
        eta = n.get("eta", 3)
        if "max_iter" in n and "s" in n:
            bands = [n["max_iter"] / eta ** (k + 1) for k in range(min(int(n["s"]), 50))]
        elif "min_iter" in n and "max_iter" not in n:
            bands = [n["min_iter"] * eta**k for k in range(50)]
        else:
            raise InputError("early_terminate: give min_iter, or max_iter and s")
        return cls(tuple(sorted({int(band) for band in bands if band >= 1})), eta, bool(strict))

    def stops(self, own: list[float], all_at_band: list[float]) -> bool:
        """From costs: this trial's at each band so far, and every trial's at the last of them."""
        threshold = sorted(all_at_band)[int(len(all_at_band) / self.eta)]
        return (own[-1] if self.strict else min(own)) > threshold
