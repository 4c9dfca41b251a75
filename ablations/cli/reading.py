"""The commands that read a study, or use its models."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from .app import READ, app, tell_unmeasured
from .diagnosing import diagnose_one, diagnose_several
from .flags import (
    DataDir,
    Full,
    ImageSize,
    Labels,
    StudyDir,
    Trust,
    Workers,
    option,
    pairs,
)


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
    max_mb: Annotated[float | None, option("show fewer samples, to fit (15)", "X")] = None,
    width: Annotated[float | None, option("of the figures, for a paper (9)", "INCHES")] = None,
    shared: Annotated[
        bool, option("only commands that work for any reader", " ", None, "--shared")
    ] = False,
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
        "max_mb": max_mb,
        "width": width,
        "shared": shared,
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
    return tell_unmeasured(Path(study), problems)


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
    samples: Annotated[
        list[str], Argument(help="labelled images, in any form that a dataset takes")
    ],
    dataset: Annotated[str, option("the real images: a built-in name or a path", "X")],
    metrics: Annotated[list[str] | None, option("a metric of your own", "FILE.py:NAME")] = None,
    judge: Annotated[
        str | None, option("auto, small, dinov2, a timm model or FILE.py:NAME", "X")
    ] = None,
    classes: Annotated[str | None, option("the classes, as the samples number them", "A,B")] = None,
    image_size: ImageSize = None,
    labels: Labels = None,
    out: Annotated[
        str | None,
        option("the page (SAMPLES-diagnosis.html), or a folder for several (diagnosis)", "PATH"),
    ] = None,
    data_dir: DataDir = None,
    full: Full = False,
) -> int:
    """Measure samples from one generator or several against real images."""
    data: dict[str, Any] = {"image_size": image_size, "labels": labels, "data_dir": data_dir}
    measuring: dict[str, Any] = {"classes": classes, "metrics": metrics or (), "full": full}
    measuring["judge"] = judge
    if len(samples) == 1:
        diagnose_one(samples[0], dataset, out, data | measuring)
    else:
        diagnose_several(samples, dataset, out, data, measuring)
    return 0
