"""`condlab status`: how far a study has come."""

from collections import Counter
from collections.abc import Iterator

from ...core.store.config import Config
from ...core.store.study import Study
from ...core.values import show


def _tally(statuses: list[str]) -> str:
    return (
        ", ".join(f"{count} {name}" for name, count in sorted(Counter(statuses).items())) or "none"
    )


def status_lines(folder: str) -> Iterator[str]:
    study = Study.open(folder)
    outcomes = {run.id: run.outcome() for run in study.runs()}
    for run in (run for run in study.runs() if not Config.read(run.path / "config.json")):
        yield f"{run.path / 'config.json'} is damaged. Run its sweep again to mend it."
    yield f"{len(outcomes)} runs: {_tally([outcome.status for outcome in outcomes.values()])}"
    for manifest in study.manifests():
        ids = study.run_ids(manifest)
        statuses = [outcomes[i].status if i in outcomes else "not started" for i in ids]
        yield f"{manifest.sweep_id} ({manifest.method}, {len(ids)} runs): {_tally(statuses)}"
    for run_id, outcome in outcomes.items():
        if outcome.status in ("failed", "diverged"):
            config = Config.read(study.run(run_id).path / "config.json")
            settings = config.settings if config else {}
            usual = config.usual if config else {}
            changed = " ".join(
                f"{k}={show(v)}" for k, v in settings.items() if k == "model" or v != usual.get(k)
            )
            yield f"{outcome.status} {run_id} ({changed}): {outcome.reason}"
    yield from dict.fromkeys(
        outcome.traceback for outcome in outcomes.values() if outcome.traceback
    )
