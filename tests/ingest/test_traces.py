import itertools
import json

import numpy as np
import polars as pl
import pytest
from sample_matches import as_csv, ingest_content, make_matches, without

from dota_draft.data.snapshot import open_snapshot
from dota_draft.draft.formats import RANKED_ROUNDS
from dota_draft.ingest.fields.entries import TraceState, read_traces

MATCH = make_matches(1)[0] | {"radiant_team": [5, 4, 3, 2, 1], "dire_team": [6, 7, 8, 9, 10]}
RANKED = "D8 R2 R5 D6 R1 D10 D7 R4 D9 R3"
CAPTAINS = "R2 D8 D6 R5 R1 D10 D7 D9 R4 R3"


def listed(picks):
    """Stored out of order, with a ban of a hero that was also played."""
    entries = [{"is_pick": True, "hero_id": int(pick[1:]), "team": "RD".index(pick[0])} for pick in picks.split()]
    entries.append({"is_pick": False, "hero_id": 2, "team": 0})
    return [entry | {"order": order} for order, entry in enumerate(entries)][::-1]


def stored_picks(outcome):
    matches = open_snapshot(outcome.name).matches
    traces = zip(matches.trace_rows, matches.trace_slots, strict=True)
    return [" ".join("RD"[slot // 5] + str(matches.heroes[row, slot]) for slot in slots) for row, slots in traces]


@pytest.mark.parametrize(
    ("picks", "mode", "expected"),
    [(RANKED, 22, RANKED), (f"D14 {RANKED}", 22, RANKED), (f"D2 {RANKED}", 22, RANKED), (CAPTAINS, 2, CAPTAINS)],
)
@pytest.mark.parametrize("write", [json.dumps, as_csv])
def test_picks_are_cleaned_and_kept_in_order(home, picks, mode, expected, write):
    content = write([MATCH | {"picks_bans": listed(picks), "game_mode": mode}])
    assert stored_picks(ingest_content(home, content, modes="all")) == [expected]


@pytest.mark.parametrize(
    ("picks_bans", "reason"),
    [
        (listed(RANKED[3:]), "hero_missing_from_picks"),
        (listed(f"{RANKED} R3"), "hero_picked_twice"),
        (listed(CAPTAINS), "rounds_out_of_order"),
        ([{"is_pick": True, "hero_id": None}], "unreadable_picks"),
        ("[{", "unreadable_picks"),
    ],
)
def test_a_bad_trace_loses_only_the_trace(home, picks_bans, reason):
    origin = ingest_content(home, json.dumps([MATCH | {"picks_bans": picks_bans}])).summary
    assert (origin["kept"], origin["traces"], origin["traces_dropped"]) == (1, 0, {reason: 1})


def test_exactly_the_72_ranked_orders_are_valid():
    orders = [[int(turn not in turns) for turn in range(10)] for turns in itertools.combinations(range(10), 5)]
    picks = [
        (row, side, 1 + 5 * side + sides[:turn].count(side), turn)
        for row, sides in enumerate(orders)
        for turn, side in enumerate(sides)
    ]
    entries = pl.DataFrame(picks, ["row", "side", "hero", "order"], orient="row")
    states, _ = read_traces(entries, np.tile(np.arange(1, 11), (252, 1)), np.full(252, 22))
    assert sorted(np.array(orders)[states == TraceState.VALID].tolist()) == sorted(RANKED_ROUNDS.orders.tolist())


def test_picks_give_the_line_up_only_when_there_are_ten(home):
    bare = without(MATCH, "radiant_team", "dire_team")
    records = [bare | {"picks_bans": listed(RANKED)}, bare | {"match_id": 5, "picks_bans": listed(f"D14 {RANKED}")}]
    outcome = ingest_content(home, json.dumps(records))
    assert (stored_picks(outcome), outcome.dropped) == ([RANKED], {"incomplete_lineup": 1})


@pytest.mark.parametrize("step", [1, -1])
def test_details_add_their_trace_to_a_listing_with_its_rank(home, step):
    details = without(MATCH, "avg_rank_tier") | {"picks_bans": listed(RANKED)}
    outcome = ingest_content(home, json.dumps([MATCH, details][::step]), min_rank="herald")
    assert stored_picks(outcome) == [RANKED]
    assert open_snapshot(outcome.name).matches.bracket.tolist() == [MATCH["avg_rank_tier"] // 10]
