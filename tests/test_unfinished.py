"""A study that was stopped says so, and a study holds the files that repeat it."""

import contextlib
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import definition, sweep_file, weights
from test_own_function import write

from condlab.ablations import sweep
from condlab.ablations.cli import main
from condlab.ablations.schedule.scheduler import Scheduler
from condlab.reports import write_report


def stop_after(count, *sources, **options):
    train, done = Scheduler._train, []

    def until_stopped(self, *given):
        if len(done) == count:
            raise KeyboardInterrupt
        done.append(train(self, *given))

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Scheduler, "_train", until_stopped)
        sweep(*sources, **options)


def page():
    return write_report("my study").with_suffix(".md").read_text()


def go_on(text):
    command = re.search(r"not finished.*?```sh\n(.*?)\n", text, re.DOTALL)[1]
    assert main(shlex.split(command)[1:]) == 0
    assert "not finished" not in page() and "Best so far" not in page()
    assert len(list(Path("my study/sweeps").iterdir())) == 1


@pytest.mark.parametrize("as_file", [True, False])
def test_settings_that_never_started_are_named_and_get_tiles(tasks, as_file):
    given = {"model": ("cvae", "cgan"), "kl_weight": (0.1, 1, 4), "seed": (0, 1)}
    stop_after(2, sweep_file(**given) if as_file else definition(**given), out="my study")
    text = page()
    assert "have no result: kl_weight=4." in text and "### Best so far" in text
    assert "lack seeds: kl_weight=0.1; and kl_weight=1." in text and "none has started" in text
    html = Path("my study/report.html").read_text()
    Path("elsewhere").mkdir()
    with contextlib.chdir("elsewhere"):
        assert "repeat/sweep.yaml" in write_report("../my study", force=True).read_text()
    assert html.count('class="tile waiting"') == 1 and "end of the range" not in html
    go_on(text)


@pytest.mark.parametrize(("method", "done"), [("random", 2), ("bayes", 2), ("random", 4)])
def test_a_search_that_was_stopped_does_not_look_finished(tasks, method, done):
    name = sweep_file(method=method, kl_weight={"min": 0.1, "max": 1.0})
    stop_after(done, name, trials=4, out="my study")
    assert f"has ended {done} of its 4 trials" in page() and "### Best so far" in page()
    go_on(page())


def test_a_moved_study_repeats_a_users_code_from_its_own_files(tasks, digits):
    Path("project/lib").mkdir(parents=True)
    with contextlib.chdir("project"):
        write(last="assert amount() == 3")
        Path("mine.py").write_text("from lib.parts import amount\n" + Path("mine.py").read_text())
        Path("lib/parts.py").write_text("def amount(): return int(open('amount.txt').read())")
        Path("amount.txt").write_text("3")
        Path("own.py").write_text("def ink(samples, real): return samples.mean()")
        data = digits.train.images[:600], digits.train.labels[:600]
        model = str(Path("mine.py").absolute()) + ":fit"
        spec = {"method": "grid", "parameters": {"seed": {"values": [0, 1]}}}
        sweep(spec, model=model, metrics=["own.py:ink"], dataset=data, out="s")
    shutil.move("project/s", "moved")
    shutil.rmtree("project")
    (folder,) = Path("moved").absolute().glob("sweeps/*/repeat")
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert len(files) == 6 and not any(str(Path.cwd()) in path.read_text() for path in files)
    stored = weights("moved")
    with contextlib.chdir(folder):
        again = sweep("sweep.yaml", out="again")
        assert weights("again") == stored and np.isfinite(again.results["ink"]).all()


def test_a_scripts_sweep_is_repeated_from_the_study(condlab):
    Path("src").mkdir()
    Path("src/train.py").write_text(
        "import torch\nfrom condlab.ablations import record\n"
        "record(decode=lambda z, y: torch.sigmoid(z), latent_dim=64, dataset='digits')\n"
    )
    program = Path("src/train.py").absolute()
    Path("s.yaml").write_text(f"program: {program}\nmethod: grid\nparameters:\n  a:\n    value: 1")
    condlab("sweep", "s.yaml", "--out", "s")
    shutil.rmtree("src")
    (folder,) = Path("s").glob("sweeps/*/repeat")
    assert "program: src/train.py" in (folder / "sweep.yaml").read_text()
    condlab("sweep", "sweep.yaml", "--out", "again", cwd=folder)


def test_a_shared_report_has_no_path_of_the_dataset(tasks, digits):
    np.savez("mine.npz", images=digits.train.images, labels=digits.train.labels[:, 0])
    sweep(definition(dataset="mine.npz"), out="s")
    assert main(["report", "s"]) == 0 and str(Path.cwd()) in Path("s/results.csv").read_text()
    assert main(["report", "s", "--shared"]) == 0
    for name in ("results.csv", "per_class.csv", "effects.csv", "report.md", "report.html"):
        assert str(Path.cwd()) not in Path("s", name).read_text(), name


def test_a_shared_report_has_only_commands_that_work_anywhere(tasks):
    sweep(sweep_file(kl_weight=(0.1, 1)), out="my study")
    assert "my study" in page()
    assert main(["report", "my study", "--shared"]) == 0
    text, stored = Path("my study/report.md").read_text(), weights("my study")
    assert "my study" not in text + Path("my study/report.html").read_text()
    Path("elsewhere").mkdir()
    with contextlib.chdir("elsewhere"):
        Path("sweep.yaml").write_text(re.search("```yaml\n(.*?)```", text, re.DOTALL)[1])
        (command,) = re.findall("```sh\n(.*?)\n```", text, re.DOTALL)
        assert main(shlex.split(command)[1:]) == 0 and weights("studies/digits") == stored
