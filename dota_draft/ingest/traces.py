"""Pick order from `picks_bans`, and line-ups from `players`."""

import ast
import json
import warnings
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from dota_draft.draft.states import ROUNDS, TEAM_SIZE
from dota_draft.ingest.columns import header_key

Pick = tuple[int, int]  # side (0 Radiant, 1 Dire), hero id

CAPTAIN_MODES = (2, 16)  # picks are listed in true order, with no rounds
MAX_CELL = 4 << 20  # characters of JSON in a table's cell


class TraceState(IntEnum):
    """Whether a match has a trace, or why not. Among copies of a match, the highest is kept."""

    NO_PICKS = 0
    UNREADABLE_PICKS = 1
    HERO_MISSING_FROM_PICKS = 2
    HERO_PICKED_TWICE = 3
    ROUNDS_OUT_OF_ORDER = 4
    VALID = 5


_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, SyntaxError, RecursionError, MemoryError)
_ROUND_ENDS = np.cumsum(ROUNDS).tolist()


def _entries(cell: Any) -> list[dict[str, Any]]:
    """A list of objects, also when a table holds it as JSON or as Python prints it."""
    if isinstance(cell, str) and cell.strip():
        try:
            cell = json.loads(cell)
        except ValueError:
            with warnings.catch_warnings(action="ignore"):
                cell = ast.literal_eval(cell[:MAX_CELL].strip())
    return [{header_key(key): value for key, value in entry.items()} for entry in cell or ()]


def _flag(value: Any) -> int:
    return {"true": 1, "1": 1, "1.0": 1, "false": 0, "0": 0, "0.0": 0}[str(value).lower()]


def read_picks(cell: Any) -> list[Pick] | None:
    """The picks in order; None if the list is malformed. Bans are left out: their order and team mean nothing."""
    try:
        picks = [entry for entry in _entries(cell) if _flag(entry["ispick"])]
        picks.sort(key=lambda entry: int(entry.get("order", entry.get("ord", 0))))
        return [(_flag(entry["team"]), int(entry["heroid"])) for entry in picks]
    except _MALFORMED:
        return None


def read_players(cell: Any) -> list[Pick]:
    """Each player's side and hero; empty if the list is absent or malformed."""

    def side(player: dict[str, Any]) -> int:
        if player.get("playerslot") is not None:
            return int(int(player["playerslot"]) >= 128)
        return _flag(player["teamnumber"]) if "teamnumber" in player else 1 - _flag(player["isradiant"])

    try:
        return [(side(player), int(player["heroid"] or 0)) for player in _entries(cell)]
    except _MALFORMED:
        return []


def clean_trace(picks: list[Pick] | None, heroes: Sequence[int], game_mode: int) -> tuple[TraceState, list[int]]:
    """The state of the trace of a match with these ten sorted heroes, and the columns picked in turn."""
    if not picks:
        return TraceState.UNREADABLE_PICKS if picks is None else TraceState.NO_PICKS, []
    slot_of = {(slot // TEAM_SIZE, hero): slot for slot, hero in enumerate(heroes)}
    slots = [slot_of[pick] for pick in picks if pick in slot_of]  # a clash leaves a pick that nobody played
    if len(set(slots)) < len(heroes):
        return TraceState.HERO_MISSING_FROM_PICKS, []
    if len(slots) > len(heroes):
        return TraceState.HERO_PICKED_TWICE, []
    in_rounds = all(sum(slot < TEAM_SIZE for slot in slots[: 2 * picked]) == picked for picked in _ROUND_ENDS)
    return (
        (TraceState.VALID, slots) if in_rounds or game_mode in CAPTAIN_MODES else (TraceState.ROUNDS_OUT_OF_ORDER, [])
    )
