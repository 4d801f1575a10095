"""Who won, and the check that the rows whose winner cannot be read are not one side's wins."""

import math
import re
from collections import Counter

import numpy as np
import polars as pl

from dota_draft.errors import UserError
from dota_draft.ingest.headers import header_key, shown
from dota_draft.ingest.values import BLANKS, EMPTY, UNREADABLE, as_text, as_word

YES = ("1", "true", "t", "yes", "y", "w", "win", "wins", "won", "victory")
NO = ("0", "false", "f", "no", "n", "l", "loss", "lost", "lose", "loses", "defeat")
_UNDECIDED = (*BLANKS, "-1", "-", "?", "unknown", "draw", "tie", "abandoned")
TRUTH = dict.fromkeys(YES, 1) | dict.fromkeys(NO, 0)
SIDE_NAMES = {"radiant": 0, "r": 0, "goodguys": 0, "dire": 1, "d": 1, "badguys": 1}


def _named_winners(winner: pl.Series, radiant: pl.Series, dire: pl.Series) -> np.ndarray:
    """From the winning team's name or id, and each side's."""
    won, *teams = (as_text(each).str.strip_chars().str.strip_suffix(".0") for each in (winner, radiant, dire))
    is_radiant, is_dire = ((won == team).fill_null(False).to_numpy() for team in teams)
    undecided = won.str.to_lowercase().is_in(_UNDECIDED).fill_null(True).to_numpy()
    return np.select([undecided, is_radiant != is_dire], [EMPTY, is_radiant], UNREADABLE)


def radiant_wins(columns: list[pl.Series], field: str) -> np.ndarray:
    """(n,) 1, 0, EMPTY or UNREADABLE. Under a header that names no side, only a side's name says who won."""
    if len(columns) > 1:
        return _named_winners(*columns)
    header, text = columns[0].name.strip(), as_text(columns[0]).fill_null("")
    words = {cell: as_word(cell) for cell in text.unique()}

    def meaning(word: str) -> int:
        if word in TRUTH and field == "winner":
            raise UserError(
                f"{shown(word)} in column {shown(header)} does not say which side won. If 1 or true means "
                f"Radiant, add --column {shown('radiant_win=' + header)}; if Dire, use dire_win."
            )
        if word in TRUTH:
            return 1 - TRUTH[word] if field == "dire_win" else TRUTH[word]
        side = re.sub(r"^(the|team)|(victory|wins?|won)$", "", header_key(word))
        if side in SIDE_NAMES:
            return 1 - SIDE_NAMES[side]
        return EMPTY if word in _UNDECIDED else UNREADABLE

    return text.replace_strict({cell: meaning(word) for cell, word in words.items()}, return_dtype=pl.Int8).to_numpy()


def is_lopsided(radiant_wins: int, matches: int) -> bool:
    """Whether one side wins more often than in any real set of matches, and by over two standard errors."""
    lead = abs(radiant_wins - matches / 2)
    return lead > 0.15 * matches and lead > math.sqrt(matches)


def check_winners(radiant: int, dire: int, dropped: Counter[str], examples: dict[str, str]) -> None:
    """Refuse if the rows dropped for want of a winner may be one side's wins, given each side's wins among the rest."""
    known, unreadable = radiant + dire, dropped["unreadable_winner"]
    unknown = unreadable + dropped["no_winner"] + dropped["unreadable_row"]
    one_sided = is_lopsided(radiant, known) and unknown >= known / 10
    if one_sided or (unreadable >= 5 and unreadable >= known / 50):
        cause = f"an unreadable winner, such as {examples['unreadable_winner']}" if unreadable else "no winner"
        raise UserError(
            f"{unknown:,} rows have {cause}, and Radiant won {radiant:,} of the other {known:,}. "
            "Dropping them could drop one side's wins. Write true or false in each, or delete those rows."
        )
