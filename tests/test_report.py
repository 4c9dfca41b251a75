"""The pages, as files and in a browser."""

import csv
import json
import multiprocessing
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from fake_study import entry
from helpers import TINY, definition, hear_ctrl_c
from PIL import Image
from playwright.sync_api import expect

from condlab.ablations import sweep, train
from condlab.ablations.cli import main
from condlab.analysis import diagnose
from condlab.analysis.measure.judge import judge_for
from condlab.core.values import spreadsheet
from condlab.reports import write_report
from condlab.reports.render import grids
from condlab.reports.render.canvas import styled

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


def visit(browser, path, address="", width=1366, **options):
    page, trouble = browser.new_page(viewport={"width": width, "height": 768}, **options), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("dialog", lambda dialog: trouble.append("dialog"))
    page.on(
        "request",
        lambda r: (
            r.url.startswith("data:") or r.url.startswith(path.as_uri()) or trouble.append(r.url)
        ),
    )
    page.goto(path.as_uri() + address)
    return page, trouble


def test_the_report_tells_the_story_and_leaves_out_empty_sections(study):
    page = (study / "report.md").read_text()
    assert "4 of 12 runs showed label leakage: every run with kl_weight 0." in page
    assert "4 of 12 runs showed posterior collapse: every run with kl_weight 8." in page
    assert re.search(r"What to use.\*\* kl_weight=0.3", page) and "at 30 epochs" in page
    assert page.count("### Posterior collapse") == 1 and "The search" not in page
    assert "{" not in page and "CVAE against cGAN" in page and "no scale control" in page
    data = json.loads(
        re.search(r'"runs"><script.*?>(.*?)</script>', (study / "report.html").read_text())[1]
    )
    behind = [data["runs"][index]["id"] for index in data["groups"]["sweep-cvae-glance"]["runs"]]
    runs = pd.read_csv(study / "results.csv", dtype={"run_id": str}).set_index("run_id").loc[behind]
    assert list(runs["kl_weight"]) == [0, 0.3, 8]
    leaking = pd.read_csv(study / "results.csv").query("findings == 'label_leakage'")
    assert runs["swap_accuracy"].iloc[0] == leaking["swap_accuracy"].min()
    assert (
        page.index("recommended.png")
        < page.index("matters")
        < page.index("map.png")
        < page.index("glance")
    )
    assert re.search(r"weakest digit is \d: .* mistaken, most often for \d", page)
    for name in re.findall(r"\]\((figures/.*?)\)", page):
        assert np.ptp(Image.open(study / name).convert("L")) > 100
    assert (study / "figures/sweep-cvae-map.pdf").read_bytes().startswith(b"%PDF")
    assert (study / "tables/sweep-cvae-cells.tex").read_text().count(r"\\") == 1 + 6
    assert [len(pd.read_csv(study / n)) for n in ("results.csv", "per_class.csv")] == [16, 160]


def shown_runs(page):
    return page.locator(".runs tbody tr").count()


def test_the_first_screen_has_the_answers(study, browser):
    page, trouble = visit(browser, study / "report.html")
    for part in (".settings", ".samples img", ".bars", "pre", ".map", ".term"):
        for box in (one.bounding_box() for one in page.locator(f"#sweep-cvae .cards {part}").all()):
            assert box["y"] + box["height"] <= 768, part
    command = page.locator("#sweep-cvae .cards code").first.text_content()
    assert main(shlex.split(command)[1:]) == 0
    assert "kl_weight 0.3" in page.inner_text("#sweep-cvae .settings")
    assert not page.is_visible("#sweep-cgan") and not page.is_visible("figure >> nth=-1")
    page.click("nav >> text=cGAN")
    expect(page.locator("#sweep-cgan .samples")).to_be_visible()
    assert trouble == []


