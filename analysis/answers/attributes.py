"""For data with several attributes, how a model treats each one."""

import statistics
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from ...core.data.info import DataInfo
from ...core.store.measurements import Measurements
from ..measure.findings import state_of_label, weak_judge
from ..measure.reading import Reading


@dataclass(frozen=True)
class AttributeState:
    name: str
    seeds: Counter[str]  # that obey it, leak it or ignore it
    label_accuracy: float
    judge_accuracy: float
    trusted: bool  # whether the judge reads it well enough


def _own(values: Mapping[str, float], attribute: str) -> dict[str, float]:
    parts = ((column.partition("."), value) for column, value in values.items())
    return {metric: value for (metric, _, name), value in parts if name == attribute}


def attribute_states(records: list[Measurements], data: DataInfo) -> list[AttributeState]:
    """`records` are those of one setting's seeds."""
    records, found = [record for record in records if record.conditional], []
    if len(data.attributes) < 2 or not records:
        return []
    for attribute in data.attributes:
        classes, seeds, readings = len(attribute.classes), Counter[str](), []
        for record in records:
            values = _own(record.metrics, attribute.name)
            if record.probe in values:
                values["probe_z_balanced"] = values[record.probe]
            readings.append(Reading(values, _own(record.errors, attribute.name)))
            permuted = any(finding.name == "labels_permuted" for finding in record.findings)
            if permuted and attribute is data.attributes[0]:
                seeds["in another order"] += 1
            else:
                seeds[state_of_label(readings[-1], classes)] += 1
        obeyed = statistics.fmean(reading["label_accuracy"] for reading in readings)
        judge = readings[0]["judge_accuracy"]
        found.append(
            AttributeState(attribute.name, seeds, obeyed, judge, not weak_judge(judge, classes))
        )
    return found
