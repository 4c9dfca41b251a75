"""How much of a run the study has already."""

from collections.abc import Iterable

from ...analysis.measure.freshness import comparable, up_to_date
from ...analysis.measure.own_metrics import digests
from ...core.checksums import is_whole
from ...core.store.config import Config
from ...core.store.study import Run, Study
from ...core.user_code.code import Code


def finished(run: Run, full: bool, metrics: Iterable[Code] = ()) -> bool:
    status, config = run.outcome().status, Config.read(run.path / "config.json")
    if not config:
        return False
    if status == "complete":
        found = comparable(run, config.data.fingerprint)
        # A user's loop need not keep any weights.
        whole = is_whole(run.weights) if run.weights.exists() else config.loop == "user"
        return whole and found is not None and up_to_date(found, full=full, own=digests(metrics))
    return status == "diverged"


def trained(study: Study, config: Config) -> bool:
    """Whether the run's weights are stored, in its own folder or for another run."""
    runs, training = [config, config.plainly_sampled], study.training(config)
    if training.snapshot(config.epochs or 0).exists() or training.trained_by.exists():
        return True
    return any(study.run(one.run_id).weights.exists() for one in runs)
