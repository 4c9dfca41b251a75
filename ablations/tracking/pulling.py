"""`condlab pull`: gathers the runs of a hosted W&B sweep into a study folder."""

import os
import re
import shlex
import shutil
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field

from ...analysis.compare.results import Entry
from ...core.errors import DISK_FULL, InputError
from ...core.files import publish
from ...core.models.family import parse_settings
from ...core.process import environment
from ...core.store.config import Config
from ...core.store.records import Inputs, Record
from ...core.store.study import Run, Study
from ...core.store.versions import Versions
from ...core.user_code.code import file_of
from ...reports.study_report import write_report
from ..api.remeasuring import measure_again
from ..execute.options import Options, Where
from ..execute.progress import say
from .hosted_sweep import HostedSweep, sweep_id_of
from .missing_points import ABSENT, QUEUED, RUNNING, STOPPED, Remote, missing_points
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
        environment(wandb_variables(Study(Path(scratch)))),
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
        raise InputError(f"{path} has no finished condlab run yet" + f" ({states})" * bool(states))
    hosted = HostedSweep(study, path, sweep.config)
    study.store_manifest(hosted.manifest)
    problems = measure_again(study, Options(data_dir=data_dir, workers=workers), stale_only=True)
    for remote in (remote for remote in remotes.values() if remote.run_ids):
        hosted.record([Entry.read(study.run(run_id)) for run_id in remote.run_ids])
    missing = _account(hosted, remotes, sweep.expected_run_count)
    coming = (
        RUNNING,
        QUEUED,
        STOPPED,
        *[ABSENT] * (sweep.state.upper() in ("RUNNING", "PENDING", "PAUSED")),
    )
    problems |= {
        p: cause for cause, points in missing.items() for p in points if cause not in coming
    }
    write_report(study, workers=workers)
    entity, project, _ = path.split("/")
    with Tracker(
        study, wandb, {"entity": entity, "project": project, "name": hosted.sweep.name}
    ) as tracker:
        log_study(tracker, [hosted.sweep_id], workers)
    return study.path, problems


def _account(
    hosted: HostedSweep, remotes: dict[str, Remote], expected: int | None
) -> dict[str, list[str]]:
    """Says what is missing, here and in the report."""
    manifest, study = hosted.manifest, hosted.study
    manifest.missing = missing_points(hosted, remotes, expected)
    configs = (study.run(i).config() for remote in remotes.values() for i in remote.run_ids)
    versions = {code.version for config in configs for code in config.code.values()}
    reusable = all(study.inputs(version).followed for version in versions)
    if manifest.missing and hosted.sweep.method == "grid" and reusable:
        file = study.sweep(hosted.sweep_id) / "sweep.yaml"
        publish(
            file,
            yaml.safe_dump({"name": hosted.sweep.name} | hosted.sweep.written, sort_keys=False),
        )
        manifest.finish = shlex.join(
            ["condlab", "sweep", os.path.relpath(file), "--out", os.path.relpath(study.path)]
        )
    study.store_manifest(manifest)
    if manifest.missing:
        finish = [f"To finish them here, run: {manifest.finish}"] * bool(manifest.finish)
        say("\n  ".join(["Some points have no result.", *manifest.missing_sentences(), *finish]))
    return manifest.missing


def _earlier(path: str, out: Where) -> tuple[Study | None, Pulled]:
    """With no `out`, the study is named after the dataset, which only a run can tell."""
    given, inside = out or os.environ.get("CONDLAB_OUT"), f"sweeps/{sweep_id_of(path)}/pulled.json"
    for folder in [Path(given)] if given else sorted(Path("studies").glob("*")):
        if pulled := Pulled.read(folder / inside):
            return Study.at(folder, ""), pulled
    return None, Pulled()


def _fetch(path: str, out: Where, scratch: Path) -> tuple[Any, Study | None, dict[str, Remote]]:
    import wandb

    sweep = persistently(lambda: wandb.Api(timeout=int(patience())).sweep(path), patience())
    (study, pulled), remotes, count = _earlier(path, out), {}, 0
    versions: Versions | None = None
    for run in persistently(lambda: list(sweep.runs), 10 * patience()):
        known = pulled.runs.get(run.id)
        if (
            study
            and known
            and known.state == run.state
            and all(study.run(i).outcome().status != "unfinished" for i in known.run_ids)
        ):
            remotes[run.id] = known
            continue
        try:
            params, fetched = persistently(partial(_download, run, scratch), 10 * patience())
        except Exception as error:
            if not is_wandbs(error) or getattr(error, "errno", None) in DISK_FULL:
                raise
            say(f"The W&B run {run.id} could not be downloaded: {cause_of(error)}.")
            remotes[run.id] = Remote(state="could not be downloaded", params=_params(run))
            continue
        remotes[run.id] = remote = Remote(state=run.state, params=params)
        if fetched:
            study = study or Study.at(out, _study_name(fetched[0].config()))
            versions = versions or Versions(study)
            configs = sorted(
                (_keep(one, versions) for one in fetched), key=lambda c: c.settings["seed"]
            )
            remote.run_ids = list(dict.fromkeys(config.run_id for config in configs))
            count += len(remote.run_ids)
            pulled.runs |= {run.id: remote} if run.state in ("finished", "failed") else {}
            if len(pulled.runs) % 20 == 0:  # so that an interrupted pull goes on from here
                pulled.write(study.sweep(sweep_id_of(path)) / "pulled.json")
    if study:
        pulled.write(study.sweep(sweep_id_of(path)) / "pulled.json")
        say(f"Pulled {count} new runs.")
    return sweep, study, remotes


def _study_name(config: Config) -> str:
    """As where it was trained."""
    return file_of(config.code["model"].name).stem if config.script else Path(config.data.name).name


def _params(run: Any) -> dict[str, Any]:
    return {key: value for key, value in run.config.items() if key != "used"}


def _download(run: Any, scratch: Path) -> tuple[dict[str, Any], list[Run]]:
    from .logged_content import ARTIFACT_TYPE  # imports wandb

    artifacts = [a for a in run.logged_artifacts() if a.type == ARTIFACT_TYPE]
    # A script may record more than once, and then its last result counts.
    artifacts.sort(key=lambda artifact: int(artifact.version.removeprefix("v")))
    latest = {artifact.name.partition(":")[0]: artifact for artifact in artifacts}.values()
    folders = [a.download(tempfile.mkdtemp(dir=scratch), skip_cache=True) for a in latest]
    return _params(run), [Run(Path(folder)) for folder in folders]


def _keep(fetched: Run, versions: Versions) -> Config:
    config, study = fetched.config(), versions.study
    if not config.declared:
        parse_settings(config.settings)
    if config.code:  # the same code may be another version here, or the same under another name
        for setting, code in config.code.items():
            read = Inputs.read(fetched.path / f"{setting}.inputs.json") or Inputs()
            config.code[setting] = versions.adopt(code, read)
        fetched.store(config := config.changed())
    for judge in fetched.path.glob("judges/*.safetensors"):
        if not (study.path / "judges" / judge.name).exists():
            publish(study.path / "judges" / judge.name, judge.read_bytes())
    run = study.run(config.run_id)
    with run.lock():
        if run.outcome().status not in ("complete", "diverged"):
            for source in fetched.files():
                publish(run.path / source.name, source.read_bytes())
    shutil.rmtree(fetched.path)
    return config
