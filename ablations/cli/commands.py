"""The commands that train. Each returns its exit status, and imports late, for a quick --help."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument

from ...core.errors import InputError, suggest
from ...core.files import publish
from ...core.outputs import Outputs
from ...core.values import command_text
from ..execute.options import Options
from .app import RUN, SHARING, WANDB, app, tell_failures, tell_outcome, tell_unmeasured
from .flags import (
    DataDir,
    Device,
    Full,
    ImageSize,
    Labels,
    Out,
    Pins,
    Settle,
    Wandb,
    Workers,
    option,
    pairs,
)


@app.command(rich_help_panel=RUN)
def init(
    name: Annotated[str | None, Argument(help="a built-in sweep; by default sweep.yaml")] = None,
) -> int:
    """Write a built-in sweep out as a file to edit."""
    from ..spec.yaml_file import built_in

    name = name or next(iter(built_in()))
    source = built_in().get(name.lower())
    if not source:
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
    from ..execute.pool import head_start

    options = Options(out, data_dir, device, wandb, workers, full)
    chosen: dict[str, Any] = {"pins": pairs("--set", pins), "trials": trials, "shard": shard}
    with nullcontext() if dry_run else head_start():
        from ..api import sweeping

        if dry_run:
            print(*sweeping.dry_run(*sources, **chosen, options=options), sep="\n")
            return 0
        result = sweeping.sweep(*sources, storage=storage, settle=settle, **chosen, **vars(options))
    print(result.answers, *(f"Report: {report}" for report in result.reports), sep="\n")
    return tell_failures(len(result.failed), result.study)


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
    from ...analysis.compare.entries import Entry
    from ..execute.pool import head_start

    given = {name: value for name, value in settings.items() if value is not None}
    with head_start():
        from ..api import one_run

        run = one_run.train(
            out=out,
            data_dir=data_dir,
            device=device,
            wandb=wandb,
            full=full,
            pins=pairs("--set", pins),
            **given,
        )
    code, entry = tell_outcome(run), Entry.read(run)
    lines = entry.measured.sentences() if entry.measured else []
    command = entry.next_command
    if command:
        lines.append(
            f"Next: {command} {command_text(['--data-dir', data_dir]) if data_dir else ''}".strip()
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
    return tell_failures(len(result.failed), result.report.parent)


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
    if out:
        Outputs.anywhere().check(Path(out))
    found = load_data(dataset, data_dir=data_dir, **chosen)
    print(found.summary(), flush=True)
    from ...reports.contact_sheet import contact_sheet

    figure, target = contact_sheet(found), Path(out or f"{found.name}-sheet.png")
    Outputs.anywhere().write(target, figure.png)
    print(f"{target}: {figure.reading}")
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
    from ..execute.pool import head_start

    with head_start():
        from ..tracking import agent

        entries = agent.trial(json, Options(out, data_dir, device, wandb, 1, full))
    return max([tell_outcome(entry.run) for entry in entries])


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

    return tell_unmeasured(*pull(path, out=out, data_dir=data_dir, workers=workers, wandb=wandb))
