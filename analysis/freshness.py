"""Whether a run's stored measurements still count."""

from functools import lru_cache
from pathlib import Path

from ..core.records import Measurements
from ..core.study import Run, judge_hash
from . import metrics


@lru_cache(maxsize=16)
def _hash_of(path: Path, _changed: int) -> str:
    return judge_hash(path.read_bytes())


def current(run: Run, fingerprint: str, *, full: bool = False) -> Measurements | None:
    """The measurements, if the study's judge made them under today's definitions."""
    found, judge = run.measurements(), run.study.judge(fingerprint)
    if not (found and judge.exists() and run.samples.exists()):
        return None
    same = found.version == metrics.VERSION and found.judge == _hash_of(
        judge, judge.stat().st_ctime_ns
    )
    return found if same and (found.full or not full) else None
