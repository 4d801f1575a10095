"""`SlotTransformer`'s forward pass, arranged for a CPU. Tests check its outputs and gradients against the plain pass.

It skips what cannot reach the output: empty slots, first projections repeated for equal tokens, and the last layer's
hero tokens. A token is a rank bracket, or a hero in a slot.

Shapes: R rows of L tokens hold K boards each; D is the width, split into H heads.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dota_draft.draft.ranks import BRACKETS
from dota_draft.models.layers import compute_dtype, group_by_id, layer_norm, linear, softmax_over_keys, standardise

# The classes of `transformer.py`, which imports this module.
Transformer = Any
Layer = Any

SLOTS = 10
_LONGEST_SHARED_ROW = 16  # beyond this, attention between two boards wastes more than the empty slots did


@dataclass(frozen=True)
class TokenRows:
    """Boards as rows of tokens, with as few empty places as possible."""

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
    """Pack boards two to a row, one from each end: the smallest with the largest, and so on inwards."""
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


def logits(model: Transformer, boards: Tensor, bracket: Tensor) -> Tensor:
    every_hero_in_every_slot = model.in_slots(model.hero[: int(boards.max()) + 1, None]).flatten(0, 1)
    vocabulary = model.input_norm(torch.cat([model.rank, every_hero_in_every_slot]))
    if len(model.layers) == 1:
        return _read(model, _through_one_layer(model.layers[0], vocabulary, boards, bracket))
    rows = lay_out(boards, bracket, vocabulary)
    return _read(model, _through_layers(model.layers, vocabulary, rows)).index_select(0, rows.position)


def _read(model: Transformer, readouts: Tensor) -> Tensor:
    return model.head(model.output_norm(readouts.to(model.hero.dtype))).view(-1)


def _through_one_layer(layer: Layer, vocabulary: Tensor, boards: Tensor, bracket: Tensor) -> Tensor:
    """(boards, D). Only the rank tokens are queries, so every attention score and value comes from a small table."""
    attention, heads = layer.self_attn, layer.self_attn.num_heads
    x, weight, bias = _fold_norm(layer, vocabulary, layer.norm1, attention.in_proj_weight, attention.in_proj_bias)
    to_query, to_key, to_value = weight.chunk(3)
    query_bias, _, value_bias = bias.chunk(3)
    values = linear(x, to_value, value_bias).to(x.dtype).view(len(x) * heads, -1)
    with torch.autocast("cpu", enabled=False):
        queries = F.linear(x[:BRACKETS], to_query, query_bias).view(BRACKETS, heads, -1) * attention.head_dim**-0.5
        probes = torch.einsum("bhe,hed->bhd", queries, to_key.unflatten(0, (heads, -1)))
        scores = (x @ probes.flatten(0, 1).t()).view(-1, heads)  # (vocabulary × BRACKETS, H)

    tokens, visible = tokens_of(boards, bracket)  # (boards, 11)
    scores = scores.index_select(0, (tokens.t() * BRACKETS + bracket).flatten()).view(-1, len(boards), heads)
    weights = scores.masked_fill(~visible.t()[:, :, None], -torch.inf).softmax(0).permute(1, 2, 0)  # (boards, H, 11)
    value_rows = tokens[:, None] * heads + torch.arange(heads)[:, None]
    attended = F.embedding_bag(value_rows.flatten(0, 1), values, mode="sum", per_sample_weights=weights.flatten(0, 1))
    return _finish(layer, vocabulary[:BRACKETS].index_select(0, bracket), attended.view(len(boards), -1))


def _through_layers(layers: Sequence[Layer], vocabulary: Tensor, rows: TokenRows) -> Tensor:
    """(R × K, D): the rank tokens after the last layer."""
    x = rows.lookup(vocabulary[:, None]).flatten(0, 2)  # (R × L, D)
    *inner, last = layers
    for layer in inner:
        if layer is inner[0] and len(x) > len(vocabulary):
            query, key, value = (rows.lookup(table) for table in _project(layer, vocabulary))
        else:
            query, key, value = (rows.by_head(part) for part in _project(layer, x))
        weights = softmax_over_keys(key @ query.mT, rows.hidden)  # (R, H, L, L)
        attended = (weights.mT @ value).transpose(1, 2).reshape(x.shape)
        x = _finish_in_pieces(layer, x, attended)
    readouts = x.unflatten(0, rows.tokens.shape)[:, rows.readouts].flatten(0, 1)  # (R × K, D)
    return _finish(last, readouts, _attend_from_readouts(last, x, rows))


def _fold_norm(
    layer: Layer, x: Tensor, norm: nn.LayerNorm, weight: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The input, weight and bias of a projection. If `norm` comes first, its scale and shift move into the last two."""
    if not layer.norm_first:
        return x, weight, bias
    return standardise(x, norm.eps), weight * norm.weight, bias + (weight * norm.bias).sum(1)


