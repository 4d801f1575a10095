"""Positions: a team is one hero drawn from each of five distributions, and nobody records which came from which.

Positions run from 1, carry, to 5, hard support. Position p is row p - 1 of an array.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError

POSITIONS = (1, 2, 3, 4, 5)
POSITION_NAMES = ("carry", "mid", "offlane", "soft support", "hard support")
MIN_SHARE = 0.2  # of a hero's games, for a position to count as one that it plays. Its commonest always does
MIN_RELATIVE_RATE = 0.5  # of a hero's usual pick rate, for it to suit a team
_ORDERS = np.array(list(permutations(range(TEAM_SIZE))))  # (120, 5): the row that each member takes
_MEMBERS = np.arange(TEAM_SIZE)


@dataclass(frozen=True)
class Seating:
    """Who plays where in one team of up to five heroes."""

    positions: dict[int, int]  # by hero id; no two alike
    certainty: dict[int, float]  # by hero id: the chance of that position
    vacancy: np.ndarray  # (5,) the chance that none of these heroes plays each position

    @property
    def open(self) -> list[int]:
        return [position for position in POSITIONS if position not in self.positions.values()]


class Positions:
    """`by_rank` (ranks, 5, size) is each position's distribution over heroes. `mix` (ranks,) weighs the ranks."""

    def __init__(self, by_rank: np.ndarray, mix: np.ndarray) -> None:
        self.by_rank, self.mix = by_rank, mix / mix.sum()
        self.rates = np.tensordot(self.mix, by_rank, 1)
        self.shares = self.rates / self.rates.sum(0)  # of each hero's games

    def seat(
        self, team: Sequence[int], told: Mapping[int, Collection[int]], kept: Sequence[Collection[int]]
    ) -> Seating:
        """The seating with the most heroes expected to be right.

        `told` limits some heroes to given positions. Each entry of `kept` reserves one of its positions for a later
        pick.
        """
        weights = np.ones((len(self.mix), TEAM_SIZE, TEAM_SIZE))  # [rank, member, position]
        weights[:, : len(team)] = self.by_rank[:, :, list(team)].swapaxes(1, 2)
        for member, allowed in enumerate([*(told.get(hero, POSITIONS) for hero in team), *kept]):
            weights[:, member] *= [position in allowed for position in POSITIONS]
        likelihood = self.mix @ weights[:, _MEMBERS, _ORDERS].prod(2)
        if not likelihood.any():
            raise UserError("Two players on one team are given the same position. Change one of them.")
        chances = np.tensordot(likelihood / likelihood.sum(), np.eye(TEAM_SIZE)[_ORDERS], 1)
        expected_right = chances[_MEMBERS, _ORDERS][:, : len(team)].sum(1)
        best = _ORDERS[np.where(likelihood > 0, expected_right, -1).argmax()].tolist()
        return Seating(
            positions={hero: best[member] + 1 for member, hero in enumerate(team)},
            certainty={hero: float(chances[member, best[member]]) for member, hero in enumerate(team)},
            vacancy=chances[len(team) :].sum(0),
        )

    def usual(self, hero: int) -> list[int]:
        """The positions that a hero plays, the commonest first."""
        shares = self.shares[:, hero]
        return [row + 1 for row in np.argsort(-shares).tolist() if shares[row] >= MIN_SHARE]

    def relative_rates(self, seating: Seating) -> np.ndarray:
        """(size,): how often players add each hero to this team, as a multiple of how often they pick it at all."""
        return TEAM_SIZE * (seating.vacancy @ self.shares) / len(seating.open)

    def shares_at(self, positions: Collection[int]) -> np.ndarray:
        """(5, size): each hero's share of games at the given positions, with 0 at every other position."""
        return self.shares * np.array([[position in positions] for position in POSITIONS])

    def pick_chances(self, seating: Seating, free: np.ndarray) -> np.ndarray:
        """(len(free),): the chance that the team ends with each of the heroes still `free`."""
        rates = self.rates[:, free]
        by_position = seating.vacancy[:, None] * rates / rates.sum(1, keepdims=True)
        return np.minimum(by_position.sum(0), 1)
