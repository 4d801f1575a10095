"""How far a student's logits may be from the truth, according to its teacher's posterior.

The errors of different terms are taken as independent, so a board's variance is the sum of its terms' variances.
"""

from dataclasses import dataclass

import numpy as np

from dota_draft.draft.states import TEAM_SIZE

# In logits. On a nearly empty board, a student's forecast differs from its mean forecast over that board's completions.
STUDENT_ERROR = 0.02


@dataclass(frozen=True)
class Uncertainty:
    """Variances are in logits². Entry 0, the empty slot, is zero."""

    strength_variance: np.ndarray  # (BRACKETS, size); row 0 is for the average over ranks
    # (2, size), for synergies and counters: a pair's variance is the product of its two heroes' entries.
    pair_error: np.ndarray

    def pair_variance(self, hero: int, other: int, teammates: bool) -> float:
        errors = self.pair_error[0 if teammates else 1]
        return float(errors[hero] * errors[other])

    def variance(self, boards: np.ndarray, bracket: int) -> np.ndarray:
        """(...,): the variance of the logits of `boards` (..., 10)."""
        synergy, counter = self.pair_error[:, boards.reshape(*boards.shape[:-1], 2, TEAM_SIZE)]
        teammates = (synergy.sum(-1) ** 2 - (synergy**2).sum(-1)).sum(-1) / 2
        enemies = counter.sum(-1).prod(-1)
        return self.strength_variance[bracket, boards].sum(-1) + teammates + enemies + STUDENT_ERROR**2

    def variance_of_gap(self, boards: np.ndarray, other: np.ndarray, bracket: int) -> np.ndarray:
        """(n,): the variance of each logit of `boards` (n, 10) minus the logit of board `other`. Shared terms cancel.

        A hero on both boards must be on the same team.
        """
        shared = np.where(np.isin(boards, other), boards, 0)
        apart = self.variance(boards, bracket) + self.variance(other, bracket) - 2 * self.variance(shared, bracket)
        return apart.clip(min=0)
