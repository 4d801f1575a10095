"""Entries: one hero on one side, as a player or a pick. Lists of objects and long tables both come down to them.

A frame of entries has `row` (its match), `side` (0 Radiant, 1 Dire), `hero`, `order` and `radiant_win`, each negative
where it is empty or unreadable, and `is_ban`.
Those that are not bans give a match's line-up, and its trace: the order in which its ten heroes were picked.
"""

from collections.abc import Callable
from enum import IntEnum

import numpy as np
import polars as pl

from dota_draft.draft.formats import fits_rounds
from dota_draft.draft.heroes import MAX_HERO_ID
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.ingest.fields.choosing import find_team, fits, reading
from dota_draft.ingest.fields.teams import hero_ids, named_heroes, team_heroes
from dota_draft.ingest.fields.winners import SIDE_NAMES, TRUTH
from dota_draft.ingest.headers import ENTRY_FIELDS, GUESSED, SIDE_FIELDS, TEAM, meanings
from dota_draft.ingest.tables import Fields, Layout
from dota_draft.ingest.values import EMPTY, UNREADABLE, from_words, integers, whole_number

CAPTAIN_MODES = (2, 16)  # picks are listed in true order, with no rounds
PICKS = 2 * TEAM_SIZE
SCHEMA = {"row": pl.Int64, "side": pl.Int8, "hero": pl.Int16, "order": pl.Int32, "radiant_win": pl.Int8}


def as_entries(**columns: np.ndarray) -> pl.DataFrame:
    """A frame of entries. A column that is not given is EMPTY, and `is_ban` defaults to false."""
    empty = np.full(len(columns["row"]), EMPTY)
    numbers = [pl.Series(name, columns.get(name, empty)).cast(dtype) for name, dtype in SCHEMA.items()]
    return pl.DataFrame([*numbers, pl.Series("is_ban", columns.get("is_ban", empty > 0))])


def without_bans(entries: pl.DataFrame) -> pl.DataFrame:
    return entries.filter(~entries["is_ban"]) if entries["is_ban"].any() else entries


def _opposite(flags: np.ndarray) -> np.ndarray:
    return np.where(flags >= 0, 1 - flags, flags)


def _slot_sides(column: pl.Series) -> np.ndarray:
    slots = integers(column, whole_number, 255)
    return np.where(slots >= 0, slots >= TEAM_SIZE, slots)


_READERS: dict[str, Callable[[pl.Series], np.ndarray]] = {
    "hero": hero_ids,
    "is_radiant": lambda column: _opposite(from_words(column, TRUTH)),
    "team_number": lambda column: from_words(column, {"0": 0, "1": 1, "false": 0, "true": 1} | SIDE_NAMES),
    "side": lambda column: from_words(column, SIDE_NAMES),
    "player_slot": _slot_sides,
    "is_pick": lambda column: from_words(column, TRUTH | {"pick": 1, "picked": 1, "ban": 0, "banned": 0}),
    "is_ban": lambda column: _opposite(from_words(column, TRUTH)),
    "order": lambda column: integers(column, whole_number, 10**6),
    "won": lambda column: from_words(column, TRUTH),
}
_GUESS_READERS = _READERS | {  # under a guessed header, only unambiguous values count
    "hero": named_heroes,
    "is_pick": lambda column: from_words(column, {"pick": 1, "ban": 0, "true": 1, "false": 0}),
}


def entry_fields(rows: pl.DataFrame, chosen: Fields) -> dict[str, list[str]]:
    """The columns of a table whose rows are players, picks or whole teams. Several columns may give the same field."""
    filled, fields = {column.name: column.drop_nulls().head(1000) for column in rows if meanings(column.name)}, {}
    for field in ENTRY_FIELDS:
        ranked = sorted((meanings(name)[field], name) for name in filled if field in meanings(name))
        sure = [name for rank, name in ranked if rank < GUESSED]
        fitting = [name for name in sure if fits(_READERS[field], filled[name])]
        guessed = [name for _, name in ranked[len(sure) :] if fits(_GUESS_READERS[field], filled[name], sure=False)]
        if found := chosen.get(field) or fitting or guessed[:1] or (sure if field in ("hero", "is_pick") else []):
            fields[field] = found
    if team := chosen.get(TEAM) or ([] if "hero" in fields else find_team(rows.head(1000), None, team_heroes)):
        fields[TEAM] = team
    return fields


def partly_readable(objects: pl.DataFrame, field: str) -> list[str]:
    """The keys that may mean a field, and hold at least one value that says so."""
    keys = [column for column in objects if field in meanings(column.name)]
    return [column.name for column in keys if (reading(_GUESS_READERS[field], column) >= 0).any()]


