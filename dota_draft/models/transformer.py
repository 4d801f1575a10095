"""A Transformer over hero tokens, read from the rank token.

The weights are those of a stock `nn.TransformerEncoder`, and so are the outputs. The forward pass skips what cannot
reach the output: empty slots, first projections repeated for equal tokens, and the last layer's hero tokens.
Shapes: R rows of L tokens hold K boards each; D is the width, split into H heads.
"""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dota_draft.draft.ranks import BRACKETS
from dota_draft.errors import UserError, unknown
from dota_draft.models.layers import compute_dtype, layer_norm, linear, softmax_over_keys, standardise
from dota_draft.models.token_rows import SLOTS, Rows, lay_out

NORMS = ("pre", "post", "input")
Layer = nn.TransformerEncoderLayer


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
            Layer(width, heads, 4 * width, 0.0, batch_first=True, norm_first=self.pre_norm) for _ in range(layers)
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
        x = rows.lookup(vocabulary[:, None]).flatten(0, 2)  # (R × L, D)
        *inner, last = cast(list[Layer], list(self.layers))
        for layer in inner:
            if layer is inner[0] and len(x) > len(vocabulary):
                qkv = [rows.lookup(table) for table in self._project(layer, vocabulary)]
            else:
                qkv = [p.unflatten(0, rows.tokens.shape).transpose(1, 2).contiguous() for p in self._project(layer, x)]
            query, key, value = qkv  # (R, H, L, D / H)
            attended = (softmax_over_keys(key @ query.mT, rows.hidden).mT @ value).transpose(1, 2).reshape(x.shape)
            # On a CPU, a piece at a time keeps the wide feed-forward activations in cache.
            piece = (16384 if torch.is_grad_enabled() else 2048) if x.is_cpu else len(x)
            if len(x) > piece:
                x = torch.cat(
                    [self._finish(layer, *p) for p in zip(x.split(piece), attended.split(piece), strict=True)]
                )
            else:
                x = self._finish(layer, x, attended)
        readout = x.unflatten(0, rows.tokens.shape)[:, rows.readouts].flatten(0, 1)  # (R × K, D)
        readout = self._finish(last, readout, self._attend_from_readouts(last, x, rows))
        return self.head(self.output_norm(readout.to(self.hero.dtype))).view(-1).index_select(0, rows.position)

    def _through_norm(
        self, x: Tensor, norm: nn.LayerNorm, weight: Tensor, bias: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The input, weight and bias of a projection that pre-norm precedes. The norm's own scale moves into them."""
        if not self.pre_norm:
            return x, weight, bias
        return standardise(x, norm.eps), weight * norm.weight, bias + (weight * norm.bias).sum(1)

    def _project(self, layer: Layer, x: Tensor) -> tuple[Tensor, ...]:
        """Queries, already scaled, keys and values: each (tokens, H, D / H)."""
        attention, width = layer.self_attn, x.shape[1]
        x, weight, bias = self._through_norm(x, layer.norm1, attention.in_proj_weight, attention.in_proj_bias)
        scale = F.pad(bias.new_full((width,), attention.head_dim**-0.5), (0, 2 * width), value=1.0)
        return linear(x, weight * scale[:, None], bias * scale).view(len(x), 3, self.heads, -1).unbind(1)

    def _attend_from_readouts(self, layer: Layer, x: Tensor, rows: Rows) -> Tensor:
        """(R × K, D). Keys and values are never formed: q·(Wx) = (Wᵀq)·x, and Σ a(Wx) = W(Σ ax).

        The key bias shifts all of a query's scores alike, so softmax ignores it.
        """
        attention, width = layer.self_attn, x.shape[1]
        x, weight, bias = self._through_norm(x, layer.norm1, attention.in_proj_weight, attention.in_proj_bias)
        x, (to_query, to_key, to_value) = x.unflatten(0, rows.tokens.shape), weight.chunk(3)
        by_head = torch.eye(self.heads, device=x.device).repeat_interleave(attention.head_dim, 0)[:, :, None]
        to_key, to_value = ((by_head * part[:, None]).flatten(1) for part in (to_key, to_value))  # (D, H × D)
        query = linear(x[:, rows.readouts].flatten(0, 1), to_query, bias[:width])
        probes = linear(query, (to_key * attention.head_dim**-0.5).t(), None).view(len(x), -1, width)  # (R, K × H, D)
        hidden = rows.hidden[..., rows.readouts].repeat_interleave(self.heads, -1)
        weights = softmax_over_keys((x @ probes.mT)[:, None], hidden)[:, 0]
        return linear((weights.mT @ x).view(len(query), -1), to_value, bias[2 * width :])

    def _finish(self, layer: Layer, x: Tensor, attended: Tensor) -> Tensor:
        """The rest of a layer, once attention has gathered its values."""
        out, up, down = layer.self_attn.out_proj, layer.linear1, layer.linear2
        x = self.dropout(linear(attended, out.weight, out.bias)).add_(x)
        x = x if self.pre_norm else layer_norm(x, layer.norm1)
        inner = linear(*self._through_norm(x, layer.norm2, up.weight, up.bias), relu=True)
        x = self.dropout(linear(inner, down.weight, down.bias)).add_(x)
        return x if self.pre_norm else layer_norm(x, layer.norm2)
