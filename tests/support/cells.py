"""Cells and held-out matches for tests that go below the API."""

from dota_draft.evaluation.held_out import HeldOut
from dota_draft.runs.compose import compose
from dota_draft.runs.planner import Planner


def cell_of(*words):
    return Planner().prepare(compose(words))


def held_out(snapshot, counts, trained_here=True):
    """The validation split, for a scorer that was trained on matches with these pair `counts`."""
    training = snapshot.split("train")
    return HeldOut(
        **vars(snapshot.split("val")),
        snapshot=snapshot,
        split="val",
        counts=counts,
        radiant_rate=float(training.radiant_win.mean()),
        training=training if trained_here else None,
    )


def mlflow_runs(store, condition=""):
    """As MLflow itself has them, newest first."""
    return list(store.client.search_runs([store.experiment_id], condition))
