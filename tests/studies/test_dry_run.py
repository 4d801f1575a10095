import pytest

from dota_draft import api


def test_it_leaves_an_empty_home_empty(small, tmp_path, monkeypatch):
    monkeypatch.setenv("DOTA_DRAFT_HOME", str(tmp_path))
    study = {"seeds": "auto", "folds": 2, "arms": {"linear": {"arch": "linear", "epochs": 1}, "b": {"recipe": "quick"}}}
    planned = api.dry_run(study, *small, enough_steps=1, min_lineups=0, workers=1)
    assert planned.cells["state"].to_list() == ["to train"] * 8 and not list(tmp_path.iterdir())
    first, *_, last = planned.cells.filter(arm="b", fold=0)["seconds"]
    assert first > last > 0  # one teacher serves both seeds
    assert planned.seconds == pytest.approx(planned.cells["seconds"].sum())


def test_it_lists_what_ablate_would_do(small, store, capsys):
    study = {"settings": {"arch": "linear", "epochs": 1}, "grid": {"lr": [0.031]}}
    api.ablate(study, *small, seeds=2, workers=1)
    runs, planned = len(store.runs()), api.dry_run(study, *small, seeds=3, workers=1)
    assert set(planned.cells["seed", "state"].rows()) == {(0, "stored"), (1, "stored"), (2, "to train")}
    assert planned.cells.filter(state="stored")["seconds"].sum() == 0
    planned.print()
    assert "2 of 3 cells are stored, and 1 would train." in capsys.readouterr().out
    remeasured = api.dry_run(study, *small, seeds=1, measures="brier/4v1", workers=1)
    assert set(remeasured.cells["state"]) == {"to measure"} and len(store.runs()) == runs
