"""What each release stored opens whole, after being moved. `make_fixtures.py` says how the fixtures were made."""

import json
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from cells import cell_of
from opendota_server import make_world
from released_homes import unpack_home

from dota_draft import api
from dota_draft.advisor import Advisor
from dota_draft.data.pairs import count_pairs
from dota_draft.errors import UserError
from dota_draft.evaluation.held_out import read_state
from dota_draft.evaluation.log_loss import ROTATIONS, FrozenBoards
from dota_draft.models.card import read_card
from dota_draft.models.scoring import NetworkScorer
from dota_draft.runs.cell import new_network
from dota_draft.runs.model import train_network
from dota_draft.studies.report import writing
from dota_draft.training.device import choose_device
from dota_draft.training.fit import Watch

HERE = Path(__file__).parent
BRIEF = ["snapshot=collected", "epochs=2", "batch_size=256", "diagnostics.min_games=2", "diagnostics.min_candidates=5"]
LOSSES = json.loads((HERE / "losses-0.1.0.json").read_text())
# By architecture: the words that undo a later change of its defaults.
AS_RELEASED = {"arch=transformer": ["arch.init=even"]}
first_release = pytest.mark.parametrize("answers", ["0.1.0"], indirect=True)
second_release = pytest.mark.parametrize("answers", ["0.2.0"], indirect=True)


@pytest.fixture(params=["0.1.0", "0.2.0"])
def answers(request, home):
    """Unpacks a release's home, and gives what that release answered."""
    yield unpack_home(request.param, home)
    for module in home.glob("*.py"):  # the next test has its own copy
        sys.modules.pop(module.stem, None)


@pytest.fixture
def unrotated(monkeypatch):
    """The one view of each match that the releases scored, on which today's code must give their numbers."""
    for state in ROTATIONS:
        monkeypatch.setitem(ROTATIONS, state, [(0, 0)])


def effects_of(study):
    return study.effects.select("contrast", "measure", "value", "low", "high").rows()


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
    assert re.search(r"\(update\).* refit|Model starter", dota_draft("pin"))  # a small refit yields to the starter


def test_matches_are_the_same(answers, dota_draft):
    listed = {row["name"]: row["hash"] for row in json.loads(dota_draft("snapshots", "--json"))}
    assert listed == answers["snapshots"]
    assert json.loads(dota_draft("snapshot", "--name", "again", "--json"))["hash"] == listed["collected"]
    (simulated,) = (run for run in map(api.load_run, answers["predictions"]) if run.tags["simulated"] == "true")
    assert api.evaluate(simulated, answer_key=True).answer_key["excess_log_loss"]["5v5"] > 0


@pytest.mark.parametrize("with_snapshots", [True, False])
def test_studies_report_the_same(home, answers, dota_draft, with_snapshots, monkeypatch, unrotated):
    monkeypatch.setattr(writing, "FORMATS", ("svg",))
    if not with_snapshots:  # then the stored records must do
        shutil.rmtree(home / "data")
        assert "Report:" in dota_draft("report", "masks") and "Report:" in dota_draft("report", "rates")
    assert effects_of(api.load_study("masks")) == approximately(answers["effects"])
    assert api.load_study("rates").trials.select("number", "lr", "value").rows() == approximately(answers["trials"])


@second_release
def test_a_study_is_measured_again_on_todays_views_unless_a_run_cannot_be(home, answers):
    runs, released = len(api.runs()), approximately(answers["effects"])
    study = api.load_study("masks")
    scored, complete = effects_of(study)
    assert scored != released[0] and complete == released[1] and len(api.runs()) == runs

    stranded = study.all_runs[0]  # it loses its model and its new records
    for model in (home / "mlruns").rglob("*.safetensors"):
        if stranded.id in str(model):
            model.write_bytes(b"")
    shutil.rmtree(home / "mlruns" / "artifacts" / stranded.id / "artifacts" / "later")
    with closing(sqlite3.connect(home / "mlruns" / "mlflow.db")) as database, database:
        database.execute("DELETE FROM tags WHERE run_uuid = ? AND value LIKE '% later/%'", [stranded.id])
    assert effects_of(api.load_study("masks")) == released


