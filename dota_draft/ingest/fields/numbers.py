"""The optional fields of a match, each of which is stored as a number."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from dota_draft.draft.ranks import MAX_RANK_TIER, read_tier
from dota_draft.ingest.fields.times import durations, read_times
from dota_draft.ingest.headers import header_key
from dota_draft.ingest.values import UNREADABLE, integers, whole_number

MODES = {
    1: "Legacy All Pick",
    2: "Captains Mode",
    3: "Random Draft",
    4: "Single Draft",
    5: "All Random",
    16: "Captains Draft",
    18: "Ability Draft",
    22: "All Pick",
    23: "Turbo",
}
ALL_PICK, RANKED_LOBBY = 22, 7
# Valve's codes by the words of OpenDota, STRATZ and Dotabuff, as `header_key` gives them.
MODE_IDS = {
    **{header_key(name): mode for mode, name in MODES.items()},
    **dict.fromkeys(("alldraft", "rankedallpick", "allpickranked"), ALL_PICK),
    **dict.fromkeys(("solomid", "1v1mid", "1v1solomid"), 21),
    **{"unknown": 0, "reversecaptainsmode": 8, "midonly": 11, "leastplayed": 12, "limitedheroes": 13, "custom": 15},
    **{"newplayerpool": 13, "balanceddraft": 17, "event": 19, "allrandomdeathmatch": 20, "mutation": 24},
}
_LOBBY_IDS = {
    **dict.fromkeys(("normal", "unranked", "public"), 0),
    **dict.fromkeys(("coopvsbots", "coopbots", "botmatch"), 4),
    **dict.fromkeys(("solomid", "1v1mid", "1v1solomid"), 8),
    **{"practice": 1, "tournament": 2, "tutorial": 3, "teammatch": 5, "soloqueue": 6, "battlecup": 9, "event": 12},
    "ranked": RANKED_LOBBY,
}


def _codes(column: pl.Series, ids: dict[str, int], padding: str) -> np.ndarray:
    """Valve's numbers, or names once the words that match `padding` are cut."""

    def code(text: str) -> int:
        name = re.sub(padding, "", header_key(text))
        return ids[name] if name in ids else whole_number(text)

    return integers(column, code, 127)


def rank_tiers(column: pl.Series) -> np.ndarray:
    tiers = integers(column, read_tier, MAX_RANK_TIER)
    tiers[(tiers > 0) & (tiers < 10)] = UNREADABLE
    return tiers


class Number(NamedTuple):
    read: Callable[[pl.Series], np.ndarray]
    dtype: type


NUMBERS = {
    "match_id": Number(lambda column: integers(column, whole_number, 2**53), np.int64),
    "start_time": Number(lambda column: read_times(column)["start_time"], np.int64),
    "duration": Number(durations, np.int32),
    "game_mode": Number(lambda column: _codes(column, MODE_IDS, r"^(dota)?gamemode"), np.int8),
    "lobby_type": Number(lambda column: _codes(column, _LOBBY_IDS, r"^lobbytype|matchmaking$"), np.int8),
    "avg_rank_tier": Number(rank_tiers, np.int8),
}
