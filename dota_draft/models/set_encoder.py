"""A set encoder: order within a team cannot matter."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dota_draft.draft.ranks import BRACKETS
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import require
from dota_draft.models.layers import compute_dtype, linear, sum_rows


class SetEncoder(nn.Module):
    """Encodes each hero, sums each team, and decodes both teams with the rank. A mean would hide a team's size."""

    def __init__(self, heroes: int, width: int = 64, dropout: float = 0.0) -> None:
        super().__init__()
        require("arch.width", width, whole=True, at_least=1)
        require("arch.dropout", dropout, at_least=0, below=1)
        self.hero = nn.Parameter(0.1 * torch.randn(heroes, width))
        self.rank = nn.Parameter(0.02 * torch.randn(BRACKETS, width))
        self.encode = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
        self.decode = nn.Linear(3 * width, 4 * width)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(4 * width, 1)

    def forward(self, boards: Tensor, bracket: Tensor) -> Tensor:
        dtype = compute_dtype(self.hero)
        encoded = self.encode(self.hero) / TEAM_SIZE  # each hero once for the whole batch
        teams = sum_rows(encoded, boards.reshape(-1, TEAM_SIZE)).view(len(boards), -1)
        one_hot = bracket[:, None] == torch.arange(BRACKETS, device=bracket.device)
        rank = one_hot.to(dtype) @ self.rank
        hidden = F.gelu(linear(torch.cat([teams, rank], 1), self.decode.weight, self.decode.bias))
        return self.head(self.dropout(hidden)).view(-1)
