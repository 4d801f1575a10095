import json
import os
import re
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import polars as pl
import pytest
from collector_kills import drill, stored_matches, true_matches
from filelock import FileLock
from opendota_server import HTML, KEY, START, Server, make_world
from sample_matches import ingest_content
from typer.testing import CliRunner

from dota_draft.cli import app
from dota_draft.collect import collector, opendota
from dota_draft.collect.database import open_database, snapshot_collected
from dota_draft.data.snapshot import SPLITS, open_snapshot
from dota_draft.errors import UserError
from dota_draft.ingest.cohort import Cohort

WORLD = make_world(6000, hours=48)
RANKED = WORLD.filter(game_mode=22, lobby_type=7)


class Clock:
    now = 1_800_000_030.0

    def time(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(opendota, "time", clock := Clock())
    monkeypatch.delenv("OPENDOTA_API_KEY", raising=False)
    with Server(WORLD, START + 36 * 3600, clock.time) as running:
        monkeypatch.setenv("OPENDOTA_URL", running.url)
        running.sleep = clock.sleep
        yield running


def collect(server, *options):
    arguments = ["collect", "--base-url", server.url, *map(str, options)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).output


def holds_newest(home, count, world=WORLD):
    stored = stored_matches(home)
    return len(stored) == count and stored == true_matches(world, stored[-1][0], count)


def calls_to(server, route):
    return [query for path, query, _ in server.requests if route in path]


@pytest.mark.parametrize("route", ["explorer", "listing"])
def test_it_stays_behind_and_misses_no_long_game(home, server, route):
    collect(server, "--matches", 1500, "--route", route)
    assert holds_newest(home, 1500, WORLD if route == "explorer" else WORLD.drop_nulls("avg_rank_tier"))
    assert 4 * 3600 < server.now - stored_matches(home)[-1][1] < 6 * 3600


def test_later_runs_fill_both_ways_and_fetch_nothing_twice(home, server):
    collect(server, "--matches", 300)
    first = stored_matches(home)
    server.set_now(START + 48 * 3600)
    collect(server, "--matches", 100)  # leaves a gap
    fetched = []
    server.edit = lambda body: fetched.extend(body["rows"] if isinstance(body, dict) else ()) or body
    assert "has only" in collect(server, "--matches", 10**6)
    stored = stored_matches(home)
    assert holds_newest(home, len(stored)) and stored[0][0] == RANKED["match_id"].min()
    assert stored[-1][0] > first[-1][0] and not {row["match_id"] for row in fetched} & {match[0] for match in first}


def test_collecting_other_modes_is_not_taken_for_covered(home, server):
    collect(server, "--matches", 200)
    collect(server, "--matches", 200, "--modes", "all")
    assert {match[3] for match in stored_matches(home)} == {2, 22, 23}


def test_dates_bound_the_collection(server):
    server.set_now(START + 48 * 3600)
    collect(server, "--since", "2026-07-26", "--until", "2026-07-26")
    start = datetime(2026, 7, 26, tzinfo=UTC).timestamp()
    day = RANKED.filter(pl.col("start_time").is_between(start, start + 86_399))["match_id"].to_list()
    with open_database() as database:
        stored = {match_id for block in database.blocks() for match_id in block.cells["match_id"][0]}
    assert set(day) <= stored and len(stored) < 1.15 * len(day)


def test_it_paces_itself_by_the_headers(home, server):
    server.per_minute = 5
    collect(server, "--matches", 600, "--route", "listing")
    assert len(server.requests) > 10 and server.served["minute 429"] == 0


def test_the_daily_limit_stops_it_and_the_next_day_finishes(home, server):
    server.per_day = 40
    with pytest.raises(UserError, match="after 2027-01-16 00:00 UTC"):
        collect(server, "--matches", 1000, "--traces", 50)
    assert len(server.requests) == 40
    with pytest.raises(UserError, match="daily limit"):  # told by a 429 this time
        collect(server, "--matches", 1000, "--traces", 50)
    assert len(server.requests) == 41
    server.sleep(86_400)
    server.set_now(server.now + 36_000)
    server.per_day = 3000
    collect(server, "--matches", 1000, "--traces", 50)
    assert holds_newest(home, 1000)


@pytest.mark.parametrize("fault", ["minute 429", "500", "502 HTML", "200 HTML", "cut short", "dropped connection"])
def test_passing_faults_are_retried_with_back_off_up_to_a_cap(server, fault):
    server.fault, began = lambda *_: fault, server.clock()
    with pytest.raises(UserError, match="failed 8 times"):
        collect(server)
    assert len(server.requests) == 8 and server.clock() - began > 120


def window_widths(server):
    bounds = (re.findall(r"\d{10}", query["sql"]) for query in calls_to(server, "explorer"))
    return [int(ids[1]) - int(ids[0]) for ids in bounds if len(ids) == 2]


def fail_explorer(server, fault, times):
    server.fault = lambda path, _: fault if "explorer" in path and server.served[fault] < times else None


@pytest.mark.parametrize("fault", ["query timeout", "read timeout"])
def test_timeouts_halve_the_window_and_what_the_listing_omits_is_fetched_later(home, server, fault):
    fail_explorer(server, fault, times=9)
    assert "using /publicMatches" in collect(server, "--matches", 300)
    assert window_widths(server) == [64_000 >> halvings for halvings in range(9)]
    assert holds_newest(home, 300, WORLD.drop_nulls("avg_rank_tier"))
    collect(server, "--matches", 400)
    assert holds_newest(home, 400) and None in {match[5] for match in stored_matches(home)}


@pytest.mark.parametrize("fault", ["full pool", "gateway timeout"])
def test_a_busy_database_is_waited_for_with_the_window_unchanged(home, server, fault):
    fail_explorer(server, fault, times=9)
    began = server.clock()
    assert "/publicMatches" not in collect(server, "--matches", 1000)
    assert holds_newest(home, 1000) and set(window_widths(server)) == {64_000}
    assert server.clock() - began > 180 and len(calls_to(server, "explorer")) < 20


def test_after_a_spell_of_the_listing_it_returns_to_explorer_and_fills_in(home, server, monkeypatch):
    monkeypatch.setattr(collector, "LISTING_SPELL", 5)
    fail_explorer(server, "full pool", times=opendota.EXPLORER_ATTEMPTS)
    assert "using /publicMatches" in collect(server, "--matches", 1000)
    assert holds_newest(home, 1000)


@pytest.mark.parametrize("body", [HTML, {"error": "Forbidden"}])
def test_a_closed_explorer_suggests_the_other_route(server, body):
    server.faults["403"] = (403, body)
    fail_explorer(server, "403", times=99)
    with pytest.raises(UserError, match="--route listing"):
        collect(server)
    assert server.served["403"] == 1


def edit_rows(server, change):
    """Applies `change` to the rows of either route's replies."""

    def edit(body):
        if isinstance(body, list):
            return change(body)
        rows = change(body["rows"])
        return body | {"rows": rows, "rowCount": len(rows)}

    server.edit = edit


def calls_to_plan(server, home):
    """How many calls come before the first page of matches."""
    collect(server, "--matches", 1)
    shutil.rmtree(home / "data")
    calls, server.requests = len(server.requests) - 1, []
    return calls


ROUTES = pytest.mark.parametrize(
    ("route", "world"), [("explorer", WORLD), ("listing", WORLD.drop_nulls("avg_rank_tier"))], ids=["sql", "listing"]
)


@ROUTES
def test_repeats_within_a_page_count_once(home, server, route, world):
    edit_rows(server, lambda rows: rows + rows[:8])
    result = json.loads(collect(server, "--matches", 500, "--route", route, "--json"))
    assert holds_newest(home, 500, world) and result["added_matches"] == 500


@ROUTES
def test_one_empty_page_neither_ends_the_collection_nor_leaves_a_hole(home, server, route, world):
    first_page = calls_to_plan(server, home) + 1
    edit_rows(server, lambda rows: [] if len(server.requests) == first_page else rows)
    assert "has only" not in collect(server, "--matches", 500, "--route", route)
    assert holds_newest(home, 500, world) and server.now - stored_matches(home)[-1][1] < 6 * 3600


@ROUTES
@pytest.mark.parametrize("blank", [{"radiant_team": None}, {"dire_team": []}, {"radiant_win": None}])
def test_a_field_that_is_blank_throughout_a_page_stops_it(home, server, route, world, blank):
    edit_rows(server, lambda rows: [row | blank for row in rows])
    with pytest.raises(UserError, match=f"'{next(iter(blank))}' is empty in all"):
        collect(server, "--matches", 200, "--route", route)
    assert not stored_matches(home)


def test_a_key_that_is_not_accepted_is_named_as_the_cause_of_the_daily_limit(server, monkeypatch):
    monkeypatch.setenv("OPENDOTA_API_KEY", KEY)
    server.hears_key, server.per_day = False, 3
    with pytest.raises(UserError, match=r"daily limit.*not being accepted"):
        collect(server, "--max-calls", 99)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda body: body | {"rows": [row | {"dire_team": {}} for row in body["rows"]]}, "'dire_team' holds"),
        (lambda body: body | {"rows": [{"match_id": 1}], "rowCount": 1}, "no 'start_time'"),
        (lambda body: body | {"rows": body["rows"][:5]}, "holds 5 of"),
        (lambda body: {"data": body["rows"]}, "no 'rows'"),
        (lambda body: {"err": 'error: column "dire_team" does not exist'}, "does not exist"),
    ],
)
def test_a_changed_reply_is_named_and_not_stored(home, server, edit, message):
    server.edit = lambda body: edit(body) if isinstance(body, dict) else body
    with pytest.raises(UserError, match=message):
        collect(server, "--matches", 100)
    server.edit = lambda body: body
    collect(server, "--matches", 100)
    assert holds_newest(home, 100)


