"""`condlab claims`: trains the runs that the claims share, and has each claim judged."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...analysis.compare.entries import Entry
from ...analysis.compare.inference import plan_looks
from ...analysis.table_files import write_tables
from ...core.errors import InputError, suggest
from ...core.store.config import Config
from ...core.store.study import CLAIMS_REPORT, Study
from ...reports.claims_report import stored_claims, write_claims
from ..execute.executor import Executor
from ..execute.options import Options, Where
from ..schedule.listed_runs import Listed, train_listed
from ..spec.sweepfile import MAX_REPEATS, count
from ..tracking.tracker import Tracker
from .catalogue import ARMS, CLAIMS
from .judging import judge_claim
from .measured_arms import MeasuredArms
from .rules import Claim, broken_control, is_open
from .starting_point import StartingPoint


@dataclass(frozen=True)
class ClaimsResult:
    report: Path
    verdicts: dict[str, str]
    failed: list[str]  # run ids
    broken_controls: dict[str, str]  # why a claim could not be decided


def check_claims(
    *ids: str,
    quick: bool = False,
    settle: int | None = None,
    dataset: Any = None,
    pins: Mapping[str, Any] | None = None,
    out: Where = None,
    data_dir: Where = None,
    device: str = "auto",
    wandb: str | None = None,
    workers: int | None = None,
    full: bool = False,
) -> ClaimsResult:
    """Run the experiments behind some claims, or all, and write claims.json, .html and .md.

    `pins` change the settings that the experiments start from; `repeats` is the count of seeds.
    `settle` adds seeds to the claims that are open, up to so many.
    """
    claims = [_claim(name) for name in dict.fromkeys(ids)] or list(CLAIMS.values())
    options = Options(out, data_dir, device, wandb, workers, full)
    start = StartingPoint(pins or {}, dataset, quick, options)
    if settle is not None:
        settle = count("--settle", settle, MAX_REPEATS)
        if settle < start.repeats:
            raise InputError(
                f"--settle is the most seeds that a claim gets, so give {start.repeats} or more"
            )
    study = Study.at(options.out, start.data.name)
    first_runs = _runs_by_arm(claims, start, start.repeats)
    for claim in claims:
        run_ids = [first_runs[arm][0].run_id for arm in claim.arms if first_runs[arm]]
        if len(set(run_ids)) < len(run_ids):
            raise InputError(f"with these settings, {claim.id} would compare a model with itself")
    study.check_outputs(CLAIMS_REPORT)

    looks = [start.repeats]
    if settle:
        # A look that an earlier command took has used its part of the error rate.
        earlier = [seeds for seeds in _looks_taken(study, first_runs) if seeds >= start.repeats]
        looks = sorted({*plan_looks(start.repeats, settle), *earlier})
    with Executor(study, options) as executor, Tracker(study, options.wandb, {}) as tracker:
        evidence = _train(claims, start, looks, settle or start.repeats, executor, tracker)

    results = [judge_claim(claim, evidence, start, looks, settle, study) for claim in claims]
    write_tables(study)
    failed = []
    for entries in evidence.arms.values():
        failed += [entry.run.id for entry in entries if entry.outcome.status == "failed"]
    return ClaimsResult(
        write_claims(study, results, list(CLAIMS)),
        {result.id: result.verdict for result in results},
        failed,
        {result.id: result.broken_control for result in results if result.broken_control},
    )


def _claim(name: str) -> Claim:
    key = name.lower().replace("_", "-")
    if key not in CLAIMS:
        raise InputError(f"there is no claim '{name}'. {suggest(key, CLAIMS)}")
    return CLAIMS[key]


def _runs_by_arm(claims: list[Claim], start: StartingPoint, seeds: int) -> dict[str, list[Config]]:
    needed = {arm for claim in claims for arm in claim.arms}
    return {arm: start.runs(arm, seeds) for arm in ARMS if arm in needed}


def _looks_taken(study: Study, runs: dict[str, list[Config]]) -> set[int]:
    """The counts of seeds at which the stored claims have looked at any of these runs."""
    run_ids = {config.run_id for configs in runs.values() for config in configs}
    looks = set()
    for result in stored_claims(study).values():
        if run_ids.intersection(result.runs):
            looks.update(result.looks)
    return looks


def _train(
    claims: list[Claim],
    start: StartingPoint,
    looks: list[int],
    most_seeds: int,
    executor: Executor,
    tracker: Tracker,
) -> MeasuredArms:
    """At each look after the first, only the claims that are still open get more seeds."""
    study = executor.study
    runs: dict[str, list[Config]] = {}
    for seeds in looks:
        runs.update(_runs_by_arm(claims, start, seeds))
        listed = []
        for arm, configs in runs.items():
            for config in configs:
                study.mark_claim_run(config.run_id)
                listed.append(Listed(config, arm, ARMS[arm]))
        train_listed(listed, executor, tracker)
        entries = {}
        for arm, configs in runs.items():
            entries[arm] = [Entry.read(study.run(config.run_id)) for config in configs]
        evidence = MeasuredArms(entries, start.data, executor.options)
        if seeds == most_seeds:
            break
        claims = [claim for claim in claims if _needs_more_seeds(claim, evidence, looks)]
        if not claims:
            break
    return evidence


def _needs_more_seeds(claim: Claim, evidence: MeasuredArms, looks: list[int]) -> bool:
    if broken_control({arm: evidence.arms[arm] for arm in claim.controls}):
        return False
    return is_open(claim, evidence, looks)
