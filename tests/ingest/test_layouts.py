"""The same made-up matches, stored as other projects store theirs, give the same snapshot."""

import json
import random

import polars as pl
import pytest
from sample_matches import as_csv, as_lines, database, hash_of, ingest_files, make_matches, mutate, without, workbook

from dota_draft.data.snapshot import open_snapshot
from dota_draft.draft.heroes import hero_name, roster
from dota_draft.errors import UserError
from dota_draft.ingest.intake import ingest

MATCHES = make_matches(24)
SIDES = ("radiant", "dire")
FACTS = [without(match, "radiant_team", "dire_team") for match in MATCHES]
TURNS = [0, 1, 1, 0, 0, 1, 0, 1, 1, 0]  # a side for each pick of Ranked All Pick


def slots(match):
    """Side, place in the team, and hero."""
    return [(side, at, hero) for side in (0, 1) for at, hero in enumerate(match[f"{SIDES[side]}_team"])]


def draft(match):
    """Order, side and hero of the picks; a ban comes first."""
    return [(turn + 1, side, match[f"{SIDES[side]}_team"][TURNS[:turn].count(side)]) for turn, side in enumerate(TURNS)]


def picks_bans(match):
    picks = [{"is_pick": True, "hero_id": hero, "team": side, "order": order} for order, side, hero in draft(match)]
    return [{"is_pick": False, "hero_id": match["dire_team"][0], "team": 0, "order": 0}, *picks]


def won(match, side):
    return match["radiant_win"] == (side == 0)


def each_match(extra, *dropped):
    return [without(facts, *dropped) | extra(match) for facts, match in zip(FACTS, MATCHES, strict=True)]


def each_player(row):
    rows = [row(match, facts, *slot) for match, facts in zip(MATCHES, FACTS, strict=True) for slot in slots(match)]
    return random.Random(0).sample(rows, len(rows))


def each_slot(columns, *dropped):
    def ten(match):
        return {header: value for slot in slots(match) for header, value in columns(*slot).items()}

    return each_match(ten, *dropped)


def teams(match):
    return {f"{side}_team": match[f"{side}_team"] for side in SIDES}


def renamed(records, **names):
    return [{names.get(key, key): value for key, value in record.items()} for record in records]


PLAYERS = each_player(
    lambda m, _, side, at, hero: {"match_id": m["match_id"], "hero_id": hero, "player_slot": 128 * side + at}
)
PICKS = [{"match_id": match["match_id"]} | entry for match in MATCHES for entry in picks_bans(match)]
HEROES = [{"id": hero, "localized_name": hero_name(hero)} for hero in roster()]
NUMBER = {match["match_id"]: number for number, match in enumerate(MATCHES, 1)}

