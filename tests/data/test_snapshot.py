import json
from dataclasses import replace

import numpy as np
import pytest

from dota_draft.data.matches import MATCH_FIELDS, Matches, lineup_hash
from dota_draft.data.simulator import Simulation, World, choose_snapshot, simulate
from dota_draft.data.snapshot import SPLITS, open_snapshot, snapshots_folder, write_snapshot
from dota_draft.draft.formats import RANKED_ROUNDS
from dota_draft.errors import UserError

MATCHES = simulate(Simulation(3000))


def stored(name, matches):
    write_snapshot(name, matches, "Ranked All Pick", {})
    return open_snapshot(name)


def take(matches, rows):
    traces = dict(zip(matches.trace_rows, matches.trace_slots, strict=True))
    traced = [place for place, row in enumerate(rows) if row in traces]
    columns = [getattr(matches, column)[rows] for column in MATCH_FIELDS]
    return Matches(*columns, np.array(traced), np.array([traces[rows[place]] for place in traced]))


def ordered_by(order):
    times = 1_700_000_000 + np.random.default_rng(0).integers(500, size=len(MATCHES))
    return replace(MATCHES, match_id=MATCHES.match_id * (order != "lineup"), start_time=times * (order == "start_time"))


@pytest.mark.parametrize("order", ["start_time", "match_id", "lineup"])
def test_every_match_is_in_one_split_whatever_the_row_order(order):
    snapshot = stored("a", ordered_by(order))
    shuffled = stored("b", take(ordered_by(order), np.random.default_rng(1).permutation(len(MATCHES))))
    assert (snapshot.manifest.order, snapshot.manifest.hash) == (order, shuffled.manifest.hash)
    train, val, test = splits = [snapshot.split(name) for name in SPLITS]
    lineups = [set(map(tuple, split.heroes.tolist())) for split in splits]
    assert sum(map(len, lineups)) == len(set.union(*lineups)) == len(MATCHES)
    assert [len(split) / len(MATCHES) for split in splits] == pytest.approx([0.8, 0.1, 0.1], abs=0.02)
    if order != "lineup":
        assert getattr(train, order).max() <= getattr(val, order).min()
        assert getattr(val, order).max() <= getattr(test, order).min()


def test_repeats_of_a_line_up_stay_together():
    snapshot = stored("twice", take(ordered_by("lineup"), np.tile(np.arange(len(MATCHES)), 2)))
    for name in SPLITS:
        assert set(np.unique(snapshot.split(name).heroes, axis=0, return_counts=True)[1]) == {2}


def test_traces_follow_their_matches_into_the_splits():
    def picks(matches):
        return set(map(tuple, np.take_along_axis(matches.heroes[matches.trace_rows], matches.trace_slots, 1).tolist()))

    snapshot = stored("a", ordered_by("lineup"))
    assert set.union(*(picks(snapshot.split(name)) for name in SPLITS)) == picks(MATCHES)


def test_the_line_up_hash_is_the_one_that_stored_splits_rely_on():
    value = 0
    for hero in range(1, 11):
        value += hero
        for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
            value = value * multiplier % 2**64
            value ^= value >> 31
    assert lineup_hash(np.arange(1, 11, dtype=np.int16)[None]).tolist() == [value]


def test_a_snapshot_is_never_overwritten_and_damage_is_named():
    stored("a", MATCHES)
    with pytest.raises(UserError, match="already exists"):
        stored("a", MATCHES[:500])
    column = snapshots_folder() / "a" / "radiant_win.npy"
    contents = bytearray(column.read_bytes())
    contents[-1] ^= 1
    column.write_bytes(contents)
    with pytest.raises(UserError, match=r"'a' is damaged.*hash"):
        open_snapshot("a")


def test_a_newer_format_is_refused():
    stored("a", MATCHES)
    manifest = snapshots_folder() / "a" / "snapshot.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(UserError, match="newer"):
        open_snapshot("a")


def test_the_default_is_the_newest_real_snapshot_else_the_simulation():
    assert "SIMULATED" in open_snapshot(choose_snapshot(None, Simulation(200))).manifest.label
    stored("z-older", MATCHES)
    stored("newer", MATCHES[:500])
    choose_snapshot("simulated", Simulation(300))
    assert choose_snapshot(None) == "newer"


def test_simulated_matches_follow_their_truth():
    settings = Simulation(60_000, seed=3)
    matches = simulate(settings)
    chance = 1 / (1 + np.exp(-World(settings).logits(matches.heroes, matches.bracket)))
    for part in np.array_split(chance.argsort(), 5):
        assert matches.radiant_win[part].mean() == pytest.approx(chance[part].mean(), abs=0.015)
    assert (np.diff(np.sort(matches.heroes), axis=1) > 0).all()
    assert set(map(tuple, matches.trace_sides.tolist())) == set(map(tuple, RANKED_ROUNDS.orders.tolist()))
    assert (simulate(replace(settings, matches=500)).heroes == matches.heroes[:500]).all()
