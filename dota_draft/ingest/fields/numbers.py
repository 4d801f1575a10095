"""The optional fields of a match, each of which is stored as a number."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from dota_draft.draft.ranks import MAX_RANK_TIER, read_tier
from dota_draft.ingest.fields.times import durations, read_times
from dota_draft.ingest.headers import header_key
from dota_draft.ingest.values import (
    ALL_PICK,
    MODES,
    RANKED_LOBBY,
    UNREADABLE,
    integers,
    whole_number,
)


def _by_name(names: dict[int, str]) -> dict[str, int]:
    return {name: code for code, spellings in names.items() for name in spellings.split()}


# Valve's codes by the words of OpenDota, STRATZ and Dotabuff, as `header_key` gives them.
MODE_IDS = {header_key(name): mode for mode, name in MODES.items()} | _by_name(
    {
        0: "unknown",
        8: "reversecaptainsmode",
        11: "midonly",
        12: "leastplayed",
        13: "limitedheroes newplayerpool",
        15: "custom",
        17: "balanceddraft",
        19: "event",
        20: "allrandomdeathmatch",
        21: "solomid 1v1mid 1v1solomid",
        ALL_PICK: "alldraft rankedallpick allpickranked",
        24: "mutation",
    }
)
_LOBBY_IDS = _by_name(
    {
        0: "normal unranked public",
        1: "practice",
        2: "tournament",
        3: "tutorial",
        4: "coopvsbots coopbots botmatch",
        5: "teammatch",
        6: "soloqueue",
        RANKED_LOBBY: "ranked",
        8: "solomid 1v1mid 1v1solomid",
        9: "battlecup",
        12: "event",
    }
)


def match_ids(column: pl.Series) -> np.ndarray:
    return integers(column, whole_number, 2**53)


def _codes(column: pl.Series, ids: dict[str, int], padding: str) -> np.ndarray:
    """Valve's numbers, or names once the words that match `padding` are cut."""

    def code(text: str) -> int:
        name = re.sub(padding, "", header_key(text))
        return ids[name] if name in ids else whole_number(text)

    return integers(column, code, 127)


def game_modes(column: pl.Series) -> np.ndarray:
    return _codes(column, MODE_IDS, r"^(dota)?gamemode")


def lobby_types(column: pl.Series) -> np.ndarray:
    return _codes(column, _LOBBY_IDS, r"^lobbytype|matchmaking$")


def rank_tiers(column: pl.Series) -> np.ndarray:
    tiers = integers(column, read_tier, MAX_RANK_TIER)
    tiers[(tiers > 0) & (tiers < 10)] = UNREADABLE
    return tiers


class Number(NamedTuple):
    read: Callable[[pl.Series], np.ndarray]
    dtype: type


NUMBERS = {
    "match_id": Number(match_ids, np.int64),
    "start_time": Number(lambda column: read_times(column)["start_time"], np.int64),
    "duration": Number(durations, np.int32),
    "game_mode": Number(game_modes, np.int8),
    "lobby_type": Number(lobby_types, np.int8),
    "avg_rank_tier": Number(rank_tiers, np.int8),
}
