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
from dota_draft.advisor.server import LOOPBACK, listen, page_server

BOARD = "ally=cm,axe,juggernaut&enemy=necro,pa&ban=pudge,invoker,slark&side=radiant"
SCREENS = {"desktop": (1440, 900), "phone": (390, 900)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?")
    parser.add_argument("--folder", type=Path, default=Path(__file__).parents[1] / "docs" / "images")
    arguments = parser.parse_args()
    listener = listen(0)
    server = page_server(Advisor.load(arguments.model), listener)
    threading.Thread(target=server.run, args=([listener],), daemon=True).start()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, (width, height) in SCREENS.items():
            page = browser.new_page(viewport={"width": width, "height": height})
            page.goto(f"http://{LOOPBACK}:{listener.getsockname()[1]}/?{BOARD}")
            page.wait_for_selector("#advice[aria-busy=false] .pick")
            picture = Image.open(io.BytesIO(page.screenshot(animations="disabled")))
            picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
                arguments.folder / f"advisor-{name}.png", optimize=True
            )


if __name__ == "__main__":
    main()
