"""Pick order from `picks_bans`, and line-ups from `players`."""

import ast
import json
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from dota_draft.draft.states import ROUNDS, TEAM_SIZE
from dota_draft.ingest.columns import header_key

Pick = tuple[int, int]  # side (0 Radiant, 1 Dire), hero id

CAPTAIN_MODES = (2, 16)  # picks are listed in true order, with no rounds
MAX_CELL = 4 << 20  # characters of JSON in a table's cell
# A trace is one number: its ten decimal digits are the columns of `heroes` in the order picked. Smaller numbers
# say why there is none, so that among repeats of a match the largest is the best.
NO_TRACE, UNREADABLE_PICKS, MISSING_PICK, REPEATED_PICK, BROKEN_ROUNDS = range(5)
TRACE_FAULTS = {
    UNREADABLE_PICKS: "unreadable_picks",
    MISSING_PICK: "hero_missing_from_picks",
    REPEATED_PICK: "hero_picked_twice",
    BROKEN_ROUNDS: "rounds_out_of_order",
}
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


def clean_trace(picks: list[Pick] | None, heroes: Sequence[int], game_mode: int) -> int:
    """The trace of a match with these ten sorted heroes, or the reason that it has none."""
    if not picks:
        return UNREADABLE_PICKS if picks is None else NO_TRACE
    slot_of = {(slot // TEAM_SIZE, hero): slot for slot, hero in enumerate(heroes)}
    slots = [slot_of[pick] for pick in picks if pick in slot_of]  # a clash leaves a pick that nobody played
    if len(set(slots)) < len(heroes):
        return MISSING_PICK
    if len(slots) > len(heroes):
        return REPEATED_PICK
    in_rounds = all(sum(slot < TEAM_SIZE for slot in slots[: 2 * picked]) == picked for picked in _ROUND_ENDS)
    return int("".join(map(str, slots))) if in_rounds or game_mode in CAPTAIN_MODES else BROKEN_ROUNDS


def unpack_traces(traces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`trace_rows` and `trace_slots` of `Matches`."""
    rows = np.flatnonzero(traces > max(TRACE_FAULTS))
    valid = traces[rows]
    return rows, np.column_stack([(valid // 10**place % 10).astype(np.int8) for place in reversed(range(10))])
