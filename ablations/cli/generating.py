"""`condlab generate`: from its words to a picture, or to labelled images."""

import re
from pathlib import Path
from typing import Any

from ...analysis.finding_runs import find_run
from ...analysis.generation import generate, labels_for
from ...core.data.dataset import Split
from ...core.data.sheets import encode, square_sheet
from ...core.data.writing import check_free, write_labelled
from ...core.errors import InputError
from ...core.outputs import Outputs
from .flags import pairs


def write_samples(
    name: str, labels: list[str], out: str | None, study: str | None, **options: Any
) -> Path:
    if out and Path(out, "runs").is_dir():  # as in the other commands, it names the study
        out, study = None, study or out
    suffix = Path(out).suffix.lower() if out else ".png"
    if out and suffix not in (".png", ".npz", "") and not out.endswith("/"):
        raise InputError(f"--out takes a .png, an .npz or a folder; '{out}' is none of these")
    run = find_run(name, study)
    data, measured = run.config().data, run.measurements()
    if out and suffix != ".png":
        check_free(Path(out))  # it may be somebody's dataset
        if measured and not measured.conditional:
            raise InputError("this run has no conditioning, so its samples have no labels to save")
    first = data.attributes[0]
    # A class's own name may hold an equals sign.
    named = [t if "=" in t and t not in first.classes else f"{first.name}={t}" for t in labels]
    asked = pairs("--label", named)
    words = [run.id, *asked.values(), *filter(None, [options["prior"]]), f"seed{options['seed']}"]
    target = Path(out or re.sub(r"[^\w-]+", "_", "-".join(words))[:120] + ".png")
    if suffix == ".png":
        Outputs.anywhere().check(target)
    images = generate(run, asked, **options)
    if suffix == ".png":
        Outputs.anywhere().write(target, encode(square_sheet(images), "png"))
    else:
        write_labelled(target, Split(images, labels_for(data, asked, len(images))), data)
    return target
