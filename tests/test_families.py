"""A family, or a conditioning method, is one definition in one place."""

import os
import re
import shutil
from pathlib import Path

from helpers import ROOT, sweep_file

from condlab.analysis import load_results

LAYERS = ("ablations", "reports", "analysis", "core")


def test_nothing_else_names_a_family():
    for path in (path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")):
        if not {"families", "claims"} & {*path.relative_to(ROOT).parts}:
            assert not re.search(r"cvae|cgan|CGAN|import.*CVAE", path.read_text()), path


def test_the_recipes_in_the_architecture_page_work(condlab):
    for layer in LAYERS:
        shutil.copytree(ROOT / layer, f"copy/condlab/{layer}")
    recipes = re.findall(
        r"```python\n# (\S+)\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S
    )
    assert len(recipes) == 3
    for name, code in recipes:
        Path("copy/condlab", name).parent.mkdir(exist_ok=True)
        Path("copy/condlab", name).write_text(code)
    where = {"env": os.environ | {"PYTHONPATH": str(Path("copy").absolute()), "COLUMNS": "200"}}
    name = sweep_file(model=("gaussian", "cgan"), conditioning="bias", temperature=(0.5, 1))
    assert "Gaussian on digits" in condlab("sweep", name, "--out", "s", **where)
    assert "--temperature" in condlab("train", "--help", **where)
    table = load_results("s")[0]  # which also opens without them
    assert (
        list(table["status"]) == ["complete"] * 3 and len(list(Path("s/trainings").iterdir())) == 2
    )
    cold, warm = table.dropna(subset="temperature").sort_values("temperature")["variety"]
    assert cold < warm
