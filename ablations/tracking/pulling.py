"""`condlab pull`: gathers the runs of a hosted W&B sweep into a study folder."""

import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from ...analysis.compare.results import Entry
from ...core.errors import InputError
from ...core.files import publish
from ...core.models.family import parse_settings
from ...core.store.study import Run, Study
from ...reports.study_report import write_report
from ..api.remeasuring import analyze
from ..execute.options import Where
from ..execute.progress import say
from .agent import adopt, record_trial
from .tracker import environment, patience, within


def pull(
    path: str, *, out: Where = None, data_dir: Where = None, workers: int | None = None
) -> tuple[Path, dict[str, str]]:
    """Fetch ENTITY/PROJECT/SWEEP. Returns the study, and the runs that it could not measure.

    Code that came with a run is never executed.
    """
    if not re.fullmatch(r"[^/]+/[^/]+/[\w-]+", path):
        raise InputError(f"'{path}' is not ENTITY/PROJECT/SWEEP, as `wandb sweep` prints it")
    with tempfile.TemporaryDirectory() as scratch, environment(Study(Path(scratch))):
        import wandb

        try:
            hosted = within(patience(), lambda: wandb.Api(timeout=int(patience())).sweep(path))
            study, count = None, 0
            for remote in within(10 * patience(), lambda: list(hosted.runs)):
                fetched = within(10 * patience(), lambda: _download(remote, Path(scratch)))  # noqa: B023
                if not fetched:
                    continue
                if study is None:
                    study = Study.at(out, Path(fetched[0].config().data.name).name)
                    sweep, sweep_id = adopt(study, path, hosted.config)
                entries = sorted(
                    (_keep(run, study) for run in fetched), key=lambda e: e.settings["seed"]
                )
                record_trial(study, sweep, sweep_id, entries)
                count += len(entries)
        except (wandb.Error, TimeoutError, ValueError) as error:
            raise InputError(f"cannot pull {path}: {error}") from None
    if study is None:
        raise InputError(f"{path} has no finished condlab run yet")
    say(f"Pulled {count} runs.")
    problems = analyze(study.path, stale_only=True, data_dir=data_dir, workers=workers)
    for trial in study.trials(sweep_id):  # now under the study's judge
        record_trial(study, sweep, sweep_id, [Entry.read(study.run(i)) for i in trial.run_ids])
    write_report(study, workers=workers)
    return study.path, problems


def _download(remote: Any, scratch: Path) -> list[Run]:
    from .logged_content import ARTIFACT_TYPE  # imports wandb

    artifacts = [a for a in remote.logged_artifacts() if a.type == ARTIFACT_TYPE]
    return [
        Run(Path(a.download(tempfile.mkdtemp(dir=scratch), skip_cache=True))) for a in artifacts
    ]


def _keep(fetched: Run, study: Study) -> Entry:
    config = fetched.config()
    if not config.user:
        parse_settings(config.settings)
    for judge in fetched.path.glob("judges/*.safetensors"):
        if not (study.path / "judges" / judge.name).exists():
            publish(study.path / "judges" / judge.name, judge.read_bytes())
    run = study.run(config.run_id)
    with run.lock():
        if run.outcome().status not in ("complete", "diverged"):
            for source in fetched.files():
                publish(run.path / source.name, source.read_bytes())
    shutil.rmtree(fetched.path)
    return Entry.read(run)