def read_entries(frame: pl.DataFrame, layout: Layout, rows: np.ndarray, side: int | None = None) -> pl.DataFrame:
    """`rows` gives each row's match. `side` is for a list that holds one team."""

    def readings(*fields: str) -> list[np.ndarray]:
        return [_READERS[field](frame[header]) for field in fields for header in layout.fields.get(field, ())]

    def first_readable(columns: list[np.ndarray], default: int = EMPTY) -> np.ndarray:
        values = columns[0] if columns else np.full(len(rows), default)
        for other in columns[1:]:
            values = np.where(values >= 0, values, other)
        return values

    sides = first_readable(readings(*SIDE_FIELDS)) if side is None else np.full(len(rows), side)
    picked, won = first_readable(readings("is_pick", "is_ban"), 1), first_readable(readings("won"))
    hero = first_readable(spellings := readings("hero"))
    for other in spellings[1:]:  # an id and a name must agree
        hero = np.where((other > 0) & (other != hero), UNREADABLE, hero)
    columns = {
        "row": rows,
        "side": np.where(picked >= 0, sides, UNREADABLE),
        "hero": hero,
        "order": first_readable(readings("order")[:1]),
        "radiant_win": np.where((won >= 0) & (sides >= 0), won != sides, EMPTY),
        "is_ban": picked == 0,
    }
    if TEAM in layout.fields:
        columns = {name: np.repeat(values, TEAM_SIZE) for name, values in columns.items()}
        columns["hero"] = team_heroes([frame[header] for header in layout.fields[TEAM]]).ravel()
    return as_entries(**columns)


def lineups(entries: pl.DataFrame, count: int) -> np.ndarray:
    """(count, 10) int16: Radiant then Dire, or EMPTY unless each side has five heroes and no entry lacks its side."""
    picks = without_bans(entries)
    rows, sides, heroes = (picks[name].to_numpy() for name in ("row", "side", "hero"))
    sound = (sides >= 0) & (heroes >= 0) & (heroes <= MAX_HERO_ID)
    team = 2 * rows + sides
    whole = (np.bincount(team[sound], minlength=2 * count).reshape(count, 2) == TEAM_SIZE).all(1)
    whole[rows[sides < 0]] = False
    used = np.flatnonzero(sound & whole[rows])
    result = np.full((count, 2 * TEAM_SIZE), EMPTY, np.int16)
    result[whole] = heroes[used[np.argsort(team[used], kind="stable")]].reshape(-1, 2 * TEAM_SIZE)
    return result


def lineup_entries(heroes: np.ndarray) -> pl.DataFrame:
    """The reverse of `lineups`."""
    rows = np.flatnonzero((heroes > 0).all(1))
    sides = np.tile(np.repeat([0, 1], TEAM_SIZE), len(rows))
    return as_entries(row=np.repeat(rows, 2 * TEAM_SIZE), side=sides, hero=heroes[rows].ravel())


class TraceState(IntEnum):
    """Whether a match has a trace, or why not. Among copies of a match, the highest is kept."""

    NO_PICKS = 0
    UNREADABLE_PICKS = 1
    HERO_MISSING_FROM_PICKS = 2
    HERO_PICKED_TWICE = 3
    ROUNDS_OUT_OF_ORDER = 4
    VALID = 5


def _follow_rules(traces: np.ndarray, game_mode: np.ndarray) -> np.ndarray:
    """Which traces obey their mode's rules: Ranked All Pick's rounds, or captains' turns that mix the teams."""
    radiant_picks = (traces < TEAM_SIZE).cumsum(1)
    in_turns = ~np.isin(radiant_picks[:, TEAM_SIZE - 1], (0, TEAM_SIZE))
    return fits_rounds(traces // TEAM_SIZE) | (np.isin(game_mode, CAPTAIN_MODES) & in_turns)


def read_traces(picks: pl.DataFrame, heroes: np.ndarray, game_mode: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From entries: each match's `TraceState`, (n,) int8, and its trace, (n, 10) int8 columns of `heroes` in turn.

    Entries with no order, or with one order twice, are not a draft and give NO_PICKS.
    """
    count = len(heroes)
    in_turn = np.argsort((picks["row"] * 2**32 + picks["order"]).to_numpy(), kind="stable")  # mostly sorted already
    rows, sides, picked, order = (picks[name].to_numpy()[in_turn] for name in ("row", "side", "hero", "order"))
    matches = heroes.reshape(count, 2, TEAM_SIZE)[rows, sides.clip(0)] == picked[:, None]
    played = matches.any(1)  # when both teams pick one hero, the list keeps a pick that nobody played
    slots = TEAM_SIZE * sides.clip(0) + matches.argmax(1)
    times_picked = np.bincount((PICKS * rows + slots)[played], minlength=count * PICKS).reshape(count, PICKS)

    states = np.full(count, TraceState.NO_PICKS, np.int8)
    states[rows] = TraceState.VALID
    states[(states > 0) & (times_picked > 1).any(1)] = TraceState.HERO_PICKED_TWICE
    states[(states > 0) & (times_picked == 0).any(1)] = TraceState.HERO_MISSING_FROM_PICKS
    states[rows[(sides < 0) | (picked < 0)]] = TraceState.UNREADABLE_PICKS
    tied = rows[1:][(np.diff(rows) == 0) & (np.diff(order) == 0)]
    states[tied] = states[rows[order < 0]] = TraceState.NO_PICKS

    traces, whole = np.zeros((count, PICKS), np.int8), states == TraceState.VALID
    traces[whole] = slots[played & whole[rows]].reshape(-1, PICKS)
    states[whole & ~_follow_rules(traces, game_mode)] = TraceState.ROUNDS_OUT_OF_ORDER
    return states, traces
