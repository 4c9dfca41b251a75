"""Runs every metric on a model, for each split, attribute and class, and applies the rules."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ...core.data.dataset import Indices, floats
from ...core.store.measurements import Finding, Measurements
from . import findings, sampling_errors
from .budget import affordable_count
from .class_order import permutation_in
from .gallery import Gallery, collect
from .metrics import METRICS, VERSION, Metric
from .model_outputs import Drawn, Evidence, Labelling, Learners, Samples
from .model_under_test import ModelUnderTest
from .placement import device
from .reading import Reading
from .real_images import SCORED, RealClass, Reference

Values = dict[str, float]
OFF_PRIOR_NATS, OFF_PRIOR_SHARE = 1.0, 0.2  # of the KL that another prior would save


@dataclass
class Scores:
    """One attribute's values on one split."""

    overall: Values
    by_class: list[Values]


@dataclass
class Verdicts:
    """One attribute's on one split."""

    found: list[Finding]
    borderline: list[Finding]
    errors: Values
    class_errors: list[Values]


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
    known = ~np.isnan(values)
    if not known.any():
        return math.nan, {}
    values, classes = values[known], classes[known]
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
        parts = held.train.chunks(real.train_rows[: min(real.draws, 2 * SCORED)])
        stand_in = Samples(real, Drawn((floats(p.images) for p in parts), [held.judge], real=True))
        held.floors[key] = {m.name: m.compute(stand_in) for m in METRICS.values() if m.floor}
    return held.floors[key]


def warm_up(reference: Reference) -> None:
    """Computes now what the first measurement would have to."""
    with threadpool_limits(1, "blas"):
        for held in reference.splits.values():
            _mean_floor([real for classes in held.classes for real in classes])


def _fitting(
    tested: ModelUnderTest, reference: Reference, full: bool, own: Sequence[Metric]
) -> list[Metric]:
    return [
        m
        for m in (*METRICS.values(), *own)
        if (tested.encoder or not m.encoder)
        and (tested.decoder or not m.decoder)
        and (full or not m.slow)
        and (reference.has_strokes or not m.strokes)
        and (reference.judge.is_costly or not m.pretrained)
    ]


def _matched(reference: Reference, tested: ModelUnderTest) -> Reference:
    count = tested.count
    if not (count or tested.is_cheap) and tested.decoder:
        count = affordable_count(tested)
        if count and count >= reference.splits[""].classes[0][0].draws:  # as for a costly judge
            count = None
    return reference.matched_to(tested.samples, count)


def measure_one(
    tested: ModelUnderTest, reference: Reference, column: str, own: Sequence[Metric] = ()
) -> float:
    """One validation measurement, for decisions during training. NaN if the model has none."""
    name, reference = column.removeprefix("val_").partition(".")[0], _matched(reference, tested)
    metric = next((m for m in _fitting(tested, reference, True, own) if m.name == name), None)
    if not metric:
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
    metrics, reference = _fitting(tested, reference, full, own), _matched(reference, tested)
    names = [attribute.name for attribute in tested.data.attributes]
    learners, val_findings = Learners(tested, reference, keep_samples=bool(own)), []
    with threadpool_limits(1, "blas"):
        test = Evidence(learners, reference.splits[""])
        scores = _score_split(test, metrics)
        columns, verdicts = _columns(scores, names, ""), _verdicts(test, scores)
        found = _joined([one.found for one in verdicts], names)
        borderline = _joined([one.borderline for one in verdicts], names)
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
            failures = _joined([one.found for one in _verdicts(val, on_val)], names)
            val_findings = [finding.name for finding in failures]
        parts = zip(test.attributes, scores, verdicts, strict=True)
        rows = [row for a, one, verdict in parts for row in _rows(a, one, verdict.class_errors)]
        gallery = collect(test)

    record = Measurements(
        judge=reference.judge.hash,
        version=VERSION,
        judge_title=reference.judge.title,
        features=reference.judge.key,
        val_fraction=reference.val_fraction,
        halved_test=reference.halve_test,
        val_judge=reference.val_judge.hash,
        full=full,
        seconds=time.thread_time() - start,
        device=torch.device(device()).type,
        metrics=columns,
        real=_mean_floor([real for a in test.attributes for real in a.classes]),
        per_class=rows,
        errors=_columns_of_errors(verdicts, names),
        findings=found,
        borderline=[one for one in borderline if one.name not in {f.name for f in found}],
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
    tested = test.tested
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


def _rows(a: Labelling, scores: Scores, errors: list[Values]) -> list[dict[str, Any]]:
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
            Reading(scores.overall | own, errors[real.index]),
            len(a.classes),
            conditional=tested.conditional,
        )
        own = {name: value for name, value in own.items() if math.isfinite(value)}
        rows.append(row | {"test_images": real.size} | own | {"findings": ";".join(found)})
    return rows


