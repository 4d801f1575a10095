"""Boards as rows of tokens for attention on a CPU, with as few empty places as possible.

Shapes: R rows of L tokens hold K boards each. A token is a rank bracket, or a hero in a slot.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from dota_draft.draft.ranks import BRACKETS
from dota_draft.models.layers import compute_dtype, group_by_id

SLOTS = 10
_LONGEST_SHARED_ROW = 16  # beyond this, attention between two boards wastes more than the empty slots did


@dataclass(frozen=True)
class TokenRows:
    tokens: Tensor  # (R, L) indices into the vocabulary: the brackets, then every hero in every slot
    vocabulary: int  # its size
    hidden: Tensor  # (R, 1, L, L): 0 where two tokens belong to one board, else -inf
    readouts: slice  # the K places in a row that hold rank tokens
    position: Tensor  # (boards,) where each board is among the R × K

    def lookup(self, table: Tensor) -> Tensor:
        """(R, heads, L, width) from `table` (vocabulary, heads, width), in the compute dtype."""
        return _Lookup.apply(table, self)

    def by_head(self, values: Tensor) -> Tensor:
        """(R, heads, L, width) from `values` (R × L, heads, width)."""
        return values.unflatten(0, self.tokens.shape).transpose(1, 2).contiguous()

    @cached_property
    def by_token(self) -> tuple[Tensor, Tensor]:
        return group_by_id(self.tokens.view(-1), self.vocabulary)


class _Lookup(torch.autograd.Function):
    """An embedding whose output is already split by head, and whose gradient is summed in float32."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: TokenRows) -> Tensor:
        ctx.rows, ctx.dtype = rows, table.dtype
        heads, width = table.shape[1:]
        slices = rows.tokens[:, None] * heads + torch.arange(heads)[:, None]  # (R, heads, L)
        found = table.to(compute_dtype(table)).reshape(-1, width).index_select(0, slices.view(-1))
        return found.view(*slices.shape, width)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        _, heads, length, width = grads[0].shape
        places, starts = ctx.rows.by_token
        head = torch.arange(heads)[:, None]
        members = places + (places // length * (heads - 1) + head) * length
        starts = starts + head * len(places)
        # One bag for each table row. Unlike index_add, this kernel adds bfloat16 values in float32.
        sums = F.embedding_bag(members.view(-1), grads[0].reshape(-1, width), starts.view(-1), mode="sum")
        return sums.view(heads, -1, width).transpose(0, 1).to(ctx.dtype), None


def tokens_of(boards: Tensor, bracket: Tensor) -> tuple[Tensor, Tensor]:
    """Each board's 11 indices into the vocabulary, and which of them are not empty slots."""
    tokens = torch.cat([bracket[:, None], boards * SLOTS + torch.arange(BRACKETS, BRACKETS + SLOTS)], 1)
    return tokens, F.pad(boards > 0, (1, 0), value=True)


def lay_out(boards: Tensor, bracket: Tensor, vocabulary: Tensor) -> TokenRows:
    """The smallest board shares a row with the largest, and so on inwards, one from each end of the row."""
    count = len(boards)
    tokens, visible = tokens_of(boards, bracket)
    place = visible.cumsum(1) - 1  # (boards, 11) among the board's visible tokens
    sizes, by_size = (place[:, -1] + 1).sort(stable=True)
    position = torch.arange(count)
    length = int((sizes + sizes.flip(0)).max())
    if length <= _LONGEST_SHARED_ROW:
        interleaved = torch.minimum(2 * position, 2 * (count - position) - 1)  # 0, 2, 4 ... 5, 3, 1
        position = torch.empty_like(by_size).scatter_(0, by_size, interleaved)
        per_row, readouts = 2, slice(0, length, length - 1)
    else:
        per_row, readouts, length = 1, slice(0, 1), int(sizes[-1])

    rows = math.ceil(count / per_row)
    from_right = (position % per_row)[:, None]
    cell = (position // per_row * length)[:, None] + place + from_right * (length - 1 - 2 * place)
    cell = torch.where(visible, cell, rows * length).view(-1)  # empty slots go to a spare cell past the end

    def fill(values: Tensor) -> Tensor:
        return values.new_zeros(rows * length + 1).scatter_(0, cell, values.reshape(-1))[:-1].view(rows, length)

    owner = fill((from_right + 1).to(torch.int8).expand_as(tokens))  # padding is board 0, and attends to itself
    hidden = torch.zeros(rows, 1, length, length, dtype=compute_dtype(vocabulary))
    hidden.masked_fill_(owner[:, None, :, None] != owner[:, None, None, :], -torch.inf)
    return TokenRows(fill(tokens), len(vocabulary), hidden, readouts, position)
