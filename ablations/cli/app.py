"""The application that the commands join, and how they report failures."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, Typer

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


def tell_failures(count: int, study: Path) -> int:
    if count:
        print(f"{count} run(s) failed; `condlab status {study}` says why.")
    return int(count > 0)


def tell_unmeasured(study: Path, problems: dict[str, str]) -> int:
    for run_id, why in problems.items():
        print(f"{run_id} was not measured: {why}")
    print(f"Report: {study.absolute() / 'report.html'}")
    return int(bool(problems))


def tell_outcome(run: "Run") -> int:
    outcome = run.outcome()
    print(f"{outcome.traceback}Run {run.id}: {outcome.status}. {outcome.reason}".strip())
    return int(outcome.status == "failed")