def _verdicts_on(a: Labelling, scores: Scores) -> Verdicts:
    tested, by_class = a.evidence.tested, []
    names = tested.data.attributes[a.index].classes
    for real, values in zip(a.classes, scores.by_class, strict=True):
        if real.measurable:
            realism = {k: v for k, v in scores.overall.items() if k == "realism"}
            by_class.append(realism | values | _as_real(_floor(real)))
        else:  # too small for distances, but a label that is ignored still shows
            simple = ("label_accuracy", "judge_accuracy") if real.size and real.draws else ()
            by_class.append({m: METRICS[m].compute(a.samples[real.index]) for m in simple})
    overall = scores.overall | _as_real(_mean_floor(a.classes))
    class_errors = sampling_errors.in_classes(a, by_class)
    measured = [class_errors[real.index] for real in a.classes if real.measurable]
    errors = sampling_errors.overall(a, overall, measured)

    def find(*, wary: bool) -> list[Finding]:
        each = zip(names, by_class, class_errors, strict=True)
        readings = {name: Reading(values, own, wary) for name, values, own in each}
        whole = Reading(overall, errors, wary)
        return findings.find(whole, readings, conditional=tested.conditional)

    found = find(wary=False)
    # A model that condlab built has the dataset's own order.
    if found and tested.conditional and not tested.likelihood and not a.index:
        drawn = permutation_in(a.confusion, overall["judge_accuracy"])
        if drawn is not None and tested.numbers is None:
            found = findings.with_permutation(found, names, drawn.tolist())
            return Verdicts(found, [], errors, class_errors)
    return Verdicts(found, find(wary=True), errors, class_errors)


def _verdicts(evidence: Evidence, scores: list[Scores]) -> list[Verdicts]:
    return [_verdicts_on(a, one) for a, one in zip(evidence.attributes, scores, strict=True)]


def _columns_of_errors(verdicts: list[Verdicts], names: list[str]) -> Values:
    """The findings rest on each attribute's own measurements, and not on their mean."""
    if len(names) == 1:
        return verdicts[0].errors
    return {
        metric if METRICS[metric].scope == "run" else f"{metric}.{name}": error
        for name, one in zip(names, verdicts, strict=True)
        for metric, error in one.errors.items()
    }


def _joined(by_attribute: list[list[Finding]], names: list[str]) -> list[Finding]:
    found: dict[str, Finding] = {}
    for attribute, some in zip(names, by_attribute, strict=True):
        for new in some:
            if len(names) > 1 and new.name != "posterior_collapse":
                new.evidence = f"{attribute}: {new.evidence}"
                old = found.get(new.name)
                if old:
                    new.evidence = f"{old.evidence} {new.evidence}"
                    new.doubtful |= old.doubtful
            found[new.name] = new
    if found.keys() - {"poor_samples", "weak_classes"}:  # another attribute shows the cause
        found.pop("poor_samples", None)
    return list(found.values())
