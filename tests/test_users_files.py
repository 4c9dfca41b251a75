"""What a user's function reads, writes and starts: nothing is lost, and nothing goes stale."""

import json
import os
import shutil
import signal
from pathlib import Path

import psutil
import pytest
import torch
from helpers import wait_for, weights
from test_faults import gone, start
from test_own_function import epochs_run, spec, write

from condlab.ablations import analyze, sweep, train
from condlab.analysis import diagnose, generate, load
from condlab.core import InputError, Study
from condlab.core.process import TEMPORARY
from condlab.reports import write_report

FIT = {"model": "mine.py:fit", "dataset": "digits"}


def prepend(text, file="mine.py"):
    Path(file).write_text(f"{text}\n{Path(file).read_text()}")


def files_here():
    ours = (path for path in Path().rglob("*") if path.is_file() and path.parts[0] != "s")
    return {path: path.read_bytes() for path in ours}


def test_a_sweep_calls_a_function_once_and_a_load_touches_none_of_its_files(tasks):
    last = """for folder in (f"logs-{task.seed}", Path(__file__).parent / f"beside-{task.seed}"):
        shutil.rmtree(folder, ignore_errors=True)
        os.makedirs(folder)
        torch.save(task.history, f"{folder}/last.pt")
    torch.save(task.history, "there/last.pt")
    Path("there/old.txt").unlink(missing_ok=task.seed > 0 or task.loading)
    print("called")"""
    write(last=last)
    prepend("import os, shutil\nfrom pathlib import Path")
    Path("there").mkdir()
    Path("there/old.txt").touch()
    assert not sweep(spec(seed=(0, 1)), out="s").failed
    assert len(torch.load("logs-1/last.pt")) == 4
    before = files_here()
    assert analyze("s", workers=1) == {} and len(generate("best", study="s")) == 16
    assert files_here() == before


def test_a_function_is_called_only_to_train(tasks, capsys):
    write(last="print('called', task.loading)")
    for _ in range(2):
        sweep(spec(seed=(0, 1)))
    assert capsys.readouterr().out == "called False\n" * 2


@pytest.mark.parametrize(
    "line",
    [
        "shutil.rmtree({0!r})",
        "open({0!r} + '/log.txt', 'w')",
        "os.remove({0!r} + '/log.txt')",
        "torch.save(1, {0!r} + '/log.txt')",
        "os.system('rm -r ' + {0!r})",
        "(open({0!r} + '/new.txt', 'w'), shutil.rmtree({0!r}))",
    ],
)
@pytest.mark.parametrize("logs", ["logs", ".logs"])
def test_a_load_may_not_destroy_a_file_by_its_whole_path(tasks, line, logs):
    write(last=f"task.loading and {line.format(str(Path(logs).absolute()))}")
    prepend("import os, shutil")
    Path(logs).mkdir()
    Path(logs, "log.txt").write_text("precious")
    with pytest.raises(InputError, match=r"if not task\.loading"):
        load(train(**FIT))
    assert Path(logs, "log.txt").read_text() == "precious"


@pytest.mark.parametrize(
    ("noise", "last", "words"),
    [
        ("0).add(2).add(0", "", "not 0..1"),
        ("0.1", "1 / 0", "ZeroDivisionError"),
        ("z.nothing", "", "AttributeError"),
    ],
)
def test_the_weights_are_kept_whatever_goes_wrong_after_the_loop(tasks, noise, last, words):
    write(noise=noise, last=last)
    text = Path("mine.py").read_text().replace("task.hand_over", "dict")
    Path("mine.py").write_text(text.replace(".clamp(0, 1)", ""))
    run = train(**FIT)
    assert run.outcome().status == "failed" and words in run.outcome().reason
    assert run.weights.exists() and len(run.training().history) == 4
    if words == "not 0..1":  # then it can even be loaded, and mended by hand
        model = load(run)
        mended = {"decode": lambda z, y: (model.decode(z, y) - 2).clamp(0, 1), "latent_dim": 64}
        assert diagnose(**mended, dataset="digits").metrics["label_accuracy"] > 0.9


