"""`diagnose`: every measurement and finding, for a model given as plain functions."""

import html
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from ..core.data.dataset import Data
from ..core.data.info import DataInfo
from ..core.data.labelled import with_sorted_classes
from ..core.data.loading import Where, load_data
from ..core.data.sheets import as_html
from ..core.errors import InputError
from ..core.files import digest
from ..core.models.family import parse_value
from ..core.store.config import Config
from ..core.store.measurements import RESERVED, Finding, Measurements
from ..core.store.study import Run, Study, judge_hash
from ..core.user_code.code import untrusted
from .compare.same_model import SeedWatch
from .measure import own_metrics
from .measure.extractors import Extractor, from_python
from .measure.feature_judge import AnyJudge
from .measure.freshness import comparable, up_to_date
from .measure.gallery import Gallery
from .measure.measuring import measure
from .measure.metrics import Metric, metric_of
from .measure.model_under_test import ModelUnderTest, undisturbed
from .measure.placement import Device, best_device, measuring_on
from .measure.real_images import Reference, reference_for
from .measure.trained_run import judge_of, store
from .trained_model import TrainedModel


@dataclass(frozen=True)
class Diagnosis:
    measurements: Measurements = field(repr=False)
    gallery: Gallery = field(repr=False)
    data: DataInfo = field(repr=False)
    judges: dict[float, AnyJudge] = field(
        repr=False
    )  # by the share of the images that it never saw
    latent_dim: int | None  # None for samples alone
    val_fraction: float

    @property
    def metrics(self) -> dict[str, float]:
        return dict(self.measurements.metrics)

    @property
    def per_class(self) -> pd.DataFrame:
        return pd.DataFrame(self.measurements.per_class)

    @property
    def findings(self) -> list[str]:
        return [finding.name for finding in self.evidence]

    @property
    def borderline(self) -> list[str]:
        """The findings that it comes too near to rule out."""
        return [finding.name for finding in self.measurements.borderline]

    @property
    def evidence(self) -> list[Finding]:
        """Each finding with its figures and what to try next."""
        return self.measurements.findings

    def __str__(self) -> str:
        return "\n".join(self.measurements.sentences())

    def _repr_html_(self) -> str:
        """For Jupyter."""
        shown = ["attribute", "class", *self.measurements.class_columns(), "findings", "note"]
        table = self.per_class.filter(shown).fillna("")
        sentences = "".join(f"<p>{html.escape(line)}</p>" for line in self.measurements.sentences())
        return (
            sentences
            + as_html(self.gallery["samples"])
            + str(table.to_html(index=False, float_format="{:.3f}".format))
        )

    def save(
        self,
        study: str | os.PathLike[str],
        settings: Mapping[str, Any] | None = None,
        seed: int = 0,
        *,
        replace: bool = False,
    ) -> Run:
        """Store this as a run. `settings` are whatever tells your variants apart."""
        folder = Study.at(study, self.data.name)
        given = {str(key): value for key, value in (settings or {}).items() if value is not None}
        known: dict[str, Any] = {"seed": seed, "val_fraction": self.val_fraction}
        for key, value in known.items():
            if given.get(key, value) != value:
                raise InputError(
                    f"settings has {key}={given[key]}, but the argument {key} is {value}"
                )
        if self.measurements.features:  # so that another judge's result is another run
            known["judge"] = self.measurements.judge_title
        size = {"latent_dim": self.latent_dim} if self.latent_dim else {}
        given = {"model": "custom"} | size | given | known
        values = {key: _plain(key, value) for key, value in given.items()}
        run = folder.run(digest(["external", values, self.data.fingerprint]))
        with run.lock():
            self._share_judges(folder)
            old = comparable(run, self.data.fingerprint)
            differs = (
                old and up_to_date(old) and json.dumps(old.metrics) != json.dumps(self.metrics)
            )
            if differs and not replace:
                raise InputError(
                    f"{run.path} already holds another result with these settings and this seed. "
                    "Name what differs in `settings`, or pass replace=True."
                )
            values = {"dataset": self.data.name} | values
            config = Config(run_id=run.id, settings=values, data=self.data, loop="user")
            run.store(config)
            store(run, self.measurements, self.gallery)
        warning = SeedWatch(folder).warning_on(config)
        if warning:
            print(warning, file=sys.stderr)
        return run

    def _share_judges(self, study: Study) -> None:
        for fraction, judge in self.judges.items():
            path = study.keep_judge(judge.content, self.data.fingerprint, fraction, judge.key)
            if judge_hash(path.read_bytes()) != judge.hash:
                raise InputError(
                    f"{study.path} keeps another judge. Call diagnose with "
                    f"study={str(study.path)!r}."
                )


def _plain(key: str, value: Any) -> Any:
    """The value as JSON holds it, with 1.0 and 1 alike."""
    if key in RESERVED or metric_of(key):
        raise InputError(f"settings: '{key}' is a column of the results; choose another name")
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [_plain(key, item) for item in value]
    if isinstance(value, float):
        return (
            int(value) if value.is_integer() else value if abs(value) < float("inf") else str(value)
        )
    if not (value is None or isinstance(value, int | str)):
        raise InputError(f"settings: '{key}' must be a number, a text or a list of them")
    return value


