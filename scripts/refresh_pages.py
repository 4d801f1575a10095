"""Run the manual's code, and put its output and figures into the pages. Then read the prose around what changed.

python scripts/refresh_pages.py [PAGE]...
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

from pages import CHECKOUT, READINGS, followed, pictures, reading_in
from PIL import Image


def main() -> None:
    wanted = {Path(page).name for page in sys.argv[1:]}
    if unknown := wanted - {Path(page).name for reading in READINGS for page in reading}:
        sys.exit(f"{min(unknown)} is not among the READINGS of tests/support/pages.py.")
    for reading in READINGS:
        if wanted and wanted.isdisjoint(Path(page).name for page in reading):
            continue
        with tempfile.TemporaryDirectory() as folder, reading_in(home := Path(folder).resolve()):
            for page in reading:
                (CHECKOUT / page).write_text(followed(page, home), encoding="utf-8")
                for shown, drawn in pictures(page, home).items():
                    Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
                        shown, optimize=True
                    )


if __name__ == "__main__":
    main()