def test_the_weights_are_on_disk_before_the_function_returns(tasks):
    write(last="assert list(__import__('pathlib').Path().glob('s/runs/*/weights.safetensors'))")
    assert train(**FIT, out="s").outcome().status == "complete"


@pytest.mark.parametrize(
    "opened", ["open('conf/a.json')", "(Path(__file__).parent / 'conf/a.json').open()"]
)
@pytest.mark.parametrize("when", ["import", "training", "sampling"])
def test_a_file_that_was_read_is_part_of_the_run(tasks, monkeypatch, opened, when):
    reading = f"json.load({opened})['noise']"
    write(noise=reading if when == "sampling" else "NOISE", last="", file="project/mine.py")
    monkeypatch.chdir("project")
    if when == "training":
        text = Path("mine.py").read_text()
        Path("mine.py").write_text(
            text.replace("    table =", f"    NOISE = {reading}\n    table =")
        )
    prepend("import json\nfrom pathlib import Path\n" + f"NOISE = {reading}" * (when == "import"))
    Path("conf").mkdir()
    drawn = {}
    for noise, trained in ((0.1, 4), (0.1, 0), (0.3, 4), (0.1, 0), (0.3, 0)):
        Path("conf/a.json").write_text(json.dumps({"noise": noise}))
        best = sweep(spec(), out="s").best["run_id"]
        assert epochs_run() == trained
        drawn[best] = load(best, study="s").sample([1, 2])
    assert len(drawn) == 2 and not torch.equal(*drawn.values())

    monkeypatch.chdir("..")
    shutil.move("project", "moved")
    monkeypatch.chdir("moved")
    sweep(spec(), out="s")
    assert epochs_run() == 0
    shutil.rmtree("conf")
    assert all(torch.equal(load(i, study="s").sample([1, 2]), x) for i, x in drawn.items())


def test_what_a_function_writes_and_reads_back_is_no_input(tasks):
    last = """os.path.exists("last.pt") and torch.load("last.pt")
    torch.save(torch.rand(3), "last.pt")
    torch.load("last.pt")
    seen = open("seen.txt").read() if os.path.exists("seen.txt") else ""
    open("draft.txt", "w").write(seen + "x")
    os.replace("draft.txt", "seen.txt")"""
    write(last=last)
    prepend("import os")
    for trained in (12, 0):
        assert not sweep(spec(beta=(1, 2, 3))).failed and epochs_run() == trained


@pytest.mark.parametrize(
    ("saving", "reading"),
    [
        ("torch.save(beta, 'best')", "torch.load('best')"),
        ("open('best', 'w').write(str(beta))", "float(open('best').read())"),
    ],
)
def test_keeping_the_best_so_far_fails_no_run_and_trains_none_again(tasks, saving, reading):
    write(last=f"if not os.path.exists('best') or beta > {reading}: {saving}")
    prepend("import os")
    assert not sweep(spec(beta=(2, 1, 3, 4))).failed and epochs_run() == 16
    Path("best").unlink()
    assert not sweep(spec(beta=(2, 1, 3, 4))).failed and epochs_run() == 0


def test_a_file_that_is_written_back_or_that_appears_later_is_an_input(tasks):
    last = """settings = json.load(open("a.json"))
    with open("a.json", "w") as file:
        json.dump(settings, file, indent=2)
    with contextlib.suppress(FileNotFoundError):
        open("override.yaml")"""
    write(last=last)
    prepend("import contextlib, json")
    for file, text, trained in [
        ("a.json", '{"a": 1}', 4),
        ("a.json", '{"a":1}', 0),
        ("a.json", '{"a": "1"}', 4),
        ("override.yaml", "a: 1", 4),
        ("override.yaml", "a: 1  # why", 0),
    ]:
        Path(file).write_text(text)
        assert not sweep(spec()).failed and epochs_run() == trained, text


def test_a_file_that_only_one_way_of_sampling_reads_is_an_input(tasks):
    write("way: Annotated[str, SAMPLING] = 'a'", "float(open(way).read())")
    prepend("from typing import Annotated\nfrom condlab.core import SAMPLING")
    Path("a").write_text("0.1")
    for noise in ("0.2", "0.3"):
        Path("b").write_text(noise)
        assert not sweep(spec(way=("a", "b"))).failed and epochs_run() == 4


