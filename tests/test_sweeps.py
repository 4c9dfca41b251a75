"""The local driver, in this process."""

from pathlib import Path

import numpy as np
import optuna
import pytest
from helpers import TINY, definition, sweep_file, trials, weights
from optuna.storages.journal import JournalFileBackend

from condlab.ablations import analyze, sweep, train
from condlab.ablations.cli import main
from condlab.ablations.schedule import search
from condlab.ablations.spec import sweepfile
from condlab.ablations.spec.configs import Configs
from condlab.ablations.spec.plan import Plan
from condlab.analysis import generate, load_results
from condlab.core import InputError, Study
from condlab.core.user_code import importing

RATE = {"distribution": "log_uniform_values", "min": 1e-4, "max": 0.03}
OWN = """
import torch
from condlab.core import Conditioning
open("executed", "w").close()

class Bias(Conditioning):
    def __init__(self, classes, widths, settings):
        super().__init__(classes, widths, settings)
        self.tables = torch.nn.ParameterList(torch.zeros(classes, w) for w in widths)

    def modulate(self, layer, hidden, label):
        print("a stray print")
        return hidden + label @ self.tables[layer]

class Broken(Conditioning):
    def modulate(self, layer, hidden, label):
        raise RuntimeError("planted fault")
"""


def journal(folder="s"):
    (path,) = Path(folder).glob("sweeps/*/optuna.journal")
    return path, optuna.load_study(
        study_name=None, storage=optuna.storages.JournalStorage(JournalFileBackend(str(path)))
    )


def test_rerunning_widening_and_deleting_train_only_what_is_missing(tasks):
    small = definition(model=("cvae", "cgan"), kl_weight=(0, 1))
    table = sweep(small, out="s").results
    assert len(tasks) == len(table) == 3 and (table["status"] == "complete").all()
    assert table.set_index("model").loc["cgan", ["kl_weight", "kl"]].isna().all()
    assert sorted(t.value for t in journal()[1].trials) == pytest.approx(
        sorted(table["val_quality"])
    )
    sweep(small, out="s")
    assert len(tasks) == 3
    before = weights("s")
    Study(Path("s")).runs()[0].weights.unlink()
    sweep(definition(model=("cvae", "cgan"), kl_weight=(0, 1, 2)), out="s")
    assert len(tasks) == 5 and before.items() < weights("s").items()


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b[:-1], lambda b: b"?" + b, lambda b: b""]
)
def test_a_damaged_journal_is_rebuilt(tasks, damage):
    sweep(definition(model="cgan", seed=(0, 1)), out="s")
    path, before = journal()
    values = [trial.value for trial in before.trials]
    path.write_bytes(damage(path.read_bytes()))
    sweep(definition(model="cgan", seed=(0, 1)), out="s")
    assert len(tasks) == 2 and [trial.value for trial in journal()[1].trials] == values


def test_shards_make_up_the_grid(tasks):
    for index in (1, 2, 3):
        sweep(definition(model="cgan", seed=(0, 1)), out="s", shard=f"{index}/3")
        assert len(tasks) == len(weights("s")) == min(index, 2)
    with pytest.raises(InputError, match="from 1 to N"):
        sweep(definition(), shard="0/2")


def test_divergence_is_a_result_and_failure_stops_no_other_run(tasks, capsys):
    Path("own.py").write_text(OWN)
    assert main(["sweep", sweep_file(learning_rate=(1e-3, 1e30)), "--out", "d"]) == 0
    assert sorted(load_results("d")[0]["status"]) == ["complete", "diverged"]
    words = ["sweep", sweep_file(conditioning=("own.py:Broken", "concat")), "--out", "s"]
    assert main(words) == main(words) == 1
    assert len(tasks) == 2 + 2 + 1  # the failed run is tried again
    capsys.readouterr()
    main(["status", "s"])
    said = capsys.readouterr().out
    assert "1 complete, 1 failed" in said and "RuntimeError: planted fault" in said
    assert 'in modulate\n    raise RuntimeError("planted fault")' in said


def test_a_users_conditioning_competes_but_never_runs_unasked(tasks):
    Path("own.py").write_text(OWN)
    grid = definition(conditioning=("concat", "own.py:Bias"))
    table = sweep(grid, out="s").results.set_index("conditioning")
    run = Study(Path("s")).run(table.loc["own.py:Bias", "run_id"])
    Path("executed").unlink()
    importing.recorded.clear()  # as in another process
    assert "--trust-code" in analyze("s")[run.id]
    assert "own.py:Bias" in Path("s/report.md").read_text()
    with pytest.raises(InputError, match="--trust-code"):
        generate(run, 7)
    assert not Path("executed").exists()
    assert generate(run, 7, trust_code=True).shape == (16, 1, 8, 8)
    Path("own.py").write_text(OWN + "edited = True")
    assert len(sweep(grid, out="s").results) == 3
    with pytest.raises(InputError, match="no function or class Missing"):
        sweep(definition(conditioning="own.py:Missing"), out="s")


