import json
import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def released(home):
    """A full home at no cost: every architecture, a refit, a pin, the study `masks` and the search `rates`."""
    with tarfile.open(Path(__file__).parents[1] / "release" / "home-0.1.0.tar.xz") as archive:
        archive.extractall(home, filter="data")
    return json.loads((home / "answers.json").read_text())
