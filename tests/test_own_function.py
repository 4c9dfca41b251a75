"""A user's training function, swept as our own models are."""

import dataclasses
import json
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, trials

from condlab.ablations import analyze, cli, sweep, train
from condlab.analysis import diagnose, generate, load, load_results
from condlab.analysis.compare.entries import read_entries
from condlab.core import InputError, Study, TrainingTask
from condlab.core.user_code.importing import record
from condlab.core.user_code.notebook import reference_to
from condlab.reports import write_report

# Each class's mean image, with noise. It counts its epochs in calls.txt.
MEANS = """
import torch

def fit(task, {arguments}):
    table = torch.nn.Embedding(task.classes, 64)
    def decode(z, labels):
        return (table(labels) + {noise} * z).clamp(0, 1)
    for epoch in task.epochs(4, table):
        with open("calls.txt", "a") as file:
            file.write("x")
        for label in range(task.classes):
            table.weight.data[label] = task.images[task.labels == label].mean(0).flatten()
            task.log(label=label, epoch_twice=2 * epoch)
        task.hand_over(decode=decode, latent_dim=64)
    {last}
    return dict(decode=decode, latent_dim=64)
"""


def write(arguments="beta=1, latent: int = 2", noise="beta / 10", last="", file="mine.py"):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(MEANS.format(arguments=arguments, noise=noise, last=last))


def spec(method="grid", top=None, **given):
    given = {"model": "mine.py:fit", "dataset": "digits"} | given
    forms = {tuple: lambda v: {"values": list(v)}, dict: dict}
    parameters = {k: forms.get(type(v), lambda v: {"value": v})(v) for k, v in given.items()}
    return {"method": method, "parameters": parameters} | (top or {})


def epochs_run():
    count = len(Path("calls.txt").read_text()) if Path("calls.txt").exists() else 0
    Path("calls.txt").unlink(missing_ok=True)
    return count


def test_a_grid_trains_only_what_is_missing_and_keeps_curves(tasks):
    write()
    table = sweep(spec(beta=(1, "1e0", 0.5)), out="s").results
    assert sorted(table["beta"]) == [0.5, 1] and set(table["latent"]) == {2} and epochs_run() == 8
    assert table["kl_weight"].isna().all() and (table["label_accuracy"] > 0.9).all()
    assert set(table["parameters"]) == {640}
    sweep(spec(beta=(1.0, 0.5, 2), latent=2), out="s")
    assert epochs_run() == 4
    history = Study(Path("s")).runs()[0].training().history
    assert history == [{"label": 4.5, "epoch_twice": 2 * n, "epoch": n + 1} for n in range(4)]


def test_settings_may_have_any_name_and_type(tasks):
    arguments = (
        "T=1.0, t=2, kl=0.5, title='a', model='mlp', conditional=True, hidden=(8, 8), clip=None, "
        "epochs: str = 'few', size: int | None = 3, seed=9, act=torch.relu, *, needed: float"
    )
    seen = "T, t, kl, title, model, conditional, hidden, clip, epochs, size, seed, needed"
    write(arguments, "0.1", f"open('seen.txt', 'w').write(repr(({seen})))")
    given = {"T": 3, "t": "4", "own_model": "cnn", "Conditional": "false", "hidden": "4,2"}
    given |= {"clip": (None, "1e-1"), "size": None, "seed": 5, "needed": 1}
    table = sweep(spec(**given), out="s").results
    expected = 3.0, 4, 0.5, "a", "cnn", False, (4, 2), 0.1, "few", None, 5, 1.0
    assert Path("seen.txt").read_text() == repr(expected)
    assert set(table["own_kl"]) == {0.5} and len(table) == 2
    assert "clip=0.1" in write_report("s").read_text()
    entry = read_entries(Study(Path("s")))[0]
    assert cli.main(shlex.split(entry.command({}))[1:]) == 0 and epochs_run() == 8
    for wrong, words in [
        ({"kl_weight": 1}, "not a setting of mine.py:fit"),
        ({"t": "x"}, "t: 'x' should be a number"),
        ({"size": {"min": 0.5, "max": 2.5}}, "whole number"),
    ]:
        with pytest.raises(InputError, match=words):
            sweep(spec("random", **given | wrong))
    with pytest.raises(InputError, match="needed has no default"):
        sweep(spec())