def test_analyze_measures_again_without_training(tasks, monkeypatch):
    before, stored = sweep(definition(), out="s").results, weights("s")
    for name in ("metrics.VERSION", "metrics.OLDEST_COMPARABLE", "measuring.VERSION"):
        monkeypatch.setattr(f"condlab.analysis.measure.{name}", 99)
    monkeypatch.setattr("condlab.ablations.api.remeasuring.write_report", lambda study, **_: None)
    assert "kl" not in load_results("s")[0]
    monkeypatch.setattr("condlab.core.training.loop.Trainer.epoch", None)
    assert analyze("s") == {}
    assert load_results("s")[0].equals(before) and weights("s") == stored


def test_a_bayesian_search_resumes_as_if_never_stopped_and_is_confirmed(tasks, monkeypatch):
    monkeypatch.setattr(search, "STARTUP", 3)
    spec = definition("bayes", model="cgan", learning_rate=RATE, latent_dim={"min": 1, "max": 4})
    sweep(spec, out="whole", trials=6)
    sweep(spec, out="s", trials=4)
    sweep(spec, out="s", trials=6)
    tried = [[t.params for t in trials(name) if not t.confirms] for name in ("whole", "s")]
    assert tried[0] == tried[1] and len({str(params) for params in tried[0]}) == 6
    best = max((t for t in trials("whole") if not t.confirms), key=lambda t: t.values)
    fresh = [t.params for t in trials("whole") if t.confirms]
    assert fresh == [best.params | {"seed": seed} for seed in (1000, 1001, 1002)]


@pytest.mark.parametrize("goal", ["maximize", "minimize"])
def test_tpe_closes_in_on_the_goal(goal):
    top = {"metric": {"name": "val_quality", "goal": goal}}
    plan, done = (
        Plan(
            sweepfile.load(definition("bayes", top, dropout={"min": 0.0, "max": 0.9}), {}),
            Configs(None),
        ),
        {},
    )
    for number in range(40):
        trial = search.propose(plan, done).trial(number)
        done[trial.key] = trial.model_copy(
            update={"status": "complete", "values": [trial.params["dropout"]]}
        )
    late = np.median([trial.params["dropout"] for trial in list(done.values())[20:]])
    assert late > 0.65 if goal == "maximize" else late < 0.25


@pytest.mark.parametrize("method", ["random", "bayes"])
def test_a_small_space_is_used_up_without_duplicates(tasks, monkeypatch, method):
    monkeypatch.setattr(search, "STARTUP", 1)
    table = sweep(
        definition(method, model="cgan", latent_dim=(1, 2, 3), repeats=2), out="s"
    ).results
    tried = [t for t in trials("s") if not t.confirms]
    assert sorted(t.params["latent_dim"] for t in tried) == [1, 2, 3] and len(tasks) == 6 + 3
    for trial in tried:
        seeds = table.set_index("run_id").loc[trial.run_ids]
        assert list(seeds["seed"]) == [0, 1]
        assert trial.values == [pytest.approx(seeds["val_quality"].mean())]


def test_run_cap_and_target_end_a_sweep(tasks):
    sweep(definition(top={"run_cap": 2}, model="cgan", seed=(0, 1, 2)), out="a")
    target = {"metric": {"name": "val_quality", "goal": "maximize", "target": 0}}
    sweep(definition(top=target, model="cgan", seed=(0, 1, 2)), out="b")
    assert (len(weights("a")), len(weights("b"))) == (2, 1)


def test_hyperband_prunes_and_another_sweep_finishes_the_run(tasks):
    top = {
        "metric": {"name": "val_recon"},
        "early_terminate": {"type": "hyperband", "min_iter": 2, "eta": 3},
    }
    given = {"epochs": 4, "learning_rate": (0.01, 1e-6)}
    table = sweep(definition(top=top, **given), out="s").results.set_index("learning_rate")
    assert dict(table["status"]) == {0.01: "complete", 1e-6: "pruned"}
    pruned = Study(Path("s")).run(table.loc[1e-6, "run_id"])
    assert len(pruned.training().history) == 2 and pruned.study.training(
        pruned.config()
    ).kept() == [2]
    assert [t.state.name for t in journal()[1].trials] == ["COMPLETE", "PRUNED"]
    for name in ("s", "whole"):
        sweep(definition(**given), out=name)
    assert weights("s") == weights("whole") and pruned.outcome().status == "complete"


