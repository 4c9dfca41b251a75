"""`condlab claims`: trains the runs that the claims share, and judges each claim."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...analysis.compare.cells import Cell
from ...analysis.compare.entries import Entry
from ...analysis.compare.inference import plan_looks
from ...analysis.table_files import write_tables
from ...core.errors import InputError, suggest
from ...core.models.family import setting_name
from ...core.models.vocabulary import Vocabulary
from ...core.settings import BASE_DATASETS
from ...core.store.claim_records import ClaimResult
from ...core.store.config import Config
from ...core.store.study import CLAIMS_REPORT, Study
from ...core.values import command_text, show
from ...reports.claims_report import stored_claims, write_claims
from ...reports.sections.claim_pictures import (
    ROWS,
    draw_by_class,
    draw_rows,
    draw_shapes,
    draw_stored,
)
from ...reports.sections.every_setting import tally
from ..execute.executor import Executor
from ..execute.options import Options, Where
from ..schedule.listed_runs import Listed, train_listed
from ..spec.configs import Configs, with_dataset
from ..spec.sweepfile import MAX_REPEATS, canonical, count
from ..tracking.tracker import Tracker
from .catalogue import ARMS, CLAIMS
from .measured_arms import MeasuredArms
from .next_steps import next_step, with_flags
from .rules import Claim, broken_control, is_open, verdict, why

TAUGHT = {"dataset": "mnist", "epochs": 50, "val_fraction": 0.0, "repeats": 5}
QUICK = {"epochs": 10, "repeats": 3}


@dataclass(frozen=True)
class ClaimsResult:
    report: Path
    verdicts: dict[str, str]
    failed: list[str]  # run ids
    broken_controls: dict[str, str]  # why a claim could not be decided


def _runs(arm: str, base: dict[str, Any], repeats: int, configs: Configs) -> list[Config]:
    settings = base | ARMS[arm]
    if settings.pop("pairs", False):
        if base["dataset"] not in BASE_DATASETS:
            return []
        settings["dataset"] += "-pairs"
    return configs(settings, repeats)


def _train(
    claims: list[Claim],
    runs: Callable[[str, int], list[Config]],
    looks: list[int],
    most: int,
    executor: Executor,
    tracker: Tracker,
) -> MeasuredArms:
    """At each look after the first, only the claims that are still open get more seeds."""
    study, arms = executor.study, dict[str, list[Config]]()
    for seeds in (look for look in looks if look <= most):
        arms |= {arm: runs(arm, seeds) for arm in ARMS if any(arm in c.arms for c in claims)}
        for config in (config for some in arms.values() for config in some):
            study.mark_claim_run(config.run_id)
        train_listed(
            (Listed(c, arm, ARMS[arm]) for arm in arms for c in arms[arm]), executor, tracker
        )
        entries = {arm: [Entry.read(study.run(c.run_id)) for c in arms[arm]] for arm in arms}
        evidence = MeasuredArms(entries, runs("CVAE", 1)[0].data, executor.options)
        if seeds == most:
            break
        claims = [
            claim
            for claim in claims
            if not broken_control({arm: entries[arm] for arm in claim.controls})
            and is_open(claim, evidence, looks)
        ]
        if not claims:
            break
    return evidence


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
    chosen = [_claim(name) for name in dict.fromkeys(ids)] or list(CLAIMS.values())
    options = Options(out, data_dir, device, wandb, workers, full)
    given = with_dataset(
        {setting_name(k, ("repeats",)): v for k, v in (pins or {}).items()}, dataset, options
    )
    given = {name: canonical(name, value, Vocabulary()) for name, value in given.items()}
    for name in ("model", "conditioning", "prior"):
        if name in given:
            raise InputError(f"the claims choose {name} themselves; it cannot be pinned")
    base = TAUGHT | (QUICK if quick else {}) | given
    repeats = count("repeats", base.pop("repeats"), MAX_REPEATS)

    if settle is not None and count("--settle", settle, MAX_REPEATS) < repeats:
        raise InputError(f"--settle is the most seeds that a claim gets, so give {repeats} or more")
    looks = plan_looks(repeats, settle) if settle else [repeats]
    configs = Configs(options.data_dir, out=options.out)
    data = configs(base)[0].data
    study = Study.at(options.out, data.name)
    arms = {
        arm: _runs(arm, base, repeats, configs)
        for arm in ARMS
        if any(arm in c.arms for c in chosen)
    }
    for claim in chosen:
        firsts = [arms[arm][0].run_id for arm in claim.arms if arms[arm]]
        if len(set(firsts)) < len(firsts):
            raise InputError(f"with these settings, {claim.id} would compare a model with itself")
    study.check_outputs(CLAIMS_REPORT)
    most = looks[-1]
    if settle:  # a look that was taken has used its part of the error rate
        planned = {config.run_id for some in arms.values() for config in some}
        earlier = [one for one in stored_claims(study).values() if planned & {*one.runs}]
        looks = sorted({*looks, *(n for one in earlier for n in one.looks if n >= repeats)})
    with Executor(study, options) as executor, Tracker(study, options.wandb, {}) as tracker:
        evidence = _train(
            chosen, lambda arm, n: _runs(arm, base, n, configs), looks, most, executor, tracker
        )
    changed = {
        k: v for k, v in base.items() if k != "dataset" and k != "epochs" and TAUGHT.get(k) != v
    }
    seeds = f"{looks[0]} to {most}" if most > looks[0] else most
    setting = f"{data.name}, {base['epochs']} epochs, {seeds} seeds" + "".join(
        f", {k}={show(v)}" for k, v in changed.items()
    )
    flags = (["--quick"] if quick else []) + (["--settle", str(settle)] if settle else [])
    for name, value in given.items():
        flags += ["--dataset", value] if name == "dataset" else ["--set", f"{name}={show(value)}"]
    taught = base | {"repeats": repeats} == TAUGHT
    results = [
        _result_of(claim, evidence, looks, study, setting, taught, flags) for claim in chosen
    ]
    write_tables(study)
    failed = [
        e.run.id for some in evidence.arms.values() for e in some if e.outcome.status == "failed"
    ]
    return ClaimsResult(
        write_claims(study, results, list(CLAIMS)),
        {r.id: r.verdict for r in results},
        failed,
        {r.id: r.broken_control for r in results if r.broken_control},
    )


def _claim(name: str) -> Claim:
    key = name.lower().replace("_", "-")
    if key not in CLAIMS:
        raise InputError(f"there is no claim '{name}'. {suggest(key, CLAIMS)}")
    return CLAIMS[key]


def _result_of(
    claim: Claim,
    evidence: MeasuredArms,
    looks: list[int],
    study: Study,
    setting: str,
    taught: bool,
    flags: list[str],
) -> ClaimResult:
    broken = broken_control({arm: evidence.arms[arm] for arm in claim.controls})
    checks = [rule.check(evidence, looks) for rule in claim.rules]
    entries = [entry for arm in claim.arms for entry in evidence.arms[arm]]
    firsts = {arm: some[0] for arm in claim.arms if (some := evidence.measured(arm))}
    attempts = (
        []
        if claim.arms
        else [a for name, a in evidence.mistakes.items() if name.startswith(claim.picture)]
    )
    reading: str | None
    if attempts:
        reading = draw_shapes(study, claim.id, {a.title: a.shapes for a in attempts})
    elif claim.picture == "by_class":
        reading = draw_by_class(study, claim.id, [entry for entry in entries if entry.measured])
    elif claim.picture in ROWS:
        grids = {arm: evidence.experiments(arm)[0].picture(claim.picture) for arm in firsts}
        reading = draw_rows(study, claim.id, claim.picture, grids, evidence.data)
    else:
        reading = draw_stored(study, claim.id, firsts, claim.picture)
    result = ClaimResult(
        id=claim.id,
        verdict="inconclusive" if broken else verdict(checks),
        broken_control=broken,
        why=broken or why(claim, checks),
        arms={arm: some[0].changes for arm in claim.arms if (some := evidence.arms[arm])},
        controls=[arm for arm in claim.controls if arm in claim.arms],
        statement=claim.statement,
        experiment=claim.experiment,
        setting=setting,
        tutorial_setting=taught,
        checks=checks,
        runs=[entry.run.id for entry in entries],
        unmeasured=sum(not entry.measured for entry in entries),
        weak_judge=any(entry.measured and entry.measured.weak_judge for entry in entries),
        findings={
            arm: words for arm in claim.arms if (words := tally(Cell({}, evidence.arms[arm])))
        },
        picture=reading,
        looks=looks if looks[1:] else [],
        transcript=[line for attempt in attempts for line in (f"# {attempt.title}", *attempt.log)],
        command=command_text(["condlab", "claims", claim.id, *flags]),
    )
    if result.verdict == "inconclusive":
        controls = [entry for arm in claim.controls for entry in evidence.arms[arm]]
        result.next_step, more = next_step(result, controls, looks[-1])
        if more:
            result.next_command = command_text(
                ["condlab", "claims", claim.id, *with_flags(flags, more)]
            )
    return result
