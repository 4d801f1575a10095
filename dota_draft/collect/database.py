"""The collector's SQLite database: matches as OpenDota lists them, pick lists, and the id ranges covered."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dota_draft.errors import UserError
from dota_draft.home import home
from dota_draft.ingest.cohort import ALL, MIN_DURATION, RANKED, Cohort, Modes
from dota_draft.ingest.fields.numbers import ALL_PICK, RANKED_LOBBY
from dota_draft.ingest.freeze import Ingested, freeze
from dota_draft.ingest.tables import Block, Layout

FORMAT = 1
_WHOLE_NUMBERS = ("match_id", "start_time", "duration", "game_mode", "lobby_type", "avg_rank_tier", "radiant_win")
FIELDS = dict.fromkeys(_WHOLE_NUMBERS, pl.Int64) | dict.fromkeys(("radiant_team", "dire_team"), pl.String)
NO_LIMIT = 2**62  # above every match id
_SCHEMA = f"""
BEGIN;
CREATE TABLE matches (
    match_id INTEGER PRIMARY KEY, start_time INTEGER, duration INTEGER, game_mode INTEGER, lobby_type INTEGER,
    avg_rank_tier INTEGER, radiant_win INTEGER, radiant_team TEXT, dire_team TEXT
);
CREATE TABLE picks (match_id INTEGER PRIMARY KEY, picks_bans TEXT);  -- null: asked for, and there are none
CREATE TABLE coverage (modes TEXT NOT NULL, low INTEGER NOT NULL, high INTEGER NOT NULL);  -- low <= id < high
CREATE TABLE unfinished (request TEXT NOT NULL, low INTEGER NOT NULL, high INTEGER NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def database_path() -> Path:
    return home() / "data" / "matches.db"


def mode_condition(modes: Modes) -> str:
    """SQL that SQLite and OpenDota's PostgreSQL both read."""
    if modes == RANKED:
        return f"game_mode = {ALL_PICK} AND lobby_type = {RANKED_LOBBY}"
    return "1 = 1" if modes == ALL else f"game_mode IN ({', '.join(str(int(mode)) for mode in modes)})"


def _scope(modes: Modes, rankless: bool) -> str:
    """Which games a covered range holds, as `coverage.modes` spells it."""
    return json.dumps(modes if rankless else {"with a rank": modes})


class MatchDatabase:
    """Id ranges are half-open: low <= id < high."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.sql = connection

    def store_page(self, modes: Modes, rankless: bool, low: int, high: int, rows: Sequence[Sequence[Any]]) -> None:
        """The matches and the record that their range is covered commit together, or not at all.

        `rankless` says whether the page includes the games with no rank.
        """
        scope = _scope(modes, rankless)
        touching, span = "FROM coverage WHERE modes = ? AND low <= ? AND high >= ?", (scope, high, low)
        with self.sql:
            self.sql.executemany(f"INSERT OR REPLACE INTO matches VALUES ({', '.join('?' * len(FIELDS))})", rows)
            ranges = [(low, high), *self.sql.execute(f"SELECT low, high {touching}", span)]
            self.sql.execute(f"DELETE {touching}", span)
            merged = (scope, min(low for low, _ in ranges), max(high for _, high in ranges))
            self.sql.execute("INSERT INTO coverage VALUES (?, ?, ?)", merged)

    def covered_below(self, modes: Modes, rankless: bool, high: int) -> tuple[int, int]:
        """The nearest range that starts below `high` and holds at least these games, or (0, 0)."""
        scopes = [_scope(modes, rankless), _scope(ALL, rankless), _scope(modes, True), _scope(ALL, True)]
        query = "SELECT low, high FROM coverage WHERE modes IN (?, ?, ?, ?) AND low < ? ORDER BY high DESC LIMIT 1"
        return self.sql.execute(query, (*scopes, high)).fetchone() or (0, 0)

    def newest(self, modes: Modes, low: int, high: int, most: int) -> tuple[int, int | None]:
        """The count and the lowest id of the `most` newest matches in a range."""
        matches = f"SELECT match_id FROM matches WHERE match_id >= ? AND match_id < ? AND {mode_condition(modes)}"
        query = f"SELECT count(*), min(match_id) FROM ({matches} ORDER BY match_id DESC LIMIT ?)"
        return self.sql.execute(query, (low, high, most)).fetchone()

    def finished_games(self, modes: Modes, low: int, high: int) -> np.ndarray:
        """Ascending ids of the matches that are worth a call for their picks."""
        query = f"""SELECT match_id FROM matches WHERE match_id >= ? AND match_id < ? AND {mode_condition(modes)}
            AND duration > {MIN_DURATION} AND radiant_win IS NOT NULL ORDER BY match_id"""
        return np.fromiter((match_id for (match_id,) in self.sql.execute(query, (low, high))), np.int64)

    def asked_picks(self, low: int, high: int) -> dict[int, bool]:
        """For each match in a range whose picks were asked for, whether it had any."""
        query = "SELECT match_id, picks_bans IS NOT NULL FROM picks WHERE match_id >= ? AND match_id < ?"
        return dict(self.sql.execute(query, (low, high)))

    def store_picks(self, match_id: int, picks_bans: Any) -> None:
        with self.sql:
            text = json.dumps(picks_bans, separators=(",", ":")) if picks_bans else None
            self.sql.execute("INSERT OR REPLACE INTO picks VALUES (?, ?)", (match_id, text))

    def unfinished(self, request: str) -> tuple[int, int] | None:
        return self.sql.execute("SELECT low, high FROM unfinished WHERE request = ?", (request,)).fetchone()

    def set_unfinished(self, request: str, ids: tuple[int, int] | None) -> None:
        with self.sql:
            self.sql.execute("DELETE FROM unfinished")
            if ids:
                self.sql.execute("INSERT INTO unfinished VALUES (?, ?, ?)", (request, *ids))

    def totals(self) -> tuple[int, int]:
        """Matches, and pick lists."""
        return self.sql.execute("SELECT (SELECT count(*) FROM matches), count(picks_bans) FROM picks").fetchone()

    def blocks(self, ids: tuple[int, int] = (0, NO_LIMIT)) -> Iterator[Block]:
        """Every match in a range as of one moment, whatever a collector adds meanwhile. A row's number is its id."""
        traced = "(SELECT * FROM picks WHERE picks_bans IS NOT NULL)"
        without_picks = f"matches WHERE match_id NOT IN (SELECT match_id FROM {traced})"
        with_picks = f"{traced} JOIN matches USING (match_id) WHERE TRUE"
        self.sql.execute("BEGIN")
        for source, schema in ((without_picks, FIELDS), (with_picks, FIELDS | {"picks_bans": pl.String})):
            query = f"SELECT {', '.join(schema)} FROM {source} AND match_id >= ? AND match_id < ?"
            cursor = self.sql.execute(query, ids)
            while rows := cursor.fetchmany(50_000):
                frame = pl.DataFrame(rows, schema, orient="row")
                yield Block(frame["match_id"].to_numpy(), frame, layout=Layout({name: [name] for name in schema}))
        self.sql.rollback()


@contextmanager
def open_database(create: bool = False) -> Iterator[MatchDatabase]:
    path = database_path()
    empty = UserError(f"There are no collected matches in {path}. Run 'dota-draft collect' first.")
    if not create and not path.exists():
        raise empty
    try:
        with closing(sqlite3.connect(path, timeout=60)) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise UserError(f"{path} has format {version}, from a newer dota-draft. Upgrade.")
            if not version:
                if connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                    raise UserError(f"{path} was not made by dota-draft. Move it away.")
                if not create:
                    raise empty
                connection.execute("PRAGMA journal_mode = WAL")  # a snapshot can read while the collector writes
                connection.executescript(_SCHEMA)
            yield MatchDatabase(connection)
    except sqlite3.DatabaseError as error:
        passing = isinstance(error, sqlite3.OperationalError)
        fix = "Check the disk and repeat the command." if passing else "Restore it, or move it away and collect again."
        raise UserError(f"{path}: {error}. {fix}") from None


def snapshot_collected(name: str, cohort: Cohort, ids: tuple[int, int] = (0, NO_LIMIT)) -> Ingested:
    with open_database() as database:
        return freeze(name, [str(database_path())], database.blocks(ids), cohort)