def test_runs_are_filtered_sorted_opened_and_compared(study, browser):
    page, trouble = visit(browser, study / "report.html", "#runs")
    assert shown_runs(page) == 16 and page.locator(".runs .badge").first.bounding_box()["x"] < 400
    page.get_by_label("finding", exact=True).select_option("label_leakage")
    page.get_by_label("conditioning", exact=True).select_option("film")
    expect(page.locator(".runs tbody tr")).to_have_count(2)
    for box in range(2):
        page.locator(".runs input").nth(box).check()
        expect(page.locator(".runs .current")).to_have_count(box + 1)
    expect(page.locator(".panes .pane")).to_have_count(2)
    assert page.locator("svg[aria-label=kl] polyline").count() == 2
    assert page.evaluate(
        "[...document.querySelectorAll('.pane img')].every(i => i.complete && i.naturalWidth)"
    )
    run_id = page.inner_text(".pane h3").split()[-1]
    words = shlex.split(page.locator(".pane code").first.text_content())
    given = dict(zip((w[2:].replace("-", "_") for w in words[2::2]), words[3::2], strict=True))
    assert train(**given).id == run_id
    assert main(shlex.split(page.locator(".pane code").nth(1).text_content())[1:]) == 0

    page.click("text=Show all runs")
    expect(page.locator(".runs tbody tr")).to_have_count(16)
    column = page.locator(".runs th").all_inner_texts().index("kl")
    for order in ("ascending", "descending"):
        page.click(".runs th[data-key=kl] button")
        expect(page.locator(".runs th[data-key=kl]")).to_have_attribute("aria-sort", order)
        cells = page.locator(f".runs td:nth-child({column + 1})").all_inner_texts()
        numbers = [float(cell) for cell in cells[:12]]
        assert numbers == sorted(numbers, reverse=order == "descending") and cells[12:] == ["–"] * 4
    assert trouble == []


def test_a_view_survives_back_and_reload_and_can_be_sent(study, browser):
    page, trouble = visit(browser, study / "report.html")
    page.locator("#sweep-cvae .tile.posterior_collapse").first.click()
    expect(page.locator(".runs tbody tr")).to_have_count(2)
    page.locator(".runs tbody tr td:last-child").last.click()
    expect(page.locator(".panes")).to_contain_text("posterior collapse")
    page.get_by_label("seed", exact=True).select_option("1")
    expect(page.locator(".runs tbody tr")).to_have_count(1)
    view, address = page.inner_text("main"), page.url
    page.goto("about:blank")
    page.go_back()
    assert (
        page.inner_text("main") == view
        and page.get_by_label("seed", exact=True).input_value() == "1"
    )
    page.reload()
    other, _ = visit(browser, study / "report.html", "#" + address.partition("#")[2])
    assert page.inner_text("main") == view == other.inner_text("main")
    page.go_back()
    expect(page.locator(".panes")).to_be_visible()

    page, _ = visit(browser, study / "report.html", "#sweep-cvae-label-leakage")
    assert 0 <= page.locator("#sweep-cvae-label-leakage figure").first.bounding_box()["y"] < 500
    link = page.locator("#sweep-cvae-label-leakage >> text=The runs behind it").first
    link.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    link.click()
    expect(page.locator(".runs tbody tr")).to_have_count(6)
    page.go_back()
    expect(link).to_be_visible()
    assert page.evaluate("scrollY") == place
    assert trouble == []


def test_the_reader_sees_what_the_models_draw(study, browser):
    page, trouble = visit(browser, study / "report.html")
    run_id = page.locator(".drawn a").nth(1).get_attribute("href").partition("=")[2]
    stored = safetensors.numpy.load_file(study / "runs" / run_id / "samples.safetensors")
    read = "c => [...c.getContext('2d').getImageData(0, 0, 8, 8).data].filter((_, i) => i % 4 == 0)"
    page.click(".choices >> text=4")
    for frame in (0, 2, 4):
        page.get_by_label("style", exact=True).fill(str(frame))
        assert (
            page.locator(".drawn canvas").nth(1).evaluate(read)
            == stored["blend"][frame, 4].ravel().tolist()
        )
    assert np.abs(stored["blend"][::4].astype(int) - stored["swap"][:4, 1:]).max() <= 1
    page.reload()
    assert page.get_by_label("style", exact=True).input_value() == "4"
    assert [words for words in trouble if "getImageData" not in words] == []


