import json
import shutil

import numpy as np
import polars as pl
import pytest

from dota_draft import api
from dota_draft.data.simulator import Simulation, meant_snapshot, simulate
from dota_draft.data.snapshot import open_snapshot, snapshots_folder
from dota_draft.errors import UserError


def test_the_file_holds_the_simulators_matches(home, dota_draft):
    assert "300 SIMULATED" in dota_draft("simulate", home / "m.csv", "--matches", 300, "--seed", 2)
    assert not api.ingest(home / "m.csv", "mine").summary["left_out"]
    assert json.loads(dota_draft("simulate", home / "n.csv", "--matches", 100, "--json"))["simulated"]
    read, drawn = open_snapshot("mine").matches, simulate(Simulation(300, seed=2))
    for field in ("heroes", "radiant_win", "bracket", "match_id"):
        np.testing.assert_array_equal(getattr(read, field), getattr(drawn, field))


def test_what_is_made_from_it_is_labelled_and_never_advises(home, dota_draft):
    frame = pl.read_csv(file := api.simulate(home, matches=400))
    assert "SIMULATED" in repr(api.ingest(frame.head(300), "part"))
    assert "SIMULATED" not in repr(api.ingest(frame.drop("simulated_by"), "unmarked"))
    assert dota_draft("snapshots").count("SIMULATED") == 1
    run = api.train(arch="linear", epochs=1, snapshot="part")
    assert run.model.card.simulated and run.tags["simulated"] == "true" and "snapshot=part" in run.tags["command"]
    assert "@part (SIMULATED)" in " ".join(dota_draft("runs").split())
    with pytest.raises(UserError, match="simulated"):
        api.update(file)


def test_a_study_that_is_judged_on_other_matches_says_that_it_trained_on_simulated_ones(home):
    api.ingest(api.simulate(home / "one.csv", matches=400), "practice")
    api.ingest(pl.read_csv(api.simulate(home / "two.csv", matches=400, seed=1)).drop("simulated_by"), "unmarked")
    settings = {"snapshot": "practice", "eval_snapshot": "unmarked", "arch": "linear", "epochs": 1}
    ablation = api.ablate({"name": "rates", "seeds": 1, "grid": {"lr": [0.02]}}, **settings)
    search = api.sweep({"name": "tuning", "trials": 1, "space": {"lr": [0.01, 0.02]}}, **settings)
    for study in (ablation, search):
        assert study.source == "40 matches, the validation split of unmarked, after training on practice (SIMULATED)"


def test_too_few_matches_are_refused_in_the_words_of_the_verb(home):
    with pytest.raises(UserError, match=r"^matches=9 must be a whole number, at least 100"):
        api.simulate(home, matches=9)


def test_the_label_follows_the_marked_rows_and_a_mixture_is_refused(home):
    frame = pl.read_csv(file := api.simulate(home, matches=400))
    real = frame[200:].drop("simulated_by")
    assert not api.ingest(real.with_columns(simulated_by=pl.lit(None, pl.String)), "real").manifest.is_simulated
    assert api.ingest(file, "kept", keep=["simulated_by"]).manifest.is_simulated
    assert api.ingest(frame.rename({"simulated_by": "Simulated By"}), "retyped").manifest.is_simulated
    assert api.ingest(frame.select(match=pl.struct(pl.all())), "nested").manifest.is_simulated
    assert meant_snapshot(None, Simulation()) == "real"
    for mixture in ([real, frame[:200]], pl.concat([real, frame[:200]], how="diagonal")):
        with pytest.raises(UserError, match="missing from 200 of 400, first in frame 1"):
            api.ingest(mixture, "mixed")


def test_its_snapshot_is_not_looked_for_in_a_new_simulation(home):
    api.ingest(api.simulate(home, matches=400), "practice")
    study = api.ablate({"name": "rates", "seeds": 1, "grid": {"lr": [0.02]}}, arch="linear", epochs=1)
    api.import_study(api.export_study("rates", home), "sent")
    shutil.rmtree(snapshots_folder() / "practice")
    with pytest.raises(UserError, match="Ingest them"):
        api.rerun("sent")
    with pytest.raises(UserError, match="is not here"):
        api.load_study(study.parent_id, measures="auc/1v1", by="rank")
    assert api.snapshots() == []


def test_no_other_file_is_overwritten(home):
    (mine := home / "matches.csv").write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        api.simulate(mine, matches=100)
    assert mine.read_text() == "mine"
