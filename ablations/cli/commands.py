"""What each command does. A command returns its exit status."""

import os
import re
from pathlib import Path
from typing import Any

from ...core.errors import InputError, suggest
from ...core.files import publish
from ...core.store.study import Run, Study


def _pairs(flag: str, given: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals or key in pairs:
            raise InputError(f"{flag} takes KEY=VALUE, each key once, not '{text}'")
        pairs[key] = value
    return pairs


def _failures(count: int, study: Path) -> int:
    if count:
        print(f"{count} run(s) failed; `condlab status {study}` says why.")
    return int(count > 0)


def sweep(
    sources: list[str], set: list[str], dry_run: bool, storage: str | None, **rest: Any
) -> int:
    from ..api import sweeping
    from ..execute.options import Options

    pins = _pairs("--set", set)
    if dry_run:
        part = {key: rest.pop(key) for key in ("trials", "shard")}
        for line in sweeping.dry_run(*sources, pins=pins, **part, options=Options(**rest)):
            print(line)
        return 0
    result = sweeping.sweep(*sources, pins=pins, storage=storage, **rest)
    code = _failures(len(result.failed), result.study)
    for report in result.reports:
        print(f"Report: {report}")
    return code


def train(**given: Any) -> int:
    from ...analysis.compare.results import Entry
    from ..api import one_run

    typed = {
        k: ",".join(v) if isinstance(v, list) else v for k, v in given.items() if v is not None
    }
    run = one_run.train(**typed)
    outcome, measured = run.outcome(), run.measurements()
    print(f"Run {run.id}: {outcome.status}. {outcome.reason}".strip())
    for line in measured.sentences() if measured else ():
        print(line)
    if command := Entry.read(run).next_command:
        print(f"Next: {command}")
    print(f"Report: {run.path / 'report.html'}")
    return int(outcome.status == "failed")


def trial(json: str, **shared: Any) -> int:
    from ..execute.options import Options
    from ..tracking import agent

    entries = agent.trial(json, Options(**shared))
    for entry in entries:
        print(f"Run {entry.run.id}: {entry.outcome.status}. {entry.outcome.reason}".strip())
    return int(any(entry.outcome.status == "failed" for entry in entries))


def _unmeasured(study: Path, problems: dict[str, str]) -> int:
    for run_id, why in problems.items():
        print(f"{run_id} was not measured: {why}")
    print(f"Report: {study.absolute() / 'report.html'}")
    return int(bool(problems))


def analyze(study: str, **rest: Any) -> int:
    from ..api import remeasuring

    return _unmeasured(Path(study), remeasuring.analyze(study, **rest))


def pull(path: str, **shared: Any) -> int:
    from ..tracking import pulling

    return _unmeasured(*pulling.pull(path, **shared))


def report(study: str, baseline: list[str], margin: list[str]) -> int:
    from ...reports.study_report import write_report

    chosen = _pairs("--baseline", baseline), _pairs("--margin", margin)
    print(f"Report: {write_report(study, baseline=chosen[0], margins=chosen[1], force=True)}")
    return 0


def claims(ids: list[str], set: list[str], **rest: Any) -> int:
    from ..claims.running import check_claims

    result = check_claims(*ids, pins=_pairs("--set", set), **rest)
    for claim_id, verdict in result.verdicts.items():
        print(f"{claim_id:20} {verdict:15} {result.broken_controls.get(claim_id, '')}".strip())
    code = _failures(len(result.failed), result.report.parent)
    print(f"Report: {result.report}")
    return code


def generate(run: str, label: list[str], out: str | None, **rest: Any) -> int:
    from ...analysis import generation
    from ...reports.render.pictures import encode, square_sheet

    suffix = Path(out or "").suffix.lower()
    target = Path(out) if out and suffix in (".png", ".npz") else None
    if out and not target and not Path(out, "runs").is_dir():
        raise InputError(
            f"--out takes a .png or .npz to write, or a study; '{out}' is none of these"
        )
    if target and suffix == ".npz" and target.exists():  # it may be somebody's dataset
        raise InputError(f"{target} exists already, and was left as it is")
    study = (None if target else out) or os.environ.get("CONDLAB_OUT")
    found = Run.find(run, Path(study) if study else None)
    attributes = found.config().data.attributes
    # A class's own name may hold an equals sign.
    named = [
        t if "=" in t and t not in attributes[0].classes else f"{attributes[0].name}={t}"
        for t in label
    ]
    asked = _pairs("--label", named)
    if suffix == ".npz" and not found.config().parsed.conditional:
        raise InputError("this run has no conditioning, so its samples have no labels to save")
    images = generation.generate(found, asked, **rest)
    stem = re.sub(r"[^\w-]+", "_", "-".join([found.id, *asked.values(), f"seed{rest['seed']}"]))
    target = target or Path(f"{stem[:120]}.png")
    if suffix == ".npz":
        publish(target, generation.as_npz(images, found.config().data, asked))
    else:
        publish(target, encode(square_sheet(images), "png"))
    print(target)
    return 0


def status(study: str) -> int:
    from .status import status as lines

    print("\n".join(lines(Study.open(study))))
    return 0


def init(name: str) -> int:
    from ..spec.yaml_file import built_in

    if not (source := built_in().get(name.lower())):
        raise InputError(f"there is no built-in sweep '{name}'. {suggest(name, built_in())}")
    target = Path(source.name)
    if target.exists():
        raise InputError(f"{target} exists already, and was left as it is")
    publish(target, source.read_bytes())
    print(target)
    return 0
