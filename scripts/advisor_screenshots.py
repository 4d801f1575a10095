"""Photograph the advisor's page at desktop and phone widths, for the docs. Needs Chromium on PATH.

python scripts/advisor_screenshots.py [RUN] [--folder docs/images]
"""

import argparse
import io
import shutil
import threading
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from dota_draft.advisor import Advisor
from dota_draft.advisor.page.following import Served
from dota_draft.advisor.page.server import open_site, page_server

PICKING = "ally=cm,axe,juggernaut&enemy=necro,pa&ban=pudge,invoker,slark&side=radiant"
FINISHED = "ally=cm,axe,juggernaut,snapfire,lich&enemy=necro,pa,mars,rubick,lion&side=radiant"
SCREENS = {"desktop": (PICKING, 1400, 800), "phone": (PICKING, 390, 800), "review": (FINISHED, 1400, 720)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?")
    parser.add_argument("--folder", type=Path, default=Path(__file__).parents[1] / "docs" / "images")
    arguments = parser.parse_args()
    with open_site(0) as site, sync_playwright() as playwright:
        server = page_server(Served(Advisor.load(arguments.model), follows=False), site)
        threading.Thread(target=server.run, args=(site.listeners,), daemon=True).start()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, (board, width, height) in SCREENS.items():
            page = browser.new_page(viewport={"width": width, "height": height})
            page.goto(f"{site.urls[0]}?{board}")
            page.wait_for_selector("#advice[aria-busy=false]")
            picture = Image.open(io.BytesIO(page.screenshot(animations="disabled")))
            picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
                arguments.folder / f"advisor-{name}.png", optimize=True
            )


if __name__ == "__main__":
    main()
