"""Runs `collect` against the stand-in server, with random faults and SIGKILLs, and checks what it stored."""

import os
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import polars as pl
from opendota_server import FAULTS, START, Server, make_world

# The command itself, except that it does not wait out back-offs and rate limits.
IMPATIENT = "import time; time.sleep = lambda seconds: None; from dota_draft.cli import main; main()"
HOURS = 60


def stored_matches(home):
    with closing(sqlite3.connect(home / "data" / "matches.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        return database.execute("SELECT * FROM matches ORDER BY match_id").fetchall()


def true_matches(world, newest_id, count):
    """The newest ranked matches up to an id, as the database should hold them, whenever they ended."""
    ranked = world.filter(pl.col("match_id") <= newest_id, game_mode=22, lobby_type=7).tail(count)
    teams = pl.col("radiant_team", "dire_team").cast(pl.List(pl.String)).list.join(",")
    fields = ("match_id", "start_time", "duration", "game_mode", "lobby_type", "avg_rank_tier", "radiant_win")
    return ranked.select(*fields, teams).rows()


def drill(home, matches, kills, traces, route="explorer", seed=0, faults=tuple(FAULTS)):
    rng, world = random.Random(seed), make_world(int(matches * 2.2), HOURS, seed)
    with Server(world, START + (HOURS - 1) * 3600, time.time, per_minute=10**9, per_day=10**9) as server:
        first_now = server.now

        def fault(path, query):
            # A server too busy for wide windows, so that there are many pages to be killed between.
            bounds = [int(word) for word in query.get("sql", "").split() if word.isdecimal() and len(word) > 9]
            if len(bounds) == 2 and bounds[1] - bounds[0] > max(4000, matches // 20):
                return "query timeout"
            return rng.choice(faults) if rng.random() < 0.15 else None

        server.fault = fault
        options = ["--base-url", server.url, "--matches", str(matches), "--traces", str(traces), "--route", route]
        environment = {k: v for k, v in os.environ.items() if k != "OPENDOTA_API_KEY"} | {"DOTA_DRAFT_HOME": str(home)}
        killed, runs, finished, held = 0, 0, False, []
        while not finished:
            runs += 1
            assert runs < 40 * (kills + 1), "the collector makes no progress"
            answered = server.served[None] + rng.randint(
                1, max(5, matches // (1000 if route == "explorer" else 45) // kills)
            )
            command = [sys.executable, "-c", IMPATIENT, "collect", *options]
            with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
                while killed < kills and run.poll() is None and server.served[None] < answered:
                    time.sleep(0.002)
                if killed < kills:
                    time.sleep(rng.uniform(0, min(0.08, matches / 2e6)))  # while it reads, parses or commits
                    run.kill()
                assert b"Traceback" not in (errors := run.communicate()[1]), errors.decode()
            if run.returncode == -9:
                killed += 1
                held.append(len(stored_matches(home)))
            finished = run.returncode == 0
            with server.lock:
                server.set_now(server.now + 20)
    stored = stored_matches(home)
    listed = world if route == "explorer" else world.drop_nulls("avg_rank_tier")
    assert stored == true_matches(listed, stored[-1][0], matches) and len(stored) == matches
    assert killed == kills
    return {
        "matches": len(stored),
        "games over an hour": sum(match[2] > 3600 for match in stored),
        "hours behind": round((first_now - stored[-1][1]) / 3600, 1),
        "runs": runs,
        "matches held at each kill": held,
        "faults": {name: server.served[name] for name in faults},
    }
