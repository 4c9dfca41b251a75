import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT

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
    assert "Label leakage in" in page and "Posterior collapse in" in page
