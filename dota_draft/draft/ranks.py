"""Rank brackets: the medal of a match's average rank."""

import re

import numpy as np

from dota_draft.errors import unknown

MEDALS = ("unranked", "herald", "guardian", "crusader", "archon", "legend", "ancient", "divine")
BRACKETS = len(MEDALS)  # bracket 0 holds the matches with no rank
RANKS = (*MEDALS[1:], "immortal")  # the medals that a player can hold
MAX_RANK_TIER = 85


def bracket_of(rank_tier: np.ndarray) -> np.ndarray:
    """Brackets for `avg_rank_tier` values (10 × medal + stars; 0 for none). Immortal counts as Divine."""
    return np.minimum(rank_tier // 10, BRACKETS - 1).astype(np.uint8)


def read_tier(rank: str | int | None) -> int:
    """The tier that a rank stands for, 0 for none: from a tier such as 54, or a medal with or without its stars."""
    text = "" if rank is None else str(rank).strip().lower()
    if text in ("", "any", "unranked", "uncalibrated"):
        return 0
    if re.fullmatch(r"[0-9]{1,2}([.,][0-9]+)?(e\+?0?1)?", text):  # an average may have decimals
        tier = int(float(text.replace(",", ".")))
        if tier == 0 or 10 <= tier <= MAX_RANK_TIER:
            return tier
    elif named := re.fullmatch(r"([a-z]+)(?:[ _]?\[?[1-7]\]?|[ _](?:i{1,3}|iv|v))?", text):
        medals = [medal for medal in RANKS if medal.startswith(named[1])]
        if len(medals) == 1:
            return 10 * (RANKS.index(medals[0]) + 1)
    raise unknown("rank", str(rank)[:40], RANKS)


def read_medal(rank: str | int | None) -> str | None:
    """One of RANKS, or None for no rank."""
    tier = read_tier(rank)
    return RANKS[tier // 10 - 1] if tier else None


def read_bracket(rank: str | int | None) -> int | None:
    """The bracket of a rank as `read_tier` reads it, or None for no rank."""
    tier = read_tier(rank)
    return int(bracket_of(np.array(tier))) if tier else None
