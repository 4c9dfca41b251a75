"""Brings what formats 1 and 2 stored into today's shape, as it is read."""

import json
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from ..files import digest, publish
from ..outputs import Outputs

Stored = dict[str, Any]
# How each file at the top of a study begins, if condlab wrote it.
BEGINNINGS = {
    "results.csv": "run_id,",
    "per_class.csv": "run_id,",
    "effects.csv": "sweep,",
    "grid_effects.csv": "sweep,",
    "report.md": "# Ablation study",
    "report.html": "(?s).*<title>Ablation study",
    "claims.md": "# What tutorials claim",
    "claims.html": "(?s).*<title>What tutorials claim",
    "claims.json": r'\[\s*{\s*"format"',
}


def config(old: Stored, _path: Path) -> Stored:
    """Four fields told the kinds of training apart."""
    user, text, code = old.get("user") or {}, old.get("source"), {}
    if user:
        code["model"] = {"name": user["name"], "version": user["code"]}
    if text is not None:
        name = old.get("source_name") or old["settings"]["conditioning"]
        code["conditioning"] = {"name": name, "version": digest(text), "text": text}
    loop = "user" if old.get("external") or user.get("is_function") else "condlab"
    return old | {"loop": loop, "code": code, "declared": user or None}


def measurements(old: Stored, _path: Path) -> Stored:
    """Format 1 had no `quality`, one probe, and no findings on validation images."""
    if "quality" not in old["metrics"]:
        old |= {"score": "coverage", "probe": "probe_z"}
    if old.get("val_findings") is None:
        old["val_findings"] = [finding["name"] for finding in old["findings"]]
    return old


def manifest(old: Stored, path: Path) -> Stored:
    """The order of the sweeps was not stored, but a journal says when each trial ended."""
    times = []
    for journal in path.parent.glob("*.journal"):
        found = re.findall(
            r'"datetime_complete": ?"([^"]+)"', journal.read_text("utf-8", "replace")
        )
        times += [datetime.fromisoformat(text).timestamp() for text in found]
    return old | {"first_started": min(times, default=0), "started": max(times, default=0)}


def gallery(old: Stored, styles: int, blends: int) -> Stored:
    """Format 1 has no blends of two styles, so the nearer style stands for each."""
    if "swap" in old and "blend" not in old:
        swaps = old["swap"][:styles, 1:]
        nearer = [round(step / blends) for step in range((len(swaps) - 1) * blends + 1)]
        old["blend"] = swaps[nearer]
    return old


def move_checkpoint(run: Path, checkpoint: Path) -> None:
    """Format 1 kept it in the run's folder."""
    older = run / checkpoint.name
    if older.exists():
        publish(checkpoint, older.read_bytes())
        older.unlink()


def adopt_outputs(study: Path, outputs: Outputs) -> None:
    """These formats kept no marks of the reports and tables that they wrote."""
    records = [*study.glob("sweeps/*/manifest.json"), *study.glob("runs/*/config.json")]
    if outputs.marks.exists() or not any(map(_is_earlier, records)):
        return
    ours = []
    for name, beginning in BEGINNINGS.items():
        path = study / name
        if path.is_file() and re.match(beginning.encode(), path.read_bytes()[:4000]):
            ours.append(path)
    drawn = {"report.html", "claims.json"} & {path.name for path in ours}
    ours += study.glob("figures/claim-*.png") if "claims.json" in drawn else ()
    try:
        listed = json.loads((study / ".report.json").read_bytes())["files"]
        ours += [study / name for name in listed]
    except (OSError, ValueError, KeyError):  # as in a copy that left hidden files out
        ours += [*study.glob("figures/*"), *study.glob("tables/*")] if drawn else ()
    for path in filter(Path.is_file, ours):
        outputs.adopt(path, path.read_bytes())
    outputs.marks.mkdir(exist_ok=True)


def _is_earlier(record: Path) -> bool:
    with suppress(ValueError, KeyError, TypeError):
        return bool(json.loads(record.read_bytes())["format"] < 3)
    return False