def test_two_objectives_give_a_front_and_its_report(tasks):
    from condlab.analysis.compare.selection import front
    from condlab.reports import write_report

    spec = definition("bayes", objectives=["val_recon", "val_kl:minimize"], learning_rate=RATE)
    sweep(spec, out="s", trials=8)
    ahead = front(trials("s"), Study(Path("s")).manifests()[0].objectives)
    assert len(ahead) > 1 and {t.number for t in ahead} == {
        t.number for t in journal()[1].best_trials
    }
    write_report("s")
    page = Path("s/report.md").read_text()
    assert all(words in page for words in ("Pareto front", "exploratory", "fresh seeds"))
    assert "### Effects" not in page


def test_arrays_sweep_with_their_class_names_and_changed_data_is_new(tasks, digits):
    names = np.array(list("abcdefghij"))[digits.train.labels[:, 0]]
    for images in (digits.train.images, 255 - digits.train.images):
        sweep(definition(model="cgan", epochs=1), dataset=(images[:300], names[:300]), out="s")
    table, per_class = load_results("s")
    assert len(table) == 2 and set(per_class["class"]) == set("abcdefghij")
    run = Study(Path("s")).runs()[0]
    assert not np.array_equal(generate(run, "A"), generate(run, "b"))
    with pytest.raises(InputError, match="Choose from: a, b"):
        generate(run, 0)


def test_several_attributes_are_measured_and_asked_for_one_by_one():
    from condlab.core.data.strokes import strokes

    run = train(
        **TINY | {"dataset": "digits-style", "epochs": 60, "hidden": [64], "learning_rate": 0.005}
    )
    values = run.measurements().metrics
    each = [values[f"swap_accuracy.{name}"] for name in ("digit", "thickness", "slant")]
    assert values["swap_accuracy"] == pytest.approx(np.mean(each)) and each[0] > 0.8
    thin, thick = (
        strokes(generate(run, {"digit": 7, "thickness": t}, count=60))["thickness"].mean()
        for t in ("thin", "thick")
    )
    assert thick > 1.05 * thin


def test_widening_under_hyperband_keeps_the_earlier_decisions(tasks):
    top = {
        "metric": {"name": "val_recon"},
        "early_terminate": {"type": "hyperband", "min_iter": 1, "eta": 4},
    }
    for rates in ((0.03, 0.003), (0.03, 0.003, 1e-5)):
        table = sweep(definition(top=top, learning_rate=rates), out="s").results
    assert sorted(table["status"]) == ["complete", "pruned", "pruned"] and len(tasks) == 4


def test_a_sweeps_id_follows_its_content_and_not_its_place():
    def identity(folder, code=OWN, weight=0.5):
        Path(folder).mkdir()
        Path(folder, "own.py").write_text(code)
        given = {"model": ("cgan", "cvae"), "conditioning": ("concat", "own.py:Bias")}
        name = sweep_file(f"{folder}/s.json", top={"run_cap": 1}, kl_weight=weight, **given)
        return Plan(sweepfile.load(name, {}), Configs(None)).sweep_id

    assert identity("a") == identity("b")
    assert len({identity("c"), identity("d", OWN + "x = 1"), identity("e", weight=64)}) == 3


def test_a_search_whose_objective_no_run_would_have_is_refused(tasks):
    with pytest.raises(InputError, match="only with --full"):
        sweep(definition("bayes", {"metric": {"name": "val_nll"}}, latent_dim=(1, 2)))
    with pytest.raises(InputError, match="Raise val_fraction"):
        sweep(definition("bayes", val_fraction=0.02, latent_dim=(1, 2)))
    assert tasks == []


def test_a_sweep_files_image_size_applies_to_arrays(tasks, digits):
    arrays = digits.train.images[:200], digits.train.labels[:200] % 2
    sweep(definition(model="cgan", image_size=6), dataset=arrays, out="s")
    assert Study(Path("s")).runs()[0].config().data.shape == (1, 6, 6)


def test_a_search_with_many_lanes_proposes_few_trials_blind(tasks, monkeypatch):
    blind, propose = {}, search.propose

    def watched(plan, trials):
        blind[len(trials)] = sum(trial.status == "unfinished" for trial in trials.values())
        return propose(plan, trials)

    monkeypatch.setattr(search, "propose", watched)
    monkeypatch.setattr("condlab.ablations.execute.executor.Executor.width", 32)
    sweep(definition("bayes", model="cgan", epochs=1, learning_rate=RATE), trials=20, workers=2)
    assert len(blind) == 20 and max(blind.values()) > 3
    assert all(count < started / 8 for started, count in blind.items() if started >= 10)
