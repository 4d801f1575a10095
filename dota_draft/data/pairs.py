"""Pair tables: games and wins of a hero's team beside each teammate and against each enemy, both sides pooled."""

from dataclasses import dataclass

import numpy as np

from dota_draft.data.matches import Matches
from dota_draft.draft.states import TEAM_SIZE


@dataclass(frozen=True)
class PairTables:
    """Counts (size, size), indexed [hero, other]. Wins are those of `hero`'s team."""

    teammate_games: np.ndarray
    teammate_wins: np.ndarray
    enemy_games: np.ndarray
    enemy_wins: np.ndarray
    bracket_games: np.ndarray  # (BRACKETS,) matches in each rank bracket

    @property
    def hero_games(self) -> np.ndarray:
        return self.enemy_games.sum(1) // TEAM_SIZE

    @property
    def hero_wins(self) -> np.ndarray:
        return self.enemy_wins.sum(1) // TEAM_SIZE


def padded(table: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The table, extended with zeros for the heroes beyond it."""
    return np.pad(table, [(0, wanted - length) for length, wanted in zip(table.shape, shape, strict=True)])


def count_pairs(matches: Matches, size: int) -> PairTables:
    winners, losers, beaten = np.zeros((3, size * size), dtype=np.int64)
    first, second = np.triu_indices(TEAM_SIZE, 1)
    for start in range(0, len(matches), 1 << 14):  # a piece at a time, to stay in cache
        heroes, radiant_won = (c[start : start + (1 << 14)] for c in (matches.heroes, matches.radiant_win))
        radiant, dire = heroes.T.astype(np.intp, order="C").reshape(2, TEAM_SIZE, -1)
        won, lost = np.where(radiant_won, radiant, dire), np.where(radiant_won, dire, radiant)
        winners += np.bincount(((won * size)[first] + won[second]).ravel(), minlength=size * size)
        losers += np.bincount(((lost * size)[first] + lost[second]).ravel(), minlength=size * size)
        beaten += np.bincount(((won * size)[:, None] + lost).ravel(), minlength=size * size)
    winners, losers, beaten = (table.reshape(size, size) for table in (winners, losers, beaten))
    wins = winners + winners.T
    return PairTables(wins + losers + losers.T, wins, beaten + beaten.T, beaten, matches.bracket_games())