LINEUPS = {
    "matches and players": {"match.csv": as_csv(FACTS), "players.csv": as_csv(PLAYERS), "heroes.csv": as_csv(HEROES)},
    "players in parts, and a page twice": {
        "m.jsonl": as_lines(FACTS),
        "players_1.csv": as_csv(PLAYERS[:150]),
        "players_2.csv": as_csv(PLAYERS[100:]),
        "sample_submission.csv": as_csv([{"match_id": match["match_id"], "radiant_win": 1} for match in MATCHES]),
        "bans.csv": as_csv([row | {"hero_id": row["hero_id"] + 1} for row in PLAYERS]),
    },
    "team names beside a table of players": {
        "matches.csv": as_csv(each_match(lambda m: {"radiant_team": "OG", "dire_team": "Team Liquid"})),
        "rosters.csv": as_csv(
            each_slot(lambda side, at, hero: {f"{SIDES[side]}_player_{at}": 300 + hero}, "radiant_win")
        ),
        "players.csv": as_csv(PLAYERS),
    },
    "ranks apart from whole matches": {
        "a.csv": as_csv([without(match, "avg_rank_tier") for match in MATCHES]),
        "b.csv": as_csv([{"match_id": match["match_id"], "rank": match["avg_rank_tier"]} for match in MATCHES]),
    },
    "joined tables beside other matches": {
        "whole.csv": as_csv(MATCHES[:10]),
        "facts.csv": as_csv(FACTS[10:]),
        "teams.csv": as_csv([{"id": match["match_id"]} | teams(match) for match in MATCHES[10:]]),
    },
    "a database that numbers its rows": {
        "dota.db": database(
            {
                "matches": each_match(lambda match: {"id": NUMBER[match["match_id"]]}),
                "match_players": [row | {"id": at} for at, row in enumerate(PLAYERS)],
                "heroes": HEROES,
                "patches": [{"id": 1, "date": "2015-01-01"}],
            }
        )
    },
    "a database joined by its own keys": {
        "dota.db": database(
            {
                "matches": each_match(lambda match: {"id": NUMBER[match["match_id"]]}),
                "match_players": [row | {"match_id": NUMBER[row["match_id"]]} for row in PLAYERS],
            }
        )
    },
    "numbered by player slot": {
        "a.csv": as_csv(each_slot(lambda side, at, hero: {f"players.{128 * side + at}.hero_id": hero}))
    },
    "sheets of a workbook": {
        "dota.xlsx": workbook(
            {name: [list(rows[0]), *map(dict.values, rows)] for name, rows in [("M", FACTS), ("P", PLAYERS)]}
        )
    },
    "tables in one document": {"all.json": json.dumps({"matches": FACTS, "players": PLAYERS})},
    "a row a player": {
        "long.csv": as_csv(
            each_player(
                lambda m, facts, side, at, hero: (
                    facts | {"id": 10**8 + hero, "Hero": hero_name(hero), "Team": SIDES[side]}
                )
            )
        )
    },
    "each player's own win": {
        "long.jsonl": as_lines(
            each_player(
                lambda m, facts, side, at, hero: (
                    without(facts, "radiant_win") | {"heroId": hero, "isRadiant": not side, "win": int(won(m, side))}
                )
            )
        )
    },
    "a row a team": {
        "teams.csv": as_csv(
            [
                without(facts, "radiant_win")
                | {"side": name, "result": "Win" if won(match, side) else "Loss"}
                | {f"hero{at + 1}": hero for at, hero in enumerate(match[f"{name}_team"])}
                for match, facts in zip(MATCHES, FACTS, strict=True)
                for side, name in enumerate(SIDES)
            ]
        )
    },
    "edges and nodes": {
        "a.json": json.dumps(
            {"data": {"search": {"total": 24, "edges": [{"cursor": "x", "node": m} for m in MATCHES]}}}
        )
    },
    "an envelope with totals": {"a.json": json.dumps({"radiant_wins": 9, "dire_wins": 15, "matches": MATCHES})},
    "an envelope in other words": {"a.json": json.dumps({"result": "ok", "payload": {"page": 1, "entries": MATCHES}})},
    "keyed by id": {"a.json": json.dumps({match["match_id"]: without(match, "match_id") for match in MATCHES})},
    "in columns": {"a.json": json.dumps({key: {at: m[key] for at, m in enumerate(MATCHES)} for key in MATCHES[0]})},
    "header and rows": {
        "a.json": json.dumps({"columns": list(MATCHES[0]), "data": [list(m.values()) for m in MATCHES]})
    },
    "a file a match": {f"{match['match_id']}.json": json.dumps({"result": match}, indent=1) for match in MATCHES},
    "a side is an object": {
        "a.jsonl": as_lines(
            {"info": without(facts, "radiant_win"), "league": {"id": 8_000_000_000, "date": "2020-01-01"}}
            | {
                name: {"won": won(match, side), "bans": [1, 2, 3, 4, 5], "heroes": match[f"{name}_team"]}
                for side, name in enumerate(SIDES)
            }
            for match, facts in zip(MATCHES, FACTS, strict=True)
        )
    },
    "a list of teams": {
        "a.json": json.dumps(
            each_match(
                lambda m: {
                    "teams": [
                        {"side": name, "won": won(m, side), "heroes": m[f"{name}_team"]}
                        for side, name in enumerate(SIDES)
                    ]
                },
                "radiant_win",
            )
        )
    },
    "heroes are objects": {
        "a.json": json.dumps(
            each_match(
                lambda m: {
                    "participants": [
                        {"id": at, "faction": SIDES[side], "hero": {"id": hero}} for side, at, hero in slots(m)
                    ]
                }
            )
        )
    },
    "teams of named objects": {
        "a.csv": as_csv(
            each_match(
                lambda m: {f"{s}Heroes": [{"id": h, "name": hero_name(h)} for h in m[f"{s}_team"]] for s in SIDES}
            )
        )
    },
    "statistics that look like heroes": {
        "a.csv": as_csv(
            each_slot(
                lambda side, at, hero: {
                    f"{'rd'[side]}{at + 1}_kills": at + 1,
                    f"{'rd'[side]}{at + 1}_hero_level": at + 20,
                    f"{SIDES[side]}_ban_{at + 1}": at + 7,
                    f"{SIDES[side]}_player_{at + 1}": f"Player {at}",
                    f"team.{SIDES[side]}.pos{at + 1}.heroId": hero,
                }
            )
        )
    },
    "roles for numbers": {
        "a.csv": as_csv(
            each_slot(
                lambda side, at, hero: {
                    f"{SIDES[side]} {['carry', 'mid', 'offlane', 'soft support', 'hard support'][at]}": hero_name(hero)
                }
            )
        )
    },
    "numbered players": {
        "a.csv": as_csv(
            each_slot(
                lambda side, at, hero: {
                    f"players.{2 * at + side}.hero_id": hero,
                    f"players.{2 * at + side}.isRadiant": not side,
                }
            )
        )
    },
    "replies cached in a database": {
        "cache.db": database({"replies": [{"id": at, "body": json.dumps(match)} for at, match in enumerate(MATCHES)]})
    },
    "a column a hero and side": {
        "a.csv": as_csv(
            each_match(lambda m: {f"{s}_hero_{h}": int(h in m[f"{s}_team"]) for s in SIDES for h in roster()})
        )
    },
    "a signed column a hero": {
        "a.csv": as_csv(
            each_match(lambda m: {hero_name(h): (h in m["radiant_team"]) - (h in m["dire_team"]) for h in roster()})
        )
    },
    "the winner by its name": {
        "a.csv": as_csv(
            each_match(
                lambda m: (
                    teams(m) | {"radiant_name": "OG", "dire_name": "LGD", "winner": "OG" if m["radiant_win"] else "LGD"}
                ),
                "radiant_win",
            )
        )
    },
    "another list of heroes": {"a.json": json.dumps([m | {"kills": [{"hero_id": 1, "team": 0}]} for m in MATCHES])},
    "short headers": {
        "a.csv": as_csv(renamed(MATCHES, match_id="ID", start_time="Date", avg_rank_tier="Rank", duration="Length"))
    },
    "STRATZ's words": {
        "a.json": json.dumps(
            renamed(
                each_match(
                    lambda m: teams(m) | {"game_mode": "ALL_PICK_RANKED", "lobby_type": "RANKED", "averageRank": None}
                ),
                avg_rank_tier="actualRank",
            )
        )
    },
}
DRAFTS = {
    "numbered picks": {
        "a.csv": as_csv(
            each_match(
                lambda m: {f"pick_{o}_hero": h for o, _, h in draft(m)} | {f"pick_{o}_team": s for o, s, _ in draft(m)}
            )
        )
    },
    "PostgreSQL's array of JSON": {
        "a.csv": as_csv(
            each_match(lambda m: {"picks_bans": "{" + json.dumps(list(map(json.dumps, picks_bans(m))))[1:-1] + "}"})
        )
    },
    "picks that refer to a row number": {
        "matches.csv": as_csv([match | {"id": NUMBER[match["match_id"]]} for match in MATCHES]),
        "picks.csv": as_csv([row | {"match_id": NUMBER[row["match_id"]]} for row in PICKS]),
    },
    "three tables": {
        "matches.csv": as_csv(FACTS),
        "players.csv": as_csv(PLAYERS),
        "picks_bans.csv": as_csv(PICKS[::-1]),
    },
    "picks beside whole matches": {"matches.csv": as_csv(MATCHES), "draft.json": json.dumps({"rows": PICKS})},
    "a list of picks beside whole matches": {
        "dota.db": database(
            {"matches": MATCHES, "picks": [{"match_id": m["match_id"], "picks_bans": picks_bans(m)} for m in MATCHES]}
        )
    },
    "a row a pick, in words": {
        "a.csv": as_csv(
            [
                facts
                | {
                    "turn": e["order"],
                    "action": "pick" if e["is_pick"] else "ban",
                    "side": SIDES[e["team"]],
                    "hero": hero_name(e["hero_id"]),
                }
                for match, facts in zip(MATCHES, FACTS, strict=True)
                for e in picks_bans(match)
            ]
        )
    },
    "a replay's team numbers": {
        "a.json": json.dumps(
            each_match(
                lambda m: {
                    "draft_timings": [
                        {"pick": True, "active_team": s + 2, "hero_id": h, "order": o} for o, s, h in draft(m)
                    ]
                }
            )
        )
    },
    "each team's picks": {
        "a.json": json.dumps(
            each_match(
                lambda m: {
                    "picks": {
                        name: [{"hero": h, "order": o} for o, s, h in draft(m) if s == side]
                        for side, name in enumerate(SIDES)
                    }
                }
            )
        )
    },
}
TRACED = [match | {"picks_bans": picks_bans(match)} for match in MATCHES]


