"""`SlotTransformer`'s forward pass, arranged for a CPU. Tests hold its outputs and gradients to the plain one's.

It skips what cannot reach the output: empty slots, first projections repeated for equal tokens, and the last layer's
hero tokens. Shapes: R rows of L tokens hold K boards each; D is the width, split into H heads.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dota_draft.draft.ranks import BRACKETS
from dota_draft.models.layers import layer_norm, linear, softmax_over_keys, standardise
from dota_draft.models.token_rows import TokenRows, lay_out, tokens_of

# The classes of `transformer.py`, which imports this module.
Transformer = Any
Layer = Any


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
    """(boards, D). Only the rank tokens ask, so every attention score and value can be looked up in a small table."""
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
    """A piece at a time keeps the wide feed-forward activations in cache."""
    tokens = 16384 if torch.is_grad_enabled() else 2048
    if len(x) <= tokens:
        return _finish(layer, x, attended)
    pieces = zip(x.split(tokens), attended.split(tokens), strict=True)
    return torch.cat([_finish(layer, *piece) for piece in pieces])
