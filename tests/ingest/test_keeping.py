import json

import numpy as np
import polars as pl
import pytest
from sample_matches import as_csv, as_lines, database, hash_of, ingest_files, make_matches, parquet, without

from dota_draft.api import ingest
from dota_draft.data.columns import Kind
from dota_draft.data.snapshot import open_snapshot, snapshots_folder
from dota_draft.errors import UserError
from dota_draft.evaluation.breakdowns import BREAKDOWNS

MATCHES = make_matches(12)
SIDES = ("radiant", "dire")


def seats(match):
    return [(side, at, hero) for side, name in enumerate(SIDES) for at, hero in enumerate(match[f"{name}_team"])]


def facts(match):
    return without(match, "radiant_team", "dire_team")


def region(match):
    return ("NA", "EU", "SEA")[match["match_id"] % 3]


def mmr(match, hero):
    return 1000 * (match["match_id"] % 5) + hero


def account(hero):
    """Each hero has its own player."""
    return 71_000_000 + hero


def player(match, side, at, hero):
    return {"hero_id": hero, "player_slot": 128 * side + at, "account_id": account(hero), "mmr": mmr(match, hero)}


def players(match):
    return [player(match, *seat) for seat in reversed(seats(match))]


def numbered(pattern, heroes=True):
    """Matches with a column for each value of each seat."""

    def cells(match, side, at, hero):
        values = {"player": account(hero), "mmr": mmr(match, hero)} | ({"hero": hero} if heroes else {})
        return {pattern.format(side=SIDES[side], n=at + 1, key=key): value for key, value in values.items()}

    return [
        (facts(match) if heroes else match)
        | {"region": region(match)}
        | {header: value for seat in seats(match) for header, value in cells(match, *seat).items()}
        for match in MATCHES
    ]


def team(match, name):
    heroes = match[f"{name}_team"]
    return {"heroes": heroes, "players": list(map(account, heroes)), "mmr": [mmr(match, hero) for hero in heroes]}


def stratz_player(match, side, at, hero):
    return {"heroId": hero, "isRadiant": not side, "steamAccount": {"id": account(hero)}, "mmr": mmr(match, hero)}


def each_match(more):
    return [facts(match) | {"region": region(match)} | more(match) for match in MATCHES]


LISTED = each_match(lambda match: {"players": players(match)})
FACTS = each_match(lambda match: {})
PLAYER_ROWS = [{"match_id": match["match_id"]} | each for match in MATCHES for each in players(match)]
SIDE_LISTS = each_match(lambda m: {f"{name}_{key}": cell for name in SIDES for key, cell in team(m, name).items()})
LAYOUTS = {
    "numbered": {"a.csv": as_csv(numbered("{side}_{key}_{n}"))},
    "numbered players": {"a.csv": as_csv(numbered("{side}Player{n}_{key}"))},
    "numbered beside lists": {"a.csv": as_csv(numbered("{side}_{key}_{n}", heroes=False))},
    "lists beside lists": {"a.jsonl": as_lines(SIDE_LISTS)},
    "typed lists beside lists": {"a.parquet": parquet(pl.DataFrame(SIDE_LISTS))},
    "objects": {"a.jsonl": as_lines(LISTED)},
    "typed objects": {"a.parquet": parquet(pl.DataFrame(LISTED))},
    "printed objects": {"a.csv": as_csv(LISTED)},
    "nested keys": {"a.json": json.dumps(each_match(lambda m: {"players": [stratz_player(m, *s) for s in seats(m)]}))},
    "objects of each team": {
        "a.jsonl": as_lines(each_match(lambda m: {"radiant": players(m)[5:], "dire": players(m)[:5]}))
    },
    "flattened objects": {
        "a.csv": as_csv(
            each_match(lambda m: {f"players.{n}.{k}": v for n, each in enumerate(players(m)) for k, v in each.items()})
        )
    },
    "a row a player": {"a.csv": as_csv([without(row, "players") | p for row in LISTED for p in row["players"]])},
    "a row a team": {
        "a.csv": as_csv([row | {"side": s} | team(m, s) for row, m in zip(FACTS, MATCHES, strict=True) for s in SIDES])
    },
    "joined": {"a.db": database({"matches": FACTS, "players": PLAYER_ROWS})},
    "joined to whole matches": {
        "matches.csv": as_csv(MATCHES),
        "players.csv": as_csv(PLAYER_ROWS),
        "regions.csv": as_csv([{"match_id": match["match_id"], "region": region(match)} for match in MATCHES]),
    },
    "winners apart": {
        "drafts.jsonl": as_lines([without(row, "radiant_win") for row in LISTED]),
        "results.csv": as_csv([{key: match[key] for key in ("match_id", "radiant_win")} for match in MATCHES]),
    },
    "a listing, then details": {"a.csv": as_csv(MATCHES), "b.jsonl": as_lines(LISTED)},
    "two layouts": {"a.jsonl": as_lines(LISTED[:5]), "b.csv": as_csv(numbered("{side}_{key}_{n}")[5:])},
}


