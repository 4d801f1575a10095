import csv
import gzip
import io
import json
import random
import zipfile
from datetime import UTC, datetime

import polars as pl
import pytest
from sample_matches import (
    as_csv,
    as_lines,
    database,
    hash_of,
    ingest_content,
    make_matches,
    mutate,
    parquet,
    without,
    workbook,
)

from dota_draft.data.snapshot import open_snapshot
from dota_draft.draft.heroes import roster
from dota_draft.errors import UserError
from dota_draft.ingest.formats import csv_files
from dota_draft.ingest.intake import ingest

MATCHES = make_matches()
TEAMS = ("radiant_team", "dire_team")
CSV = as_csv(MATCHES)


def respelled(change, *dropped):
    return [without(match, *dropped) | change(match) for match in MATCHES]


def teams_as(write):
    return as_csv(respelled(lambda match: {team: write(match[team]) for team in TEAMS}))


def ten_columns(header, write=str):
    def slots(match):
        return {header(side, n): write(match[f"{side}_team"][n]) for side in ("radiant", "dire") for n in range(5)}

    return as_csv(respelled(slots, *TEAMS))


def players(match):
    heroes = enumerate(match["radiant_team"] + match["dire_team"])
    slots = [{"player_slot": at % 5 + 128 * (at // 5), "hero_id": hero, "name": "O'Neil"} for at, hero in heroes]
    return {"players": slots[::-1]}


def zipped(**members):
    with zipfile.ZipFile(stored := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return stored.getvalue()


def uci(matches):
    def row(match):
        marks = [(hero in match["radiant_team"]) - (hero in match["dire_team"]) for hero in range(1, 114)]
        return ",".join(map(str, [1 if match["radiant_win"] else -1, 223, 2, 2, *marks])) + "\n"

    return "".join(map(row, matches))


def name_of(hero):
    return roster()[hero].name


SPELLINGS = {
    "semicolons.csv": as_csv(MATCHES, delimiter=";"),
    "tabs.tsv": as_csv(MATCHES, delimiter="\t"),
    "quoted.csv": as_csv(MATCHES, quoting=csv.QUOTE_ALL),
    "windows.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r").rstrip(),
    "upper.csv": CSV.upper().replace("_", " "),
    "titles.csv": "Matches, July\nmode,ranked\n\n" + CSV.replace("\n", "\n\n,,,\n  \n"),
    "spaced.csv": teams_as(lambda team: ",".join(map(str, team))).replace(",", ", "),
    "reversed.csv": as_csv([dict(reversed(match.items())) for match in MATCHES[::-1]]),
    "notes.csv": as_csv(respelled(lambda match: {"note": 'two\nlines, "quoted"'})),
    "spaces.csv": teams_as(lambda team: " ".join(map(str, team[::-1]))),
    "postgres.csv": teams_as(lambda team: "{" + ",".join(map(str, team)) + "}"),
    "numpy.csv": teams_as(lambda team: "[" + " ".join(f"{hero:3}" for hero in team) + "]"),
    "dashes.csv": teams_as(lambda team: "-".join(map(str, team))),
    "names.csv": teams_as(lambda team: "|".join(map(name_of, team)).upper()),
    "name-lists.csv": teams_as(lambda team: list(map(name_of, team))),
    "internal.csv": teams_as(lambda team: " ".join(f"npc_dota_hero_{roster()[h].internal_name}" for h in team)),
    "wide.csv": ten_columns(lambda side, n: f"{side}_hero_{n}", float),
    "short.csv": ten_columns(lambda side, n: f"{side[0]}{n + 1}_hero", name_of),
    "worded.csv": ten_columns(lambda side, n: f"Hero {n + 1} ({side})"),
    "sides.csv": as_csv(respelled(lambda m: {"Winner": "Radiant" if m["radiant_win"] else "dire"}, "radiant_win")),
    "dire.csv": as_csv(respelled(lambda match: {"dire_win": int(not match["radiant_win"])}, "radiant_win")),
    "signs.csv": as_csv(respelled(lambda match: {"radiant_win": 1 if match["radiant_win"] else -1})),
    "dates.csv": as_csv(respelled(lambda match: {"start_time": datetime.fromtimestamp(match["start_time"], UTC)})),
    "numbers.csv": as_csv(
        respelled(lambda m: {"start_time": m["start_time"] * 1000, "duration": f"{m['duration']:,}"})
    ),
    "clock.csv": as_csv(respelled(lambda m: {"duration": "{}:{:02}".format(*divmod(m["duration"], 60))})),
    "players.csv": as_csv(respelled(players, *TEAMS)),
    "listing.json": json.dumps(MATCHES, indent=2),
    "old-listing.json": json.dumps(respelled(lambda m: {team: ",".join(map(str, m[team])) for team in TEAMS})),
    "pages.json": json.dumps(MATCHES[:20], indent=1) + json.dumps(MATCHES[10:], indent=1),
    "explorer.json": json.dumps({"command": "SELECT", "rows": MATCHES, "fields": [{"name": "match_id"}], "err": None}),
    "steam.json": json.dumps({"result": {"status": 1, "matches": respelled(players, *TEAMS)}}),
    "league.jsonl": as_lines(respelled(lambda match: players(match) | {team: {"name": "A team"} for team in TEAMS})),
    "upper.jsonl": "\ufeffMy matches\n\n" + as_lines({k.upper(): v for k, v in m.items()} for m in MATCHES),
    "no-suffix": as_lines(MATCHES),
    "lines.jsonl.gz": gzip.compress(as_lines(MATCHES).encode(), mtime=0),
    "table.csv.gz": gzip.compress(CSV.encode(), mtime=0),
    "lists.parquet": parquet(pl.DataFrame(MATCHES)),
    "typed.parquet": parquet(pl.DataFrame(respelled(players, *TEAMS)).with_columns(pl.from_epoch("start_time"))),
    "powershell.csv": ("#TYPE System.Management.Automation.PSCustomObject\n" + CSV).encode("utf-16"),
    "big-endian.json": ("\ufeff" + json.dumps(MATCHES)).encode("utf-16-be"),
    "unquoted.csv": CSV.replace('"', ""),
    "not-a-number.jsonl": as_lines(respelled(lambda match: {"avg_mmr": float("nan"), "chat": "\ud800"})),
    "matches.db": database({"matches": MATCHES, "notes": [{"id": 1, "date": "2020-01-01"}]}),
    "matches.sqlite.gz": gzip.compress(database({'odd "name"': MATCHES}), mtime=0),
    "book.xlsx": workbook(
        {"About": [["Scrims"]], "July": [["Title"], [], list(MATCHES[0]), *map(dict.values, MATCHES)]}
    ),
    "mixed.zip": zipped(
        **{"a/1.csv": as_csv(MATCHES[:9]), "2.parquet": parquet(pl.DataFrame(MATCHES[9:])), "__MACOSX/1.csv": "\0"}
    ),
}


def test_a_snapshot_holds_what_the_file_says(home):
    stored = open_snapshot(ingest_content(home, CSV).name).matches
    assert stored.heroes.tolist() == [sorted(m["radiant_team"]) + sorted(m["dire_team"]) for m in MATCHES]
    assert stored.bracket.tolist() == [match["avg_rank_tier"] // 10 for match in MATCHES]
    for column in ("match_id", "start_time", "duration", "radiant_win"):
        assert getattr(stored, column).tolist() == [match[column] for match in MATCHES]


@pytest.mark.parametrize("file", SPELLINGS)
def test_every_spelling_gives_the_same_hash(home, file):
    assert ingest_content(home, SPELLINGS[file], file).hash == hash_of(home, MATCHES)


def test_blocks_may_end_anywhere(home, monkeypatch):
    expected = hash_of(home, MATCHES)
    monkeypatch.setattr(csv_files, "BLOCK", 1000)
    monkeypatch.setattr(csv_files, "HEADER_LINES", 2)
    assert ingest_content(home, SPELLINGS["notes.csv"]).hash == expected


def test_the_uci_table_equals_its_line_ups(home):
    old = [m for m in make_matches(100) if max(m["radiant_team"] + m["dire_team"]) <= 113]
    plain = as_csv([{key: match[key] for key in (*TEAMS, "radiant_win")} for match in old])
    outcome = ingest_content(home, "Results\n" + uci(old[::-1]).replace(",", ";"))
    assert (outcome.manifest.hash, outcome.kept) == (ingest_content(home, plain).manifest.hash, len(old))


def test_folders_and_globs_read_each_file_once(home):
    (home / "in [1]" / "deep").mkdir(parents=True)
    (home / "in [1]" / "a.csv").write_text(as_csv(MATCHES[:10]))
    (home / "in [1]" / "README.md").write_text("Not matches")
    (home / "in [1]" / "deep" / "b.json").write_text(json.dumps(MATCHES[10:]))
    outcome = ingest([str(home / "in [1]"), str(home / "**" / "*.csv")], "both")
    assert (outcome.summary["rows"], outcome.kept) == (30, 30)


AMBIGUOUS = {
    "--column 'radiant_win=result'": (
        as_csv(respelled(lambda match: {"result": int(match["radiant_win"])}, "radiant_win")),
        ["radiant_win=Result"],
    ),
    "--column radiant_team=HEADER (or five": (
        ten_columns(lambda side, n: f"h{n + 5 * (side == 'dire')}"),
        ["radiant_team=h0,h1,h2,h3,h4", "dire_team=h5,h6,h7,h8,h9"],
    ),
    "--column radiant_team=HEADER.": (
        as_csv(respelled(lambda m: {"radiant": m["dire_team"], "radiant_picks": m["radiant_team"]}, "radiant_team")),
        ["radiant_team=radiant_picks"],
    ),
    "--column start_time=HEADER": (
        as_csv(respelled(lambda match: {"start_time": "Tuesday", "unix": match["start_time"]})),
        ["start_time=unix"],
    ),
    "--column match_id=": (
        as_csv(respelled(lambda match: {"match_id": "8.9E+09", "full": match["match_id"]})),
        ["match_id=full"],
    ),
}


@pytest.mark.parametrize("flag", AMBIGUOUS)
def test_what_is_ambiguous_names_the_flag_that_settles_it(home, flag):
    content, columns = AMBIGUOUS[flag]
    with pytest.raises(UserError) as refusal:
        ingest_content(home, content)
    assert flag in str(refusal.value)
    assert ingest_content(home, content, columns=columns).hash == hash_of(home, MATCHES)


REFUSED = {
    "stats.json": (json.dumps({"rows": [{"hero_id": 1}]}), "missing columns radiant_team, dire_team, radiant_win"),
    "empty.csv": ("", "no rows"),
    "no-teams.csv": (teams_as(lambda team: ""), "No match was kept. Dropped: 30 incomplete lineup"),
    "cut.csv": (CSV[:-9], "line 31 has a stray or unclosed quote"),
    "cut.csv.gz": (gzip.compress(CSV.encode())[:-30], "damaged or cut short"),
    "cut.json": (json.dumps(MATCHES, indent=1)[:200], "line 13, column"),
    "cut.parquet": (SPELLINGS["lists.parquet"][:-9], "not a whole Parquet file"),
    "binary.xls": (b"\xd0\xcf\x11\xe0" + bytes(99), r"api.ingest\(frame\)"),
    "cut.xlsx": (SPELLINGS["book.xlsx"][:-99], "damaged or cut short"),
    "far.xlsx": (workbook({"far": [[1], *[[]] * 9_999, [None] * 16_000 + [1]]}), "reaches to cell"),
    "cut.db": (SPELLINGS["matches.db"][:150], "SQLite cannot read it"),
    "deep.json": ("[" * 200_000, "nested too deeply"),
    "bomb.csv.gz": (gzip.compress(b"x" * 2**20) * 40, "a line has over"),
    "bomb.json.gz": (gzip.compress(b" " * 2**20) * 40, "expands to over"),
    "spilled.csv": (CSV.replace("\n", ",1\n").replace(",1\n", "\n", 1), "more cells than the header"),
}


@pytest.mark.parametrize("file", REFUSED)
def test_refusals_name_the_cause_and_leave_nothing(home, file):
    with pytest.raises(UserError, match=REFUSED[file][1]):
        ingest_content(home, REFUSED[file][0], file)
    assert [path.name for path in home.iterdir()] == [file]


def test_a_column_option_that_fits_no_file_is_refused(home):
    with pytest.raises(UserError, match="no file has that header"):
        ingest_content(home, CSV, columns=["duration=lenght"])


@pytest.mark.parametrize("seed", range(2))
def test_damaged_files_are_read_or_cleanly_refused(home, seed):
    rng, samples = random.Random(seed), SPELLINGS | {"uci.csv": uci(MATCHES)}
    for file, content in samples.items():
        try:
            outcome = ingest_content(home, mutate(content, rng), file)
        except UserError:
            continue
        heroes = open_snapshot(outcome.name).matches.heroes
        assert len(heroes) == outcome.kept and heroes.min() > 0
        assert all(len(set(lineup)) == 10 for lineup in heroes.tolist())
