"""The library, as a script or a notebook uses it."""

import importlib
import math
import subprocess
import sys

import pytest
from torch import nn

from dota_draft import api
from dota_draft.errors import UserError
from dota_draft.runs.compose import compose
from dota_draft.training import targets

pytestmark = pytest.mark.usefixtures("few_heroes")
TINY = {"simulation": {"matches": 1000}, "epochs": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("api")


@pytest.fixture(autouse=True)
def home(folder, monkeypatch):
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(folder))
    return folder


def test_a_class_of_ones_own_trains_with_its_settings():
    class Sums(nn.Module):
        def __init__(self, heroes, width=3):
            super().__init__()
            self.hero = nn.Embedding(heroes, width)

        def forward(self, boards, bracket):
            return self.hero(boards).mean((1, 2))

    run = api.train("arch.width=5", arch=Sums, **TINY)
    assert run.model.network.hero.embedding_dim == 5 and run.name.startswith("Sums-uniform")
    assert api.load_run(run.id[:8]).metrics == run.metrics
    assert api.train("arch.width=5.0", "arch.width=5", arch=Sums, **TINY).id == run.id
    assert api.train("arch.width=5", arch=Sums, retrain=True, **TINY).id != run.id


def test_a_new_threshold_trains_nothing_and_shows_its_own_figures():
    loose = api.train(arch="linear", diagnostics={"min_games": 1, "min_candidates": 5}, **TINY)
    strict = api.train(arch="linear", **TINY)
    assert strict.id == loose.id and loose.metrics["advice/val/enemy/contexts"] > 0
    assert strict.metrics["advice/val/enemy/contexts"] == 0 and "advice/val/enemy/top5" not in strict.metrics
    assert api.load_run(loose.id).metrics["advice/val/enemy/top5"] == loose.metrics["advice/val/enemy/top5"]


def test_one_teacher_serves_every_arm_and_seed(home, monkeypatch):
    lessons, teach = [], targets.fit_posterior
    monkeypatch.setattr(targets, "fit_posterior", lambda *given: lessons.append(1) or teach(*given))
    runs = api.train_grid(recipe="best", arch=["hybrid", "linear"], seed=[0, 1], **TINY)
    assert len(lessons) == 1 == len({run.tags["target_key"] for run in runs})
    assert [run.params["warm_start"] for run in runs] == ["True", "True", "False", "False"]
    (stored,) = (home / "mlruns" / "targets").iterdir()
    stored.write_bytes(b"damaged")
    again = api.train(recipe="best", retrain=True, **TINY)
    assert again.metrics["val/log_loss/5v5"] == runs[0].metrics["val/log_loss/5v5"] and len(lessons) == 2


def test_a_model_whose_code_has_changed_is_refused(home, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (home / "conf" / "arch").mkdir(parents=True)
    (home / "conf" / "arch" / "scaled.yaml").write_text("_target_: scaled.Scaled")
    (home / "scaled.py").write_text(
        "import scale\nfrom dota_draft.models.linear import Linear\n"
        "class Scaled(Linear):\n    def forward(self, *given):\n        return scale.BY * super().forward(*given)\n"
    )

    def load_with(scale):
        (home / "scale.py").write_text(f"BY = {scale}")
        importlib.invalidate_caches()
        for module in ("scale", "scaled"):
            sys.modules.pop(module, None)

    load_with(1.0)
    run = api.train(arch="scaled", **TINY)
    load_with(1.0)
    assert api.load_run(run.id).model.card.run_id == run.id
    load_with(1.5)
    with pytest.raises(UserError, match=r"code behind scaled\.Scaled has changed"):
        api.evaluate(run.id)


def test_a_users_option_takes_the_place_of_a_shipped_one(tmp_path, monkeypatch):
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(tmp_path))
    (tmp_path / "conf" / "arch").mkdir(parents=True)
    (tmp_path / "conf" / "arch" / "linear.yaml").write_text("{_target_: dota_draft.models.linear.Linear, l2: 3}")
    (tmp_path / "conf" / "config.yaml").write_text("another_program: true")
    assert compose(["arch=linear"]).arch["l2"] == 3


SCRIPT = """
import logging, os, signal, sys, warnings, hydra, numpy as np, torch
from torch import nn

def state():
    import pytorch_lightning
    loggers = [logging.getLogger(name).level for name in ("", "pytorch_lightning")]
    hooks = sys.excepthook, logging.getLogRecordFactory(), signal.getsignal(signal.SIGTERM)
    random = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
    ours = {name: value for name, value in os.environ.items() if name.startswith(("MLFLOW", "OMP", "DOTA", "TTY"))}
    return loggers, hooks, random, ours, sys.path[:], sys.argv[:], torch.get_num_threads(), os.getcwd()

def sums(width):
    class Sums(nn.Module):
        def __init__(self, heroes):
            super(Sums, self).__init__()
            self.hero = nn.Embedding(heroes, width)
        def forward(self, boards, bracket):
            return SQUASH(self.hero(boards)).mean((1, 2))
    return Sums

SQUASH, Sums = torch.tanh, sums(2)

def won(scorer, matches):
    return matches.chances(scorer)

del os.environ["MLFLOW_DISABLE_TELEMETRY"]
with hydra.initialize(version_base="1.3"):
    before = state()
    from dota_draft import api
    study = {"seeds": 1, "grid": {"arch": [Sums, "linear"]}, "measures": [won]}
    print(len(api.ablate(study, "simulation.matches=1000", epochs=1, workers=2).leaderboard))
    api.train("simulation.matches=1000", recipe="quick", epochs=1, target={"seed": 5})
    assert [(old, new) for old, new in zip(before, state()) if old != new] == []
    assert hydra.compose(overrides=["+mine=1"]).mine == 1
import mlflow.telemetry
assert mlflow.telemetry.get_telemetry_client() is None
"""


def test_a_script_sends_its_own_code_to_workers_and_finds_its_process_unchanged(home):
    (home / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, home / "script.py"], capture_output=True, text=True)
    assert done.stdout == "2\n" and done.returncode == 0, done.stderr


def test_composing_follows_an_edit_in_a_linked_folder_and_keeps_hydras_order(tmp_path, monkeypatch):
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(tmp_path))
    for folder in ("conf", "team"):
        (tmp_path / folder).mkdir()
    (tmp_path / "conf" / "arch").symlink_to(tmp_path / "team")
    (tmp_path / "conf" / ".#mine.yaml").symlink_to("an editor's lock")
    for l2 in (3, 4):
        (tmp_path / "team" / "mine.yaml").write_text(f"{{_target_: dota_draft.models.linear.Linear, l2: {l2}}}")
        assert compose(["arch=mine"]).arch["l2"] == l2
    assert compose(["arch=mine", "arch.l2=5", "arch={l2: 6}"]).arch["l2"] == 6


def test_an_edited_model_is_judged_afresh_and_leaves_its_runs_results_alone():
    run = api.train(arch="linear", **TINY)
    before = api.load_run(run.id).metrics
    for weights in run.model.network.parameters():
        weights.detach().zero_()
    assert api.evaluate(run, measures="brier").losses.means()["5v5"] == pytest.approx(math.log(2))
    assert api.load_run(run.id).metrics == before
