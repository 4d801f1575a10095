"""A set encoder: order within a team cannot matter."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dota_draft.draft.ranks import BRACKETS
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import require, unknown
from dota_draft.models.layers import compute_dtype, linear, sum_rows

POOLS = ("sum", "mean", "max", "attention")


class SetEncoder(nn.Module):
    """Encodes each hero, pools each team, and decodes both teams with the rank.

    A sum grows with its team. The other pools hide a team's size, so the decoder is given it.
    """

    def __init__(self, heroes: int, width: int = 64, dropout: float = 0.0, pool: str = "sum") -> None:
        super().__init__()
        require("arch.width", width, whole=True, at_least=1)
        require("arch.dropout", dropout, at_least=0, below=1)
        if pool not in POOLS:
            raise unknown("arch.pool", pool, POOLS)
        self.pool = pool
        self.hero = nn.Parameter(0.1 * torch.randn(heroes, width))
        self.rank = nn.Parameter(0.02 * torch.randn(BRACKETS, width))
        self.encode = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
        self.decode = nn.Linear(3 * width + (0 if pool == "sum" else 2), 4 * width)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(4 * width, 1)
        if pool == "attention":
            self.query = nn.Parameter(0.1 * torch.randn(width))

    def pooled(self, teams: Tensor) -> Tensor:
        """From hero ids (teams, 5) to what the decoder sees of each team. An empty team gives zeros."""
        encoded = self.encode(self.hero)  # each hero once for the whole batch
        if self.pool == "sum":
            return sum_rows(encoded / TEAM_SIZE, teams)
        empty = (teams == 0)[..., None]  # (teams, 5, 1)
        size = (~empty).sum(1)
        if self.pool == "mean":
            pooled = sum_rows(encoded, teams) / size.clamp(min=1)
        else:
            members, lowest = F.embedding(teams, encoded), torch.finfo(encoded.dtype).min
            if self.pool == "max":
                pooled = members.masked_fill(empty, lowest).amax(1)
            else:
                pooled = (members * (members @ self.query[:, None]).masked_fill(empty, lowest).softmax(1)).sum(1)
        return torch.cat([pooled * (size > 0), size / TEAM_SIZE], 1)

    def forward(self, boards: Tensor, bracket: Tensor) -> Tensor:
        dtype = compute_dtype(self.hero)
        teams = self.pooled(boards.reshape(-1, TEAM_SIZE)).view(len(boards), -1)
        one_hot = bracket[:, None] == torch.arange(BRACKETS, device=bracket.device)
        rank = one_hot.to(dtype) @ self.rank
        hidden = F.gelu(linear(torch.cat([teams, rank], 1), self.decode.weight, self.decode.bias))
        return self.head(self.dropout(hidden)).view(-1)