@pytest.mark.parametrize("layout", LINEUPS | DRAFTS)
def test_every_layout_gives_the_same_snapshot(home, layout):
    ingested = ingest_files(home, (LINEUPS | DRAFTS)[layout])
    assert (ingested.kept, ingested.dropped) == (24, {})
    assert ingested.summary["unchecked"] == {}
    assert ingested.summary["traces"] == (24 if layout in DRAFTS else 0)
    assert ingested.hash == hash_of(home, TRACED if layout in DRAFTS else MATCHES)


def test_frames_are_read_and_joined_like_files(home):
    expected = hash_of(home, MATCHES)
    nested = pl.DataFrame(MATCHES).select(pl.struct(pl.all()).alias("match"))
    typed = pl.DataFrame(MATCHES).with_columns(pl.from_epoch("start_time"), duration=pl.duration(seconds="duration"))
    for at, frames in enumerate([nested, typed.lazy(), typed.to_arrow(), [pl.DataFrame(FACTS), pl.DataFrame(PLAYERS)]]):
        assert ingest(frames, f"frame{at}").hash == expected
    odd = pl.DataFrame(renamed(MATCHES, radiant_team="ours", dire_team="theirs"))
    assert ingest(odd, "odd", columns={"radiant_team": "ours", "dire_team": "theirs"}).hash == expected
    with pytest.raises(UserError, match=r"polars\.DataFrame"):
        ingest(MATCHES, "records")


