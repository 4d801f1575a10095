"""The asking team's chances, and what they are made of. Only a scorer is used, so every architecture works.

A board here is (10,): five slots for the asking team, then five for the enemy, in any order and 0 where empty.
"""

from dataclasses import dataclass

import numpy as np
import torch

from dota_draft.draft.boards import Scorer, pack, swap_sides
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError

OURS, THEIRS = TEAM_SIZE - 1, 2 * TEAM_SIZE - 1  # each team's last slot, which is free while the team can pick


def inserted(boards: np.ndarray, slot: int, heroes: np.ndarray) -> np.ndarray:
    """(..., heroes, 10): each of `boards` (..., 10) with each hero in `slot`."""
    result = np.repeat(boards[..., None, :], len(heroes), axis=-2)
    result[..., slot] = heroes
    return result


@dataclass(frozen=True)
class Chances:
    scorer: Scorer
    side: str | None  # None averages both
    bracket: int

    def __call__(self, boards: np.ndarray) -> np.ndarray:
        """(...,): the asking team's win probability on `boards` (..., 10)."""
        # Packing is several times quicker on 16 bits.
        as_radiant = pack(torch.from_numpy(boards.reshape(-1, 2 * TEAM_SIZE)).short()).long()
        signs = {"radiant": [1], "dire": [-1], None: [1, -1]}[self.side]
        views = torch.cat([as_radiant if sign > 0 else swap_sides(as_radiant) for sign in signs])
        logits = self.scorer(views, torch.full((len(views),), self.bracket)).view(len(signs), len(as_radiant))
        if not logits.isfinite().all():
            raise UserError("The model gave a score that is not finite, so it cannot advise. Train it again.")
        return (logits.double() * torch.tensor(signs)[:, None]).sigmoid().mean(0).numpy().reshape(boards.shape[:-1])

    def explain(self, board: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """(candidates, heroes on the board + 2) points: own strength, each hero's effect in slot order, and the rest.

        A candidate's gain is the log-odds that it adds. Own strength is its gain on an empty board, and a hero's effect
        is how that changes with just that hero on the board. Log-odds, because there a model of hero strengths alone
        shows no effects. The parts are scaled to add up to the gain on the whole board in percentage points.
        """
        slots = np.flatnonzero(board)
        contexts = np.vstack([board, np.zeros_like(board), board * (np.arange(len(board)) == slots[:, None])])
        chance = self(inserted(contexts, OURS, np.append(0, candidates))).clip(1e-9, 1 - 1e-9)
        odds = np.log(chance / (1 - chance))
        gain, alone, *paired = odds[:, 1:] - odds[:, :1]
        parts = np.column_stack([alone, *(pair - alone for pair in paired)])
        before, after = chance[0, 0], chance[0, 1:]
        slope = np.divide(after - before, gain, out=after * (1 - after), where=np.abs(gain) > 1e-9)
        return 100 * slope[:, None] * np.column_stack([parts, gain - parts.sum(1)])
