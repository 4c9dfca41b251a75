"""Each command returns its exit status, and imports what it needs, so that --help is quick."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option, Typer

from ...core.errors import InputError, suggest
from ...core.files import publish
from ..execute.options import Options
from .flags import (
    DataDir,
    Device,
    Full,
    ImageSize,
    Labels,
    Out,
    Pins,
    Settle,
    StudyDir,
    Trust,
    Wandb,
    Workers,
    option,
    pairs,
)

if TYPE_CHECKING:
    from ...core.store.study import Run

RUN, READ, WANDB, SHARING = "Run a study", "Read and use a study", "W&B", "Many machines"
app = Typer(help="Ablation studies for conditional VAEs and GANs.", add_completion=False)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("condlab"))
        raise Exit


@app.callback()
def _top(
    _: Annotated[
        bool, Option("--version", metavar=" ", help="Show the version.", callback=_version)
    ] = False,
) -> None: ...


def _failures(count: int, study: Path) -> int:
    if count:
        print(f"{count} run(s) failed; `condlab status {study}` says why.")
    return int(count > 0)


def _unmeasured(study: Path, problems: dict[str, str]) -> int:
    for run_id, why in problems.items():
        print(f"{run_id} was not measured: {why}")
    print(f"Report: {study.absolute() / 'report.html'}")
    return int(bool(problems))


def _outcome(run: "Run") -> int:
    outcome = run.outcome()
    print(f"{outcome.traceback}Run {run.id}: {outcome.status}. {outcome.reason}".strip())
    return int(outcome.status == "failed")


@app.command(rich_help_panel=RUN)
def init(
    name: Annotated[str | None, Argument(help="a built-in sweep; by default sweep.yaml")] = None,
) -> int:
    """Write a built-in sweep out as a file to edit."""
    from ..spec.yaml_file import built_in

    name = name or next(iter(built_in()))
    if not (source := built_in().get(name.lower())):
        raise InputError(f"there is no built-in sweep '{name}'. {suggest(name, built_in())}")
    target = Path(source.name)
    if target.exists():
        raise InputError(f"{target} exists already, and was left as it is")
    publish(target, source.read_bytes())
    print(target)
    return 0


@app.command(rich_help_panel=RUN)
def sweep(
    sources: Annotated[list[str], Argument(help="files, or built-in names such as quick")],
    pins: Pins = None,
    dry_run: Annotated[bool, option("list what would be trained", " ", None, "--dry-run")] = False,
    trials: Annotated[int | None, option("in place of run_cap", "N")] = None,
    settle: Settle = None,
    shard: Annotated[str | None, option("the I-th of N parts of a grid", "I/N", SHARING)] = None,
    storage: Annotated[str | None, option("share it through PostgreSQL", "URL", SHARING)] = None,
    out: Out = None,
    data_dir: DataDir = None,
    device: Device = "auto",
    wandb: Wandb = None,
    workers: Workers = None,
    full: Full = False,
) -> int:
    """Train, measure and report a study. Run it again to finish what is missing."""
    from ..api import sweeping

    options = Options(out, data_dir, device, wandb, workers, full)
    chosen: dict[str, Any] = {"pins": pairs("--set", pins), "trials": trials, "shard": shard}
    if dry_run:
        print(*sweeping.dry_run(*sources, **chosen, options=options), sep="\n")
        return 0
    result = sweeping.sweep(*sources, storage=storage, settle=settle, **chosen, **vars(options))
    print(result.answers, *(f"Report: {report}" for report in result.reports), sep="\n")
    return _failures(len(result.failed), result.study)


@app.command(rich_help_panel=RUN)
def train(
    out: Out = None,
    data_dir: DataDir = None,
    device: Device = "auto",
    wandb: Wandb = None,
    full: Full = False,
    pins: Pins = None,
    **settings: str | None,
) -> int:
    """Train one run and write its report."""
    from ...analysis.compare.results import Entry
    from ..api import one_run

    given = {name: value for name, value in settings.items() if value is not None}
    run = one_run.train(
        out=out,
        data_dir=data_dir,
        device=device,
        wandb=wandb,
        full=full,
        pins=pairs("--set", pins),
        **given,
    )
    code, entry = _outcome(run), Entry.read(run)
    lines = entry.measured.sentences() if entry.measured else []
    if command := entry.next_command:
        lines.append(
            f"Next: {command} {shlex.join(['--data-dir', data_dir]) if data_dir else ''}".strip()
        )
    print(*lines, f"Report: {run.path / 'report.html'}", sep="\n")
    return code


@app.command(rich_help_panel=RUN)
def claims(
    ids: Annotated[list[str] | None, Argument(help="default: all")] = None,
    quick: Annotated[
        bool, option("3 seeds of 10 epochs, not 5 of 50", " ", None, "--quick")
    ] = False,
    dataset: Annotated[str | None, option("a built-in name or a path (mnist)", "X")] = None,
    settle: Settle = None,
    pins: Pins = None,
    out: Out = None,
    data_dir: DataDir = None,
    device: Device = "auto",
    wandb: Wandb = None,
    workers: Workers = None,
    full: Full = False,
) -> int:
    """Test what tutorials claim."""
    from ..claims.running import check_claims

    shared = vars(Options(out, data_dir, device, wandb, workers, full))
    result = check_claims(
        *ids or (), quick=quick, settle=settle, dataset=dataset, pins=pairs("--set", pins), **shared
    )
    for claim_id, verdict in result.verdicts.items():
        print(f"{claim_id:20} {verdict:15} {result.broken_controls.get(claim_id, '')}".strip())
    print(f"Report: {result.report}")
    return _failures(len(result.failed), result.report.parent)


@app.command(rich_help_panel=RUN)
def data(
    dataset: Annotated[str, Argument(metavar="PATH", help="your images, or a built-in name")],
    image_size: ImageSize = None,
    labels: Labels = None,
    out: Annotated[str | None, option("the contact sheet (NAME-sheet.png)", "FILE.png")] = None,
    data_dir: DataDir = None,
) -> int:
    """Say how a dataset is read, and draw some images of each class."""
    if out and Path(out).suffix.lower() != ".png":
        raise InputError(f"--out takes the .png file to write, not '{out}'")
    from ...core.data.loading import load_data

    chosen: dict[str, Any] = {"image_size": image_size, "labels": labels}
    found = load_data(dataset, data_dir=data_dir, **chosen)
    print(found.summary(), flush=True)
    from ...reports.contact_sheet import contact_sheet

    figure = contact_sheet(found)
    publish(target := Path(out or f"{found.name}-sheet.png"), figure.png)
    print(f"{target}: {figure.reading}")
    return 0


@app.command(rich_help_panel=READ)
def status(study: StudyDir) -> int:
    """Show a study's progress, and why runs failed."""
    from .status import status_lines

    print(*status_lines(study), sep="\n")
    return 0