def test_text_ids_join_but_are_not_stored(home):
    def hashed(rows):
        return as_csv([row | {"match_id": f"a{row['match_id']:x}"} for row in rows])

    expected = ingest_files(home, {"a.csv": as_csv([without(match, "match_id") for match in MATCHES])}).hash
    assert ingest_files(home, {"x.csv": hashed(PLAYERS), "y.csv": hashed(FACTS)}).hash == expected


def test_dotted_paths_name_columns(home):
    nested = [
        facts | {"x": {"a": {"b": m["radiant_team"]}, "c": m["dire_team"]}}
        for facts, m in zip(FACTS, MATCHES, strict=True)
    ]
    columns = ["radiant_team=data.x.a.b", "dire_team=x.c"]
    assert ingest_files(home, {"a.json": json.dumps({"data": nested})}, columns=columns).hash == hash_of(home, MATCHES)


def test_matches_that_a_table_lacks_are_counted(home):
    players = [row for row in PLAYERS[1:] if row["match_id"] != FACTS[5]["match_id"]]
    contrary = [{"match_id": m["match_id"], "radiant_win": m["radiant_win"] ^ (m is MATCHES[7])} for m in MATCHES[1:]]
    ingested = ingest_files(home, {"m.csv": as_csv(FACTS[1:]), "p.csv": as_csv(players), "w.csv": as_csv(contrary)})
    assert ingested.dropped == {"incomplete_lineup": 2, "no_winner": 1, "unreadable_winner": 1}


