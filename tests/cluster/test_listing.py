"""Runs are listed, found and deleted alike in PostgreSQL's tables and through the MLflow server in front of them."""

import math

import pytest

from dota_draft import api
from dota_draft.store.client import open_store

pytestmark = pytest.mark.cluster


def test_postgresql_and_its_server_give_the_same_answers(mlflow_server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server.uri)
    store, made = open_store(), []
    for number in range(3):
        run_id = store.new_run(f"listed {number}", {"kind": "train", "key": f"listed{number}"})
        losses = [("val/log_loss/scored", 0, 0.7 - number / 100), ("undefined", 2, math.nan)]
        store.log_points(run_id, losses, {"snapshot": "listed", "init_from": made[0][:8] if made else "None"})
        store.end_run(run_id, "FINISHED" if number else "FAILED")
        made.append(run_id)
    store.tag_experiment({"listed": "yes"})

    whole = []
    for uri in (mlflow_server.database, mlflow_server.uri):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        store = open_store()
        assert api.runs(snapshot="listed", sort="scored")["id"].to_list() == made[::-1]
        assert {run.id for run in store.finished_by_key(f"listed{n}" for n in range(4)).values()} == set(made[1:])
        assert api.delete(made[0], dry_run=True).depends == [
            f"Run {made[0][:8]} was built on by {made[2][:8]} and {made[1][:8]}."
        ]
        whole.append((store.runs_by_id(made), store.experiment_tags()))
    assert whole[0] == whole[1]
    assert api.delete(*made).deleted and api.runs(snapshot="listed").is_empty()
