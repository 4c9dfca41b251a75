"""`condlab pull`: gathers the runs of a hosted W&B sweep into a study folder."""

import os
import re
import shutil
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field

from ...analysis.compare.entries import Entry
from ...core.errors import DISK_FULL, InputError
from ...core.files import publish
from ...core.process import environment
from ...core.store.config import Config
from ...core.store.records import Record
from ...core.store.study import REPORT, Run, Study
from ...core.store.versions import Versions
from ...core.user_code.code import file_of
from ...core.values import command_text
from ...reports.study_report import write_report
from ..api.remeasuring import measure_again
from ..execute.options import Options, Where
from ..execute.progress import say
from ..spec.repeating import write_repeat
from .fetched_runs import keep, restore_class_means
from .hosted_sweep import HostedSweep, sweep_id_of
from .missing_points import ABSENT, QUEUED, RUNNING, STOPPED, Remote, missing_points, missing_runs
from .pacing import Pace
from .study_run import log_study
from .tracker import Tracker, cause_of, is_wandbs, patience, persistently, wandb_variables


class Pulled(Record):
    """pulled.json: the W&B runs that need not be downloaded again."""

    runs: dict[str, Remote] = Field(default_factory=dict)


def pull(
    path: str,
    *,
    out: Where = None,
    data_dir: Where = None,
    workers: int | None = None,
    wandb: str = "disabled",
) -> tuple[Path, dict[str, str]]:
    """Fetch ENTITY/PROJECT/SWEEP. Returns the study, and why, for each run or point that is lost.

    Code that came with a run is never executed. `wandb` says where the study's own run is logged.
    """
    if not re.fullmatch(r"[^/]+/[^/]+/[\w-]+", path):
        raise InputError(f"'{path}' is not ENTITY/PROJECT/SWEEP, as `wandb sweep` prints it")
    with (
        tempfile.TemporaryDirectory() as scratch,
        environment(wandb_variables(Study(Path(scratch)), "offline")),
    ):
        try:
            sweep, study, remotes = _fetch(path, out, Path(scratch))
        except InputError:
            raise
        except Exception as error:
            if (
                not (is_wandbs(error) or "Could not find" in str(error))
                or getattr(error, "errno", 0) in DISK_FULL
            ):
                raise
            raise InputError(f"cannot pull {path}: {cause_of(error)}") from None
    if study is None:
        states = ", ".join(
            f"{n} {s}" for s, n in Counter(r.state for r in remotes.values()).items()
        )
        raise InputError(
            f"{path} has no finished condlab run yet" + (f" ({states})" if states else "")
        )
    hosted = HostedSweep(study, path, sweep.config)
    study.store_manifest(hosted.manifest)
    problems = measure_again(study, Options(data_dir=data_dir, workers=workers), stale_only=True)
    restore_class_means(study, data_dir)
    for remote in (remote for remote in remotes.values() if remote.run_ids):
        hosted.record([Entry.read(study.run(run_id)) for run_id in remote.run_ids])
    ended = sweep.state.upper() not in ("RUNNING", "PENDING", "PAUSED")
    missing = _account(hosted, remotes, sweep.expected_run_count)
    coming = [RUNNING, STOPPED] if ended else [RUNNING, STOPPED, QUEUED, ABSENT]
    for cause in missing.keys() - {*coming}:
        problems |= dict.fromkeys(missing[cause], cause)
    if ended and QUEUED in missing:
        say(f"The sweep has ended. For agents to take these, run: wandb sweep --resume {path}")
    write_report(study)
    entity, project, _ = path.split("/")
    with Tracker(
        study, wandb, {"entity": entity, "project": project, "name": hosted.sweep.name}
    ) as tracker:
        log_study(tracker, [hosted.sweep_id])
    return study.path, problems


def _account(
    hosted: HostedSweep, remotes: dict[str, Remote], expected: int | None
) -> dict[str, list[str]]:
    """Says what is missing, here and in the report."""
    manifest, study = hosted.manifest, hosted.study
    manifest.missing = missing_points(hosted, remotes, expected)
    configs = [study.run(i).config() for remote in remotes.values() for i in remote.run_ids]
    study.store_plan(hosted.sweep_id, list(missing_runs(hosted, configs)))
    write_repeat(study, hosted.sweep_id, hosted.sweep, configs)
    versions = {code.version for config in configs for code in config.code.values()}
    reusable = all(study.inputs(version).followed for version in versions)
    if manifest.missing and hosted.sweep.method == "grid" and reusable:
        file = study.sweep(hosted.sweep_id) / "sweep.yaml"
        publish(
            file,
            yaml.safe_dump({"name": hosted.sweep.name} | hosted.sweep.written, sort_keys=False),
        )
        manifest.finish = command_text(
            [
                "condlab",
                "sweep",
                str(Path(study.typed, file.relative_to(study.path))),
                "--out",
                study.typed,
            ]
        )
    study.store_manifest(manifest)
    if manifest.missing:
        finish = [f"To finish them here, run: {manifest.finish}"] if manifest.finish else []
        say("\n  ".join(["Some points have no result.", *manifest.missing_sentences(), *finish]))
    return manifest.missing


