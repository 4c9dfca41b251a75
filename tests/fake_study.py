"""Studies with made-up measurements, to test statistics and pages against a known truth."""

import itertools
from pathlib import Path

from condlab.analysis.compare.entries import Entry
from condlab.analysis.compare.experiments import Experiment
from condlab.analysis.measure.metrics import VERSION
from condlab.core import Run
from condlab.core.data.info import Attribute, DataInfo
from condlab.core.models.family import parse_settings
from condlab.core.store.config import Config
from condlab.core.store.measurements import Measurements
from condlab.core.store.run_records import Outcome, TrainingLog
from condlab.core.store.sweep_records import Manifest, Objective

DATA = DataInfo(
    name="made-up",
    fingerprint="ab",
    shape=(1, 8, 8),
    train_size=9000,
    test_size=1000,
    attributes=(Attribute(name="digit", classes=tuple("0123456789")),),
)


def entry(settings, value, val_findings=(), **more):
    """A run whose quality is `value`. None makes it diverged, and a word is its status."""
    config = Config.of(parse_settings(settings), DATA)
    status = "diverged" if value is None else value if isinstance(value, str) else "complete"
    metrics = {
        "quality": value,
        "val_quality": value,
        "coverage": value,
        "val_coverage": value,
    } | more
    measured = (
        None
        if status != "complete"
        else Measurements(
            judge="j",
            version=VERSION,
            metrics=metrics,
            real={},
            per_class=[],
            findings=[],
            val_findings=list(val_findings),
            weak_judge=False,
        )
    )
    outcome = Outcome(status=status)
    return Entry(Run(Path(config.run_id)), config, outcome, TrainingLog(), measured)


def grid(truth, seeds=3, skip=lambda **_: False, fails=lambda **_: (), **factors):
    points = [
        dict(zip([*factors, "seed"], p, strict=True))
        for p in itertools.product(*factors.values(), range(seeds))
    ]
    entries = [entry(p, truth(**p), fails(**p)) for p in points if not skip(**p)]
    return Experiment(entries, manifest("grid", list(factors)))


def manifest(method, factors, objective="val_quality"):
    rest = {"objectives": [Objective(name=objective)], "command": "", "definition": {}}
    return Manifest(sweep_id="made-up", name="made-up", method=method, factors=factors, **rest)