def kept(home, files, keep=(), **options):
    return open_snapshot(ingest_files(home, files, keep=keep, **options).name).matches


def labels(column):
    return np.array(["", *column.labels])[column.values].tolist()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_keeps_each_value_with_its_match_or_hero(home, layout):
    made = ingest_files(home, LAYOUTS[layout], keep="region,mmr,player")
    assert made.hash == hash_of(home, MATCHES)
    matches = open_snapshot(made.name).matches
    assert labels(matches.column("region")) == list(map(region, MATCHES))
    expected = [[mmr(match, hero) for hero in heroes] for match, heroes in zip(MATCHES, matches.heroes, strict=True)]
    assert matches.column("mmr").values.tolist() == expected
    pairs = set(zip(matches.column("player").values.ravel(), matches.heroes.ravel(), strict=True))
    assert len(pairs) == len(np.unique(matches.heroes)) == matches.column("player").values.max()
    assert matches.column("games").digest == matches.column("games_on_hero").digest
    assert made.summary["left_out"] == []


def test_the_summary_names_what_was_left_out(home, dota_draft):
    rows = [row | {"cluster": 1} | {f"f{n}": 0 for n in range(200)} for row in numbered("{side}_{key}_{n}")]
    (home / "a.csv").write_text(as_csv(rows))
    (home / "b.jsonl").write_text(as_lines([row | {f"stat_{chr(97 + n)}": n for n in range(3)} for row in LISTED]))
    printed = dota_draft("ingest", home / "a.csv", home / "b.jsonl", "--name", "a", "--keep", "region")
    assert "player, mmr, cluster, f0 to f199, stat_a, stat_b, stat_c, account_id; store any" in printed
    assert "region: a category (labels: 3), 100.0% known" in printed


def frame(**columns):
    return pl.DataFrame(MATCHES).with_columns(pl.Series(name, cells * 6)[:12] for name, cells in columns.items())


def column_of(header, cells, keep=None):
    ingest(frame(**{header: cells}), "a", keep=keep or header)
    [column] = open_snapshot("a").matches.columns.values()
    return column


@pytest.mark.parametrize(
    ("header", "cells", "keep", "expected"),
    [
        ("ping", ["1,5", "NA", " 20"], None, [1.5, np.nan, 20]),
        ("prize", ["1,500", "20", "inf"], None, [1500, 20, np.nan]),
        ("prize", ["1 500,5", "2,000,000", "#DIV/0!"], None, [1500.5, 2e6, np.nan]),
        ("region", ["EU", "eu", "\N{FULLWIDTH LATIN CAPITAL LETTER E}U "], None, ["EU"] * 3),
        ("Is Lan", [True, False, None], None, [1, 0, np.nan]),
        ("ping", ["1", "2", "slow"], "ping:number", [1, 2, np.nan]),
        ("region", [3.0, 15.0, None], None, ["3", "15", ""]),
        ("patch", ["7.30", "7.3", "7.31b"], None, ["7.30", "7.3", "7.31b"]),
        ("league.name", ["NA", "EU", "null"], "event=league.name", ["NA", "EU", ""]),
        ("stars", [1, 2, 10], "stars:category", ["1", "2", "10"]),
    ],
)
def test_cells_become_numbers_or_categories(header, cells, keep, expected):
    column = column_of(header, cells, keep)
    found = labels(column) if column.kind == Kind.CATEGORY else column.values.tolist()
    np.testing.assert_equal(found[:3], expected)


