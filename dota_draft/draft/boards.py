"""Boards: integer tensors (boards, 10) of five Radiant then five Dire hero ids, with 0 for an empty slot."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dota_draft.draft.states import TEAM_SIZE

# Packed boards (n, 10) and rank brackets (n,), both int64 on the CPU -> float32 logits (n,) of a Radiant win.
Scorer = Callable[[Tensor, Tensor], Tensor]

_SORTING_NETWORK = ((0, 1), (3, 4), (2, 4), (2, 3), (0, 3), (0, 2), (1, 4), (1, 3), (1, 2))
_ID_BITS = 0x7FFF
# (1024, 10): every choice of visible slots, emptiest first.
_PATTERNS = (np.array(sorted(range(1024), key=int.bit_count))[:, None] >> np.arange(10) & 1).astype(np.int16)


def pack(boards: Tensor) -> Tensor:
    """Sort each side's heroes by id and move them to the left, so that a slot says nothing about hidden teammates."""
    # Subtracting 1 wraps an empty slot round to the largest key. Whole-column min and max beat torch.sort 20-fold.
    slots = list(((boards.reshape(-1, TEAM_SIZE) - 1) & _ID_BITS).t().contiguous())
    for low, high in _SORTING_NETWORK:
        slots[low], slots[high] = torch.minimum(slots[low], slots[high]), torch.maximum(slots[low], slots[high])
    return ((torch.stack(slots, 1) + 1) & _ID_BITS).view(boards.shape)


def swap_sides(boards: Tensor) -> Tensor:
    return boards.roll(TEAM_SIZE, -1)


class Masker:
    """Hides heroes: draws a count state from `probabilities` (6, 6), then a uniform subset of each side."""

    def __init__(self, probabilities: np.ndarray, device: torch.device) -> None:
        state = _PATTERNS.reshape(-1, 2, TEAM_SIZE).sum(2) @ [6, 1]
        chance = probabilities.ravel()[state] / np.bincount(state)[state]
        # Inverse-CDF table: one lookup a match, with each pattern's chance exact to 2**-22.
        shares = np.diff(np.round(chance.cumsum() * 2**22).astype(np.int64), prepend=0)
        self.draws = torch.from_numpy(np.repeat(np.arange(1024, dtype=np.int16), shares)).to(device)
        self.patterns = torch.from_numpy(_PATTERNS).to(device)

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """(count, 10): 1 for each visible slot, else 0."""
        lots = torch.randint(len(self.draws), ((count + 1) // 2,), generator=generator, device=self.draws.device)
        # Neighbouring boards use opposite random draws. Each is still uniform, and batches hold nearly equal numbers of
        # heroes.
        lots = torch.stack([lots, len(self.draws) - 1 - lots], 1).view(-1)[:count]
        return self.patterns.index_select(0, self.draws.index_select(0, lots).int())

    def __call__(self, lineups: Tensor, generator: torch.Generator) -> Tensor:
        return pack(lineups * self.draw(len(lineups), generator))
