"""Who won: which column says so, and what its cells mean."""

import math
import re
from functools import partial
from itertools import combinations

import numpy as np
import polars as pl

from dota_draft.errors import UserError
from dota_draft.ingest.fields.choosing import Candidate, choose, differ, fits, spelled_candidates
from dota_draft.ingest.headers import GUESSED, WINNERS, header_key, shown, side_of, sideless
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


def find_winner(sample: pl.DataFrame, ignored: set[str]) -> tuple[dict[str, list[str]], bool]:
    """The field and headers that say who won, if any, and whether their values fit."""
    fitting: dict[str, list[str]] = {}
    misfits: dict[str, list[str]] = {}
    for field in (name for name in WINNERS if name not in ignored):
        read = partial(radiant_wins, field=field)
        candidates = [each for each in spelled_candidates(field, sample.columns) if each.sure or not fitting]
        if field == "winner" and not fitting:
            candidates += _with_team_names(candidates, sample.columns)
        if headers := choose(field, candidates, sample, read):
            (fitting if fits(read, [sample[header] for header in headers]) else misfits)[field] = headers
    readings = {field: radiant_wins([sample[header] for header in fitting[field]], field) for field in fitting}
    for field, other in combinations(fitting, 2):
        if differ(readings[field], readings[other]):
            raise UserError(
                f"{shown(fitting[field][0])} and {shown(fitting[other][0])} differ on who won. Delete the matches "
                f"that have no winner, or choose with --column {shown(f'{field}={fitting[field][0]}')}."
            )
    return dict(list((fitting or misfits).items())[:1]), bool(fitting)


def _with_team_names(winners: list[Candidate], headers: list[str]) -> list[Candidate]:
    """The winner may be a team's name or id, which one column of each side gives too."""
    naming = [header for header in headers if set(sideless(header)) <= {"team", "name", "id", "tag"}]
    radiant, dire = ({sideless(each): each for each in naming if side_of(each) == side} for side in (0, 1))
    return [
        Candidate([*winner.headers, radiant[kind], dire[kind]], GUESSED + winner.rank, sure=False)
        for winner in winners
        for kind in radiant
        if kind in dire
    ]


def is_lopsided(radiant_wins: int, matches: int) -> bool:
    """Whether one side wins more often than it does in any real set of matches, by over two standard errors."""
    lead = abs(radiant_wins - matches / 2)
    return lead > 0.15 * matches and lead > math.sqrt(matches)