def _earlier(path: str, out: Where) -> tuple[Study | None, Pulled]:
    """With no `out`, the study is named after the dataset, which only a run can tell."""
    given, inside = out or os.environ.get("CONDLAB_OUT"), f"sweeps/{sweep_id_of(path)}/pulled.json"
    for folder in [Path(given)] if given else sorted(Path("studies").glob("*")):
        pulled = Pulled.read(folder / inside)
        if pulled:
            return Study.at(folder, ""), pulled
    return None, Pulled()


def _fetch(path: str, out: Where, scratch: Path) -> tuple[Any, Study | None, dict[str, Remote]]:
    import wandb

    def ask() -> tuple[Any, list[Any]]:
        api, (place, _, name) = wandb.Api(timeout=int(patience())), path.rpartition("/")
        # Not lazily, as each run's config would then be a call of its own.
        return api.sweep(path), list(api.runs(place, {"sweep": name}, lazy=False))

    if out:
        Study.at(out, "").check_outputs(REPORT)
    sweep, runs = persistently(ask, 10 * patience())
    (study, pulled), remotes, count = _earlier(path, out), {}, 0
    versions, pace = study and Versions(study), Pace()
    for run in runs:
        known = pulled.runs.get(run.id)
        if study and known and known.state == run.state and _is_here(study, known):
            remotes[run.id] = known
            continue
        remotes[run.id] = remote = Remote(state=run.state, params=_params(run))
        folder = Path(tempfile.mkdtemp(dir=scratch))
        try:
            fetched = persistently(partial(_download, run, folder, pace), 10 * patience())
        except InputError:  # a newer condlab has written it
            raise
        except Exception as error:  # the client raises plain ones too, and one run is not all
            if getattr(error, "errno", None) in DISK_FULL:
                raise
            say(f"The W&B run {run.id} could not be downloaded: {cause_of(error)}.")
            remote.state = "could not be downloaded"
            continue
        if fetched:
            if not (study and versions):
                study = Study.at(out, _study_name(fetched[0].config()))
                study.check_outputs(REPORT)
                versions = Versions(study)
            configs = [keep(one, remote.params, versions) for one in fetched]
            configs.sort(key=lambda config: config.settings["seed"])
            remote.run_ids = list(dict.fromkeys(config.run_id for config in configs))
            count += len(remote.run_ids)
            pulled.runs |= {run.id: remote} if run.state in ("finished", "failed") else {}
            if len(pulled.runs) % 20 == 0:  # so that an interrupted pull goes on from here
                pulled.write(study.sweep(sweep_id_of(path)) / "pulled.json")
        shutil.rmtree(folder)
    if study:
        pulled.write(study.sweep(sweep_id_of(path)) / "pulled.json")
        say(f"Pulled {count} new runs.")
    return sweep, study, remotes


def _is_here(study: Study, remote: Remote) -> bool:
    runs = map(study.run, remote.run_ids)
    return all(run.outcome().status != "unfinished" and run.is_whole() for run in runs)


def _study_name(config: Config) -> str:
    """As where it was trained."""
    return file_of(config.code["model"].name).stem if config.script else Path(config.data.name).name


def _params(run: Any) -> dict[str, Any]:
    return {key: value for key, value in run.config.items() if key != "used"}


def _download(run: Any, scratch: Path, pace: Pace) -> list[Run]:
    from .logged_content import ARTIFACT_TYPE  # imports wandb

    pace.wait(1)
    ours = [a for a in run.logged_artifacts() if a.type == ARTIFACT_TYPE]
    whole = [artifact for artifact in ours if artifact.state == "COMMITTED"]
    if ours and not whole:
        raise ValueError("its upload was not finished")
    # A script may record more than once, and then its last result counts.
    whole.sort(key=lambda artifact: int(artifact.version.removeprefix("v")))
    fetched = []
    for artifact in {artifact.name.partition(":")[0]: artifact for artifact in whole}.values():
        pace.wait(2)
        one = Run(Path(artifact.download(tempfile.mkdtemp(dir=scratch), skip_cache=True)))
        if not (Config.read(one.path / "config.json") and one.is_whole()):
            raise ValueError("its files are damaged")
        fetched.append(one)
    return fetched
