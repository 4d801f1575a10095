"""What earlier matches say of each player: `rating`, `games` and `games_on_hero`.

A match is earlier than another if it had ended when the other began. Without dates, it is earlier if it is in an
earlier row. An appearance is one player in one match, numbered by its place in the flattened (n, 10) table.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dota_draft.data.columns import GAMES, GAMES_ON_HERO, PLAYER, RATING, Column, Kind
from dota_draft.data.matches import Matches
from dota_draft.draft.states import TEAM_SIZE

FIRST_STEP = 0.2  # logits: how far a wholly unexpected result moves a new player's rating
GAMES_TO_HALVE_STEP = 10
_SIDE_SIGNS = np.repeat([1.0, -1.0], TEAM_SIZE)
_NONE = -1  # in place of an appearance


class _Past(NamedTuple):
    """(n, 10) each: the same player's appearances before this one."""

    games: np.ndarray  # how many had ended
    last_ended: np.ndarray  # the last of those
    last_begun: np.ndarray  # the last of all, which differs only where matches overlap or share a date


def player_columns(matches: Matches) -> dict[str, Column]:
    """For matches in the order they were played. An anonymous player's values are missing."""
    players = matches.columns[PLAYER].values
    past = _past(matches, players)
    on_hero = np.where(players > 0, players.astype(np.int64) * matches.table_size() + matches.heroes, 0)
    numbers = {
        RATING: _ratings(matches, past, np.ones(len(matches), bool)),
        GAMES: past.games,
        GAMES_ON_HERO: _past(matches, on_hero).games,
    }
    return {name: _of_known(players, values) for name, values in numbers.items()}


def rating_without(matches: Matches, start: int, stop: int) -> Column:
    """The ratings as they would be if nobody knew who won the matches in those rows."""
    players, counted = matches.columns[PLAYER].values, np.ones(len(matches), bool)
    counted[start:stop] = False
    return _of_known(players, _ratings(matches, _past(matches, players), counted))


def _of_known(players: np.ndarray, values: np.ndarray) -> Column:
    return Column(np.where(players > 0, values.astype(np.float32), np.float32("nan")), Kind.NUMBER)


def _past(matches: Matches, who: np.ndarray) -> _Past:
    """`who` is (n, 10): equal numbers are one player, and 0 is nobody."""
    begins = matches.start_time if matches.start_time.all() else np.arange(len(matches))
    ends = begins + (np.maximum(matches.duration, 1) if matches.start_time.all() else 1)
    # Times become row numbers: a match has ended for every row from `ended_for` on.
    ended_for = np.searchsorted(begins, ends)

    appearances = np.flatnonzero(who)
    appearances = appearances[np.argsort(who.ravel()[appearances] * np.int64(who.size) + appearances)]
    player, row = who.ravel()[appearances], appearances // who.shape[1]  # by player, then by row
    place = np.arange(len(appearances))
    first = np.maximum.accumulate(np.where(player != np.roll(player, 1), place, 0))
    offset = first * (len(matches) + 1)  # keeps the players apart, so that one search serves them all
    ended = np.searchsorted(np.maximum.accumulate(offset + ended_for[row]), offset + row, side="right")

    def table(values: np.ndarray, for_nobody: int) -> np.ndarray:
        filled = np.full(who.size, for_nobody)
        filled[appearances] = values
        return filled.reshape(who.shape)

    last_ended = np.where(ended > first, appearances[ended - 1], _NONE)
    last_begun = np.where(place > first, appearances[place - 1], _NONE)
    return _Past(table(ended - first, 0), table(last_ended, _NONE), table(last_begun, _NONE))


def _ratings(matches: Matches, past: _Past, counted: np.ndarray) -> np.ndarray:
    """(n, 10) logits, before each match. As in Elo, with a team as the sum of its players."""
    steps = FIRST_STEP / (1 + past.games / GAMES_TO_HALVE_STEP) * _SIDE_SIGNS * counted[:, None]
    after = np.zeros(steps.size + 1)  # by appearance. The last stays 0, for `_NONE`
    after_by_match = after[:-1].reshape(steps.shape)
    won = matches.radiant_win.astype(float)
    for rows in _independent_rows(past):
        surprise = won[rows] - 1 / (1 + np.exp(-(after[past.last_ended[rows]] @ _SIDE_SIGNS)))
        after_by_match[rows] = after[past.last_begun[rows]] + steps[rows] * surprise[:, None]
    return after[past.last_ended]


def _independent_rows(past: _Past) -> Iterator[slice]:
    """Runs of matches that share no player, and so can be rated at once."""
    start, needed_rows = 0, past.last_begun.max(axis=1) // past.last_begun.shape[1]
    for row, needed in enumerate(needed_rows.tolist()):
        if needed >= start:
            yield slice(start, row)
            start = row
    yield slice(start, None)
