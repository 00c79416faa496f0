"""The report and JupyterLab, in a real Chromium."""

import json
import re
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from docs.screenshot import chromium
from tests.conftest import PATIENCE_S, SAMPLES, STREAMLENS, read_notebook, wait_until

pytestmark = pytest.mark.browser

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 667}
OFFLINE_LAB = [
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def report_page(browser, gap_report):
    with browser.new_context(viewport=LAPTOP, offline=True) as context:
        page, requests, complaints = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((gap_report / "report.html").as_uri())
        yield page
        assert requests == [page.url] and not complaints


def test_the_first_screen_says_what_when_and_why_with_the_network_off(report_page):
    expect(report_page.locator("h1")).to_contain_text("a lock left by a dead process")
    for part in (report_page.locator("h1"), report_page.get_by_text("2026-09-14").first):
        expect(part).to_be_in_viewport(ratio=1)
    widths = report_page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert widths and all(widths)


def test_a_phone_does_not_scroll_sideways(report_page):
    report_page.set_viewport_size(PHONE)
    assert report_page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_it_prints_with_nothing_cut_off(report_page):
    printed = report_page.pdf(format="A4")
    assert 1 <= len(re.findall(rb"/Type\s*/Page\b", printed)) <= 8 and b"/Image" in printed
    printable = {"width": 688, "height": 1016}  # A4 less its margins
    report_page.emulate_media(media="print")
    report_page.set_viewport_size(printable)
    assert report_page.evaluate("document.documentElement.scrollWidth") <= printable["width"]


def test_a_notebook_runs_in_jupyterlab_with_interactive_charts(browser, start, tmp_path):
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    flags = ["-o", tmp_path / "lab", "--no-browser", "--allow-root", *OFFLINE_LAB]
    start(STREAMLENS, "lab", SAMPLES / "scheduler_gap", *flags, env={name: str(tmp_path / name) for name in homes})

    def announced():
        for file in (tmp_path / "JUPYTER_RUNTIME_DIR").glob("jpserver-*.json"):
            with suppress(ValueError):
                return json.loads(file.read_text())

    server = wait_until(announced)
    assert server["token"] and urlsplit(server["url"]).hostname in ("localhost", "127.0.0.1")
    patience_ms = PATIENCE_S * 1000
    with browser.new_context(viewport={"width": 1400, "height": 1300}) as context:
        context.set_default_timeout(patience_ms)
        page, elsewhere = context.new_page(), []
        page.route(lambda url: not url.startswith(server["url"]), lambda route: elsewhere.append(route.request.url))
        page.goto(f"{server['url']}?token={server['token']}")
        page.get_by_text(re.compile(r"\| Idle")).wait_for()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()

        def saved_code_cells():
            page.keyboard.press("ControlOrMeta+s")
            page.wait_for_timeout(1000)
            with suppress(ValueError):
                cells = [c for c in read_notebook(tmp_path / "lab" / "triage.ipynb").cells if c.cell_type == "code"]
                kinds = {output.output_type for cell in cells for output in cell.outputs}
                assert not kinds & {"error", "stream"}
                return cells[-1].execution_count

        wait_until(saved_code_cells)
        page.locator(".jp-WindowedPanel-outer").evaluate("panel => panel.scrollTo(0, 0)")
        chart = page.locator(".vega-embed .marks").first
        chart.hover()
        page.screenshot(path=tmp_path / "jupyterlab.png")

        def tooltip_shows():
            box = chart.bounding_box()
            for step in range(1, 20):
                page.mouse.move(box["x"] + box["width"] * 0.6, box["y"] + box["height"] * step / 20)
                if page.locator("#vg-tooltip-element.visible").count():
                    return True

        wait_until(tooltip_shows)
        assert not elsewhere