@pytest.mark.parametrize(
    ("header", "keep", "after_game"),
    [
        ("radiant_score", None, True),
        ("goldPerMinute", "pace=goldPerMinute", True),
        ("party_size", None, False),
        ("party_size", "party_size:after-game", True),
        ("behavior_score", "behavior_score:before-game", False),
    ],
)
def test_what_is_known_only_after_the_game_is_marked(header, keep, after_game):
    assert column_of(header, [1, 2], keep).after_game == after_game


def test_a_column_that_gives_the_winner_away_is_marked_whatever_its_name(capsys):
    random = np.random.default_rng(0)
    won, noise = random.random(400) < 0.5, random.normal(size=400)
    columns = {"gg": np.where(won, "a", "b"), "odds": won + noise, "code": [f"x{row}" for row in range(400)]}
    columns |= {"nw": 4 * won + noise, "radiant_shift": 25 * won, "dire_shift": 25 * ~won, "radiant_win": won}
    matches = pl.DataFrame(make_matches(400)).with_columns(pl.DataFrame(columns))
    ingest(matches, "a", keep="gg,odds,code,nw,shift,trusted=nw:before-game")
    marked = [name for name, column in open_snapshot("a").matches.columns.items() if column.after_game]
    assert marked == ["gg", "nw", "shift"]
    assert "--keep 'nw:before-game'" in capsys.readouterr().err


def test_the_winners_own_column_is_after_the_game_under_any_name():
    ingest(frame().rename({"radiant_win": "y"}), "a", columns={"radiant_win": "y"}, keep=["hint=y:before-game"])
    assert open_snapshot("a").matches.column("hint").after_game


@pytest.mark.parametrize(
    ("key", "keep", "spell"),
    [
        ("account_id", "player", account),
        ("account_id", "who=account_id:category", account),
        ("personaname", "personaname", "secret{}".format),
        ("gamerTag", "gamerTag", "secret{}".format),
        ("steamid32", "steamid32", account),
        ("name", "name", "secret{}".format),
        ("who", "who", lambda hero: 76561198071000000 + hero),
        ("who", "who:identity", account),
    ],
)
def test_nothing_that_names_a_player_is_stored(home, key, keep, spell):
    rows = each_match(
        lambda m: {"players": [without(p, "account_id") | {key: spell(p["hero_id"])} for p in players(m)]}
    )
    cut_short = json.dumps({key: spell(1), "players": []})[:-5] + "\n"
    made = ingest_files(home, {"a.jsonl": as_lines(rows) + cut_short}, keep=keep)
    column = next(iter(open_snapshot(made.name).matches.columns.values()))
    assert column.identifies_player and not column.labels and column.values.max() <= 120
    written = b"".join(path.read_bytes() for path in (snapshots_folder() / made.name).iterdir())
    assert str(spell(1))[:6].encode() not in written and b"71000" not in written


def test_a_category_with_a_label_for_nearly_every_hero_is_taken_for_players(home):
    rows = [
        facts(m) | {"players": [p | {"who": f"x{n}y{p['hero_id']}"} for p in players(m)]}
        for n, m in enumerate(make_matches(30))
    ]
    assert kept(home, {"a.jsonl": as_lines(rows)}, "who").column("who").identifies_player