def test_its_commands_carry_on_in_a_copy_and_leave_the_original_alone(home, answers, tmp_path_factory, monkeypatch):
    study, search = api.load_study("masks").parent_id, api.load_study("rates").parent_id
    copy = shutil.copytree(home, tmp_path_factory.mktemp("a 100% copy") / "home")
    before = {path: path.stat().st_mtime_ns for path in home.rglob("*")}
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(copy))
    assert api.train("recipe=rates", *BRIEF).params["lr"] == str(min(answers["trials"], key=lambda row: row[2])[1])
    assert set(api.ablate("masks", *BRIEF, seeds=1).leaderboard["arm"]) == {"complete", "uniform"}
    assert len(api.sweep("rates", *BRIEF, trials=1).trials) == 1  # a new search: the old objectives are of other views
    assert api.load_study(study, measures="auc").effects["low"].is_not_null().all()
    assert len(api.load_study(search).trials) == 3
    assert len(api.load_study("runs", arch="linear", snapshot="collected").runs) >= 2
    assert before == {path: path.stat().st_mtime_ns for path in home.rglob("*")}


@first_release
def test_a_copy_fetches_what_it_once_wrote_into_the_original(home, answers, tmp_path_factory, monkeypatch):
    run_id = api.load_run(answers["pinned"]).id  # the store now has this home's address
    copy = shutil.copytree(home, tmp_path_factory.mktemp("copy") / "home")
    shutil.rmtree(copy / "mlruns" / "artifacts" / run_id)
    shutil.rmtree(copy / "mlruns" / "models")
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(copy))
    assert api.load_run(run_id).model.card.run_id == run_id


@first_release
def test_an_old_runs_first_reading_of_other_matches_takes_the_plain_names(answers):
    run_id = api.runs(study="masks")["id"][0]
    api.evaluate(run_id, split="test")
    assert {"test/log_loss/5v5", "advice/test/enemy/contexts"} <= api.load_run(run_id).metrics.keys()


@first_release
def test_every_architecture_and_mask_trains_to_the_same_losses(answers):
    for words, expected in LOSSES.items():
        cell = cell_of(*words.split(), *AS_RELEASED.get(words.split()[0], []), *BRIEF)
        network, matches = new_network(cell.config, cell.table_size, None), cell.matches
        train_network(network, cell, matches, matches.radiant_win, choose_device("cpu"), Watch())
        counts, boards = count_pairs(matches, cell.table_size), FrozenBoards(cell.snapshot.split("val"))
        scorer = NetworkScorer(network, counts.hero_games, counts.bracket_games)
        unrotated = {name: scorer(boards.at(read_state(name), (0, 0)), boards.bracket) for name in expected}
        signed = {name: logits * (2 * boards.won - 1) for name, logits in unrotated.items()}
        losses = {name: float(-logits.double().sigmoid().log().mean()) for name, logits in signed.items()}
        assert losses == pytest.approx(expected, abs=2e-5), words


@first_release
def test_a_released_transformer_is_built_on_unless_a_newer_setting_changes_its_function(home, answers):
    models = (home / "mlruns" / "models").glob("*.safetensors")
    released = next(path for path in models if read_card(path).config["choices"]["arch"] == "transformer")
    words = [f"arch.{key}={value}" for key, value in read_card(released).config["arch"].items() if key != "_target_"]
    with pytest.raises(UserError, match=r"Add: arch\.signed=0\.0$"):
        cell_of(f"init_from={released}", *words, "arch.signed=0.5", *BRIEF)
    assert cell_of(f"init_from={released}", *words, *BRIEF).parent


