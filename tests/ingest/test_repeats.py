"""No match is counted twice, and none is dropped for who won it."""

import json
import random

import pytest
from sample_matches import as_csv, hash_of, ingest_content, make_matches, without

from dota_draft.data.snapshot import open_snapshot
from dota_draft.errors import UserError
from dota_draft.ingest.intake import ingest

MATCHES = make_matches(60)
BARE = [without(match, "match_id", "start_time", "duration") for match in MATCHES]


def mirrored(match):
    sides = {"radiant_team": match["dire_team"], "dire_team": match["radiant_team"]}
    return match | sides | {"radiant_win": not match["radiant_win"]}


def numbered(matches):
    return [match | {"match_id": number} for number, match in enumerate(matches, 1)]


@pytest.mark.parametrize(
    ("once", "twice"),
    [
        (BARE, BARE * 2),
        (BARE, BARE + list(map(mirrored, BARE))),
        (MATCHES, MATCHES + list(map(mirrored, MATCHES))),
        (numbered(BARE), numbered(BARE + BARE[::-1])),
        (MATCHES, BARE + MATCHES),
        (MATCHES, numbered(m | {"start_time": m["start_time"] // 86_400 * 86_400} for m in MATCHES) + MATCHES),
    ],
    ids=["no id", "mirrored", "mirrored with id", "row numbers", "one copy knows more", "dates without times"],
)
def test_copies_are_merged_and_counted(home, once, twice):
    ingested = ingest_content(home, json.dumps(twice))
    assert ingested.dropped == {"duplicate": 60}
    assert ingested.hash == hash_of(home, once)


@pytest.mark.parametrize("mark", ["start_time", "duration", "radiant_win"])
def test_a_rematch_is_its_own_match(home, mark):
    first = without(MATCHES[0], "match_id")
    rematch = first | {mark: not first[mark] if mark == "radiant_win" else first[mark] + 3600}
    records = [first, rematch, mirrored(rematch), without(first, "duration"), without(rematch, "start_time")]
    ingested = ingest_content(home, json.dumps(records))
    assert (ingested.kept, ingested.dropped) == (2, {"duplicate": 3})


def test_mirrored_copies_written_winners_first_do_not_all_become_radiant_wins(home):
    won = [match if match["radiant_win"] else mirrored(match) for match in make_matches(200)]
    ingested = ingest_content(home, as_csv(won + list(map(mirrored, won))))
    stored = open_snapshot(ingested.name).matches
    assert 0.4 < stored.radiant_win.mean() < 0.6
    winners = [
        heroes[:5] if win else heroes[5:]
        for heroes, win in zip(stored.heroes.tolist(), stored.radiant_win, strict=True)
    ]
    assert winners == [sorted(match["radiant_team"]) for match in won]


def test_row_numbers_of_two_files_do_not_clash(home):
    (home / "a.csv").write_text(as_csv(numbered(BARE[:40])))
    (home / "b.csv").write_text(as_csv(numbered(BARE[30:])))
    ingested = ingest([home / "a.csv", home / "b.csv"], "both")
    assert (ingested.kept, ingested.dropped) == (60, {"duplicate": 10})


def winners_as(radiant, dire):
    return [match | {"radiant_win": radiant if match["radiant_win"] else dire} for match in MATCHES]


@pytest.mark.parametrize("words", [("Won", "Lost"), ("W", "L"), ("victory", "defeat")])
def test_words_for_winning_and_losing(home, words):
    assert ingest_content(home, as_csv(winners_as(*words))).hash == hash_of(home, MATCHES)


@pytest.mark.parametrize(
    "content",
    [
        as_csv(winners_as(1, 2)),
        as_csv(winners_as(1, None)),
        as_csv(winners_as("", "Dire")),
        as_csv(winners_as(1, 0)[:40] + winners_as(1, "nein")[40:]),
        json.dumps([match if match["radiant_win"] else without(match, "radiant_win") for match in MATCHES]),
    ],
    ids=["1 and 2", "false is blank", "true is blank", "part of the file", "false is left out"],
)
def test_one_sides_wins_are_never_dropped(home, content):
    with pytest.raises(UserError, match=r"one side's wins|unreadable"):
        ingest_content(home, content)


def test_winners_missing_at_random_are_only_dropped(home):
    blank = set(random.Random(0).sample(range(60), 15))
    records = [match | {"radiant_win": None} if at in blank else match for at, match in enumerate(MATCHES)]
    assert ingest_content(home, as_csv(records)).dropped == {"no_winner": 15}


@pytest.mark.parametrize(
    ("option", "column"),
    [
        ({"since": "2026-01-01"}, "start_time"),
        ({"until": "2027-01-01"}, "start_time"),
        ({"patch": "7.41"}, "start_time"),
        ({"min_rank": "herald"}, "avg_rank_tier"),
        ({"max_rank": "divine"}, "avg_rank_tier"),
        ({"modes": "all-pick"}, "game_mode"),
        ({"modes": "ranked"}, "lobby_type"),
    ],
)
def test_a_filter_that_was_asked_for_applies_or_refuses(home, option, column):
    lacking = [without(match, column) for match in MATCHES]
    with pytest.raises(UserError, match=f"cannot apply, because no column holds {column}"):
        ingest_content(home, as_csv(lacking), **option)
    assert ingest_content(home, json.dumps(lacking[:20] + MATCHES[20:]), **option).dropped == {f"no_{column}": 20}
