"""How a draft's win chance differs between short and long games.

Length is an outcome, so this describes a draft. It never enters a forecast or a ranking.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from dota_draft.draft.states import TEAM_SIZE

# The mean normal score of each fifth of games, shortest first.
LENGTH_SCORES = np.array([-1.40, -0.53, 0.0, 0.53, 1.40])


def signed_sum(by_hero: np.ndarray, boards: np.ndarray) -> np.ndarray:
    """(...,): Radiant's total of `by_hero` less Dire's, on `boards` (..., 10)."""
    return by_hero[boards[..., :TEAM_SIZE]].sum(-1) - by_hero[boards[..., TEAM_SIZE:]].sum(-1)


@dataclass(frozen=True)
class GameLength:
    edges: np.ndarray  # (4,) seconds: where the fifths of games meet
    bias: np.ndarray  # (5,) logits for Radiant in each fifth
    scale: np.ndarray  # (5,) how much of a draft's advantage shows in each
    lateness: np.ndarray  # (size,) logits that a hero gains with each unit of length score; 0 for the average pick

    def logits(self, boards: np.ndarray, forecasts: np.ndarray) -> np.ndarray:
        """(..., 5): of a Radiant win in each fifth, from `boards` (..., 10) and a model's logits (...,) for them."""
        lateness = signed_sum(self.lateness, boards)
        return self.bias + self.scale * forecasts[..., None] + LENGTH_SCORES * lateness[..., None]

    def tables(self) -> dict[str, np.ndarray]:
        return {f"length_{field.name}": getattr(self, field.name).astype(np.float32) for field in fields(self)}

    @classmethod
    def from_tables(cls, tables: Mapping[str, np.ndarray]) -> "GameLength | None":
        if "length_edges" not in tables:
            return None
        return cls(*(tables[f"length_{field.name}"] for field in fields(cls)))