def test_an_edit_to_any_module_of_the_users_gives_new_runs(tasks):
    last = "from parts.deep import later"
    write(noise="helper.NOISE", last=last, file="code/mine.py")
    Path("code/mine.py").write_text("import helper\n" + Path("code/mine.py").read_text())
    Path("code/parts").mkdir()
    files = {"helper.py": "NOISE = 0.1", "parts/deep.py": "from .deeper import later"}
    files |= {"parts/deeper.py": "later = 1", "unused.py": ""}
    for name, text in files.items():
        Path("code", name).write_text(text)
    Path("code/s.json").write_text(json.dumps(spec()))
    first = sweep("code/s.json", out="s").results["run_id"][0]
    assert epochs_run() == 4 and "helper" not in sys.modules
    images = generate(first, study="s")
    for name, trained in (("unused.py", 0), ("helper.py", 4), ("parts/deeper.py", 4)):
        Path("code", name).write_text(files[name].replace("1", "2") or "x = 1")
        sweep("code/s.json", out="s")
        assert epochs_run() == trained, name
    shutil.move("code", "moved")
    sweep("moved/s.json", out="s")
    assert epochs_run() == 0
    assert np.array_equal(generate(first, study="s"), images)  # from the code that it had
    assert write_report("s").read_text().count('aria-label="mine.py:fit, s, earlier code"') == 2


def test_a_module_that_is_imported_by_a_computed_name_counts_too(tasks):
    write(noise="__import__('hid' + 'den').NOISE")
    for text, trained in (("NOISE = 0.1", 4), ("NOISE = 0.1  # a comment", 0), ("NOISE = 0.25", 4)):
        Path("hidden.py").write_text(text)
        assert not sweep(spec()).failed and epochs_run() == trained, text


def test_nothing_is_left_over_from_another_run(tasks):
    write(noise="len(SEEN) / 10", last="SEEN.append(1); assert len(SEEN) == 1")
    Path("mine.py").write_text("SEEN = []\n" + Path("mine.py").read_text())
    assert not sweep(spec(seed=(0, 1))).failed


def test_errors_show_the_users_own_lines(tasks, capsys):
    write(last="1 / (beta - 1)")
    result = sweep(spec(beta=(1, 2), seed=(0, 1)))
    said = capsys.readouterr().err
    assert len(result.failed) == 2 and said.count("Traceback") == 1
    assert "1 / (beta - 1)" in said and "users_loop" not in said
    for text, words in [
        ("import torch\ntorch.nothing", r'(?s)mine.py", line 2.*AttributeError'),
        ("def fit(task:\n", "SyntaxError"),
        ("def fat(task): ...", "Did you mean 'fat'"),
        ("def fit(): ...", "take the task first"),
        ("class fit: ...", "no subclass of condlab.core.Family"),
        ("raise SystemExit(3)", "SystemExit"),
    ]:
        Path("mine.py").write_text(text)
        with pytest.raises(InputError, match=words):
            sweep(spec())
    Path("mine.py").write_text("def fit(task): ...")
    assert "returned nothing" in train(model="mine.py:fit", dataset="digits").outcome().reason


def test_weights_come_back_or_the_run_says_why_not(tasks):
    write()
    result = sweep(spec(beta=(1, 3)), out="s")
    epochs_run()
    model = load("best", study="s")
    assert model.run.id == result.best["run_id"] and model.encode is None
    assert diagnose(model).metrics == model.run.measurements().metrics
    assert analyze("s", trust_code=True, full=False) == {} and epochs_run() == 0

    Path("mine.py").write_text(Path("mine.py").read_text().replace("4, table", "4, torch.ones(1)"))
    run = train(model="mine.py:fit", dataset="digits")
    assert run.outcome().status == "complete"
    with pytest.raises(InputError, match="gives other results"):
        load(run)
    epochs_run()
    train(model="mine.py:fit", dataset="digits")
    assert epochs_run() == 0


def test_hyperband_and_processes_and_no_code_runs_unasked(condlab):
    write(last="print('the code has run')")
    early = {"early_terminate": {"type": "hyperband", "min_iter": 1, "eta": 2}}
    Path("s.json").write_text(json.dumps(spec(top=early, beta=(1, 2, 200))))
    condlab("sweep", "s.json", "--out", "s", "--workers", "1")
    assert [trial.status for trial in trials("s")] == ["complete", "complete", "pruned"]
    assert epochs_run() == 9 and list(trials("s")[0].bands) == [1, 2, 4]
    Path("mine.py").unlink()
    said = condlab("status", "s") + condlab("generate", "best", "--study", "s", expect=2)
    assert "--trust-code" in said and "the code has run" not in said
    said = condlab("generate", "best", "--study", "s", "--trust-code", "--out", "x.png")
    assert "the code has run" in said and Path("x.png").exists()


def test_a_function_with_no_file_is_known_by_its_text_and_the_values_that_it_uses(tasks):
    def study(noise, extra=None):
        offset, device = torch.tensor([noise]), torch.device("cpu")

        def brighter(x):
            return (x + offset).to(device)

        def fit(task, level=0.5):
            assert extra is None
            return dict(decode=lambda z, y: brighter(level * z).sigmoid(), latent_dim=64)

        return sweep(spec(level=(1, 2)), model=fit, out="s").results

    assert len(study(0.1)) == len(study(0.1)) == 2 and len(study(0.2)) == 4
    assert set(load_results("s")[0]["status"]) == {"complete"}
    with pytest.raises(InputError, match="'extra' holds a Linear"):
        study(0.1, torch.nn.Linear(1, 1))


