"""The shipped choices of `augment=`."""

import torch
from torch import Tensor, nn

from dota_draft.draft.boards import swap_sides
from dota_draft.draft.ranks import BRACKETS
from dota_draft.models.augmented import Augmented


class Swap(Augmented):
    """The network rates the team that it is shown first, whichever side that is. Radiant's advantage is a bias.

    Training shows each board from a random side. Scoring averages both views, and so costs twice as much.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__(network)
        self.advantage = nn.Parameter(torch.zeros(1))
        self.advantage_by_rank = nn.Parameter(torch.zeros(BRACKETS))

    def forward(self, boards: Tensor, bracket: Tensor) -> Tensor:
        if self.training:
            from_dire = torch.rand(len(boards), device=boards.device) < 0.5
            lead = self.network(torch.where(from_dire[:, None], swap_sides(boards), boards), bracket)
            lead = torch.where(from_dire, -lead, lead)
        else:
            lead = (self.network(boards, bracket) - self.network(swap_sides(boards), bracket)) / 2
        return lead + (self.advantage + self.advantage_by_rank).index_select(0, bracket)