def diagnose(
    model: TrainedModel | None = None,
    *,
    decode: Callable[..., Any] | None = None,
    encode: Callable[..., Any] | None = None,
    latent_dim: int | None = None,
    prior: Callable[..., Any] | None = None,
    samples: Any = None,
    classes: Sequence[Any] | None = None,
    metrics: Any = (),
    judge: Any = None,
    dataset: Any = None,
    data_dir: Where = None,
    image_size: int | tuple[int, int] | None = None,
    labels: Sequence[str] | None = None,
    val_fraction: float | None = None,
    halve_test: bool = False,
    conditional: bool = True,
    full: bool = False,
    device: torch.device | str | None = None,
    study: Where = None,
) -> Diagnosis:
    """Measure any conditional generator: what `load` returned, plain functions, or samples alone.

    `decode(z, labels)` takes class indices and returns images in 0..1, flat or N×C×H×W.
    `encode(images, labels)` takes N×C×H×W in 0..1 and returns the mean and the log-variance.
    `prior(labels)` returns the same two for a learned p(z | y).
    `samples` and `dataset` (by default MNIST) are anything that `load_data` takes.
    Beside a model, `samples` is a number: how many images of each class to draw.
    `classes` has the class names in the order of the model's own numbers, if that differs.
    `metrics` are functions `f(samples, real)` of one class's images, or `f(samples, real, labels)`
    of all.
    `judge` is as the setting, or a function from images to features.
    `halve_test` validates on one half of the test images, and reports on the other.
    `study` names a study whose judge to use. `full` adds `nll` and `cas`.
    """
    keywords: dict[str, Any] = {
        "decode": decode,
        "encode": encode,
        "latent_dim": latent_dim,
        "prior": prior,
        "classes": classes,
    }
    if model is not None and not isinstance(model, TrainedModel):
        raise InputError("name the parts of your model, as in diagnose(decode=..., latent_dim=...)")
    count = parse_value("samples", samples) if isinstance(samples, int) else None
    if model and any(part is not None for part in (*keywords.values(), None if count else samples)):
        raise InputError("give a loaded model or its parts, not both")
    usual = model.config.settings["val_fraction"] if model else 0.1
    fraction = parse_value("val_fraction", usual if val_fraction is None else val_fraction)
    if halve_test and val_fraction:
        raise InputError("give val_fraction or halve_test, not both")
    fraction = 0.0 if halve_test else fraction
    own, dtype = own_metrics.from_python(metrics), torch.get_default_dtype()
    with undisturbed():
        if model and dataset is None:
            data, study = model.data, study or model.run.study.path
        else:
            dataset = "mnist" if dataset is None else dataset
            data = load_data(dataset, data_dir=data_dir, image_size=image_size, labels=labels)
        if model and data.attributes != model.config.data.attributes:
            data = with_sorted_classes(data)
        if model and (data.info.shape, data.attributes) != (
            model.config.data.shape,
            model.config.data.attributes,
        ):
            raise InputError(f"{model} has other classes or another shape than {data.name}")
        if model:
            tested = replace(model.tested, count=count or model.tested.count)
        else:
            device = device or (best_device() if decode is None else None)
            keywords |= {"samples": samples, "conditional": conditional, "device": device}
            tested = replace(ModelUnderTest.of_keywords(data.info, **keywords), dtype=dtype)
        folder = Study(Path(study)) if study else None
        if model and judge is None and model.config.judge and not model.trust_code:
            raise untrusted(model.config.settings["judge"])
        by = (
            judge_of(model.config, model.run.study)
            if model and judge is None
            else from_python(judge)
        )
        return diagnosis_of(
            tested, data, folder, fraction, halve_test=halve_test, full=full, own=own, by=by
        )


def diagnosis_of(
    tested: ModelUnderTest,
    data: Data,
    study: Study | None,
    val_fraction: float,
    *,
    halve_test: bool = False,
    full: bool,
    own: Sequence[Metric],
    by: str | Extractor,
) -> Diagnosis:
    def on(device: Device) -> tuple[Reference, Measurements, Gallery]:
        with measuring_on(device):
            reference = reference_for(data, study, val_fraction, halve_test, by=by)
            return reference, *measure(tested, reference, full, own)

    try:
        reference, measurements, gallery = on(tested.device)
    except RuntimeError as error:
        if tested.decoder or tested.device == "cpu":
            raise
        print(f"The GPU failed, so the samples are judged on the CPU: {error}", file=sys.stderr)
        reference, measurements, gallery = on("cpu")
    judges = {0.0: reference.judge, val_fraction: reference.val_judge}
    latent_dim = tested.latent_dim or None
    return Diagnosis(measurements, gallery, data.info, judges, latent_dim, val_fraction)