def test_a_function_may_work_in_float64(tasks):
    def fit(task, width=4):
        torch.set_default_dtype(torch.float64)
        layer = torch.nn.Linear(width, 64)
        for _ in task.epochs(1, layer):
            task.hand_over(decode=lambda z, y: layer(z).sigmoid(), latent_dim=width)
        return dict(decode=lambda z, y: layer(z).sigmoid(), latent_dim=width)

    table = sweep(spec(width=4), model=fit, out="s").results
    assert list(table["status"]) == ["complete"] and torch.get_default_dtype() == torch.float32


def test_the_task_has_no_validation_images(digits):
    task = TrainingTask.on("digits")
    kept = digits.train[digits.hold_out(0.1)[0]]
    assert torch.equal(task.images, torch.tensor(kept.images) / 255) and task.classes == 10
    assert task.labels.tolist() == kept.labels[:, 0].tolist()


def test_the_tutorial_example_finds_both_failures(tasks):
    text = (ROOT / "examples/cvae.py").read_text()
    assert text.count("  # condlab") <= 10
    result = sweep(ROOT / "examples/cvae.yaml", pins={"seed": 0, "latent": 8})
    found = dict(zip(result.results["beta"], result.results["findings"], strict=True))
    assert found == {0: "label_leakage", 0.2: "", 4: "posterior_collapse"}
    assert result.best["beta"] == 0.2


def test_the_notebook_runs_and_shows_tables_and_pictures():
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "examples/notebook.ipynb", 4)
    nbclient.execute(notebook, timeout=200)
    outputs = [one for cell in notebook.cells for one in cell.get("outputs", [])]
    shown = [one["data"]["text/html"] for one in outputs if "text/html" in one.get("data", {})]
    assert len(shown) == 2 and all("<table" in h and "<img" in h and "ink" in h for h in shown)
    assert "beta=0.2 has the best" in shown[0]


def test_arguments_arrive_as_they_were_meant(tasks):
    arguments = (
        "norm='batch', logs=Path('l'), weights=(1.0, 2.0), pools=('avg',), clip=float('inf'), "
        "more=(0.5,)"
    )
    last = (
        "Path('seen.txt').write_text(repr((norm, logs / 'x', weights, pools, clip, more, "
        "task.loading)))"
    )
    write(arguments, "0.1", last)
    Path("mine.py").write_text("from pathlib import Path\n" + Path("mine.py").read_text())
    run = train(model="mine.py:fit", dataset="digits", norm=None, pools="max,avg", more="1 2")
    load(run)  # which calls it again
    expected = None, Path("l/x"), (1.0, 2.0), ("max", "avg"), float("inf"), (1.0, 2.0), False
    assert run.weights.exists() and Path("seen.txt").read_text() == repr(expected)
    assert float(run.config().settings["clip"]) > 1e300


def test_a_loaded_model_runs_the_recorded_code_and_best_is_of_the_latest(tasks):
    write(noise="noise()", arguments="beta=1")
    Path("mine.py").write_text(
        Path("mine.py").read_text() + "def noise():\n    import late\n    return late.NOISE\n"
    )
    for noise in (0.1, 0.9):
        Path("late.py").write_text(f"NOISE = {noise}")
        result = sweep(spec(beta=(1, 2)), out="s")
    model = load("best", study="s")
    drawn = model.sample([1, 2])
    Path("late.py").unlink()
    assert model.run.id == result.best["run_id"] and torch.equal(model.sample([1, 2]), drawn)


def test_two_files_of_one_name_are_two_variants(tasks):
    for folder, noise in (("base", "0.1"), ("ours", "0.9")):
        write(noise=noise, file=f"{folder}/train.py")
    listed = [{"name": name, "model": f"{name}/train.py:fit"} for name in ("base", "ours")]
    given = spec(variant=(*listed, {"name": "built in"}))
    del given["parameters"]["model"]
    given["parameters"]["epochs"] = {"value": 1}
    assert sorted(sweep(given).results["variant"]) == ["base", "built in", "ours"]


def test_what_a_notebook_has_changed_since_is_recorded():
    class Config:
        rate = 0.1

        def twice(self):
            return 2

    @dataclasses.dataclass
    class Sizes:
        width: int = 1

        def __post_init__(self):
            self.depth = 2

    def thrice(self):
        return 3

    sizes = Sizes()
    Config.rate, Config.twice, sizes.depth = 0.5, thrice, 7

    def seen():
        return Config.rate, Config().twice(), sizes.depth

    with (program := record(reference_to(seen))).active():
        assert program.target()() == seen() == (0.5, 3, 7)
