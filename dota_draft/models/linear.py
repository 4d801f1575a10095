"""One signed weight a hero, plus a side and rank bias."""

import torch
from torch import Tensor, nn

from dota_draft.draft.ranks import BRACKETS
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import require


class Linear(nn.Module):
    def __init__(self, heroes: int, l2: float = 10.0) -> None:
        super().__init__()
        require("arch.l2", l2, at_least=0)
        self.l2 = l2
        self.strength = nn.Parameter(torch.zeros(heroes))
        self.rank = nn.Parameter(torch.zeros(BRACKETS))
        self.side = nn.Parameter(torch.zeros(1))
        self.signs = nn.Buffer(torch.tensor([1.0, -1.0]).repeat_interleave(TEAM_SIZE), persistent=False)

    def forward(self, boards: Tensor, bracket: Tensor) -> Tensor:
        strength = nn.functional.pad(self.strength[1:], (1, 0))  # an empty slot counts for nothing
        by_slot = strength.index_select(0, boards.reshape(-1)).view(boards.shape)
        heroes = (by_slot * self.signs).sum(1)  # not a matrix product, which CUDA's autocast would round
        return heroes + (self.side + self.rank).index_select(0, bracket)

    def penalty(self) -> Tensor:
        """Added to the loss summed over the training split, so that its pull fades as the data grows."""
        return self.l2 * (self.strength.dot(self.strength) + self.rank.dot(self.rank))
