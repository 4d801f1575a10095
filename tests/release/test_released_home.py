"""What release 0.1.0 stored opens whole, after being moved. `make_fixtures.py` says how the fixtures were made."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from cells import cell_of

from dota_draft import api
from dota_draft.data.pairs import count_pairs
from dota_draft.draft.states import STATES, state_name
from dota_draft.errors import UserError
from dota_draft.evaluation.log_loss import FrozenBoards
from dota_draft.models.saved import read_card
from dota_draft.models.scoring import NetworkScorer
from dota_draft.runs.model import new_network, train_network
from dota_draft.studies import report
from dota_draft.training.device import choose_device
from dota_draft.training.fit import Watch
from dota_draft.training.targets import Labels

HERE = Path(__file__).parent
BRIEF = ["snapshot=collected", "epochs=2", "batch_size=256", "diagnostics.min_games=2", "diagnostics.min_candidates=5"]
LOSSES = json.loads((HERE / "losses-0.1.0.json").read_text())
# By architecture: the words that undo a later change of its defaults.
AS_RELEASED = {"arch=transformer": ["arch.init=even"]}


@pytest.fixture(autouse=True)
def answers(home):
    with tarfile.open(HERE / "home-0.1.0.tar.xz") as archive:
        archive.extractall(home, filter="data")
    return json.loads((home / "answers.json").read_text())


def approximately(rows):
    return [pytest.approx(tuple(row), abs=1e-6) for row in rows]


def test_models_give_the_same_answers(home, answers, dota_draft):
    shutil.rmtree(home / "mlruns" / "models")  # the store has them
    advice = json.loads(dota_draft("advise", "--enemy", "necro", "--json"))
    assert advice["model"]["run_id"] == answers["pinned"]
    assert advice["ranking"] == pytest.approx(answers["ranking"], abs=1e-5)
    assert "Axe, Lina" in dota_draft("pool")
    for run_id, chances in answers["predictions"].items():
        rows = dota_draft("predict", home / "boards.csv", "--model", run_id).splitlines()[1:]
        assert [float(row.rpartition(",")[2]) for row in rows] == pytest.approx(chances, abs=1e-5)
    dota_draft("pin", "--clear")
    assert "refit" in dota_draft("pin")


def test_matches_are_the_same(answers, dota_draft):
    listed = {row["name"]: row["hash"] for row in json.loads(dota_draft("snapshots", "--json"))}
    assert listed == answers["snapshots"]
    assert json.loads(dota_draft("snapshot", "--name", "again", "--json"))["hash"] == listed["collected"]
    (simulated,) = (run for run in map(api.load_run, answers["predictions"]) if run.tags["simulated"] == "true")
    assert api.evaluate(simulated, answer_key=True).answer_key["excess_log_loss"]["5v5"] > 0


@pytest.mark.parametrize("with_snapshots", [True, False])
def test_studies_report_the_same(home, answers, dota_draft, with_snapshots, monkeypatch):
    monkeypatch.setattr(report, "FORMATS", ("svg",), raising=False)
    if not with_snapshots:  # then the stored records must do
        shutil.rmtree(home / "data")
        assert "Report:" in dota_draft("report", "masks") and "Report:" in dota_draft("report", "rates")
    effects = api.load_study("masks").effects.select("contrast", "measure", "value", "low", "high")
    assert effects.rows() == approximately(answers["effects"])
    assert api.load_study("rates").trials.select("number", "lr", "value").rows() == approximately(answers["trials"])


def test_its_commands_carry_on_in_a_copy_and_leave_the_original_alone(home, answers, tmp_path_factory, monkeypatch):
    study, search = api.load_study("masks").parent_id, api.load_study("rates").parent_id
    copy = shutil.copytree(home, tmp_path_factory.mktemp("a 100% copy") / "home")
    before = {path: path.stat().st_mtime_ns for path in home.rglob("*")}
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(copy))
    assert api.train("recipe=rates", *BRIEF).params["lr"] == str(min(answers["trials"], key=lambda row: row[2])[1])
    assert set(api.ablate("masks", *BRIEF, seeds=1).leaderboard["arm"]) == {"complete", "uniform"}
    assert len(api.sweep("rates", *BRIEF, trials=1).trials) == 1
    assert api.load_study(study, measures="auc").effects["low"].is_not_null().all()
    assert len(api.load_study(search).trials) == 3
    assert len(api.load_study("runs", arch="linear", snapshot="collected").runs) >= 2
    assert before == {path: path.stat().st_mtime_ns for path in home.rglob("*")}


def test_a_copy_fetches_what_it_once_wrote_into_the_original(home, answers, tmp_path_factory, monkeypatch):
    run_id = api.load_run(answers["pinned"]).id  # the store now has this home's address
    copy = shutil.copytree(home, tmp_path_factory.mktemp("copy") / "home")
    shutil.rmtree(copy / "mlruns" / "artifacts" / run_id)
    shutil.rmtree(copy / "mlruns" / "models")
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(copy))
    assert api.load_run(run_id).model.card.run_id == run_id


def test_every_architecture_and_mask_trains_to_the_same_losses():
    for words, expected in LOSSES.items():
        cell = cell_of(*words.split(), *AS_RELEASED.get(words.split()[0], []), *BRIEF)
        network, matches = new_network(cell.config, cell.table_size, None), cell.matches
        train_network(network, cell, Labels(matches.radiant_win), choose_device("cpu"), Watch())
        counts, boards = count_pairs(matches, cell.table_size), FrozenBoards(cell.snapshot.split("val"))
        scorer = NetworkScorer(network, counts.hero_games, counts.bracket_games)
        signed = {
            state_name(s): boards.logits(scorer, s) * (2 * boards.won - 1) for s in STATES if state_name(s) in expected
        }
        losses = {name: float(-logits.double().sigmoid().log().mean()) for name, logits in signed.items()}
        assert losses == pytest.approx(expected, abs=2e-5), words


def test_a_released_transformer_is_built_on_unless_a_newer_setting_changes_its_function(home):
    models = (home / "mlruns" / "models").glob("*.safetensors")
    released = next(path for path in models if read_card(path).config["choices"]["arch"] == "transformer")
    words = [f"arch.{key}={value}" for key, value in read_card(released).config["arch"].items() if key != "_target_"]
    with pytest.raises(UserError, match=r"Add: arch\.signed=0\.0$"):
        cell_of(f"init_from={released}", "arch.signed=0.5", *words, *BRIEF)
    assert cell_of(f"init_from={released}", *words, *BRIEF).parent
