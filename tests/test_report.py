"""The pages, as files and in a browser."""

import base64
import csv
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from fake_study import entry
from helpers import ROOT, TINY, definition, wait_for
from matplotlib.text import Text
from PIL import Image
from playwright.sync_api import expect

from condlab.ablations import sweep, train
from condlab.ablations.cli import main
from condlab.analysis import diagnose
from condlab.analysis.measure.judge import judge_for
from condlab.core.values import spreadsheet
from condlab.reports import write_report
from condlab.reports.render import canvas, grids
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
    assert "4 of 12 runs showed this: every run with kl_weight 0." in page
    assert "4 of 12 runs showed this: every run with kl_weight 8." in page
    assert (
        re.search(r"kl_weight=0.3, \S+ has the best val_quality", page) and "at 30 epochs" in page
    )
    assert page.count("### Posterior collapse") == 1 and "The search" not in page
    assert "{" not in page.partition("```yaml")[0] and "CVAE against cGAN" in page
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


def test_the_map_of_the_published_grid_fits_the_first_screen(browser):
    page, _ = visit(browser, ROOT / "reports/published/cvae/report.html")
    box = page.locator(".cards .map").bounding_box()
    assert page.locator(".cards .tile").count() == 54 and box["y"] + box["height"] <= 768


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


def test_a_phone_and_a_dark_theme(study, browser):
    for address in ("", "#sweep-cvae-posterior-collapse", "#runs"):
        phone, _ = visit(browser, study / "report.html", address, 375, color_scheme="dark")
        assert phone.evaluate("document.documentElement.scrollWidth") <= 375
        assert phone.is_visible("nav")
        if "collapse" in address:
            expect(phone.locator(f"{address} canvas")).to_have_count(7)  # six plots and the legend
    assert phone.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 21, 27)"


def test_a_phone_shows_whole_maps_legible_numbers_and_whole_words(study, browser):
    phone, _ = visit(browser, study / "report.html", "#sweep-cvae-per-digit", 340)
    tiles = phone.locator("#sweep-cvae .tile")
    boxes = tiles.evaluate_all(
        "all => all.map(t => [t.getBoundingClientRect().right, "
        "parseFloat(getComputedStyle(t).fontSize)])"
    )
    assert len(boxes) > 60 and all(0 < right <= 340 and size >= 11 for right, size in boxes)
    broken = """() => {
      const tab = document.querySelector("#sweep-cvae");
      const walker = document.createTreeWalker(tab, NodeFilter.SHOW_TEXT);
      const range = new Range(), found = [];
      while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(/\\w+/g)) {
        range.setStart(walker.currentNode, word.index);
        range.setEnd(walker.currentNode, word.index + word[0].length);
        if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) found.push(word[0]);
      }
      return found;
    }"""
    phone.evaluate("document.querySelectorAll('details').forEach(section => section.open = true)")
    assert phone.evaluate(broken) == []


def test_ticks_outlast_filters_and_tabs(study, browser):
    page, trouble = visit(browser, study / "report.html", "#runs?finding=label_leakage")
    page.locator(".runs input").first.check()
    page.click("text=Show all runs")
    page.click("nav >> text=cGAN")
    page.reload()
    page.click("nav >> text=All runs")
    page.get_by_label("finding", exact=True).select_option("posterior_collapse")
    expect(page.locator(".runs tbody tr")).to_have_count(4)
    page.locator(".runs input").first.check()
    expect(page.locator(".panes .badge")).to_have_text(["label leakage", "posterior collapse"])
    page.click("text=Untick")
    expect(page.locator(".panes")).to_have_count(0)
    assert trouble == []


def test_search_the_header_and_the_keyboard(study, browser):
    page, _ = visit(browser, study / "report.html", "#runs")
    searches = {"leaks": 4, "kl_weight=0": 4, "KL-weight = 3e-1 film": 2, "label leakage": 4}
    for words, count in (searches | {"epochs=30": 16, "kl_weight=7": 0, "": 16}).items():
        page.get_by_label("search").fill(words)
        assert shown_runs(page) == count, words
    link = page.locator(".runs tbody a").nth(12)
    link.press("Enter")
    expect(page.get_by_role("button", name="Close")).to_be_focused()
    page.keyboard.press("Enter")
    expect(link).to_be_focused()
    page.set_viewport_size({"width": 1366, "height": 300})
    page.locator(".runs tbody tr").last.scroll_into_view_if_needed()
    expect(page.locator(".runs th[data-key=run]")).to_be_in_viewport()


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