@pytest.mark.parametrize("hidden", [None, 0, 4294967295, "Anonymous", "private"])
def test_anonymous_players_are_missing(home, hidden):
    rows = each_match(lambda m: {"players": [p | {"account_id": hidden} for p in players(m)[:3]] + players(m)[3:]})
    matches = kept(home, {"a.jsonl": as_lines(rows)}, "player")
    assert (matches.column("player").known.sum(1) == 7).all()
    assert (matches.column("rating").known == matches.column("player").known).all()


def test_a_player_who_is_once_twice_in_a_match_keeps_their_rating():
    seats = {f"{side}_player_{at + 1}": [f"{side}{at}"] * 40 for side in SIDES for at in range(5)}
    seats["radiant_player_2"][30] = "radiant0"
    ingest(pl.DataFrame(make_matches(40)).with_columns(pl.DataFrame(seats), radiant_win=True), "a", keep="player")
    ratings = open_snapshot("a").matches.column("rating")
    assert ratings.known[29:32].sum(axis=1).tolist() == [10, 8, 10]
    assert ratings.values[31, :5].min() >= ratings.values[29, :5].min() > 0.2


def test_a_value_for_each_side_goes_to_its_heroes(home):
    matches = kept(home, {"a.csv": as_csv([m | {"dire_team_id": 8, "radiant_team_id": 7} for m in MATCHES])}, "team_id")
    assert labels(matches.column("team_id")) == [["7"] * 5 + ["8"] * 5] * 12


def test_columns_follow_the_sides_that_mirrored_copies_end_with(home):
    def written(match, first, second):
        teams = {"radiant": match[f"{first}_team"], "dire": match[f"{second}_team"]}
        lists = {f"{side}_{key}": heroes for side, heroes in teams.items() for key in ("team", "mmr")}
        bans = {f"{side}_bans": [1000 + min(heroes) % 20, 1020] for side, heroes in teams.items()}
        return lists | bans | {"radiant_win": first == "radiant", "radiant_lowest": min(teams["radiant"])}

    rows = [written(match, *sides) for match in make_matches(40) for sides in (SIDES, SIDES[::-1])]
    matches = kept(home, {"a.jsonl": as_lines(rows)}, "mmr,radiant_lowest")
    assert 10 < matches.radiant_win.sum() < 30
    assert (matches.column("mmr").values == matches.heroes).all()
    assert (matches.column("radiant_lowest").values == matches.heroes[:, 0]).all()
    hero, side, _ = matches.column("bans").values[:, 0].T
    assert (hero == 1000 + matches.heroes[np.arange(40), 5 * side] % 20).all()


@pytest.mark.parametrize(
    ("keep", "message"),
    [
        ("regoin", "Did you mean 'region'"),
        ("region:text", "Unknown --keep trait"),
        ("region,Region", "twice"),
        ("player=region", "needs a value for each hero"),
        ("player,rating=mmr", "--keep 'listed_rating=mmr'"),
        *((f"{name}=region", "cannot name a column") for name in ("target", *BREAKDOWNS)),
        ("chat", "holds lists"),
        ("steam_id", "were rounded"),
        ("empty", "always empty"),
    ],
)
def test_what_cannot_be_kept_is_refused(home, keep, message):
    rows = [row | {"chat": [{"name": "secret"}], "empty": None, "steam_id": "7.65612E+16"} for row in LISTED]
    with pytest.raises(UserError, match=message):
        ingest_files(home, {"a.jsonl": as_lines(rows)}, keep=keep)


def test_a_stray_word_among_numbers_is_refused():
    with pytest.raises(UserError, match=r"such as 'slow'.*--keep 'ping:number'"):
        ingest(frame(ping=["slow", "1", "2"]), "a", keep="ping")


def test_a_name_is_reused_only_with_the_same_columns():
    ingest(frame(ping=[1, 2]), "a", keep="ping")
    assert ingest(frame(ping=[1, 2]).reverse(), "a", keep="ping").summary["existed"]
    for other, keep in [(frame(ping=[2, 1]), "ping"), (frame(pong=[1, 2]), "pong")]:
        with pytest.raises(UserError, match=f"not this column {keep}"):
            ingest(other, "a", keep=keep)
