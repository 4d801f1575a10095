"""What earlier matches say of each player: `rating`, `games` and `games_on_hero`.

A match is earlier than another if it had ended when the other began. Without dates, it is earlier if it is in an
earlier row. An appearance is one player in one match, numbered by its place in the flattened (n, 10) table.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from dota_draft.data.columns import GAMES, GAMES_ON_HERO, PLAYER, RATING, Column, Kind
from dota_draft.data.matches import Matches
from dota_draft.draft.states import TEAM_SIZE

FIRST_STEP = 0.2  # logits: how far a wholly unexpected result moves a new player's rating
GAMES_TO_HALVE_STEP = 10
_SIDE_SIGNS = np.repeat([1.0, -1.0], TEAM_SIZE)
_NONE = -1  # in place of an appearance


class _Careers:
    """Appearances by player and then by row. `who` is (n, 10): equal numbers are one player, and 0 is nobody."""

    def __init__(self, matches: Matches, who: np.ndarray) -> None:
        self.shape, bits = who.shape, who.size.bit_length()
        appearances = np.flatnonzero(who)
        both = np.sort(who.ravel()[appearances].astype(np.int64) << bits | appearances)  # quicker than an argsort
        player, self.appearances = both >> bits, both & ((1 << bits) - 1)
        # The rest are indices into that order: of the player's first appearance, and one past their last that had
        # ended.
        self.places = np.arange(len(both))
        self.first = np.maximum.accumulate(self.places * (player != np.roll(player, 1)))
        rows, offset = self.appearances // who.shape[1], player * (len(matches) + 1)  # one search serves every player
        ended_for = np.maximum.accumulate(offset + _first_rows_after(matches)[rows])
        self.ended = np.searchsorted(ended_for, offset + rows, side="right")

    def _table(self, values: np.ndarray, for_nobody: int) -> np.ndarray:
        table = np.full(self.shape, for_nobody, np.int32)
        table.ravel()[self.appearances] = values
        return table

    @cached_property
    def games(self) -> np.ndarray:
        """(n, 10): how many of the player's matches had ended."""
        return self._table(self.ended - self.first, 0)

    def last_before(self, places: np.ndarray) -> np.ndarray:
        """(n, 10): the player's appearance just before each of those places."""
        return self._table(np.where(places > self.first, self.appearances[places - 1], _NONE), _NONE)


def _first_rows_after(matches: Matches) -> np.ndarray:
    """(n,): for each match, the first row that began after it had ended."""
    if not matches.start_time.all():
        return np.arange(len(matches)) + 1
    return np.searchsorted(matches.start_time, matches.start_time + np.maximum(matches.duration, 1))


def player_columns(matches: Matches) -> dict[str, Column]:
    """For matches in the order they were played. An anonymous player's values are missing."""
    players = matches.columns[PLAYER].values
    on_hero = np.where(players > 0, players.astype(np.int64) * matches.table_size() + matches.heroes, 0)
    games_on_hero, careers = _Careers(matches, on_hero).games, _Careers(matches, players)
    numbers = {RATING: _ratings(matches, careers), GAMES: careers.games, GAMES_ON_HERO: games_on_hero}
    return {name: _of_known(players, values) for name, values in numbers.items()}


def rating_without(matches: Matches, start: int, stop: int) -> Column:
    """The ratings as they would be if the matches in those rows had not been played."""
    players = matches.columns[PLAYER].values.copy()
    players[start:stop] = 0
    return _of_known(players, _ratings(matches, _Careers(matches, players)))


def _of_known(players: np.ndarray, values: np.ndarray) -> Column:
    return Column(np.where(players > 0, values.astype(np.float32), np.float32("nan")), Kind.NUMBER)


def _ratings(matches: Matches, careers: _Careers) -> np.ndarray:
    """(n, 10) logits, before each match. As in Elo, with a team as the sum of its players."""
    steps = FIRST_STEP / (1 + careers.games / GAMES_TO_HALVE_STEP) * _SIDE_SIGNS
    # These two differ only where a player's matches overlap or share a date.
    last_ended, last_begun = careers.last_before(careers.ended), careers.last_before(careers.places)
    after = np.zeros(steps.size + 1)  # the rating after each appearance. The last stays 0, for `_NONE`
    after_by_match = after[:-1].reshape(steps.shape)
    won = matches.radiant_win.astype(float)
    for rows in _independent_rows(last_begun):
        surprise = won[rows] - 1 / (1 + np.exp(-(after.take(last_ended[rows]) @ _SIDE_SIGNS)))
        after_by_match[rows] = after.take(last_begun[rows]) + steps[rows] * surprise[:, None]
    return after[last_ended]


def _independent_rows(last_begun: np.ndarray) -> Iterator[slice]:
    """Consecutive groups of matches that share no player, and so can be rated at once."""
    start, needed_rows = 0, last_begun.max(axis=1) // last_begun.shape[1]
    for row, needed in enumerate(needed_rows.tolist()):
        if needed >= start:
            yield slice(start, row)
            start = row
    yield slice(start, None)