@app.command(rich_help_panel=READ)
def report(
    study: StudyDir,
    baseline: Annotated[list[str] | None, option("compare against this level", "KEY=VALUE")] = None,
    margin: Annotated[list[str] | None, option("what counts as equal", "METRIC=X")] = None,
    metric: Annotated[str | None, option("give verdicts on this measurement", "NAME")] = None,
    columns: Annotated[str | None, option("the measurements in the LaTeX tables", "A,B")] = None,
    run: Annotated[str | None, option("write this run's own page instead", "ID")] = None,
) -> int:
    """Draw the report again."""
    if run or Path(study, "config.json").is_file():
        from ...analysis.finding_runs import find_run
        from ...reports.run_report import write_run_report

        print(f"Report: {write_run_report(find_run(run or study, study))}")
        return 0
    from ...reports.study_report import write_report

    chosen: dict[str, Any] = {
        "baseline": pairs("--baseline", baseline),
        "margins": pairs("--margin", margin),
    }
    print(f"Report: {write_report(study, **chosen, metric=metric, columns=columns, force=True)}")
    return 0


@app.command(rich_help_panel=READ)
def analyze(
    study: StudyDir,
    trust_code: Trust = False,
    data_dir: DataDir = None,
    workers: Workers = None,
    full: Full = False,
) -> int:
    """Measure stored weights again."""
    from ..api.remeasuring import analyze

    problems = analyze(study, trust_code=trust_code, data_dir=data_dir, workers=workers, full=full)
    return _unmeasured(Path(study), problems)