def test_a_load_finds_a_large_input_and_explains_a_line_that_needs_the_loop(tasks):
    Path("large.txt").write_text("0.1\n" * 300_000)
    write(last="__import__('numpy').loadtxt('large.txt', max_rows=1)")
    assert load(train(**FIT)).sample([1]).shape == (1, 1, 8, 8)
    write(last="print(label)")
    with pytest.raises(InputError, match=r"(?s)empty loop.*print\(label\)"):
        load(train(**FIT))


def test_removing_a_namesake_does_not_hide_an_input(tasks):
    write(noise="NOISE", last="shutil.copytree('conf', 'old'); shutil.rmtree('old')")
    prepend("import shutil\nNOISE = float(open('noise.txt').read())")
    Path("conf").mkdir()
    Path("conf/noise.txt").touch()
    for noise in ("0.1", "0.2"):
        Path("noise.txt").write_text(noise)
        assert not sweep(spec()).failed and epochs_run() == 4


def test_a_file_that_changes_during_a_sweep_mixes_no_runs(tasks, monkeypatch):
    write(noise="NOISE")
    prepend("NOISE = float(open('noise.txt').read())")
    Path("noise.txt").write_text("0.1")
    monkeypatch.setattr(
        "condlab.ablations.execute.progress.Progress.step",
        lambda *_, **__: Path("noise.txt").write_text("0.2"),
    )
    table = sweep(spec(beta=(1, 2)), out="s").results.set_index("beta")
    assert table["status"][1] == "complete" and "noise.txt changed" in table["note"][2]
    assert epochs_run() == 4
    assert not sweep(spec(beta=(1, 2)), out="s").failed and epochs_run() == 8
    assert "earlier code" in write_report("s").read_text()


def test_comments_docstrings_and_layout_train_nothing(tasks):
    write(noise="helper.NOISE")
    prepend("import helper\ndef ink(samples, real): return samples.mean()")
    Path("helper.py").write_text("NOISE = 0.1")
    given = spec(metrics=["mine.py:ink"])
    ids = sweep(given).results["run_id"].tolist()
    prepend('"""A docstring."""\n# A comment.\n')
    text = Path("mine.py").read_text()
    Path("mine.py").write_text(text.replace("    table =", '    """Its own."""\n\n    table   ='))
    Path("helper.py").write_text("NOISE = 0.10  # why")
    tasks.clear()
    assert sweep(given).results["run_id"].tolist() == ids and not tasks


def test_the_values_of_a_sampling_argument_share_one_training(tasks):
    write("noise: Annotated[float, SAMPLING] = 0.1, other=1", "noise", "torch.rand(3)")
    prepend("from typing import Annotated\nfrom condlab.core import SAMPLING")
    table = sweep(spec(noise=(0.3, 0.05), other=(1, 2)), out="s").results
    assert epochs_run() == 8 and set(table["status"]) == {"complete"}
    sweep(spec(noise=0.2), out="s")
    assert epochs_run() == 0
    alone = sweep(spec(noise=0.05), out="alone").best
    shared = table.set_index("run_id").loc[alone["run_id"]]
    assert shared["class_fid"] == alone["class_fid"] and table["class_fid"].nunique() == 2
    model = load(alone["run_id"], study="s")
    assert diagnose(model).metrics == model.run.measurements().metrics


def test_a_sampling_argument_trains_again_where_the_weights_are_not_the_whole_model(tasks):
    write("noise: Annotated[float, SAMPLING] = 0.1", "noise")
    prepend("from typing import Annotated\nfrom condlab.core import SAMPLING")
    Path("mine.py").write_text(Path("mine.py").read_text().replace("4, table", "4, torch.ones(1)"))
    table = sweep(spec(noise=(0.1, 0.05))).results
    assert epochs_run() == 8 and (table["label_accuracy"] > 0.9).all()


