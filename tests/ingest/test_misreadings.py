"""What would be misread is read rightly, or refused with its true cause."""

import json
import random
from datetime import UTC, datetime

import polars as pl
import pytest
from sample_matches import as_csv, as_lines, hash_of, ingest_content, ingest_files, make_matches, parquet, without

from dota_draft.errors import UserError

MATCHES = make_matches(30)
SIDES = ("radiant", "dire")
TEAMS = ("radiant_team", "dire_team")


def with_teams(write):
    return [match | {team: write(match[team]) for team in TEAMS} for match in MATCHES]


def numbered_columns(word, value=lambda hero: hero):
    return [
        without(match, *TEAMS)
        | {f"{side}_{word}_{at}": value(hero) for side in SIDES for at, hero in enumerate(match[f"{side}_team"])}
        for match in MATCHES
    ]


def players(matches):
    return [
        without(match, *TEAMS) | {"hero_id": hero, "player_slot": slot}
        for match in matches
        for slot, hero in enumerate(match["radiant_team"] + match["dire_team"])
    ]


SERIES = [match | {"match_id": 900_000 + at // 2} for at, match in enumerate(MATCHES)]
RANDOM = random.Random(0)
MISREAD = {
    "doubled ids": (as_csv(with_teams(lambda team: [2 * hero for hero in team])), "hero ids are not Valve's"),
    "keyed by account": (
        as_lines(with_teams(lambda team: [{10**8 + hero: {"hero": hero}} for hero in team])),
        "keyed by values, such as '1000",
    ),
    "four a side": (as_csv(with_teams(lambda team: team[:4])[:25] + MATCHES[25:]), "not read as five heroes a side"),
    "a player short": (
        as_csv([row for row in players(MATCHES)[:250] if row["player_slot"]] + players(MATCHES[25:])),
        "'9 entries'",
    ),
    "minutes and seconds": (
        as_lines(m | {"duration": {"minutes": m["duration"] // 60, "seconds": m["duration"] % 60}} for m in MATCHES),
        "'duration.seconds' is not a game's whole length",
    ),
    "minutes": (as_csv([m | {"duration": m["duration"] // 60} for m in MATCHES]), "not a game's whole length"),
    "a series' id on players": (as_csv(players(SERIES)), "numbers a series"),
    "a series' id on matches": (as_csv(SERIES), "numbers a series"),
    "kills": (as_csv(numbered_columns("kills", lambda hero: hero % 200 // 3 + 1)), "missing columns radiant_team"),
    "last hits": (as_csv(numbered_columns("lh", lambda _: RANDOM.randint(1, 400))), "missing columns radiant_team"),
}


@pytest.mark.parametrize("fault", MISREAD)
def test_a_misreading_is_refused_with_its_cause(home, fault):
    content, cause = MISREAD[fault]
    with pytest.raises(UserError, match=cause):
        ingest_content(home, content)


UNQUOTED = as_csv(MATCHES).replace('"', "").replace("radiant_team,dire_team", "ours,theirs")
READ = {
    "unquoted teams that the user names": ({"a.csv": UNQUOTED}, ["radiant_team=ours", "dire_team=theirs"]),
    "numbered columns under an unfamiliar word": ({"a.csv": as_csv(numbered_columns("held"))}, []),
    "an unused 128-bit column": (
        {"a.parquet": parquet(pl.DataFrame(MATCHES).with_columns(logo=pl.lit(2**99, pl.Int128)))},
        [],
    ),
    "a key that only one list has": (
        {
            "a.json": json.dumps(
                [
                    m | {team: [{"hero" if m is MATCHES[17] else "hero_id": h} for h in m[team]] for team in TEAMS}
                    for m in MATCHES
                ]
            )
        },
        [],
    ),
}


@pytest.mark.parametrize("case", READ)
def test_what_was_hard_to_read_gives_the_same_snapshot(home, case):
    files, columns = READ[case]
    assert ingest_files(home, files, columns=columns).hash == hash_of(home, MATCHES)


def test_a_new_hero_in_every_match_is_kept(home):
    records = [match | {"dire_team": [*match["dire_team"][:4], 990 + at % 3]} for at, match in enumerate(MATCHES)]
    assert ingest_content(home, as_csv(records)).kept == 30


def july(days, form):
    times = [datetime(2025, 7, days[at % len(days)], tzinfo=UTC) for at in range(len(MATCHES))]
    return as_csv([match | {"start_time": f"{time:{form}}"} for match, time in zip(MATCHES, times, strict=True)])


@pytest.mark.parametrize(
    ("days", "form", "flag"),
    [
        (range(1, 31), "%y-%m-%d", None),
        (range(13, 21), "%y-%m-%d", "year-first"),
        ([13], "%y/%m/%d", "year-first"),
        (range(13, 21), "%d/%m/%y", None),
        (range(1, 21), "%m/%d/%y", None),
        (range(1, 13), "%d.%m.%y", "day-first"),
    ],
)
def test_a_year_of_two_digits_is_found_or_asked_for(home, days, form, flag):
    if flag:
        with pytest.raises(UserError, match=f"--dates {flag}"):
            ingest_content(home, july(days, form))
    assert ingest_content(home, july(days, form), dates=flag).hash == ingest_content(home, july(days, "%F")).hash
