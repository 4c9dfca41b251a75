"""What a run's settings and the size of its images say about its judge. This needs no torch."""

from ...core.data.info import DataInfo
from ...core.store.config import Config
from ...core.user_code.code import is_reference

TINY, SMALL = 16, 64  # sides: below the first, a pretrained network would see nothing but blur


def is_beyond_small(data: DataInfo) -> bool:
    """Whether `auto` takes DINOv2, however accurate the small judge is."""
    channels, *sides = data.shape
    return min(sides) >= TINY and (channels > 1 or max(sides) > SMALL)


def pretrained_name(judge: str, data: DataInfo) -> str | None:
    """Of the network that this judge is sure to need."""
    if not data.is_read or judge == "small" or is_reference(judge):
        return None
    if judge == "auto":
        return "dinov2" if is_beyond_small(data) else None
    return judge


def has_pretrained_judge(config: Config) -> bool:
    return pretrained_name(config.settings.get("judge", "auto"), config.data) is not None
