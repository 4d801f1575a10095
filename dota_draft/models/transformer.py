"""A Transformer over hero tokens, read from the rank token.

The weights are those of a stock `nn.TransformerEncoder`, and so are the outputs. The forward pass skips what cannot
reach the output: empty slots, first projections repeated for equal tokens, and the last layer's hero tokens.
Shapes: R rows of L tokens hold K boards each; D is the width, split into H heads.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dota_draft.draft.ranks import BRACKETS
from dota_draft.errors import UserError, unknown
from dota_draft.models.layers import compute_dtype, layer_norm, linear, lookup, softmax_over_keys

NORMS = ("pre", "post", "input")
SLOTS = 10
_LONGEST_SHARED_ROW = 16  # beyond this, attention between two boards wastes more than the empty slots did


@dataclass(frozen=True)
class Rows:
    """Boards laid out as rows of tokens, with no gaps inside a board."""

    tokens: Tensor  # (R, L) indices into the vocabulary
    hidden: Tensor  # (R, 1, L, L): 0 where two tokens belong to one board, else -inf
    readouts: slice  # the K places in a row that hold rank tokens
    position: Tensor  # (boards,) where each board is among the R × K


def lay_out(boards: Tensor, bracket: Tensor, dtype: torch.dtype) -> Rows:
    """On a CPU the smallest board shares a row with the largest, and so on inwards, one from each end of the row."""
    count, device = len(boards), boards.device
    tokens = torch.cat([bracket[:, None], boards * SLOTS + torch.arange(BRACKETS, BRACKETS + SLOTS, device=device)], 1)
    visible = F.pad(boards > 0, (1, 0), value=True)
    place = visible.cumsum(1) - 1  # (boards, 11) among the board's visible tokens
    sizes = place[:, -1] + 1
    position, per_row, length = torch.arange(count, device=device), 1, SLOTS + 1
    if boards.is_cpu:  # a GPU would have to stop and report the sizes, so it keeps one board in a row of 11
        ascending, order = sizes.sort(stable=True)
        length, shared = int(ascending[-1]), int((ascending + ascending.flip(0)).max())
        if shared <= _LONGEST_SHARED_ROW:
            position = torch.empty_like(order).scatter_(
                0, order, torch.minimum(2 * position, 2 * (count - position) - 1)
            )
            per_row, length = 2, shared
    rows, from_right = -(-count // per_row), (position % per_row)[:, None]
    cell = (position // per_row * length)[:, None] + place + from_right * (length - 1 - 2 * place)
    cell = torch.where(visible, cell, rows * length).view(-1)  # empty slots go to a spare cell past the end

    def fill(values: Tensor) -> Tensor:
        return values.new_zeros(rows * length + 1).scatter_(0, cell, values.reshape(-1))[:-1].view(rows, length)

    owner = fill((from_right + 1).to(torch.int8).expand_as(tokens))  # padding is board 0, and attends to itself
    hidden = torch.zeros(rows, 1, length, length, dtype=dtype, device=device)
    hidden.masked_fill_(owner[:, None, :, None] != owner[:, None, None, :], -torch.inf)
    return Rows(fill(tokens), hidden, slice(0, length, length - 1 if per_row == 2 else length), position)


class SlotTransformer(nn.Module):
    def __init__(
        self, heroes: int, width: int = 64, layers: int = 2, heads: int = 4, norm: str = "pre", dropout: float = 0.0
    ) -> None:
        super().__init__()
        if norm not in NORMS:
            raise unknown("arch.norm", norm, NORMS)
        if min(width, layers, heads) < 1 or width % heads:
            raise UserError("arch.width, arch.layers and arch.heads must be positive, and heads must divide width.")
        self.heads, self.pre_norm = heads, norm == "pre"
        self.hero = nn.Parameter(torch.empty(heroes, width))
        self.slot = nn.Parameter(torch.empty(SLOTS, width))
        self.side = nn.Parameter(torch.empty(2, width))
        self.rank = nn.Parameter(torch.empty(BRACKETS, width))
        self.input_norm = nn.LayerNorm(width) if norm == "input" else nn.Identity()
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, 4 * width, 0.0, batch_first=True, norm_first=self.pre_norm)
            for _ in range(layers)
        )
        self.dropout = nn.Dropout(dropout)  # on the two residual branches of each layer
        self.output_norm = nn.LayerNorm(width) if self.pre_norm else nn.Identity()
        self.head = nn.Linear(width, 1)
        for name, weight in self.named_parameters():
            if weight.ndim > 1:
                nn.init.normal_(weight, std=0.02)
            elif name.endswith("bias"):
                nn.init.zeros_(weight)

    def forward(self, boards: Tensor, bracket: Tensor) -> Tensor:
        rows = lay_out(boards, bracket, compute_dtype(self.hero))
        places = self.slot + self.side.repeat_interleave(SLOTS // 2, 0)
        vocabulary = self.input_norm(torch.cat([self.rank, (self.hero[:, None] + places).flatten(0, 1)]))
        tokens = rows.tokens.flatten()
        x = lookup(vocabulary, tokens)  # (R × L, D)
        layers: list[nn.TransformerEncoderLayer] = list(self.layers)  # type: ignore[arg-type]
        for depth, layer in enumerate(layers[:-1]):
            if depth == 0 and len(tokens) > 2 * len(vocabulary):
                qkv = lookup(self._project(layer, vocabulary), tokens)
            else:
                qkv = self._project(layer, x)
            x = self._finish(layer, x, self._attend(qkv, rows))
        readout = x.view(*rows.tokens.shape, -1)[:, rows.readouts].flatten(0, 1)  # (R × K, D)
        readout = self._finish(layers[-1], readout, self._attend_from_readouts(layers[-1], x, rows))
        return self.head(self.output_norm(readout.to(self.hero.dtype))).view(-1).index_select(0, rows.position)

    def _project(self, layer: nn.TransformerEncoderLayer, x: Tensor) -> Tensor:
        """(tokens, 3 D): queries, already scaled, then keys and values."""
        attention, width = layer.self_attn, x.shape[1]
        scale = F.pad(x.new_full((width,), attention.head_dim**-0.5, dtype=self.hero.dtype), (0, 2 * width), value=1.0)
        x = layer_norm(x, layer.norm1) if self.pre_norm else x
        return linear(x, attention.in_proj_weight * scale[:, None], attention.in_proj_bias * scale)

    def _attend(self, qkv: Tensor, rows: Rows) -> Tensor:
        heads = qkv.view(*rows.tokens.shape, 3, self.heads, -1).unbind(2)
        query, key, value = (part.transpose(1, 2).contiguous() for part in heads)  # (R, H, L, D / H)
        weights = softmax_over_keys(key @ query.mT, rows.hidden)
        return (weights.mT @ value).transpose(1, 2).reshape(len(qkv), -1)

    def _attend_from_readouts(self, layer: nn.TransformerEncoderLayer, x: Tensor, rows: Rows) -> Tensor:
        """(R × K, D). Keys and values are never formed: q·(Wx) = (Wᵀq)·x, and Σ a(Wx) = W(Σ ax).

        The key bias shifts all of a query's scores alike, so softmax ignores it.
        """
        attention, width = layer.self_attn, x.shape[1]
        x = (layer_norm(x, layer.norm1) if self.pre_norm else x).view(*rows.tokens.shape, width)
        (to_query, to_key, to_value), bias = attention.in_proj_weight.chunk(3), attention.in_proj_bias
        by_head = torch.eye(self.heads, device=x.device).repeat_interleave(attention.head_dim, 0)[:, :, None]
        to_key, to_value = ((by_head * weight[:, None]).flatten(1) for weight in (to_key, to_value))  # (D, H × D)
        query = linear(x[:, rows.readouts].flatten(0, 1), to_query, bias[:width])
        probes = linear(query, (to_key * attention.head_dim**-0.5).t(), None).view(len(x), -1, width)  # (R, K × H, D)
        hidden = rows.hidden[..., rows.readouts].repeat_interleave(self.heads, -1)
        weights = softmax_over_keys((x @ probes.mT)[:, None], hidden)[:, 0]
        return linear((weights.mT @ x).view(len(query), -1), to_value, bias[2 * width :])

    def _finish(self, layer: nn.TransformerEncoderLayer, x: Tensor, attended: Tensor) -> Tensor:
        """The rest of a layer, once attention has gathered its values."""
        out, up, down = layer.self_attn.out_proj, layer.linear1, layer.linear2
        x = self.dropout(linear(attended, out.weight, out.bias)).add_(x)
        x = x if self.pre_norm else layer_norm(x, layer.norm1)
        inner = linear(layer_norm(x, layer.norm2) if self.pre_norm else x, up.weight, up.bias, relu=True)
        x = self.dropout(linear(inner, down.weight, down.bias)).add_(x)
        return x if self.pre_norm else layer_norm(x, layer.norm2)