@pytest.mark.parametrize("width", [3.25, 5.5])
def test_figures_for_a_paper_have_its_width_and_legible_text(study, monkeypatch, width):
    shutil.copytree(study, "s")
    sizes, outside, as_png = [], [], canvas._as_png

    def measured(drawn):
        png, box = as_png(drawn), drawn.get_tightbbox()
        sizes.extend(text.get_fontsize() for text in drawn.findobj(Text) if text.get_text())
        outside.append(max(-box.x0, box.x1 - width))
        return png

    monkeypatch.setattr(canvas, "_as_png", measured)
    assert main(["report", "s", "--width", str(width)]) == 0
    assert min(sizes) >= 6.5 and max(outside) < 0.02
    for path in Path("s/figures").glob("*.pdf"):
        assert float(re.search(rb"MediaBox \[ 0 0 ([\d.]+)", path.read_bytes())[1]) == 72 * width
    assert main(["report", "s", "--width", "240"]) == 2


def test_every_column_explains_itself(study):
    page = (study / "report.md").read_text()
    tables = re.findall(r"^\| (.*) \|\n\|(?: --- \|)+\n(?:\|.*\n)*\n(.*)", page, re.MULTILINE)
    names = [(name, below) for head, below in tables for name in head.split(" | ")]
    terse = [(n, below) for n, below in names if re.fullmatch(r"\w*_\w*|kl|recon|fd|kd|quality", n)]
    assert len(terse) > 20 and [name for name, below in terse if f"**{name}**: " not in below] == []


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


@pytest.fixture(params=["chromium", "firefox"])
def driven(request):
    """Either browser through Selenium, which can print in both."""
    from selenium import webdriver

    program = shutil.which({"firefox": "firefox-esr"}.get(request.param, request.param))
    driver = shutil.which({"firefox": "geckodriver", "chromium": "chromedriver"}[request.param])
    if not (program and driver):
        pytest.skip(f"needs {request.param} and its driver")
    if request.param == "firefox":
        options, start = webdriver.FirefoxOptions(), webdriver.Firefox
        service = webdriver.FirefoxService(driver)
        options.add_argument("-headless")
        for name in ("network.captive-portal-service", "network.connectivity-service"):
            options.set_preference(f"{name}.enabled", False)
    else:
        options, start = webdriver.ChromeOptions(), webdriver.Chrome
        service = webdriver.ChromeService(driver)
        flags = ["--headless", "--disable-background-networking", "--disable-component-update"]
        for flag in flags + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
            options.add_argument(flag)
    options.binary_location = program
    with start(options, service) as opened:
        opened.set_window_size(1366, 800)
        yield opened


def test_back_and_reload_keep_the_place_with_two_sections_open(study, driven):
    def at(selector):
        return driven.find_element("css selector", selector)

    def place():
        top, sections = driven.execute_script(
            "return [scrollY, [...document.querySelectorAll('details[open]')].map(d => d.id)]"
        )
        return round(top), sections  # Firefox scrolls by parts of a pixel

    driven.get((study / "report.html").as_uri())
    for section in ("effects", "label-leakage"):
        at(f"#sweep-cvae-{section} summary").click()
    link = at("#sweep-cvae-label-leakage figcaption a")
    driven.execute_script("arguments[0].scrollIntoView({block: 'center'})", link)
    before = place()
    assert before[0] > 1500 and {"sweep-cvae-effects", "sweep-cvae-label-leakage"} < {*before[1]}
    link.click()
    wait_for(lambda: at("#runs").is_displayed(), 10)
    driven.refresh()
    assert len(driven.find_elements("css selector", ".runs tbody tr")) == 6
    driven.back()
    wait_for(lambda: place() == before, 10)
    driven.refresh()
    wait_for(lambda: place() == before, 10)


def test_printed_tables_are_legible_and_keep_their_header(study, driven):
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext")
    html = (study / "report.html").read_text()
    data = re.search(r'"runs"><script.*?>(.*?)</script>', html)[1]
    longer = json.loads(data)
    longer["runs"] *= 8  # so that the table runs over several pages
    Path("long.html").write_text(html.replace(data, json.dumps(longer)))
    driven.get(Path("long.html").absolute().as_uri())
    Path("out.pdf").write_bytes(base64.b64decode(driven.print_page()))
    pages = subprocess.check_output(["pdftotext", "-bbox", "out.pdf", "-"], text=True).split(
        "<page "
    )
    ids, tables = {run["id"] for run in longer["runs"]}, 0
    for page in pages[1:]:
        words = re.findall(r'yMin="(.*?)" xMax="(.*?)" yMax="(.*?)">(.*?)<', page)
        assert all(float(bottom) - float(top) > 7 for top, _, bottom, w in words if w in ids)
        if len(rows := [float(top) for top, *_, word in words if word in ids]) > 20:
            tables += 1
            assert any(word == "run" and float(top) < min(rows) for top, *_, word in words)
    assert tables >= 4 and ">swap_accuracy<" in pages[-1] + pages[-2] + pages[-3]
    wait_for(lambda: not driven.find_elements("css selector", ".printed"), 10)
