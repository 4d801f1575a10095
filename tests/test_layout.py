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


def test_private_parts_of_torch_stay_in_two_files_and_no_untested_release_is_allowed():
    private = re.compile(r"\b(torch|nn|pl|pytorch_lightning|lightning_fabric|trainer)(\.\w+)*\.(_[a-zA-Z]|ops\b)")
    users = {file.name for file in PACKAGE.rglob("*.py") if private.search(file.read_text(encoding="utf-8"))}
    assert users - {"loaded.py"} == {"layers.py", "transformer.py"}  # that one only knows compiled code by its name
    major, minor = re.search(r"torch==(\d+)\.(\d+)", (CHECKOUT / "Makefile").read_text(encoding="utf-8")).groups()
    bound = re.search(r'"torch>=[\d.]+,<([\d.]+)"', (CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))[1]
    assert bound == f"{major}.{int(minor) + 1}"
