"""From a table with players to a judged study."""

import numpy as np
import polars as pl
import pytest
from sample_matches import make_matches

from dota_draft import api
from dota_draft.runs.measuring import EvalSet, Evaluator

COUNT, PLAYERS = 2400, 60
QUICK = {"arch": "linear", "epochs": 1, "batch_size": 512}


def league(shuffled):
    """The players alone decide who wins."""
    random = np.random.default_rng(0)
    players = random.random((COUNT, PLAYERS)).argsort(axis=1)[:, :10]
    won = random.logistic(size=COUNT) < random.normal(0, 0.6, PLAYERS)[players] @ np.repeat([1, -1], 5)
    seats = [f"{side}_player_{seat}" for side in ("radiant", "dire") for seat in range(1, 6)]
    names = {seat: [f"nightowl{player}" for player in column] for seat, column in zip(seats, players.T, strict=True)}
    columns = {"radiant_win": random.permutation(won) if shuffled else won, "region": np.arange(COUNT) % 2, **names}
    return pl.DataFrame(make_matches(COUNT)).with_columns(pl.DataFrame(columns))


@pytest.mark.parametrize("held_out", [{}, {"folds": 3, "fold": 1}])
def test_ratings_help_only_where_the_winners_are_real(home, held_out):
    losses = {}
    for name in ("real", "shuffled"):
        api.ingest(league(shuffled=name == "shuffled"), name, keep="player")
        run = api.train(snapshot=name, inputs=["rating", "games", "games_on_hero"], **QUICK, **held_out)
        losses[name] = run.metrics["val/log_loss/5v5"]
    assert losses["real"] < 0.64 and losses["shuffled"] > 0.685
    assert not any(b"nightowl" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_a_run_that_is_reused_from_the_same_matches_is_broken_down_by_the_new_columns():
    study = {"name": "regions", "seeds": 1, "settings": QUICK, "grid": {"mask": ["complete", "uniform"]}}
    api.ingest(league(shuffled=False), "plain")
    api.ingest(league(shuffled=False), "regional", keep="region")
    api.train(snapshot="plain", mask="complete", seed=0, **QUICK)
    result = api.ablate(study, snapshot="regional", by="region", measures="5v5")
    assert len(api.runs()) == 2
    assert result.breakdown["part"].n_unique() == 2


def test_snapshots_that_share_a_hash_each_judge_with_their_own_columns():
    made = [api.ingest(league(shuffled=False), name, keep=keep) for name, keep in [("plain", ()), ("full", "region")]]
    evaluator = Evaluator()
    opened = [evaluator.snapshot(EvalSet.of(each.manifest, "val")) for each in made]
    assert made[0].hash == made[1].hash
    assert [list(snapshot.matches.columns) for snapshot in opened] == [[], ["region"]]