@app.command(rich_help_panel=READ)
def generate(
    run: Annotated[str, Argument(help="a run's folder or id, or best")],
    label: Annotated[list[str] | None, option("a class, or ATTRIBUTE=CLASS for each", "X")] = None,
    count: Annotated[int, option("images", "N")] = 16,
    seed: Annotated[int, option("of z", "N")] = 0,
    prior: Annotated[str | None, option("standard or fitted; by default the run's", "X")] = None,
    out: Annotated[str | None, option("the .png, .npz or folder to write", "PATH")] = None,
    study: Annotated[str | None, option("where to look for the run", "DIR")] = None,
    data_dir: DataDir = None,
    trust_code: Trust = False,
) -> int:
    """Write samples as one PNG, or with their labels as an .npz or a folder."""
    from .generating import write_samples

    sampling: dict[str, Any] = {"count": count, "seed": seed, "prior": prior}
    print(
        write_samples(
            run, label or [], out, study, data_dir=data_dir, trust_code=trust_code, **sampling
        )
    )
    return 0


@app.command(rich_help_panel=READ)
def diagnose(
    samples: Annotated[str, Argument(help="labelled images, in any form that a dataset takes")],
    dataset: Annotated[str, option("the real images: a built-in name or a path", "X")],
    metrics: Annotated[list[str] | None, option("a metric of your own", "FILE.py:NAME")] = None,
    image_size: ImageSize = None,
    labels: Labels = None,
    out: Annotated[str | None, option("the page (SAMPLES-diagnosis.html)", "FILE.html")] = None,
    data_dir: DataDir = None,
    full: Full = False,
) -> int:
    """Measure samples from any generator against real images."""
    page = Path(out or f"{Path(samples).absolute().stem}-diagnosis.html")
    if page.suffix.lower() != ".html":
        raise InputError(f"--out takes the .html file to write, not '{out}'")
    from ...analysis import diagnosis
    from ...reports.run_report import write_run_report

    data: dict[str, Any] = {"dataset": dataset, "image_size": image_size, "labels": labels}
    found = diagnosis.diagnose(
        samples=samples, metrics=metrics or (), data_dir=data_dir, full=full, **data
    )
    table = found.per_class.filter(
        ["attribute", "class", "samples", *found.measurements.class_columns()]
    )
    print(
        table.to_string(index=False, float_format="{:.3f}".format, na_rep="", max_rows=60),
        found,
        sep="\n",
    )
    print(f"Report: {write_run_report(found, page).absolute()}")
    return 0


@app.command(rich_help_panel=WANDB)
def trial(
    json: Annotated[str, Argument(help="the settings")],
    out: Out = None,
    data_dir: DataDir = None,
    device: Device = "auto",
    wandb: Wandb = None,
    full: Full = False,
) -> int:
    """Run one trial, as wandb agent calls it."""
    from ..tracking import agent

    entries = agent.trial(json, Options(out, data_dir, device, wandb, 1, full))
    return max([_outcome(entry.run) for entry in entries])


@app.command(rich_help_panel=WANDB)
def pull(
    path: Annotated[str, Argument(metavar="ENTITY/PROJECT/SWEEP")],
    out: Out = None,
    data_dir: DataDir = None,
    workers: Workers = None,
    wandb: Annotated[
        Literal["offline", "online", "disabled"], option("where to log the study and its report")
    ] = "disabled",
) -> int:
    """Fetch a W&B sweep's runs, and write the report."""
    from ..tracking.pulling import pull

    return _unmeasured(*pull(path, out=out, data_dir=data_dir, workers=workers, wandb=wandb))
