import os
import re
import subprocess
import sys
from pathlib import Path

import optuna
import pytest
from helpers import ROOT, sweep_file

from condlab.ablations.cli import main


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("sweep nothing.yaml", "no sweep file"),
        ("sweep sweep.yaml", "`condlab init` writes one"),
        ("sweep quick --set kl_weight", "KEY=VALUE"),
        ("sweep quick --set kl_weight=-1", "kl_weight: -1"),
        ("sweep quick --workers 0", "1 or more"),
        ("sweep quick --storage sqlite:///x", "postgresql://"),
        ("sweep bayes --shard 1/2", "splits a grid"),
        ("train --dataset nowhere", "no file, folder"),
        ("train --dataset digits --latent-dim many", "latent_dim"),
        ("train --lr 0.1", "Did you mean 'learning_rate'"),
        ("trial [1]", "one JSON object"),
        ("status .", "not a study"),
        ("report missing", "not a study"),
        ("generate abc", "matches 0 runs"),
        ("claims film-powr", "Did you mean 'film-power'"),
        ("pull sweep", "ENTITY/PROJECT/SWEEP"),
        ("init quack", "Did you mean 'quick'"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(capsys, words, said):
    assert main(words.split()) == 2
    assert said in capsys.readouterr().err
    assert not list(Path().glob("studies/*/runs"))


def test_init_writes_the_file_once_and_a_dry_run_touches_nothing(capsys):
    assert main(["init"]) == 0 and main(["init"]) == 2
    assert Path("sweep.yaml").read_text() == (ROOT / "sweep.yaml").read_text()
    capsys.readouterr()
    assert main(["sweep", "sweep.yaml", "--dry-run", "--set", "seed=7", "--data-dir", "none"]) == 0
    *runs, total = capsys.readouterr().out.splitlines()
    assert len(runs) == 54 and "54 to train" in total and all("seed=7" in line for line in runs)
    assert [path.name for path in Path().iterdir()] == ["sweep.yaml"]


def test_status_imports_nothing_heavy():
    Path("s/runs").mkdir(parents=True)
    code = (
        "import sys; from condlab.ablations.cli import main; main(['status', 's']); "
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pydantic" in loaded and not {"torch", "numpy", "pandas", "wandb", "optuna"} & {*loaded}


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_beside_a_users_own_analysis(tmp_path, origin):
    subprocess.run(["git", "clone", "-q", ROOT, "clone"], check=True)
    pip, source = [sys.executable, "-m", "pip", "-q"], f"git+{tmp_path.as_uri()}/clone"
    if origin == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "./clone"], check=True)
        (source,) = Path().glob("*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", "site", source], check=True)
    Path("user/core").mkdir(parents=True)
    for name in ("analysis.py", "core/__init__.py"):
        Path("user", name).write_text("raise SystemExit('shadowed')")
    where = {
        "cwd": "user",
        "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        "text": True,
    }
    code = "import condlab.core; print(condlab.core.__file__)"
    assert "/site/condlab/" in subprocess.check_output([sys.executable, "-c", code], **where)
    for words in (["init"], ["sweep", "quick"]):
        subprocess.run([tmp_path / "site/bin/condlab", *words], check=True, **where)
    page = Path("user/studies/digits/report.md").read_text()
    for failure in ("Label leakage", "Posterior collapse"):
        assert re.search(rf"{failure}.* 9 of 27 runs showed this", page)


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        (
            "--hidden 8 4 --batch-norm --kl_weight 0",
            {"hidden": "8,4", "batch_norm": "true", "kl_weight": "0"},
        ),
        (
            "--hidden=[] --binarize false --device CPU",
            {"hidden": "[]", "binarize": "false", "device": "cpu"},
        ),
    ],
)
def test_flags_as_people_type_them(monkeypatch, words, meant):
    def train(**given):
        assert given.items() >= meant.items()
        raise KeyboardInterrupt

    monkeypatch.setattr("condlab.ablations.api.one_run.train", train)
    assert main(["train", *words.split()]) == 130


def test_a_mistyped_option_repeats_no_password(capsys):
    assert main(["status", ".", "postgresql://me:s3cret@host/db"]) == main(["sweep", "--nope"]) == 2
    assert "s3cret" not in capsys.readouterr().err


def test_a_sweep_ends_with_its_answers_and_leaves_the_process_as_it_was(tasks, capsys):
    optuna.logging.set_verbosity(optuna.logging.INFO)
    before = os.environ.copy()
    assert main(["sweep", sweep_file(kl_weight=(0, 1))]) == 0
    said = capsys.readouterr().out
    assert all(f"\n{title}\n" in said for title in ("What matters", "What fails"))
    assert "Least poor: kl_weight=" in said
    assert optuna.logging.get_verbosity() == optuna.logging.INFO and os.environ == before


def test_progress_is_a_bar_on_a_terminal():
    code = (
        "from condlab.ablations.execute.progress import Progress\n"
        "with Progress(2, 0) as progress: progress.step('one [bold]')"
    )
    ours, theirs = os.openpty()
    subprocess.run([sys.executable, "-c", code], stderr=theirs, env=os.environ | {"TERM": "xterm"})
    shown = os.read(ours, 10_000).decode()
    assert "━" in shown and "1/2 runs" in shown and "one [bold]" in shown
    logged = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert logged == "[1/2 runs, 0:00:00 left] one [bold]\n"
