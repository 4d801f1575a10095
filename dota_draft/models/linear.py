"""One signed weight a hero, plus a side and rank bias."""

import torch
from torch import Tensor, nn

from dota_draft.draft.ranks import BRACKETS


class Linear(nn.Module):
    def __init__(self, heroes: int, l2: float = 10.0) -> None:
        super().__init__()
        self.l2 = l2
        self.strength = nn.Parameter(torch.zeros(heroes))
        self.rank = nn.Parameter(torch.zeros(BRACKETS))
        self.side = nn.Parameter(torch.zeros(1))
        self.signs: Tensor
        self.register_buffer("signs", torch.tensor([1.0] * 5 + [-1.0] * 5), persistent=False)

    def forward(self, boards: Tensor, bracket: Tensor) -> Tensor:
        strength = nn.functional.pad(self.strength[1:], (1, 0))  # an empty slot counts for nothing
        heroes = strength.index_select(0, boards.reshape(-1)).view(boards.shape).mv(self.signs)
        return heroes + (self.side + self.rank).index_select(0, bracket)

    def penalty(self) -> Tensor:
        """Added to the loss summed over the training split, so that its pull fades as the data grows."""
        return self.l2 * (self.strength.dot(self.strength) + self.rank.dot(self.rank))
