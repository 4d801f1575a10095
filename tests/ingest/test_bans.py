import numpy as np
import pytest
from sample_matches import as_csv, as_lines, hash_of, ingest_files, make_matches, without

from dota_draft.collect.database import FIELDS, open_database, snapshot_collected
from dota_draft.data.snapshot import open_snapshot
from dota_draft.ingest.cohort import Cohort

MATCHES = [match | {"game_mode": 2} for match in make_matches(6)]
SIDES = ("radiant", "dire")
TURNS = "bbppppbbpppppp"  # the sides alternate


def banned(match):
    return [hero for hero in range(1, 24) if hero not in match["radiant_team"] + match["dire_team"]][3::-1]


def draft(match, turns=TURNS):
    picks = [hero for pair in zip(match["radiant_team"], match["dire_team"], strict=True) for hero in pair]
    heroes = {"p": iter(picks), "b": iter(banned(match))}
    return [
        {"hero_id": next(heroes[turn]), "is_pick": turn == "p", "team": order % 2, "order": order}
        for order, turn in enumerate(turns)
    ]


def rows(match, *is_pick):
    return [{"match_id": match["match_id"]} | turn for turn in draft(match)[::-1] if turn["is_pick"] in is_pick]


def by_side(match, side, is_pick):
    turns = [turn for turn in draft(match) if (turn["team"], turn["is_pick"]) == (side, is_pick)]
    return [without(turn, "team", "is_pick") for turn in turns]


def each_match(more):
    return {"a.jsonl": as_lines([match | more(match) for match in MATCHES])}


TIMED, UNTIMED, FIRST = [0, 0, 4, 4], [10] * 4, [0] * 4
LAYOUTS = {
    "a list": (each_match(lambda m: {"picks_bans": draft(m)[::-1]}), TIMED),
    "a list with no order": (each_match(lambda m: {"picks_bans": [without(t, "order") for t in draft(m)]}), TIMED),
    "a row a turn": (
        {"matches.csv": as_csv(MATCHES), "picks_bans.csv": as_csv([r for m in MATCHES for r in rows(m, True, False)])},
        TIMED,
    ),
    "a list in another table": (
        {
            "matches.csv": as_csv(MATCHES),
            "drafts.jsonl": as_lines([{"match_id": m["match_id"], "picks_bans": draft(m)} for m in MATCHES]),
        },
        TIMED,
    ),
    "a table of their own": (
        {
            "matches.csv": as_csv(MATCHES),
            "picks.csv": as_csv([without(row, "is_pick") for m in MATCHES for row in rows(m, True)]),
            "bans.csv": as_csv([without(row, "is_pick") for m in MATCHES for row in rows(m, False)]),
        },
        TIMED,
    ),
    "objects for each side": (
        each_match(
            lambda m: (
                {f"{name}_team": by_side(m, side, True) for side, name in enumerate(SIDES)}
                | {"bans": {name: by_side(m, side, False) for side, name in enumerate(SIDES)}}
            )
        ),
        TIMED,
    ),
    "ids for each side": (
        each_match(lambda m: {"radiant_bans": banned(m)[::2], "dire_bans": banned(m)[1::2]}),
        UNTIMED,
    ),
    "numbered columns": (
        each_match(lambda m: {f"{SIDES[at % 2]}_ban_{at // 2 + 1}": banned(m)[at] for at in (0, 2, 1, 3)}),
        UNTIMED,
    ),
    "listed last in All Pick": (
        each_match(lambda m: {"game_mode": 22, "picks_bans": draft(m, "p" * 10 + "bbbb")}),
        FIRST,
    ),
}


def expected(match, picks_before):
    return np.column_stack([banned(match), [0, 1, 0, 1], picks_before]).tolist()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_bans_are_kept_with_their_side_and_the_picks_before_them(home, layout):
    files, picks_before = LAYOUTS[layout]
    bans = open_snapshot(ingest_files(home, files, modes="all").name).matches.column("bans")
    assert bans.values.tolist() == [expected(match, picks_before) for match in MATCHES]


def test_counts_of_bans_and_heroes_that_were_played_are_no_bans(home):
    matches = make_matches(6)
    for more in (lambda m: {"radiant_bans": 5, "dire_bans": 4}, lambda m: {"bans": m["dire_team"]}):
        made = ingest_files(home, {"a.csv": as_csv([match | more(match) for match in matches])})
        assert made.hash == hash_of(home, matches) and not open_snapshot(made.name).matches.columns


def test_collected_pick_lists_give_bans_and_other_matches_take_no_room(home):
    (home / "data").mkdir()
    with open_database(create=True) as database:
        listed = [[str(m[key]) if "team" in key else m[key] for key in FIELDS] for m in MATCHES]
        database.store_page("all", True, 0, 10**10, listed)
        database.store_picks(MATCHES[2]["match_id"], draft(MATCHES[2]))
    snapshot_collected("a", Cohort.parse(modes="all"))
    bans = open_snapshot("a").matches.column("bans")
    assert bans[2:3].values.tolist() == [expected(MATCHES[2], TIMED)]
    assert bans.known.any(1).tolist() == [False, False, True, False, False, False] and len(bans.stored) == 2
