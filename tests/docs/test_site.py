"""The Makefile's own Sphinx command, on a small manual."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.docs
CHECKOUT = Path(__file__).parents[2]
PAGES = {
    "README.md": "# Read me\n\n[A section](docs/page.md#a-teams-picks)\n",
    "docs/index.md": "# Front\n\n## Pages\n\n- [Overview](../README.md)\n- [Page](page.md)\n",
    "docs/page.md": "# Page\n\n## A team's picks\n\nNecrophos. [Up](#page) ![Shown](images/shown.png)\n",
    "docs/images/shown.png": "",
}
FAULTS = {  # by what the failure must name: the page, and what is added to it
    "docs/gone": ("README.md", "[A page](docs/gone.md)"),
    "lost-section": ("README.md", "[A section](docs/page.md#lost-section)"),
    "not-here": ("docs/page.md", "[A section of this page](#not-here)"),
    "script.py": ("docs/page.md", "[A file](../script.py)"),
    "plain.png": ("README.md", "![A picture](docs/images/plain.png)"),
    "tagged.png": ("docs/page.md", '<img src="images/tagged.png" width="76%" alt="A picture">'),
    "unlisted": ("docs/unlisted.md", "# A page that the front page lacks"),
}


def build(folder, additions=()):
    shutil.copytree(CHECKOUT / "docs", folder / "docs", ignore=shutil.ignore_patterns("*.md"))
    for name, text in [*PAGES.items(), *additions]:
        with (folder / name).open("a", encoding="utf-8") as page:
            page.write(f"{text}\n\n")
    options = re.search(r"sphinx-build (.+)", (CHECKOUT / "Makefile").read_text(encoding="utf-8"))[1].split()
    return subprocess.run([sys.executable, "-m", "sphinx", *options], cwd=folder, capture_output=True, text=True)


def test_a_sound_manual_becomes_a_searchable_site_that_loads_nothing_from_elsewhere(tmp_path):
    built, site = build(tmp_path), tmp_path / "build" / "site"
    assert (built.returncode, built.stderr) == (0, "")
    assert "necropho" in (site / "searchindex.js").read_text(encoding="utf-8")
    page = (site / "docs" / "page.html").read_text(encoding="utf-8")
    assert 'href="../README.html">Overview' in page, "the front page's lists are the sidebar"
    assert not re.search(r"<(script|link|img)[^>]*https?://", page)


def test_every_kind_of_broken_link_fails_the_build(tmp_path):
    built = build(tmp_path, FAULTS.values())
    assert built.returncode != 0
    assert [fault for fault in FAULTS if fault not in built.stderr] == []


def test_the_citation_and_the_changelog_name_this_version():
    project, citation, changelog = (
        (CHECKOUT / name).read_text(encoding="utf-8") for name in ("pyproject.toml", "CITATION.cff", "CHANGELOG.md")
    )
    version = tomllib.loads(project)["project"]["version"]
    assert yaml.safe_load(citation)["version"] == re.search(r"^## (.+)", changelog, re.M)[1] == version
