"""What docs/architecture.md says of the source tree."""

import re
from collections import Counter
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
PACKAGE = CHECKOUT / "dota_draft"


def test_no_folder_holds_over_fifteen_source_files():
    sources = Counter(file.parent for suffix in ("py", "js", "css", "html") for file in PACKAGE.rglob(f"*.{suffix}"))
    assert {folder: count for folder, count in sources.items() if count > 15} == {}


def test_the_architecture_page_names_every_package_and_only_files_that_exist():
    named = set(
        re.findall(r"`([\w/]+(?:/|\.py))`", (CHECKOUT / "docs" / "architecture.md").read_text(encoding="utf-8"))
    )
    assert {f"{file.parent.name}/" for file in PACKAGE.glob("*/__init__.py")} <= named
    assert [name for name in named if not (CHECKOUT / name).exists() and not any(PACKAGE.rglob(name))] == []