def test_a_key_needs_a_budget_travels_in_a_header_and_is_never_shown(home, server, monkeypatch):
    monkeypatch.setenv("OPENDOTA_API_KEY", KEY)
    with pytest.raises(UserError, match="--max-calls"):
        collect(server)
    assert not server.requests
    with pytest.raises(UserError, match="budget of 3 calls"):
        collect(server, "--max-calls", 3)
    assert len(server.requests) == 3
    output = collect(server, "--matches", 100, "--max-calls", 250)
    assert output.startswith("Calling with a key: at most 250 calls, which cost up to $0.03.")
    assert {authorization for _, _, authorization in server.requests} == {f"Bearer {KEY}"}
    snapshot_collected("keyed", Cohort())
    written = [path.read_bytes().decode("latin-1") for path in home.rglob("*") if path.is_file()]
    assert KEY not in "".join([output, str([query for _, query, _ in server.requests]), *written])

    monkeypatch.setenv("OPENDOTA_API_KEY", wrong := KEY.replace("b", "c"))
    server.requests.clear()
    with pytest.raises(UserError, match="refused the key") as refusal:
        collect(server, "--max-calls", 9)
    assert wrong[:20] not in str(refusal.value) and len(server.requests) == 1


def test_traces_reach_every_split_and_are_not_fetched_again(server):
    collect(server, "--matches", 2000, "--traces", 40)
    asked = len(calls_to(server, "/matches/"))
    collect(server, "--matches", 2000, "--traces", 40)
    assert 40 < asked == len(calls_to(server, "/matches/"))  # some have no picks, so a neighbour stands in
    stored = open_snapshot(snapshot_collected("traced", Cohort()).manifest.name)
    assert [len(stored.split(split).trace_rows) for split in SPLITS] == pytest.approx([32, 4, 4], abs=1)


