"""What is recorded of a dataset. Reading it needs no NumPy."""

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
