import re
import runpy
import shlex
from pathlib import Path

from helpers import ROOT, definition

from condlab.ablations import cli, commands, sweep
from condlab.analysis import load_results
from condlab.analysis.metrics import METRICS


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def test_the_python_examples_run(tasks, capsys):
    model, conditioning = blocks("docs/your-own.md", "python")
    exec(model, {})
    said = capsys.readouterr().out
    assert "0.3 []" in said and "8 ['posterior_collapse']" in said
    assert (
        Path("one.html").exists() and "beta=0.3 has the best" in Path("mine/report.md").read_text()
    )

    Path("gate.py").write_text(conditioning)
    table = sweep(definition(conditioning="gate.py:Gate", architecture=("mlp", "conv"))).results
    assert list(table["status"]) == ["complete"] * 2

    exec(*blocks("docs/sweeps.md", "python"), {})
    assert sorted(load_results("study")[0]["kl_weight"]) == [0, 0.3]


def test_the_commands_in_the_docs_parse(monkeypatch):
    pages = ["README.md", *ROOT.glob("docs/*.md")]
    lines = [line for page in pages for block in blocks(page, "sh") for line in block.splitlines()]
    typed = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("condlab ")]
    for words in typed:
        monkeypatch.setattr(commands, words[0], lambda **_: 0)
    assert len(typed) > 10 and not any(map(cli.main, typed))


def test_the_reference_tables_follow_the_code():
    table = runpy.run_path(str(ROOT / "docs/settings_table.py"))
    assert table["updated"]() == table["PAGE"].read_text()
    rows = [row.split(" | ") for row in (ROOT / "docs/measurements.md").read_text().splitlines()]
    for name, metric in METRICS.items():
        (row,) = (row for row in rows if len(row) > 3 and f"`{name}`" in row[0])
        assert metric.margin is None or float(row[3]) == metric.margin
