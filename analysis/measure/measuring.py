"""Runs every metric on a model, for each split, attribute and class, and applies the rules."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ...core.data.dataset import Indices
from ...core.store.records import Finding, Measurements
from . import findings
from .class_order import permutation_in
from .gallery import Gallery, collect
from .metrics import METRICS, VERSION, Metric
from .model_outputs import Evidence, Labelling, Learners, Samples
from .model_under_test import ModelUnderTest
from .real_images import RealClass, Reference, floats

Values = dict[str, float]
OFF_PRIOR_NATS, OFF_PRIOR_SHARE = 1.0, 0.2  # of the KL that another prior would save
FLOOR_SETS = 5  # of training images, each as large as the held-out class


@dataclass
class Scores:
    """One attribute's values on one split."""

    overall: Values
    by_class: list[Values]


def _mean(values: Iterable[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return float(np.mean(known)) if known else math.nan


def _score(a: Labelling, metrics: list[Metric], of_run: dict[str, Any]) -> Scores:
    scores = Scores({}, [{} for _ in a.classes])
    measurable = [real.index for real in a.classes if real.measurable]
    for metric in metrics:
        if metric.scope == "class":
            per_class = {index: metric.compute(a.samples[index]) for index in measurable}
            overall = _mean(per_class.values())
        else:
            result = of_run[metric.name] if metric.scope == "run" else metric.compute(a)
            if isinstance(result, np.ndarray):
                result = result, a.truth[: len(result)]
            overall, per_class = (result, {}) if isinstance(result, float) else _group(*result)
        scores.overall[metric.name] = overall
        for index in per_class.keys() & measurable:
            scores.by_class[index][metric.name] = per_class[index]
    return scores


def _group(values: Any, classes: Indices) -> tuple[float, dict[int, float]]:
    sums, counts = np.bincount(classes, values), np.bincount(classes)
    return float(values.mean()), {int(c): float(sums[c] / counts[c]) for c in counts.nonzero()[0]}


def _score_split(evidence: Evidence, metrics: list[Metric]) -> list[Scores]:
    of_run = {m.name: m.compute(evidence) for m in metrics if m.scope == "run"}
    return [_score(labelling, metrics, of_run) for labelling in evidence.attributes]


def _columns(scores: list[Scores], names: list[str], prefix: str) -> Values:
    """Each metric's mean over the attributes and, with several, `metric.attribute` too."""
    columns = {}
    for metric in scores[0].overall:
        columns[prefix + metric] = _mean(one.overall[metric] for one in scores)
        if len(names) > 1 and (metric not in METRICS or METRICS[metric].scope != "run"):
            for name, one in zip(names, scores, strict=True):
                columns[f"{prefix}{metric}.{name}"] = one.overall[metric]
    return columns


def _floor(real: RealClass) -> Values:
    """Real against real: training images stand in for the samples."""
    key, held = (real.attribute, real.index), real.held
    if key not in held.floors:
        stand_in = Samples(
            real,
            floats(
                held.train.images[real.train_rows[: min(real.draws, FLOOR_SETS * len(real.rows))]]
            ),
        )
        held.floors[key] = {m.name: m.compute(stand_in) for m in METRICS.values() if m.floor}
    return held.floors[key]


def warm_up(reference: Reference) -> None:
    """Computes now what the first measurement would have to."""
    with threadpool_limits(1, "blas"):
        for held in reference.splits.values():
            _mean_floor([real for classes in held.classes for real in classes])


def _fitting(tested: ModelUnderTest, full: bool, own: Sequence[Metric]) -> list[Metric]:
    return [
        m
        for m in (*METRICS.values(), *own)
        if (tested.encoder or not m.encoder)
        and (tested.decoder or not m.decoder)
        and (full or not m.slow)
    ]


def measure_one(
    tested: ModelUnderTest, reference: Reference, column: str, own: Sequence[Metric] = ()
) -> float:
    """One validation measurement, for decisions during training. NaN if the model has none."""
    name, reference = (
        column.removeprefix("val_").partition(".")[0],
        reference.matched_to(tested.samples),
    )
    if not (metric := next((m for m in _fitting(tested, True, own) if m.name == name), None)):
        return math.nan
    with threadpool_limits(1, "blas"):
        learners = Learners(tested, reference, keep_samples=bool(own))
        evidence = Evidence(learners, reference.splits["val_"])
        names = [attribute.name for attribute in tested.data.attributes]
        return _columns(_score_split(evidence, [metric]), names, "val_")[column]


def measure(
    tested: ModelUnderTest, reference: Reference, full: bool, own: Sequence[Metric] = ()
) -> tuple[Measurements, Gallery]:
    start = time.thread_time()
    metrics, reference = _fitting(tested, full, own), reference.matched_to(tested.samples)
    names = [attribute.name for attribute in tested.data.attributes]
    learners, val_findings = Learners(tested, reference, keep_samples=bool(own)), []
    with threadpool_limits(1, "blas"):
        test = Evidence(learners, reference.splits[""])
        scores = _score_split(test, metrics)
        columns, found = _columns(scores, names, ""), _findings(test, scores)
        if tested.encoder and any(finding.name in findings.ON_PRIOR for finding in found):
            first = test.attributes[0]
            some = [real for real in first.classes if real.measurable][:10]
            drawn = _mean(scores[0].by_class[real.index]["quality"] for real in some)
            decoded = _mean(METRICS["quality"].compute(first.decoded(real)) for real in some)
            findings.blame_prior_or_decoder(found, drawn, decoded, fitted=tested.fitted_prior)
        if "val_" in reference.splits:
            val = Evidence(learners, reference.splits["val_"])
            on_val = _score_split(val, metrics)
            columns |= _columns(on_val, names, "val_")
            val_findings = [finding.name for finding in _findings(val, on_val)]
        rows = [
            row for a, one in zip(test.attributes, scores, strict=True) for row in _rows(a, one)
        ]
        gallery = collect(test)

    record = Measurements(
        judge=reference.judge.hash,
        version=VERSION,
        val_fraction=reference.val_fraction,
        halved_test=reference.halve_test,
        val_judge=reference.val_judge.hash,
        full=full,
        seconds=time.thread_time() - start,
        metrics=columns,
        real=_mean_floor([real for a in test.attributes for real in a.classes]),
        per_class=rows,
        findings=found,
        val_findings=val_findings,
        weak_judge=any(
            findings.weak_judge(one.overall["judge_accuracy"], len(one.by_class)) for one in scores
        ),
        conditional=tested.conditional,
        unvalidated=reference.unvalidated,
        kl_profile=test.posterior.kl.mean(0).tolist() if tested.encoder else [],
        own_metrics={metric.name: metric.code or "" for metric in own},
        notes=list(_notes(test)),
        confusion={
            name: a.confusion.tolist() for name, a in zip(names, test.attributes, strict=True)
        },
    )
    return record, gallery


def _notes(test: Evidence) -> Iterator[str]:
    tested, classes = test.tested, test.attributes[0].classes
    if tested.samples is not None and (counts := [len(r.rows) for r in classes if r.measurable]):
        span = " to ".join(dict.fromkeys(map(str, (min(counts), max(counts)))))
        yield (
            f"Each class is scored on {span} samples and as many real images. Fewer give a more "
            "forgiving score, so compare generators only at equal counts."
        )
    if tested.encoder and not tested.prior_known:
        posterior = test.learners.posterior
        usual, fitted = float(posterior.kl.sum(1).mean()), posterior.kl_from_fitted
        if usual - fitted > max(OFF_PRIOR_NATS, OFF_PRIOR_SHARE * usual):
            yield (
                f"The KL is {usual:.1f} nats from the standard prior, but {fitted:.1f} from a "
                "Gaussian for each class. If the model learns its own prior, these findings are "
                "wrong: pass prior=."
            )


def _mean_floor(classes: list[RealClass]) -> Values:
    floors = [_floor(real) for real in classes if real.measurable]
    return {name: _mean(f[name] for f in floors) for name in (floors[0] if floors else ())}


def _as_real(floor: Values) -> Values:
    return {f"real_{name}": value for name, value in floor.items()}


def _rows(a: Labelling, scores: Scores) -> list[dict[str, Any]]:
    tested = a.evidence.tested
    attribute = tested.data.attributes[a.index]
    rows = []
    for real, values in zip(a.classes, scores.by_class, strict=True):
        row: dict[str, Any] = {"attribute": attribute.name, "class": attribute.classes[real.index]}
        row |= {} if tested.samples is None else {"samples": real.draws}
        if not real.measurable:
            rows.append(row | {"test_images": real.size, "note": "too small to measure"})
            continue
        own = values | _as_real(_floor(real))
        found = findings.find_in_class(
            scores.overall | own, len(a.classes), conditional=tested.conditional
        )
        rows.append(row | {"test_images": real.size} | own | {"findings": ";".join(found)})
    return rows


def _findings_of(a: Labelling, scores: Scores) -> list[Finding]:
    tested, by_class = a.evidence.tested, {}
    names = tested.data.attributes[a.index].classes
    for name, real, values in zip(names, a.classes, scores.by_class, strict=True):
        if real.measurable:
            by_class[name] = values | _as_real(_floor(real))
        else:  # too small for distances, but a label that is ignored still shows
            simple = ("label_accuracy", "judge_accuracy") if real.size and real.draws else ()
            by_class[name] = {m: METRICS[m].compute(a.samples[real.index]) for m in simple}
    overall = scores.overall | _as_real(_mean_floor(a.classes))
    if not tested.conditional and "real_quality" in overall:  # it owes no class its samples
        pooled = a.pooled()
        overall["quality"] = math.sqrt(math.prod(pooled.mixing))
        overall |= {"precision": pooled.precision, "recall": pooled.recall}
    found = findings.find(overall, by_class, conditional=tested.conditional)
    # A model that condlab built has the dataset's own order.
    if found and tested.conditional and not tested.likelihood and not a.index:
        drawn = permutation_in(a.confusion, overall["judge_accuracy"])
        if drawn is not None and tested.numbers is None:
            return findings.with_permutation(found, names, drawn.tolist())
    return found


def _findings(evidence: Evidence, scores: list[Scores]) -> list[Finding]:
    found: dict[str, Finding] = {}
    attributes = evidence.tested.data.attributes
    for attribute, a, one in zip(attributes, evidence.attributes, scores, strict=True):
        for new in _findings_of(a, one):
            if len(scores) > 1 and new.name != "posterior_collapse":
                new.evidence = f"{attribute.name}: {new.evidence}"
                if old := found.get(new.name):
                    new.evidence = f"{old.evidence} {new.evidence}"
                    new.doubtful |= old.doubtful
            found[new.name] = new
    if found.keys() - {"poor_samples", "weak_classes"}:  # another attribute shows the cause
        found.pop("poor_samples", None)
    return list(found.values())
