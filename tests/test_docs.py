import json
import os
import re
import runpy
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT, definition, idx_files
from PIL import Image

from condlab.ablations import cli, sweep
from condlab.ablations.api import sweeping
from condlab.ablations.claims import starting_point
from condlab.ablations.claims.catalogue import CLAIMS
from condlab.ablations.tracking import pulling
from condlab.analysis import load_results
from condlab.analysis.measure.metrics import METRICS

NOTHING = {"answers": "", "reports": [], "failed": [], "study": None}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def test_the_python_examples_run(tasks, capsys):
    _, metric, model, conditioning = blocks("docs/your-own.md", "python")
    exec(model, {})
    said = capsys.readouterr().out
    assert "0.3 []" in said and "8 ['posterior_collapse']" in said
    assert (
        Path("one.html").exists() and "beta=0.3 has the best" in Path("mine/report.md").read_text()
    )

    Path("gate.py").write_text(conditioning)
    Path("mine.py").write_text(metric)
    grid = definition(conditioning="gate.py:Gate", architecture=("mlp", "conv"))
    assert (sweep(grid, metrics=["mine.py:ink"]).results["ink"] > 0).sum() == 2

    exec(*blocks("docs/sweeps.md", "python"), {})
    assert sorted(load_results("study")[0]["kl_weight"]) == [0, 0.3]


@pytest.fixture
def small_data(digits, monkeypatch):
    """8×8 digits in the place of MNIST, Fashion-MNIST and a user's photos."""
    parts = [p for s in (digits.train, digits.test) for p in (s.images[:, 0], s.labels[:, 0])]
    for name in ("mnist", "fashion-mnist"):
        idx_files(f"data/{name}", [part.astype(np.uint8) for part in parts])
    for index, (image, label) in enumerate(zip(parts[0][:120], parts[1], strict=False)):
        Path(f"photos/{label % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"photos/{label % 2}/{index}.png")
    monkeypatch.setenv("CONDLAB_DATA", str(Path("data").absolute()))


def test_the_commands_run(small_data, tasks, monkeypatch, capsys):
    """As typed, but on small images, and with a sweep's first trials and the claims' first epoch.

    `pull` and `--storage` need a server: they are parsed here, and run by their own tests.
    """
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "1")
    for setting in (starting_point.TAUGHT, starting_point.QUICK):
        monkeypatch.setitem(setting, "epochs", 1)
        monkeypatch.setitem(setting, "repeats", 1)
    pages = dict.fromkeys([ROOT / "docs/sweeps.md", *PAGES])  # its `init` comes first
    lines = [line for page in pages for block in blocks(page, "sh") for line in block.splitlines()]
    typed = dict.fromkeys(
        tuple(shlex.split(os.path.expandvars(line), comments=True)[1:])
        for line in lines
        if line.startswith("condlab ")
    )
    run_id = None
    shutil.copytree(ROOT / "examples", "examples")
    for command, *words in typed:
        words = [run_id if word == "RUN_ID" else word for word in words]
        if "--run" in words:
            words[-1] = next(Path("studies/mnist/runs").iterdir()).name
        for name in {"gan.npz", "flow.npz"} & {*words}:
            assert cli.main(["generate", run_id, "--count", "200", "--out", name]) == 0
        if command == "sweep":
            words += ["--trials", "10" if "epochs=5" in words else "1"]
        with monkeypatch.context() as patch:
            if command == "pull" or "--storage" in words:
                patch.setattr(pulling, "pull", lambda *_, **__: (Path(), {}))
                patch.setattr(sweeping, "sweep", lambda *_, **__: SimpleNamespace(**NOTHING))
            assert cli.main([command, *words]) == 0, (command, words)
        if started := re.match(r"Run (\w+)", capsys.readouterr().out):
            run_id = started[1]
    assert len(typed) > 15 and len(list(Path().glob("*.png"))) == 4
    assert Path("studies/fashion-mnist/claims.json").exists()


def test_links_lead_somewhere():
    for page in (*PAGES, *ROOT.glob("reports/published/**/*.md")):
        for file, anchor in re.findall(r"(?<!\\)\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


def test_the_published_results_are_small_and_the_docs_give_their_verdicts():
    folder = ROOT / "reports/published"
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) <= 12_000_000
    assert {path.suffix for path in files} == {".md", ".png", ".csv", ".json", ".html", ".tex"}
    assert not [
        p
        for p in files
        if p.suffix != ".png" and re.search(r"[ (=`\"]/(tmp|home|root)/", p.read_text())
    ]
    results = json.loads((folder / "claims/claims.json").read_text())
    assert [result["id"] for result in results] == list(CLAIMS)
    readme = (ROOT / "README.md").read_text()
    for result in results:
        claim, verdict = result["id"], result["verdict"].replace("_", " ")
        assert re.search(rf"^\| {verdict} \|[^|]*`{claim}`", readme, re.M), claim


def test_the_reference_tables_follow_the_code():
    table = runpy.run_path(str(ROOT / "docs/settings_table.py"))
    assert table["updated"]() == table["PAGE"].read_text()
    rows = [row.split(" | ") for row in (ROOT / "docs/measurements.md").read_text().splitlines()]
    for name, metric in METRICS.items():
        (row,) = (row for row in rows if len(row) > 3 and f"`{name}`" in row[0])
        assert metric.margin is None or float(row[3]) == metric.margin


def test_the_readme_shows_every_line_that_the_example_adds():
    _, shown = blocks("README.md", "python")
    lines = (ROOT / "examples/cvae.py").read_text().splitlines()
    added = [line.partition("  # condlab")[0] for line in lines if "  # condlab" in line]
    assert added and all(line in shown for line in added)
