from dataclasses import replace

import numpy as np
import pytest

from dota_draft.data import simulator
from dota_draft.data.selection import Selection
from dota_draft.data.simulator import Simulation, choose_snapshot, simulate, world_of
from dota_draft.data.snapshot import list_snapshots, open_snapshot, snapshots_folder, write_snapshot
from dota_draft.errors import UserError

MIDNIGHT = 1_785_283_200  # 2026-07-29


@pytest.fixture
def hourly():
    """1,000 matches, one an hour."""
    write_snapshot("hourly", replace(simulate(Simulation(1000)), start_time=MIDNIGHT + 3600 * np.arange(1000)), "", {})
    return open_snapshot("hourly")


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({}, [(0, 800)]),
        ({"train_fraction": 0.1}, [(720, 800)]),
        ({"train_since": "2026-07-30"}, [(24, 800)]),
        ({"train_until": "2026-07-30"}, [(0, 48)]),
        ({"train_since": "2026-07-29T05:00", "train_until": "2026-07-29T09:00+02:00"}, [(5, 7)]),
        ({"train_since": "48h"}, [(752, 800)]),
        ({"train_since": "3d", "train_until": "1d"}, [(728, 776)]),
        ({"train_until": "9999-12-31"}, [(0, 800)]),
        ({"refit": True, "train_since": "10h"}, [(990, 1000)]),
        ({"folds": 3, "fold": 1}, [(0, 300), (600, 900)]),
        ({"folds": 3, "fold": 1, "train_fraction": 0.75}, [(150, 300), (600, 900)]),
    ],
)
def test_training_rows(hourly, settings, rows):
    assert Selection(**settings).training_rows(hourly) == rows


@pytest.mark.parametrize(
    "window", [{"train_since": "2030-01-01"}, {"train_until": "2001-01-01"}, {"train_since": "1d", "train_until": "2d"}]
)
def test_an_empty_window_is_told_when_the_matches_were_played(hourly, window):
    with pytest.raises(UserError, match=r"no match .* run from 2026-07-29T00:00 to 2026-08-31T07:00"):
        Selection(**window).training_rows(hourly)


def test_folds_judge_every_match_outside_the_test_split_once(hourly):
    folds = [Selection(folds=7, fold=fold) for fold in range(7)]
    judged = [hourly.select([fold.held_out_rows(hourly)]) for fold in folds]
    assert np.concatenate([part.match_id for part in judged]).tolist() == hourly.matches.match_id[:900].tolist()
    for fold, part in zip(folds, judged, strict=True):
        training = hourly.select(fold.training_rows(hourly))
        assert sorted([*training.match_id, *part.match_id]) == hourly.matches.match_id[:900].tolist()
        assert (training.match_id[training.trace_rows] % simulator.Simulation.trace_every == 1).all()


def test_the_truth_outlasts_a_new_hero(monkeypatch):
    snapshot = open_snapshot(choose_snapshot("simulated", Simulation(3000)))
    truth = world_of(snapshot).logits(snapshot.matches.heroes, snapshot.matches.bracket)
    roster = simulator.shipped_roster()
    monkeypatch.setattr(simulator, "shipped_roster", lambda: roster | {170: replace(roster[1], id=170)})
    for stored in (open_snapshot(snapshot.manifest.name), replace(snapshot, truth=None)):
        assert np.array_equal(world_of(stored).logits(snapshot.matches.heroes, snapshot.matches.bracket), truth)
    other = replace(snapshot, truth=None, matches=simulate(Simulation(3000, seed=1)))
    with pytest.raises(UserError, match="holds no truth"):
        world_of(other)


def test_a_stray_or_damaged_folder_stops_no_other_snapshot(hourly, capsys):
    (snapshots_folder() / "notes").mkdir()
    (snapshots_folder() / "broken").mkdir()
    (snapshots_folder() / "broken" / "snapshot.json").write_text("{")
    assert [manifest.name for manifest in list_snapshots()] == ["hourly"] == [choose_snapshot(None)]
    said = capsys.readouterr().err
    assert "'broken' is damaged" in said and "notes" not in said and "Delete" not in said


def test_changing_the_simulation_asks_for_it(hourly):
    assert choose_snapshot(None, Simulation(500)) == "simulated-matches500"