def test_a_phone_a_dark_theme_and_paper(study, browser):
    for address in ("", "#sweep-cvae-posterior-collapse", "#runs"):
        phone, _ = visit(browser, study / "report.html", address, 375, color_scheme="dark")
        assert phone.evaluate("document.documentElement.scrollWidth") <= 375
        assert phone.is_visible("nav")
        if "collapse" in address:
            expect(phone.locator(f"{address} canvas")).to_have_count(7)  # six plots and the legend
    assert phone.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 21, 27)"

    page, _ = visit(browser, study / "report.html")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4 within its margins
    assert page.evaluate("document.documentElement.scrollWidth") <= 688
    broken = (
        "c => /^[\\d.−]+$/.test(c.innerText) && (r => (r.selectNodeContents(c), "
        "new Set([...r.getClientRects()].map(b => b.top)).size))(new Range()) > 1"
    )
    cells = (
        f"[...document.querySelectorAll('td:not(:has(*)), td b')].filter({broken}).map(c => "
        "c.outerHTML)"
    )
    assert page.evaluate(cells) == []
    assert page.is_visible("#sweep-cgan-effects table") and shown_runs(page) == 16
    assert (
        page.evaluate("getComputedStyle(document.querySelector('thead')).display")
        == "table-header-group"
    )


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
    size = Path("s/report.html").stat().st_size
    assert main(["report", "s", "--max-mb", str(size / 1e6)]) == 0
    assert 0.8 * size < Path("s/report.html").stat().st_size < size
    assert main(["report", "s", "--max-mb", "nan"]) == 2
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
    page, trouble = visit(browser, write_report("s"), "#runs")
    page.locator(".runs tbody a").first.click()
    expect(page.locator(".panes")).to_be_visible()
    assert (
        trouble == []
        and HOSTILE in page.inner_text("main")
        and page.locator("b:text-is('m')").count() == 0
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
    for title in ("Samples, with", "Training history", "One z under every label", "The latent"):
        assert f'alt="{title}' in page.read_text()
    order = [
        page.read_text().index(f"<h3>{t}")
        for t in ("Samples", "Quality", "What to do next", "Training")
    ]
    assert order == sorted(order)
    assert (
        main(["generate", page.parent.name[:6], "--label", "7", "--count", "9", "--out", "7.png"])
        == 0
    )
    tiles = np.pad(np.asarray(Image.open("7.png"), np.float32), (0, 1)).reshape(3, 9, 3, 9)
    images = tiles[:, :8, :, :8].transpose(0, 2, 1, 3).reshape(9, 64) / 255
    assert judge_for(digits).read(images)[1][0].argmax(1).tolist() == [7] * 9


def test_drawing_leaves_the_callers_own_parallel_work_alone(tmp_path):
    out = sweep(definition(), out=tmp_path).study
    write_report(out, force=True, workers=2)
    assert joblib.Parallel(2)(joblib.delayed(abs)(n) for n in (-1, -2)) == [1, 2]
    with multiprocessing.get_context("spawn").Pool(1) as pool:  # its workers may have no children
        assert pool.apply(write_report, (out,), {"force": True, "workers": 2}).exists()


def test_ctrl_c_does_not_reach_a_helper_that_is_starting():
    script = """
import os, signal
from condlab.reports.render.drawing import Drawers
drawers = Drawers("json", 2)
(helper,) = drawers.pool._processes
os.kill(helper, signal.SIGINT)
assert drawers.pool.submit(os.getpid).result() == helper
drawers.close()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120, preexec_fn=hear_ctrl_c)


@pytest.mark.parametrize("count", [2, 3, 4, 6])
@pytest.mark.parametrize(("name", "columns"), [("swap", 11), ("samples", 10)])
@pytest.mark.parametrize("lines", [1, 2, 3])
def test_the_words_around_grids_of_images_are_not_cut_off(monkeypatch, count, name, columns, lines):
    images = np.zeros((6, columns, 1, 28, 28), np.uint8)
    monkeypatch.setattr(grids, "gallery_of", lambda _: {name: images, "class_means": images[:1]})
    with styled():
        drawn = grids.run_panels(
            [(f"{'x' * 30} " * lines, entry({}, 0.5))] * count, name, ["quality"]
        )
        drawn.draw_without_rendering()
        box = drawn.get_tightbbox()
    assert box.y0 >= 0 and box.y1 <= drawn.get_figheight()