def test_old_models_serve_as_a_history_and_as_a_start(answers):
    runs = [api.load_run(run_id) for run_id in answers["predictions"]]
    judged = [run for run in runs if run.model.card.snapshot == "collected" and "refit_of" not in run.tags]
    earlier = {run.params["arch"]: run for run in judged}
    taught = api.train("recipe=best", *BRIEF, history=earlier["hybrid"], min_lineups=0, snapshot=later_snapshot())
    assert any(name.startswith("history/") for name in taught.metrics)

    start = earlier["set"]
    assert start.params["arch.pool"] == "sum"  # or a report of runs would part it from today's
    with pytest.raises(UserError, match=r"Add: arch\.pool=sum$"):
        cell_of("arch=set", "arch.width=16", "arch.pool=mean", *BRIEF, f"init_from={start.id}")
    unmoved = api.train("arch=set", "arch.width=16", *BRIEF, init_from=start, lr=1e-9)
    assert unmoved.metrics["val/log_loss/5v5"] == pytest.approx(start.metrics["val/log_loss/5v5"], abs=1e-5)


def later_matches():
    """Played after every match in either home."""
    later = [pl.col("match_id") + 10**8, pl.col("start_time") + 30 * 86_400]
    return make_world(1200, hours=4, seed=1).with_columns(later)


def later_snapshot():
    return api.ingest(later_matches(), "newest").name


def test_update_carries_on_from_the_old_advisor(answers):
    update = api.update(later_matches(), epochs=1, min_lineups=0)
    assert update.before == answers["pinned"] and update.new_matches > 300
    assert Advisor.load().model.card.run_id == (update.after if update.switched else answers["pinned"])


@second_release
def test_an_updated_advisor_is_updated_again_and_keeps_its_lineage(home, answers, dota_draft):
    dota_draft("pin", "--clear")
    assert "(update)" in dota_draft("pin")
    lineage = Advisor.load().model.card.lineage
    update = api.update(home / "day-3.parquet", epochs=1, min_lineups=0)
    assert update.switched and update.new_matches == 600
    assert list(Advisor.load().model.card.lineage[: len(lineage)]) == list(lineage)


@second_release
def test_runs_keep_their_numbers_on_their_own_snapshot_and_on_another(answers, unrotated):
    for run_id, metrics in answers["metrics"].items():
        assert api.load_run(run_id).metrics.items() >= metrics.items()
    for run_id, snapshot, expected in answers["evaluations"]:
        measures = api.evaluate(run_id, snapshot, measures=list(expected)).measures
        assert dict(measures.select("measure", "value").rows()) == pytest.approx(expected, abs=1e-6)


@second_release
@pytest.mark.parametrize("with_code", [True, False])
def test_a_study_of_own_networks_and_measures_reports_the_same_wherever_it_was_sent(
    home, answers, with_code, unrotated
):
    if with_code:
        assert effects_of(api.load_study("own")) == approximately(answers["own_effects"])
    else:
        for module in home.glob("*.py"):
            module.unlink()
    assert effects_of(api.load_study("received")) == approximately(answers["own_effects"])
    exported_again = api.export_study("received", home / "again.study.json.gz")
    assert effects_of(api.import_study(exported_again, "again")) == approximately(answers["own_effects"])


@second_release
def test_exported_studies_import_into_an_empty_home(home, answers, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(tmp_path_factory.mktemp("empty")))
    assert effects_of(api.import_study(home / "own.study.json.gz")) == approximately(answers["own_effects"])
    trials = api.import_study(home / "rates.study.json.gz").trials
    assert trials.select("number", "lr", "value").rows() == approximately(answers["trials"])


def test_a_search_opens_after_one_of_its_trials_was_purged(home, answers):
    purged = api.load_study("rates").trials["run_id"][0]
    with closing(sqlite3.connect(home / "mlruns" / "mlflow.db")) as database, database:
        database.execute("DELETE FROM runs WHERE run_uuid = ?", [purged])
    assert len(api.load_study("rates").trials) == len(answers["trials"])