def test_columns_that_are_not_the_matchs_are_named_and_not_used(home):
    rows = each_player(
        lambda m, _, side, at, hero: (
            {"match_id": m["match_id"], "radiant_win": m["radiant_win"], "hero_id": hero}
            | {"team": side, "rank_tier": 11 + at}
        )
    )
    ingested = ingest_files(home, {"long.csv": as_csv(rows), "heroes.csv": as_csv(HEROES)})
    assert not open_snapshot(ingested.name).matches.bracket.any()
    for words in ("hero from hero_id", "Not used      'rank_tier'", "heroes.csv: nothing about"):
        assert words in str(ingested)
    numbered = [
        teams(m) | {"radiant_win": m["radiant_win"], "id": at, "rank": at, "date": at} for at, m in enumerate(MATCHES)
    ]
    assert ingest_files(home, {"a.csv": as_csv(numbered)}).summary["tables"][0]["unused"] == ["id", "rank", "date"]


def test_the_id_of_the_player_whose_history_it_is_is_not_the_matchs(home):
    history = [without(match, "match_id") | {"id": 86_745_912} for match in MATCHES]
    assert ingest_files(home, {"a.csv": as_csv(history)}).kept == 24


def test_an_order_within_each_team_is_no_trace(home):
    rows = each_player(lambda m, facts, side, at, hero: facts | {"hero_id": hero, "team": side, "order": at})
    assert ingest_files(home, {"a.csv": as_csv(rows)}).hash == hash_of(home, MATCHES)


REFUSED = {
    "could be radiant_team, and they differ": {
        "a.csv": as_csv(
            each_slot(
                lambda side, at, hero: {
                    f"{SIDES[side]}{at}_hero_id": hero,
                    f"{SIDES[side]}{at}_hero_name": hero_name(at + 1),
                }
            )
        )
    },
    "where Valve's is": LINEUPS["matches and players"]
    | {"heroes.csv": as_csv([h | {"id": at} for at, h in enumerate(HEROES)])},
    "name its side with --column": {
        "a.csv": as_csv(each_player(lambda m, facts, side, at, hero: facts | {"hero_id": hero, "side": side}))
    },
    "name its side with": {
        "a.csv": as_csv(each_player(lambda m, facts, side, at, hero: facts | {"hero_id": hero, "team": side + 1}))
    },
    "missing columns radiant_team": {
        "a.csv": as_csv(
            each_match(
                lambda m: {f"{s}_{at}": int(h in m[f"{s}_team"]) for s in SIDES for at, h in enumerate(roster(), 1)}
            )
        )
    },
    "missing column match_id": {"a.csv": as_csv([without(row, "match_id") | {"radiant_win": 1} for row in PLAYERS])},
    "does not say which side won": {"m.csv": as_csv(renamed(FACTS, radiant_win="win")), "p.csv": as_csv(PLAYERS)},
    "no match id in common": {
        "m.csv": as_csv(FACTS),
        "p.csv": as_csv([row | {"match_id": row["match_id"] + 1} for row in PLAYERS]),
    },
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_could_be_misread_is_refused(home, cause):
    with pytest.raises(UserError, match=cause):
        ingest_files(home, REFUSED[cause])


def test_a_named_file_of_matches_is_never_skipped(home):
    (home / "a.csv").write_text(as_csv(MATCHES[:12]))
    (home / "b.csv").write_text(as_csv(renamed(MATCHES[12:], radiant_win="y")))
    with pytest.raises(UserError, match=r"b\.csv: missing column radiant_win"):
        ingest([home / "a.csv", home / "b.csv"], "both")


def test_damaged_layouts_are_read_or_cleanly_refused(home):
    rng = random.Random(0)
    for files in (LINEUPS | DRAFTS).values():
        damaged = rng.choice(sorted(files))
        try:
            ingested = ingest_files(home, files | {damaged: mutate(files[damaged], rng)})
        except UserError:
            continue
        assert all(len(set(lineup) - {0}) == 10 for lineup in open_snapshot(ingested.name).matches.heroes.tolist())
