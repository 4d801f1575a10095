"""Whatever is decided about a table is decided once, so the order of its rows and the size of a block cannot matter."""

import json
import random
from datetime import UTC, datetime

import polars as pl
import pytest
from sample_matches import as_csv, as_lines, hash_of, ingest_files, make_matches, parquet, without

from dota_draft.draft.heroes import hero_name
from dota_draft.errors import UserError
from dota_draft.ingest import assembling, joining
from dota_draft.ingest.fields import finding
from dota_draft.ingest.formats import csv_files, json_files, readers
from dota_draft.ingest.intake import ingest

MATCHES = make_matches(40)
TURNS = [0, 5, 6, 1, 2, 7, 3, 8, 9, 4]  # slots, in the rounds of Ranked All Pick


def facts(match):
    return without(match, "radiant_team", "dire_team")


def slots(match):
    return list(enumerate(match["radiant_team"] + match["dire_team"]))


def long(side):
    return [facts(match) | {"hero_id": hero} | side(slot) for match in MATCHES for slot, hero in slots(match)]


def signed(match):
    return match | {"radiant_win": 1 if match["radiant_win"] else -1}


def day_first(match):
    return match | {"start_time": f"{datetime.fromtimestamp(match['start_time'], UTC):%d/%m/%Y %X}"}


