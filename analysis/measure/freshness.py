"""Whether a run's stored measurements still count."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from ...core.checksums import is_whole
from ...core.store.measurements import Measurements
from ...core.store.run_records import Midway
from ...core.store.study import Run, judge_hash
from ...core.store.sweep_records import Trial
from . import metrics


@lru_cache(maxsize=16)
def _hash_of(path: Path, _changed: int) -> str:
    return judge_hash(path.read_bytes())


def comparable(run: Run, fingerprint: str) -> Measurements | None:
    """The measurements, if the study's judges made them under definitions that still hold."""
    found = run.measurements()
    if not (found and is_whole(run.samples) and found.version >= metrics.OLDEST_COMPARABLE):
        return None
    for fraction, used in ((0.0, found.judge), (found.val_fraction, found.val_judge)):
        judge = run.study.judge(fingerprint, fraction, found.features)
        if used and not (judge.exists() and used == _hash_of(judge, judge.stat().st_ctime_ns)):
            return None
    return found


def up_to_date(found: Measurements, *, full: bool = False, own: Mapping[str, str] = {}) -> bool:
    """`own` has the digest of each user's metric that is wanted."""
    has_own = own.items() <= found.own_metrics.items()
    return found.version == metrics.VERSION and (found.full or not full) and has_own


def current_midway(run: Run) -> Midway:
    """Empty if it was measured under earlier definitions."""
    found = run.midway()
    return found if found.version == metrics.VERSION else Midway(version=metrics.VERSION)


def with_current_bands(trial: Trial, objective: str) -> Trial:
    """Hyperband must not weigh an earlier `quality` against today's."""
    if trial.bands_version < metrics.SAME_QUALITY and objective.startswith("val_quality"):
        return trial.model_copy(update={"bands": {}})
    return trial
