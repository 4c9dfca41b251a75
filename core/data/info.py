"""What is recorded of a dataset. Reading it needs no NumPy."""

from typing import Self

from pydantic import BaseModel, Field


class Attribute(BaseModel, frozen=True):
    name: str
    classes: tuple[str, ...]


class DataInfo(BaseModel, frozen=True):
    name: str
    fingerprint: str = Field(pattern=r"^[0-9a-f]+$")
    shape: tuple[int, int, int]
    attributes: tuple[Attribute, ...]
    train_size: int
    test_size: int

    @classmethod
    def unread(cls, name: str, fingerprint: str = "0") -> Self:
        """Stands for data that is not loaded, or that a script has yet to choose."""
        sizes = {"train_size": 0, "test_size": 0}
        return cls(name=name, fingerprint=fingerprint, shape=(0, 0, 0), attributes=(), **sizes)

    @property
    def is_read(self) -> bool:
        return bool(self.attributes)
