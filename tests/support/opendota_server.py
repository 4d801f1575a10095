"""A stand-in for OpenDota on loopback, with made-up matches. DuckDB runs the SQL sent to /explorer."""

import contextlib
import gzip
import json
import threading
from collections import Counter
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import duckdb
import numpy as np
import polars as pl

from dota_draft.draft.constants import read_rows, shipped_table

KEY = "1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed"
START = 1_785_000_000
HTML = b"<!DOCTYPE html><html><title>Attention required</title></html>"
FAULTS = {
    "minute 429": (429, {"error": "minute rate limit exceeded"}),
    "daily 429": (429, {"error": "daily api limit exceeded"}),
    "500": (500, {"error": "Internal Server Error"}),
    "502 HTML": (502, HTML),
    "200 HTML": (200, HTML),
    "query timeout": (400, {"err": "error: canceling statement due to statement timeout"}),
    "read timeout": (400, {"err": "Error: Query read timeout"}),
    "full pool": (400, {"err": "Error: timeout exceeded when trying to connect"}),
    "gateway timeout": (524, HTML),
    "cut short": None,
    "dropped connection": None,
    "changed shape": None,
}
EXPLORER_FAULTS = ("query timeout", "read timeout", "full pool")


def make_world(count, hours, seed=0):
    """Matches in id order over `hours`, with junk rows, a hole in the ids and a run of nothing but Turbo."""
    rng = np.random.default_rng(seed)
    steps = rng.integers(1, 4, count)
    steps[count // 3] = 200_000
    mode = rng.choice([22, 23, 2], count, p=[0.7, 0.28, 0.02])
    mode[count // 2 : count // 2 + 350] = 23
    heroes = (rng.integers(0, 127, (count, 1)) + rng.integers(1, 12, (count, 10)).cumsum(1)) % 127 + 1
    heroes = rng.permuted(heroes, axis=1)
    heroes[rng.random(count) < 0.002, 3] = 0
    duration = np.where(mode == 23, 0.6, 1) * rng.lognormal(7.8, 0.27, count).clip(max=9000)
    duration[rng.random(count) < 0.002] = 0
    frame = pl.DataFrame(
        {
            "match_id": 8_900_000_000 + steps.cumsum(),
            "match_seq_num": 7_000_000_000 + np.arange(count),
            "radiant_win": rng.random(count) < 0.53,
            "start_time": START + np.arange(count) * hours * 3600 // count + rng.integers(-30, 30, count),
            "duration": duration.astype(int),
            "lobby_type": np.where((mode == 22) & (rng.random(count) < 0.85), 7, 0),
            "game_mode": mode,
            "avg_rank_tier": 10.0 * rng.integers(1, 8, count) + rng.integers(1, 6, count),
            "num_rank_tier": rng.integers(1, 11, count),
            "cluster": rng.integers(100, 400, count),
            "radiant_team": heroes[:, :5],
            "dire_team": heroes[:, 5:],
        }
    )
    nulls = {"radiant_win": 0.002, "avg_rank_tier": 0.02}
    return frame.with_columns(
        *(pl.when(pl.Series(rng.random(count) > share)).then(name) for name, share in nulls.items()),
        pl.col("radiant_team", "dire_team").arr.to_list(),
    )


def world_of(matches):
    """Dated `Matches` as ranked games of 40 minutes, with ids like Valve's."""
    return pl.DataFrame(
        {
            "match_id": 8_950_000_000 + matches.match_id,
            "start_time": matches.start_time,
            "radiant_win": matches.radiant_win,
            "avg_rank_tier": 10.0 * matches.bracket + 3,
            "radiant_team": matches.heroes[:, :5],
            "dire_team": matches.heroes[:, 5:],
        }
    ).with_columns(pl.col("radiant_team", "dire_team").arr.to_list(), duration=2400, game_mode=22, lobby_type=7)


def picks_bans(match):
    """2-2-1 picks in player order, then a ban; every third match opens with a pick that nobody played."""
    turns = [(0, 0), (1, 0), (1, 1), (0, 1), (1, 2), (0, 2), (0, 3), (1, 3), (0, 4), (1, 4)]
    picks = [(True, side, match[("radiant_team", "dire_team")[side]][slot]) for side, slot in turns]
    unplayed = [(True, 1, 140)] if match["match_id"] % 3 == 0 else []
    entries = [*unplayed, *picks, (False, 0, 141)]
    return [{"is_pick": p, "hero_id": hero, "team": side, "order": at} for at, (p, side, hero) in enumerate(entries)]


def dotaconstants():
    """The shipped heroes and patches, as /constants spells them."""
    heroes = {
        str(hero["id"]): {
            "id": hero["id"],
            "name": f"npc_dota_hero_{hero['internal_name']}",
            "localized_name": hero["name"],
            "primary_attr": hero["attribute"],
            "roles": hero["roles"],
        }
        for hero in read_rows(shipped_table("heroes"))
    }
    patches = [
        {
            "name": patch["name"],
            "date": f"{datetime.fromtimestamp(patch['start'], UTC):%Y-%m-%dT%H:%M:%S}.000Z",
            "id": at,
        }
        for at, patch in enumerate(read_rows(shipped_table("patches")))
    ]
    return {"heroes": heroes, "patch": patches}


class Server(ThreadingHTTPServer):
    """A match is listed once it has ended by `now`. Limits count in the windows of `clock`."""

    def __init__(self, world, now, clock, per_minute=60, per_day=3000):
        super().__init__(("127.0.0.1", 0), Handler)
        self.world, self.clock, self.per_minute, self.per_day = world, clock, per_minute, per_day
        self.url = f"http://127.0.0.1:{self.server_port}/api"
        self.sql = duckdb.connect(config={"threads": 1})
        self.sql.from_arrow(world.to_arrow()).create("world")
        self.set_now(now)
        self.fault = lambda path, query: None  # the name of the fault to answer with
        self.edit = lambda body: body
        self.faults = dict(FAULTS)
        self.hears_key = True  # false: as behind a proxy that drops the header
        self.constants = dotaconstants()
        self.requests, self.served, self.used = [], Counter(), Counter()
        self.lock = threading.Lock()

    def set_now(self, now):
        self.now = now
        self.sql.execute(f"CREATE OR REPLACE VIEW public_matches AS FROM world WHERE start_time + duration <= {now}")

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def rows(self, sql):
        result = self.sql.execute(sql)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def route(self, path, query):
        if path == "/api/publicMatches":
            below = int(query.get("less_than_match_id", 0)) or 2**62
            listed = f"FROM public_matches WHERE match_id < {below} AND avg_rank_tier IS NOT NULL"
            return 200, self.rows(f"{listed} ORDER BY match_id DESC LIMIT 100")
        if path == "/api/explorer":
            try:
                rows = self.rows(query["sql"])
            except duckdb.Error as error:
                return 400, {"err": f"error: syntax error: {error}"}
            return 200, {"command": "SELECT", "rowCount": len(rows), "rows": rows, "fields": [], "err": None}
        if path.startswith("/api/matches/") and (match_id := int(path.rpartition("/")[2])) % 11:
            for match in self.rows(f"FROM public_matches WHERE match_id = {match_id}"):
                return 200, {"match_id": match_id} | ({"picks_bans": picks_bans(match)} if match_id % 13 else {})
        if table := self.constants.get(path.removeprefix("/api/constants/")):
            return 200, table
        return 404, {"error": "Not Found"}

    def answer(self, path, query, authorization):
        """The fault, status, body and headers."""
        self.requests.append((path, query, authorization))
        authorization = authorization if self.hears_key else None
        if authorization not in (None, f"Bearer {KEY}"):
            return None, 400, {"error": f"API key invalid: {authorization}"}, {}
        minute, day = ("minute", self.clock() // 60), ("day", self.clock() // 86_400)
        self.used.update([minute, day])  # refused calls count too
        left = {"Minute": self.per_minute - self.used[minute]}
        left |= {} if authorization else {"Day": self.per_day - self.used[day]}
        fault = (
            "minute 429" if left["Minute"] < 0 else "daily 429" if left.get("Day", 0) < 0 else self.fault(path, query)
        )
        if fault in EXPLORER_FAULTS and path != "/api/explorer":
            fault = None
        self.served[fault] += 1
        status, body = self.faults.get(fault) or self.route(path, query)
        return fault, status, self.edit(body), {f"X-Rate-Limit-Remaining-{window}": n for window, n in left.items()}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        with self.server.lock:
            reply = self.server.answer(url.path, dict(parse_qsl(url.query)), self.headers["Authorization"])
        fault, status, body, headers = reply
        if fault == "dropped connection":
            return
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        if fault == "changed shape":
            content = content.replace(b'"match_id"', b'"matchId"')
        content = gzip.compress(content, 1)
        with contextlib.suppress(ConnectionError):  # the collector may have been killed
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(content), "Content-Encoding": "gzip"}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if fault == "cut short" else content)

    def log_message(self, *_):
        pass
