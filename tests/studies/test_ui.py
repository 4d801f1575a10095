"""The MLflow UI as `dota-draft ui` serves it, in a real browser."""

import re
import shutil
import subprocess
import sys

import httpx
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from dota_draft import api
from dota_draft.store.links import ui_address

pytestmark = pytest.mark.browser
WITHOUT_EXEC = "import os; del os.execve, os.execv; from dota_draft.cli import main; main()"
PATIENCE = 60_000  # milliseconds


@pytest.fixture
def address(demo):
    """Also checks that it answers as soon as it says so, and that stopping it leaves nothing running."""
    command = [sys.executable, "-c", WITHOUT_EXEC, "ui", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
            run = f"{address}api/2.0/mlflow/runs/get?run_id={demo}"
            assert httpx.get(run, trust_env=False, timeout=60).json()["run"]["info"]["run_id"] == demo
            assert httpx.get(run, headers={"Host": "elsewhere.example"}, trust_env=False).status_code == 403
            yield address
            assert not psutil.Process(server.pid).children()  # so even a kill that cannot be caught stops it all
            server.terminate()
            assert server.wait(60) == 0 and ui_address() == "http://127.0.0.1:5000/"
        finally:
            server.kill()


@pytest.fixture
def page(address):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.route(lambda url: url.startswith("http") and not url.startswith(address), lambda route: route.abort())
        page.set_default_timeout(PATIENCE)
        yield page


def listed_runs(page, address, study, count):
    """Opens the study's link, and returns the ids of the runs in the table."""
    assert api.link(study).startswith(address), "a link names the port that is being served"
    page.goto(api.link(study))
    rows = page.locator("[role=row] a[href*='/runs/']")
    expect(page.locator(f"[role=row][row-index='0'] a[href$='{study.parent_id}']")).to_be_visible(timeout=PATIENCE)
    expect(page.get_by_role("columnheader", name="advantage/scored").first).to_be_visible(timeout=PATIENCE)
    expect(rows).to_have_count(count, timeout=PATIENCE)
    return {link.get_attribute("href").rpartition("/")[2] for link in rows.all()}


def follow(page, address, name):
    """A description's links open a new tab, which would load the whole UI again."""
    page.goto(address + page.get_by_role("link", name=name, exact=True).get_attribute("href"))


def check_on_a_phone(browser, report):
    """Every figure is in view at no less than half of its drawn size, and Back returns from a section."""
    phone = browser.new_page(viewport={"width": 390, "height": 800})
    phone.goto(report.as_uri())
    sizes = phone.evaluate(
        "[...document.images].map(image => [image.getBoundingClientRect().right, image.naturalWidth])"
    )
    assert sizes and all(right <= 390 and 0 < drawn_width < 2 * 358 for right, drawn_width in sizes)
    phone.locator("nav").get_by_text("Calibration").click()
    expect(phone.get_by_role("heading", name="Calibration")).to_be_in_viewport()
    phone.go_back()
    expect(phone.locator("nav")).to_be_in_viewport()


def test_a_browser_finds_a_studys_runs_a_searchs_winner_and_their_reports(as_demo, schedule, address, page):
    study = api.ablate("masking", "name=reusing", "arch=set", "seeds=2", *as_demo)
    search = api.load_study(schedule)
    study_page = api.report(study)
    api.report(search)  # not quick, which would keep a page that another test drew without its sections

    cells = set(study.scores["run_id"])  # all made by `demo`, and nested there
    assert listed_runs(page, address, study, len(cells) + 1) == {study.parent_id, *cells}
    page.locator(f"[role=row] a[href$='{study.parent_id}']").click()
    expect(page.get_by_role("link", name="Model registry")).to_be_visible(timeout=PATIENCE)  # not the mode for LLMs
    follow(page, address, "Report")
    report = page.frame_locator("iframe")
    report.locator("nav").get_by_text("Calibration").click()
    expect(report.get_by_role("heading", name="Calibration")).to_be_in_viewport()
    check_on_a_phone(page.context.browser, study_page)

    trials = set(search.trials["run_id"])
    assert listed_runs(page, address, search, len(trials) + 1) == {schedule, *trials}
    expect(page.get_by_role("link", name="(pruned)").first).to_be_visible()
    page.locator(f"[role=row] a[href$='{schedule}']").click()
    expect(page.get_by_text("objective/best")).to_be_attached(timeout=PATIENCE)
    follow(page, address, f"Winner: trial {search.winner.number}")
    expect(page.get_by_role("heading", name=f"trial {search.winner.number:02} (winner)")).to_be_visible(
        timeout=PATIENCE
    )
    page.go_back()
    follow(page, address, "Report")
    expect(report.get_by_text("★ winner")).to_be_attached(timeout=PATIENCE)
