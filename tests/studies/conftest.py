from contextlib import contextmanager

import pytest
from small_roster import small_roster

from dota_draft.store.client import open_store
from dota_draft.studies.ablation.running import ablate
from dota_draft.studies.search.running import sweep

SMALL = ["snapshot=simulated", "simulation.matches=2000"]
# Those of the demo's cells. Its thresholds are low enough for the top-five scores, which other tests do without.
AS_DEMO = [*SMALL, "epochs=3", "batch_size=256", "diagnostics.min_games=2", "diagnostics.min_candidates=5"]


@contextmanager
def _inside(folder):
    with pytest.MonkeyPatch.context() as patch, small_roster():
        patch.setenv("DOTA_DRAFT_HOME", str(folder))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.delenv("DOTA_DRAFT_OPTUNA_STORAGE", raising=False)
        yield patch


@pytest.fixture(scope="session")
def shared_home(tmp_path_factory):
    """One store for all of these tests, which keep apart by their settings: making a store takes seconds."""
    return tmp_path_factory.mktemp("studies")


@pytest.fixture(autouse=True)
def home(shared_home):
    with _inside(shared_home):
        yield shared_home


@pytest.fixture
def small():
    return SMALL


@pytest.fixture
def as_demo(demo):
    return AS_DEMO


@pytest.fixture
def store(home):
    return open_store()


@pytest.fixture
def define(home):
    """Write a study into the user's experiments/."""

    def write(name, text):
        (home / "experiments").mkdir(exist_ok=True)
        (home / "experiments" / f"{name}.yaml").write_text(text, encoding="utf-8")
        return name

    return write


@pytest.fixture(scope="session")
def demo(shared_home):
    """The parent run of a 2 × 2 study with two seeds."""
    with _inside(shared_home):
        return ablate("masking", ["name=demo", "arch=linear,set", "seeds=2", *AS_DEMO])


@pytest.fixture(scope="session")
def schedule(shared_home):
    """The parent run of a search of seven trials."""
    with _inside(shared_home):
        return sweep("schedule", ["arch=linear", "epochs=4", "trials=7", "startup=5", *SMALL])
