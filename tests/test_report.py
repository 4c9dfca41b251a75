"""The pages, as files and in a browser."""

import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, definition
from PIL import Image

from condlab.ablations import sweep
from condlab.ablations.cli import main
from condlab.analysis import diagnose
from condlab.analysis.measure.judge import judge_for
from condlab.core.values import spreadsheet
from condlab.reports import write_report

pytestmark = pytest.mark.xdist_group("report")
HOSTILE = "=1+1 </script><img src=x onerror=alert(1)> | $\\bad{ 100%_ *a* [b](c)"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    grid = definition(
        model=("cvae", "cgan"),
        epochs=30,
        hidden=[64],
        latent_dim=6,
        learning_rate=0.005,
        kl_weight=(0, 0.3, 8),
        conditioning=("concat", "film"),
        seed=(0, 1),
    )
    return sweep(grid, out=out, workers=2).study


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


def visit(browser, path, width=1200):
    page, trouble = browser.new_page(viewport={"width": width, "height": 900}), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("dialog", lambda dialog: trouble.append("dialog"))
    page.on(
        "request",
        lambda r: r.url.startswith("data:") or r.url == path.as_uri() or trouble.append(r.url),
    )
    page.goto(path.as_uri())
    return page, trouble


def test_the_report_tells_the_story_and_leaves_out_empty_sections(study):
    page = (study / "report.md").read_text()
    assert "Label leakage in 4 of 12 runs: every run with kl_weight 0." in page
    assert "Posterior collapse in 4 of 12 runs: every run with kl_weight 8." in page
    assert re.search(r"What to use.\*\* kl_weight=0.3", page) and "at 30 epochs" in page
    assert page.count("### Posterior collapse") == 1 and "The search" not in page
    assert "{" not in page and "CVAE against cGAN" in page and "no scale control" in page
    behind = re.search(r"sweep-cvae-glance.png.*?</summary>(.*?)</details>", page, re.S)[1].split()
    runs = pd.read_csv(study / "results.csv", dtype={"run_id": str}).set_index("run_id").loc[behind]
    assert list(runs["kl_weight"]) == [0, 0.3, 8] and runs["conditioning"].nunique() == 1
    for name in re.findall(r"\]\((figures/.*?)\)", page):
        assert np.ptp(Image.open(study / name).convert("L")) > 100
    assert (study / "figures/sweep-cvae-map.pdf").read_bytes().startswith(b"%PDF")
    assert (study / "tables/sweep-cvae-cells.tex").read_text().count(r"\\") == 1 + 6
    assert [len(pd.read_csv(study / n)) for n in ("results.csv", "per_class.csv")] == [16, 160]


def test_the_explorer_and_sorting_work_with_no_network(study, browser):
    page, trouble = visit(browser, study / "report.html")
    left, right = page.locator(".explorer").first.locator(".pane").all()
    before = [pane.locator("img").first.get_attribute("src") for pane in (left, right)]
    left.get_by_label("kl_weight").select_option("8")
    assert "posterior collapse 2/2" in left.inner_text()
    assert left.locator("img").first.get_attribute("src") != before[0]
    assert right.locator("img").first.get_attribute("src") == before[1]
    assert left.locator("img").count() == 3 and left.locator("svg").count() == 4

    table = page.locator("table").last
    column = table.locator("th").all_inner_texts().index("kl")
    for descending in (False, True):
        table.locator("th").nth(column).click()
        cells = table.locator(f"td:nth-child({column + 1})").all_inner_texts()
        numbers = [float(cell) for cell in cells[:12]]
        assert numbers == sorted(numbers, reverse=descending) and cells[12:] == ["–"] * 4
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert trouble == []
    phone, _ = visit(browser, study / "report.html", 375)
    assert phone.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_report_needs_no_weights_and_takes_a_baseline(study, capsys):
    shutil.copytree(study, "s", ignore=shutil.ignore_patterns("weights.*"))
    drawn = write_report("s").stat().st_mtime_ns
    assert write_report("s").stat().st_mtime_ns == drawn
    for run in Path("s/runs").iterdir():
        if '"cgan"' in (run / "config.json").read_text():
            shutil.rmtree(run)
    assert main(["report", "s", "--baseline", "KL-weight=8.0", "--margin", "quality=0.5"]) == 0
    page = Path("s/report.md").read_text()
    assert "from the baseline (kl_weight=8, " in page and "±0.5" in page and "4 not started" in page
    assert not list(Path("s/figures").glob("*cgan*"))
    assert "±0.5" not in write_report("s").with_suffix(".md").read_text()
    assert main(["report", "s", "--baseline", "kl_weight=7"]) == 2
    assert "Choose from: 0, 0.3, 8" in capsys.readouterr().err


def test_users_words_stay_text(digits, browser):
    import torch

    names = np.array([HOSTILE, "@b"])[digits.train.labels[:300, 0] % 2]
    found = diagnose(
        decode=lambda z, y: torch.rand(len(z), 64),
        latent_dim=2,
        dataset=(digits.train.images[:300], names),
    )
    for variant in (HOSTILE, "plain"):
        found.save("s", {"variant": variant, "+key": variant, "model": "<b>m</b>"})
    page, trouble = visit(browser, write_report("s"))
    assert (
        trouble == [] and HOSTILE in page.inner_text("main") and page.locator("main b").count() == 0
    )
    for name in ("results.csv", "per_class.csv"):
        cells = [
            cell for row in csv.reader(Path("s", name).read_text().splitlines()) for cell in row
        ]
        assert f"'{HOSTILE}" in cells and not [
            cell for cell in cells if cell[:1] in ("=", "+", "@")
        ]
    assert not re.search(r"(?<!\\)(<img|</script|\[b\]|\$)", Path("s/report.md").read_text())
    assert (
        r"\$\textbackslash{}bad\{ 100\%\_" in next(Path("s/tables").glob("*cells.tex")).read_text()
    )
    assert spreadsheet("-1") == "-1"


def test_train_writes_a_page_and_generate_draws_the_digit(digits, capsys):
    flags = [f"--{name}={value}" for name, value in (TINY | {"epochs": 60, "hidden": 64}).items()]
    assert main(["train", *flags, "--learning-rate", "5e-3"]) == 0
    page = Path(capsys.readouterr().out.rpartition("Report: ")[2].strip())
    for title in ("Training history", "Samples beside", "One z under every label", "The latent"):
        assert f'alt="{title}' in page.read_text()
    assert (
        main(["generate", page.parent.name[:6], "--label", "7", "--count", "9", "--out", "7.png"])
        == 0
    )
    tiles = np.pad(np.asarray(Image.open("7.png"), np.float32), (0, 1)).reshape(3, 9, 3, 9)
    images = tiles[:, :8, :, :8].transpose(0, 2, 1, 3).reshape(9, 64) / 255
    assert judge_for(digits).read(images)[1][0].argmax(1).tolist() == [7] * 9