def test_one_broken_match_does_not_stop_the_traces(server):
    broken = []
    server.fault = lambda path, _: "500" if "/matches/" in path and (broken.append(path) or path == broken[0]) else None
    assert "and 5 pick lists" in collect(server, "--matches", 200, "--traces", 5)


def test_the_database_and_a_file_give_one_snapshot(home, server):
    collect(server, "--matches", 1500)
    saved = RANKED.filter(pl.col("match_id").is_in([match[0] for match in stored_matches(home)])).to_dicts()
    from_file = ingest_content(home, json.dumps(saved), "saved.json", min_rank="archon")
    collected = snapshot_collected("collected", Cohort.parse(min_rank="archon"))
    assert (collected.manifest.hash, collected.summary["dropped"]) == (
        from_file.manifest.hash,
        from_file.summary["dropped"],
    )


def test_a_snapshot_can_be_made_during_collection_but_not_a_second_collection(home, server):
    collect(server, "--matches", 100)
    expected = snapshot_collected("before", Cohort()).manifest.hash
    with FileLock(home / "data" / ".collect.lock"), open_database() as writer:
        writer.sql.execute("DELETE FROM matches")  # a transaction in progress
        assert snapshot_collected("during", Cohort()).manifest.hash == expected
        with pytest.raises(UserError, match="Another collector"):
            collect(server)


def test_a_page_and_its_range_commit_together(home, server):
    collect(server, "--matches", 10)
    with open_database() as database:
        database.sql.execute("CREATE TRIGGER full BEFORE INSERT ON coverage BEGIN SELECT RAISE(ABORT, 'full'); END")
    with pytest.raises(UserError, match="full"):
        collect(server, "--matches", 100)
    assert holds_newest(home, 10)


def test_a_missing_newer_or_damaged_database_is_named(home, server):
    with pytest.raises(UserError, match="collect' first"):
        snapshot_collected("none", Cohort())
    collect(server, "--matches", 10)
    with closing(sqlite3.connect(home / "data" / "matches.db")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(UserError, match="format 2"):
        snapshot_collected("newer", Cohort())
    (home / "data" / "matches.db").write_bytes(b"junk" * 500)
    with pytest.raises(UserError, match="not a database"):
        collect(server)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_kills_and_faults_lose_and_repeat_nothing(home):
    faults = ("500", "502 HTML", "minute 429", "query timeout", "cut short")
    result = drill(home, matches=6000, kills=4, traces=40, faults=faults)
    assert result["games over an hour"] > 300 and result["hours behind"] >= 4