def listed(match, first_slot=0, first_team=0, key="hero_id"):
    players = [{key: hero, "player_slot": first_slot + slot} for slot, hero in slots(match)]
    picks = [{key: slots(match)[slot][1], "team": first_team + slot // 5} for slot in TURNS]
    return facts(match) | {"players": players, "picks_bans": picks}


def nested(match):
    return without(match, "duration") | {"info": {"duration": match["duration"]} if match["duration"] else {"x": 1}}


UNDECIDED = [
    match | {"radiant_win": -1 if at % 8 == 0 else int(match["radiant_win"])} for at, match in enumerate(MATCHES)
]
UNRANKED = [match | {"avg_rank_tier": None} for match in MATCHES[:25]] + MATCHES[25:]
UNTIMED = [match | {"duration": None} for match in MATCHES[:2]] + MATCHES[2:]
MONTHS = [match | {"start_time": 1_783_000_000 + 30_000 * at} for at, match in enumerate(MATCHES)]  # 2 to 16 July
BRIEF = [match | {"duration": 130 + 10 * at} for at, match in enumerate(MATCHES[:5])] + MATCHES[5:]
# The rows, the column that sorts them most awkwardly, and the same matches written plainly.
TABLES = {
    "slots from 0": (long(lambda slot: {"player_slot": slot}), "player_slot", MATCHES),
    "slots from 1": (long(lambda slot: {"slot": slot + 1}), "slot", MATCHES),
    "a replay's teams": (long(lambda slot: {"team": 2 + slot // 5}), "team", MATCHES),
    "-1 is a loss": (list(map(signed, MATCHES)), "radiant_win", MATCHES),
    "-1 is no result": (UNDECIDED, "radiant_win", [match for at, match in enumerate(MATCHES) if at % 8]),
    "day first": (list(map(day_first, MONTHS)), "start_time", MONTHS),
    "minutes taken for hours": (
        [match | {"duration": "{:02}:{:02}:00".format(*divmod(match["duration"], 60))} for match in BRIEF],
        "duration",
        BRIEF,
    ),
    "a guessed column that starts empty": (
        [without(match, "avg_rank_tier") | {"rank": match["avg_rank_tier"]} for match in UNRANKED],
        "rank",
        UNRANKED,
    ),
    "lists in two conventions": (
        [listed(match, 1, 2, "heroId") if at % 7 == 3 else listed(match) for at, match in enumerate(MATCHES)],
        "duration",
        list(map(listed, MATCHES)),
    ),
    "a nested key that some lack": (list(map(nested, UNTIMED)), "match_id", UNTIMED),
}
WRITERS = {"a.csv": as_csv, "a.jsonl": as_lines, "a.parquet": lambda rows: parquet(pl.DataFrame(rows))}
ONLY_JSON = ("lists in two conventions", "a nested key that some lack")


def use_blocks_of(rows, monkeypatch):
    """The first rows, which choose the columns, are few too."""
    for module in (assembling, finding, csv_files, json_files, readers):
        monkeypatch.setattr(module, "SAMPLE_ROWS", 10)
    monkeypatch.setattr(readers, "BLOCK_ROWS", rows)
    monkeypatch.setattr(csv_files, "BLOCK", 600 * rows)
    monkeypatch.setattr(json_files, "BATCH_RECORDS", rows)
    monkeypatch.setattr(joining, "MATCHES_AT_ONCE", rows)


@pytest.mark.parametrize("table", TABLES)
def test_row_order_and_block_size_do_not_matter(home, monkeypatch, table):
    rows, column, plain = TABLES[table]
    expected, rng = hash_of(home, plain), random.Random(table)
    ascending = sorted(rows, key=lambda row: row[column] or 0)
    files = ["a.jsonl"] * 3 if table in ONLY_JSON else rng.sample(list(WRITERS), 3)
    for file, order in zip(files, [ascending, ascending[::-1], rng.sample(rows, len(rows))], strict=True):
        use_blocks_of(rng.randint(len(rows) // 10, len(rows) // 6), monkeypatch)
        assert ingest_files(home, {file: WRITERS[file](order)}).hash == expected, file


@pytest.mark.parametrize("first_slot", [0, 1])
def test_a_frame_in_unpivot_order_and_its_pages_keep_every_match(home, monkeypatch, first_slot):
    use_blocks_of(len(MATCHES), monkeypatch)
    frame = pl.DataFrame(long(lambda slot: {"player_slot": first_slot + slot})).sort("player_slot")
    pages = {f"part-{at}.parquet": parquet(page) for at, page in enumerate(frame.iter_slices(len(MATCHES)))}
    assert ingest(frame, "frame").hash == ingest_files(home, pages).hash == hash_of(home, MATCHES)


def with_named_heroes(match, newcomer):
    """Each hero has a name, and an id that only counts the ten."""
    heroes = [{"id": slot + 1, "name": hero_name(hero)} for slot, hero in slots(match)]
    if newcomer:
        heroes[0]["name"] = heroes[5]["name"] = "Newcomer"
    return facts(match) | {"radiant_heroes": heroes[:5], "dire_heroes": heroes[5:]}


def with_actions(match, odd):
    """The odd match has a ban in place of its last pick, and a turn that was skipped."""
    picks = [{"hero_id": slots(match)[slot][1], "team": slot // 5, "action": "pick"} for slot in TURNS]
    if odd:
        picks[-1]["action"], picks[-2]["action"] = "ban", "skip"
    return facts(match) | {"picks_bans": picks}


def with_length(match, brief):
    return without(match, "duration") | {"length": 200 if brief else match["duration"]}


@pytest.mark.parametrize("record", [with_named_heroes, with_actions, with_length])
def test_a_record_alone_in_its_block_is_read_as_among_the_others(home, record):
    sound, odd = [record(match, False) for match in MATCHES[1:]], record(MATCHES[0], True)
    among = ingest_files(home, {"a.jsonl": as_lines([*sound, odd])})
    alone = ingest_files(home, {"a.jsonl": as_lines([*sound, odd | {"radiant_score": 31}])})
    assert (alone.kept, alone.hash) == (len(sound), among.hash)


@pytest.mark.parametrize("file", ["a.jsonl", "cache.csv"])
def test_a_nested_key_that_a_whole_block_lacks_is_empty_there(home, monkeypatch, file):
    use_blocks_of(10, monkeypatch)
    rows = [nested(match | {"duration": None}) for match in MATCHES[:25]] + list(map(nested, MATCHES[25:]))
    for order in (rows, rows[::-1]):
        text = (
            as_lines(order) if file == "a.jsonl" else as_csv([{"page": 1, "reply": json.dumps(row)} for row in order])
        )
        assert ingest_files(home, {file: text}).dropped == {"no_duration": 25}


def test_a_field_is_found_among_keys_that_are_data(home):
    rows = [
        without(match, "game_mode") | {"info": {"game_mode": 22 + at % 2, f"tag {at}": 1}}
        for at, match in enumerate(MATCHES)
    ]
    assert ingest_files(home, {"a.jsonl": as_lines(rows)}).dropped == {"other_mode": 20}


def test_a_pick_with_no_order_is_not_given_one(home):
    rows = list(map(listed, MATCHES))
    for row in rows:
        for turn in (0, 1, 2, 3, 4, 5, 6, 7, 9):
            row["picks_bans"][turn]["order"] = turn
    assert ingest_files(home, {"a.jsonl": as_lines(rows)}).summary["traces"] == 0


def test_a_stray_nested_key_does_not_drop_a_whole_file(home):
    rows = [without(match, "duration") | {"pause": {"count": 0}} for match in MATCHES]
    rows[-1]["pause"] = {"count": 1, "duration": 450}
    with pytest.raises(UserError, match="--column duration="):
        ingest_files(home, {"a.jsonl": as_lines(rows)})
    assert ingest_files(home, {"a.jsonl": as_lines(rows)}, columns=["duration="]).kept == len(MATCHES)


def test_a_key_that_only_looks_like_a_ban_flag_is_ignored_in_a_full_block(home):
    rows = [without(listed(match), "picks_bans") for match in make_matches(400)]
    for at, player in enumerate(player for row in rows for player in row["players"]):
        player["type"] = "pick" if at % 4 else "random"
    assert ingest_files(home, {"a.jsonl": as_lines(rows)}).kept == 400


def test_a_second_id_is_found_beyond_the_first_rows_of_the_table_that_refers_to_it(home):
    matches = make_matches(80)
    numbered = [{"id": at} | facts(match) for at, match in enumerate(matches, 1)]
    players = [
        {"match_id": at, "hero_id": hero, "is_radiant": slot < 5}
        for at, match in enumerate(matches, 1)
        for slot, hero in slots(match)
    ]
    pages = {"matches_1.csv": as_csv(numbered[:40]), "matches_2.csv": as_csv(numbered[40:])}
    assert ingest_files(home, pages | {"players.csv": as_csv(players)}).kept == 80