def _project(layer: Layer, x: Tensor) -> tuple[Tensor, ...]:
    """Queries, already scaled, keys and values: each (tokens, H, D / H)."""
    attention, width = layer.self_attn, x.shape[1]
    x, weight, bias = _fold_norm(layer, x, layer.norm1, attention.in_proj_weight, attention.in_proj_bias)
    scale = F.pad(bias.new_full((width,), attention.head_dim**-0.5), (0, 2 * width), value=1.0)
    return linear(x, weight * scale[:, None], bias * scale).view(len(x), 3, attention.num_heads, -1).unbind(1)


def _attend_from_readouts(layer: Layer, x: Tensor, rows: TokenRows) -> Tensor:
    """(R × K, D). Keys and values are never formed: q·(Wx) = (Wᵀq)·x, and Σ a(Wx) = W(Σ ax).

    The key bias shifts all of a query's scores alike, so softmax ignores it.
    """
    attention, width = layer.self_attn, x.shape[1]
    x, weight, bias = _fold_norm(layer, x, layer.norm1, attention.in_proj_weight, attention.in_proj_bias)
    x = x.unflatten(0, rows.tokens.shape)
    to_query, to_key, to_value = weight.chunk(3)
    query_bias, _, value_bias = bias.chunk(3)
    own_head = torch.eye(attention.num_heads).repeat_interleave(attention.head_dim, 0)[:, :, None]  # (D, H, 1)
    to_key = (own_head * to_key[:, None]).flatten(1)  # (D, H × D)
    to_value = (own_head * to_value[:, None]).flatten(1)
    query = linear(x[:, rows.readouts].flatten(0, 1), to_query, query_bias)
    probes = linear(query, (to_key * attention.head_dim**-0.5).t(), None).view(len(x), -1, width)  # (R, K × H, D)
    hidden = rows.hidden[..., rows.readouts].repeat_interleave(attention.num_heads, -1)
    weights = softmax_over_keys((x @ probes.mT)[:, None], hidden)[:, 0]
    return linear((weights.mT @ x).view(len(query), -1), to_value, value_bias)


def _finish(layer: Layer, x: Tensor, attended: Tensor) -> Tensor:
    """The rest of a layer, once attention has gathered its values."""
    out, up, down = layer.self_attn.out_proj, layer.linear1, layer.linear2
    x = layer.dropout(linear(attended, out.weight, out.bias)).add_(x)
    if not layer.norm_first:
        x = layer_norm(x, layer.norm1)
    inner = linear(*_fold_norm(layer, x, layer.norm2, up.weight, up.bias), relu=True)
    x = layer.dropout(linear(inner, down.weight, down.bias)).add_(x)
    return x if layer.norm_first else layer_norm(x, layer.norm2)


def _finish_in_pieces(layer: Layer, x: Tensor, attended: Tensor) -> Tensor:
    """Like `_finish`, a piece at a time, which keeps the wide feed-forward activations in cache."""
    tokens = 16384 if torch.is_grad_enabled() else 2048
    if len(x) <= tokens:
        return _finish(layer, x, attended)
    pieces = zip(x.split(tokens), attended.split(tokens), strict=True)
    return torch.cat([_finish(layer, *piece) for piece in pieces])
