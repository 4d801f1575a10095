"""The generator of docs/reference, on a copy of the repository."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.docs
CHECKOUT = Path(__file__).parents[2]
# A file, a text in it, what is added after that text, and what the failure must say.
CHANGES = {
    "stale page": ("dota_draft/cli/options.py", "Print the result", " at once", "commands.md is stale"),
    "option": ("dota_draft/cli/store.py", "def ui(", "quiet: bool = False,", "--quiet of `ui` has no description"),
    "config key": ("conf/config.yaml", "\ninit_from: null\n", "patience: 3\n", "patience in"),
    "key of an option": ("conf/arch/set.yaml", "SetEncoder\n", "layers: 2\n", "arch/set.yaml has no description"),
    "measure": ("dota_draft/evaluation/measures.py", "\nGAINS = {\n", '    "new": ("enemy", "gain"),\n', "'new' in"),
}


@pytest.mark.parametrize("file, text, added, complaint", CHANGES.values(), ids=CHANGES)
def test_the_check_fails_on_a_stale_page_or_a_missing_description(tmp_path, file, text, added, complaint):
    for folder in ("dota_draft", "conf", "experiments", "scripts", "docs/reference"):
        shutil.copytree(CHECKOUT / folder, tmp_path / folder)
    source = (tmp_path / file).read_text(encoding="utf-8")
    (tmp_path / file).write_text(source.replace(text, text + added), encoding="utf-8")
    command = [sys.executable, "-m", "scripts.reference", "--check"]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 1 and complaint in checked.stderr