def test_seeds_that_gave_one_model_count_as_one(tasks, capsys):
    write(last="table.weight.data += torch.randn(10, 64)[beta] / 9 + task.seed * 0")
    prepend("import torch\ntorch.manual_seed(42)")
    result = sweep(spec(beta=(1, 2), seed=(0, 1, 2)), out="s")
    lines = capsys.readouterr().err.splitlines()
    (told,) = [index for index, line in enumerate(lines) if "gave the same model" in line]
    assert "always seeds PyTorch with 42" in lines[told] and "[3/6" in lines[told + 1]
    assert "count as one" in " ".join(result.answers.split())
    assert "with 1 seed a setting" in write_report("s").read_text()
    assert ",1," in Path("s/effects.csv").read_text() and "inconclusive" in (
        Path("s/effects.csv").read_text()
    )

    Path("mine.py").write_text(Path("mine.py").read_text().replace("torch.manual_seed(42)", ""))
    assert "count as one" not in " ".join(sweep(spec(seed=(0, 1)), out="t").answers.split())
    assert "same model" not in capsys.readouterr().err


def test_a_result_that_is_saved_under_two_seeds_counts_once(capsys):
    found = diagnose(decode=lambda z, y: z.sigmoid(), latent_dim=64, dataset="digits")
    for seed in (0, 1):
        found.save("s", seed=seed)
    assert "seeds 0 and 1 gave the same model" in capsys.readouterr().err
    assert "count as one" in write_report("s").read_text()


CHILDREN = """
import multiprocessing, os, subprocess, time, torch

class Rows(torch.utils.data.Dataset):
    def __len__(self): return 2
    def __getitem__(self, i): return float(open("noise.txt").read())

def fit(task, way="spawn", wait=False):
    if way != "linger":
        noise, _ = torch.utils.data.DataLoader(Rows(), num_workers=1, multiprocessing_context=way)
    else:
        noise, child = 0.1, multiprocessing.Process(target=time.sleep, args=(300,))
        child.start()
        orphan = subprocess.check_output("sleep 300 >/dev/null & echo $!", shell=True)
        with open("draft", "w") as file:
            file.write(f"{child.pid} {int(orphan)}")
        os.rename("draft", f"pids-{task.seed}")
        wait and child.join()
        task.seed and open("earlier", "w").write(open("pids-0").read())
        task.seed and time.sleep(300)
    return dict(decode=lambda z, y: (float(noise) * z).sigmoid(), latent_dim=64)
"""


def children(file):
    pids = map(int, wait_for(lambda: Path(file).exists() and Path(file).read_text()).split())
    return [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]


def test_a_loaders_processes_find_the_code_and_their_reading_counts(condlab):
    Path("mine.py").write_text(CHILDREN)
    Path("noise.txt").write_text("0.1")
    for way in ("spawn", "fork", "forkserver"):
        Path("s.json").write_text(json.dumps(spec(way=way)))
        assert not sweep("s.json", out=way, workers=1).failed
    Path("noise.txt").write_text("0.2")
    for way in ("spawn", "fork", "forkserver"):
        assert "1 to train" in condlab(
            "sweep", "s.json", "--set", f"way={way}", "--out", way, "--dry-run"
        )
        assert len(Study(Path(way)).runs()) == 1 and not weights(way)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL, None])
def test_a_runs_processes_end_with_it(ending, monkeypatch):
    Path("mine.py").write_text(CHILDREN)
    Path("s.json").write_text(json.dumps(spec(way="linger", wait=bool(ending), seed=(0, 1))))
    Path("temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("temporary").absolute()))
    process = start("s.json", "--workers", "1")
    if ending:
        started = children("pids-0")
        assert len(started) == 2
    else:  # the first run has ended by itself, and the second is under way
        assert gone(children("earlier")) and process.poll() is None
        started = children("pids-1")
    os.kill(process.pid, ending or signal.SIGINT)
    process.wait(30)
    assert gone(started) and not list(Path("temporary").glob(".condlab*"))


def test_an_earlier_model_may_be_freed_during_a_load(tasks):
    write(last="task.loading and builtins.kept.clear(); gc.collect()")
    prepend("import builtins, gc")
    run = train(**FIT)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("builtins.kept", kept := [], raising=False)
        patch.setenv(TEMPORARY, str(Path("temporary").absolute()))
        Path("temporary").mkdir()
        kept.append(load(run))
        (first,) = Path("temporary").glob(".condlab-*")
        load(run)
    assert not first.exists()
