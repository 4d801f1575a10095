"""The worth of the first recommendation in runs, studies and reports, and `by=pick`."""

from io import BytesIO

import polars as pl
import pytest

from dota_draft import api
from dota_draft.errors import UserError
from dota_draft.evaluation.picks import worth
from dota_draft.studies import figures
from dota_draft.studies.report import tables

SETTINGS = {"snapshot": "simulated", "simulation.matches": 10_000, "arch": "linear", "epochs": 1, "batch_size": 1024}
PICKS = [f"pick {number}" for number in range(1, 6)]


def test_every_run_logs_its_worth_and_a_study_compares_it_pick_by_pick(monkeypatch, dota_draft):
    monkeypatch.setattr(worth, "DECIDING_MATCHES", 200)
    grid = {"train_fraction": [0.5, 1.0]}
    study = api.ablate({"name": "picks", "seeds": 2, "settings": SETTINGS, "grid": grid}, measures="worth", by="pick")
    arm = study.ranking[0]
    run = api.load_run(study.first(arm).run.id)
    judged = api.evaluate(run, by="pick").measures
    assert judged["part"].to_list() == ["all", *PICKS]
    assert run.metrics["advice/val/worth/gain"] == pytest.approx(judged["value"][0])
    assert run.model.worth == pytest.approx(judged[[0, 5]].select("value", "low", "high").to_numpy())
    assert "Control: random" in dota_draft("evaluate", run.id).partition("Worth of the first recommendation")[2]

    effects = study.breakdown_effects
    assert effects["part"].to_list() == PICKS and effects["low"].null_count() == 0
    assert effects["value"].mean() == pytest.approx(study.effects["value"].item(), abs=1e-5)

    figure = figures.worth(study)
    figure.savefig(BytesIO(), dpi=20)
    first = study.worth.filter(pl.col("pick") != "all", arm=next(iter(study.arms)))
    assert [list(axes.lines[0].get_ydata()) for axes in figure.axes] == [list(first["value"]), list(first["claim"])]
    assert len(tables.worth_table(study).frame) == 2


def test_the_replay_score_splits_by_pick_and_log_loss_does_not(demo):
    study = api.load_study("demo", "measures=scored,replay_gain,replay_gain:pick=2", "by=pick")
    parts = study.breakdown.filter(arm=study.ranking[0])
    assert parts.select("measure", "part").rows() == [("replay_gain", pick) for pick in PICKS]
    assert parts["value"][1] == study.lead(study.ranking[0], "replay_gain:pick=2").value
    with pytest.raises(UserError, match="cannot split scored or 5v5"):
        api.load_study("demo", "measures=scored,5v5", "by=pick")
