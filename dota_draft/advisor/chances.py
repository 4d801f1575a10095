"""The asking team's chances, and what they are made of. Only a scorer is used, so every architecture works.

A board here is (10,): five slots for the asking team, then five for the enemy, in any order and 0 where empty.
"""

from dataclasses import dataclass

import numpy as np
import torch

from dota_draft.draft.boards import Scorer, pack, swap_sides
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.models.scoring import ANY_RANK
from dota_draft.models.tables.game_length import GameLength, chance_of
from dota_draft.models.tables.uncertainty import Uncertainty

OURS, THEIRS = TEAM_SIZE - 1, 2 * TEAM_SIZE - 1  # each team's last slot, which is free while the team can pick
EMPTY = np.zeros(2 * TEAM_SIZE, dtype=np.int64)
POINTS_PER_LOGIT = 25  # at even odds
Z95 = 1.96  # standard deviations

Interval = tuple[float, float] | tuple[None, None]


def inserted(boards: np.ndarray, slot: int, heroes: np.ndarray) -> np.ndarray:
    """(..., heroes, 10): each of `boards` (..., 10) with each hero in `slot`."""
    result = np.repeat(boards[..., None, :], len(heroes), axis=-2)
    result[..., slot] = heroes
    return result


def alone(board: np.ndarray) -> np.ndarray:
    """(heroes on the board, 10): a board for each hero on its own, in slot order."""
    return np.diag(board)[board > 0]


def log_odds(chance: np.ndarray) -> np.ndarray:
    chance = np.clip(chance, 1e-9, 1 - 1e-9)
    return np.log(chance / (1 - chance))


def points_per_logit(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Percentage points per logit between two log-odds, so that parts of the change add up to the whole in points."""
    start, end = chance_of(before), chance_of(after)
    moved = np.abs(after - before) > 1e-9
    return 100 * np.where(moved, (end - start) / np.where(moved, after - before, 1), end * (1 - end))


@dataclass(frozen=True)
class Views:
    """n boards as the model scores them, once for each side that the asking team may be on."""

    signs: np.ndarray  # (sides, 1): 1 where the team is Radiant, -1 where it is Dire
    boards: np.ndarray  # (sides, n, 10)
    logits: np.ndarray  # (sides, n) of a Radiant win

    def chances(self) -> np.ndarray:
        """(n,): the asking team's win probability."""
        return chance_of(self.signs * self.logits).mean(0)

    def by_length(self, length: GameLength) -> np.ndarray:
        """(5,): its win rate on the first board in each fifth of games, shortest first."""
        return chance_of(self.signs * length.logits(self.boards[:, 0], self.logits[:, 0])).mean(0)


@dataclass(frozen=True)
class Chances:
    scorer: Scorer
    uncertainty: Uncertainty | None
    side: str | None  # None averages both
    bracket: int | None  # None averages the ranks

    def views(self, boards: np.ndarray) -> Views:
        # Packing is several times quicker on 16 bits.
        as_radiant = pack(torch.from_numpy(boards.reshape(-1, 2 * TEAM_SIZE)).short()).long()
        signs = {"radiant": [1], "dire": [-1], None: [1, -1]}[self.side]
        views = torch.stack([as_radiant if sign > 0 else swap_sides(as_radiant) for sign in signs])
        brackets = torch.full((len(signs) * len(as_radiant),), self.bracket or ANY_RANK)
        logits = self.scorer(views.flatten(0, 1), brackets).view(views.shape[:2])
        if not logits.isfinite().all():
            raise UserError("The model gave a score that is not finite, so it cannot advise. Train it again.")
        return Views(np.array(signs)[:, None], views.numpy(), logits.double().numpy())

    def on(self, boards: np.ndarray) -> np.ndarray:
        """(...,): the asking team's win probability on `boards` (..., 10)."""
        return self.views(boards).chances().reshape(boards.shape[:-1])

    def intervals(self, boards: np.ndarray, chances: np.ndarray) -> list[Interval]:
        """The 95% intervals around the `chances` (n,) of `boards` (n, 10)."""
        if not self.uncertainty:
            return [(None, None)] * len(boards)
        margin = Z95 * np.sqrt(self.uncertainty.variance(boards, self.bracket or 0))
        low, high = chance_of(log_odds(chances) - margin), chance_of(log_odds(chances) + margin)
        return list(zip(low.tolist(), high.tolist(), strict=True))

    def level_with(self, best: int, boards: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """(n,): which other `boards` cannot be told apart from board number `best`. With no intervals, only ties."""
        gap, margin = np.abs(log_odds(chances) - log_odds(chances[best])), np.zeros(len(boards))
        if self.uncertainty:
            margin = Z95 * np.sqrt(self.uncertainty.variance_of_gap(boards, boards[best], self.bracket or 0))
        return (gap <= margin) & (np.arange(len(boards)) != best)

    def gains(self, boards: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-odds of `boards` (n, 10), and (n, candidates) what each candidate adds to each."""
        odds = log_odds(self.on(inserted(boards, OURS, np.append(0, candidates))))
        return odds[:, 0], odds[:, 1:] - odds[:, :1]

    def pair_effects(self, other: int, relation: str, candidates: np.ndarray) -> np.ndarray:
        """(candidates,) log-odds: how each one's gain changes with just `other`, an ally or an enemy, on the board."""
        without_and_with = inserted(EMPTY, 0 if relation == "ally" else THEIRS, np.array([0, other]))
        _, (own, paired) = self.gains(without_and_with, candidates)
        return paired - own

    def explain(self, board: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """(candidates, heroes on the board + 2) points: own strength, each hero's effect in slot order, and the rest.

        A candidate's gain is the log-odds that it adds. Own strength is its gain on an empty board, and a hero's effect
        is how that changes with just that hero on the board. Log-odds, because there a model of hero strengths alone
        shows no effects. The parts are scaled to add up to the gain on the whole board in percentage points.
        """
        before, (gain, own, *paired) = self.gains(np.vstack([board, EMPTY, alone(board)]), candidates)
        parts = np.column_stack([own, *(pair - own for pair in paired)])
        scale = points_per_logit(before[0], before[0] + gain)
        return scale[:, None] * np.column_stack([parts, gain - parts.sum(1)])
