"""Rank brackets: the medal of a match's average rank."""

import numpy as np

MEDALS = ("unranked", "herald", "guardian", "crusader", "archon", "legend", "ancient", "divine")
BRACKETS = len(MEDALS)  # bracket 0 holds the matches with no rank
MAX_RANK_TIER = 85


def bracket_of(rank_tier: np.ndarray) -> np.ndarray:
    """Brackets for `avg_rank_tier` values (10 × medal + stars; 0 for none). Immortal counts as Divine."""
    return np.minimum(rank_tier // 10, BRACKETS - 1).astype(np.uint8)
