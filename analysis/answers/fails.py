"""Which runs fail, and the levels of the factors that account for it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from ..compare.cells import Cell
from ..compare.entries import Entry
from ..compare.experiments import Experiment
from ..measure.findings import NAMES, SYMPTOMS
from .attributes import AttributeState, attribute_states

Region = dict[str, list[Any]]  # for some factors, the levels that it spans


@dataclass
class Occurrence:
    count: int
    among: int
    explained_otherwise: bool = False  # runs with another failure are not among them
    region: Region = field(default_factory=dict)
    covered: int = 0  # if every run in the region is hit, their count. Else none outside it is


@dataclass(frozen=True)
class Fails:
    ended: int
    failing: int
    borderline: int
    findings: dict[str, Occurrence]
    lost: dict[str, Occurrence]  # by status
    pruned_settings: list[Cell]  # that were therefore never measured
    attributes: list[AttributeState]  # at the featured setting, if there are several
    repeated: list[Cell]  # in which seeds gave the same model


def _occurrence(experiment: Experiment, among: set[Entry], hit: set[Entry]) -> Occurrence:
    runs = [(c.levels, e in hit) for c in experiment.cells for e in c.entries if e in among]
    found = Occurrence(sum(was_hit for _, was_hit in runs), len(runs))
    if experiment.adaptive or found.count == found.among:
        return found

    def within(region: Region) -> list[bool]:
        return [h for levels, h in runs if all(levels[name] in region[name] for name in region)]

    ever, regions = {}, []
    for name in experiment.factors:
        hits = defaultdict(list)
        for levels, was_hit in runs:
            hits[levels[name]].append(was_hit)
        regions.append({name: [level for level in hits if all(hits[level])]})
        if not all(map(any, hits.values())):
            ever[name] = [level for level in hits if any(hits[level])]
    if all(within(ever)):
        regions.append(ever)
    largest = max(regions, key=lambda region: len(within(region)), default={})
    found.covered = len(within(largest)) if largest else 0
    found.region = largest if found.covered else ever
    return found


def what_fails(experiment: Experiment, featured: Cell | None) -> Fails:
    started = set(experiment.started)
    measured = {entry for entry in started if entry.measured}
    findings, lost = {}, dict[str, Occurrence]()
    for name in NAMES:
        hit, among = {entry for entry in measured if name in entry.findings}, measured
        if name in SYMPTOMS:  # or the levels that collapse would seem free of them
            among = hit | {entry for entry in measured if {*entry.findings} <= {*SYMPTOMS}}
        if hit:
            findings[name] = _occurrence(experiment, among, hit)
            findings[name].explained_otherwise = among != measured
    for status in Counter(entry.outcome.status for entry in experiment.started if entry.lost):
        hit = {entry for entry in started if entry.outcome.status == status}
        lost[status] = _occurrence(experiment, started, hit)
    pruned = [c for c in experiment.cells if all(e.outcome.status == "pruned" for e in c.entries)]
    records = [entry.measured for entry in featured.measured if entry.measured] if featured else []
    return Fails(
        ended=sum(entry.ended for entry in started),
        failing=sum(entry.ended and (entry.lost or bool(entry.findings)) for entry in started),
        borderline=sum(bool(entry.borderline) and not entry.findings for entry in measured),
        findings=findings,
        lost=lost,
        pruned_settings=[] if experiment.adaptive else pruned,
        attributes=attribute_states(records, experiment.data),
        repeated=[c for c in experiment.cells if any(len(same) > 1 for same in c.models)],
    )
