"""How a draft's win chance differs between short and long games.

Length is an outcome, so this describes a draft. It never enters a forecast or a ranking.
"""

from dataclasses import dataclass

import numpy as np

from dota_draft.draft.states import TEAM_SIZE

SIDE_SIGNS = np.repeat([1.0, -1.0], TEAM_SIZE)  # of a board's slots, for Radiant


def chance_of(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2


@dataclass(frozen=True)
class GameLength:
    """How each fifth of games, shortest first, changes a model's logit."""

    edges: np.ndarray  # (4,) seconds: where the fifths meet
    scale: np.ndarray  # (5,) how much of a draft's advantage shows
    bias: np.ndarray  # (5,) Radiant's advantage
    shift: np.ndarray  # (5, size) for a hero's team; 0 for an empty slot and for the average pick
    fade: np.ndarray  # (5,) the share of the heroes' effect that each empty slot takes away

    def logits(self, boards: np.ndarray, forecasts: np.ndarray) -> np.ndarray:
        """(n, 5): of a Radiant win in each fifth, from `boards` (n, 10) and a model's logits (n,) for them."""
        draft = self.scale * (forecasts[:, None] - self.bias.mean()) + (self.shift[:, boards] @ SIDE_SIGNS).T
        empty_slots = (boards == 0).sum(1, keepdims=True)
        return self.bias + (1 - self.fade * empty_slots) * draft
