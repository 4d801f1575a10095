from dataclasses import replace

import numpy as np
import pytest
from sample_columns import with_sample_columns

from dota_draft.data.columns import Column
from dota_draft.data.simulator import Simulation, simulate
from dota_draft.data.snapshot import name_by_hash, open_snapshot, snapshots_folder, write_snapshot
from dota_draft.errors import UserError

PLAIN = simulate(Simulation(400))
MATCHES = with_sample_columns(PLAIN)


def stored(name, matches):
    write_snapshot(name, matches, "Ranked All Pick", {})
    return open_snapshot(name)


def test_columns_follow_their_matches_into_a_snapshot_and_its_splits():
    backwards = replace(MATCHES, match_id=MATCHES.match_id[::-1].copy(), start_time=MATCHES.start_time * 0)
    snapshot = stored("a", backwards)
    for name, column in MATCHES.columns.items():
        assert snapshot.matches.column(name).digest == column[::-1].digest
        assert snapshot.split("val").column(name).digest == column[::-1][320:360].digest
        assert snapshot.select([(0, 1), (5, 6)]).column(name).digest == column[np.array([399, 394])].digest


def test_the_hash_ignores_columns_and_each_has_its_own_digest():
    plain, full = stored("plain", PLAIN), stored("full", MATCHES)
    other = stored("other", MATCHES.with_columns(ping=Column.number(np.arange(400))))
    assert plain.manifest.hash == full.manifest.hash == other.manifest.hash
    assert not plain.matches.columns

    def with_column(name, source):
        return name_by_hash(plain.manifest.hash, "plain", {name: source.matches.column(name).digest})

    assert [with_column("ping", full), with_column("ping", other)] == ["full", "other"]
    assert [with_column("region", other), with_column("duration", other)] == ["full", "plain"]


def test_a_changed_column_is_noticed():
    stored("a", MATCHES)
    np.save(snapshots_folder() / "a" / "column.ping.npy", np.zeros(400))
    with pytest.raises(UserError, match="damaged: its column 'ping'"):
        open_snapshot("a")


def test_any_column_is_found_by_name():
    matches = replace(MATCHES[:2], duration=np.array([0, 1800]))
    assert matches.column("duration").after_game and matches.column("radiant_win").after_game
    np.testing.assert_array_equal(matches.column("duration").values, [np.nan, 1800])
    assert Column.category(["b", "", "a"]).values.tolist() == [2, 0, 1]
    with pytest.raises(UserError, match="Did you mean 'region'"):
        matches.column("regoin")
    with pytest.raises(UserError, match="--keep player"):
        PLAIN.column("rating")


def test_matches_with_no_order_in_time_have_no_ratings():
    assert stored("dated", MATCHES).matches.column("rating").per_hero
    undated = stored("undated", replace(MATCHES, match_id=MATCHES.match_id * 0, start_time=MATCHES.start_time * 0))
    with pytest.raises(UserError, match="no order in time"):
        undated.matches.column("rating")
