"""A Transformer over a board's heroes, read from the rank token.

Shapes: B boards of 11 tokens (the rank, then ten slots), each D wide.
On a CPU, `fast_transformer.py` computes the same function from the same weights, several times faster.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dota_draft.draft.ranks import BRACKETS
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError, require, unknown
from dota_draft.models import fast_transformer

NORMS = ("pre", "post", "input")
INITS = ("even", "by_side")


class Layer(nn.Module):
    """Attention, then a feed-forward network. The weights are named as in `nn.TransformerEncoderLayer`."""

    def __init__(self, width: int, heads: int, norm_first: bool, dropout: float) -> None:
        super().__init__()
        self.norm_first = norm_first
        self.self_attn = nn.MultiheadAttention(width, heads, batch_first=True)
        self.linear1 = nn.Linear(width, 4 * width)
        self.linear2 = nn.Linear(4 * width, width)
        self.norm1 = nn.LayerNorm(width)
        self.norm2 = nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)

    def attend(self, x: Tensor, empty: Tensor) -> Tensor:
        attended, _ = self.self_attn(x, x, x, key_padding_mask=empty, need_weights=False)
        return self.dropout(attended)

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.dropout(self.linear2(F.relu(self.linear1(x))))

    def forward(self, x: Tensor, empty: Tensor) -> Tensor:
        if self.norm_first:
            x = x + self.attend(self.norm1(x), empty)
            return x + self.feed_forward(self.norm2(x))
        x = self.norm1(x + self.attend(x, empty))
        return self.norm2(x + self.feed_forward(x))


def _has_hooks_inside(network: nn.Module) -> bool:
    """Whether a hook is set on any of its parts, or on all modules at once."""
    _, *parts = network.modules()
    on_a_part = any(
        part._forward_hooks or part._forward_pre_hooks or part._backward_hooks or part._backward_pre_hooks
        for part in parts
    )
    return on_a_part or bool(nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks)


class SlotTransformer(nn.Module):
    def __init__(
        self,
        heroes: int,
        width: int = 64,
        layers: int = 2,
        heads: int = 4,
        norm: str = "pre",
        dropout: float = 0.0,
        signed: float = 0.0,
        init: str = "by_side",
    ) -> None:
        super().__init__()
        require("arch.width", width, whole=True, at_least=1)
        require("arch.layers", layers, whole=True, at_least=1)
        require("arch.heads", heads, whole=True, at_least=1)
        require("arch.dropout", dropout, at_least=0, below=1)
        require("arch.signed", signed, at_least=0, at_most=1)
        if width % heads:
            raise UserError(f"arch.heads={heads} must divide arch.width={width}.")
        if norm not in NORMS:
            raise unknown("arch.norm", norm, NORMS)
        if init not in INITS:
            raise unknown("arch.init", init, INITS)

        self.hero = nn.Parameter(torch.empty(heroes, width))
        self.slot = nn.Parameter(torch.empty(2 * TEAM_SIZE, width))
        self.side = nn.Parameter(torch.empty(2, width))
        self.rank = nn.Parameter(torch.empty(BRACKETS, width))
        self.input_norm = nn.LayerNorm(width) if norm == "input" else nn.Identity()
        self.layers = nn.ModuleList(Layer(width, heads, norm == "pre", dropout) for _ in range(layers))
        self.output_norm = nn.LayerNorm(width) if norm == "pre" else nn.Identity()
        self.head = nn.Linear(width, 1)
        for name, weight in self.named_parameters():
            if weight.ndim > 1:
                nn.init.normal_(weight, std=0.02)
            elif name.endswith("bias"):
                nn.init.zeros_(weight)
        if init == "by_side":
            self._start_by_side(width)

        # Negating part of a Dire hero's embedding hands the network the product of hero and side.
        signs = torch.ones(2 * TEAM_SIZE, width)
        signs[TEAM_SIZE:, : round(signed * width)] = -1
        self.signs = nn.Buffer(signs, persistent=False)

    @torch.no_grad()
    def _start_by_side(self, width: int) -> None:
        """Large queries, small keys, and values that carry each hero's side.

        A strong hero helps Radiant on one side and hurts it on the other. While the network treats both sides alike,
        as it does when all weights are equally small, those two gradients cancel and training sits on a plateau. From
        this start, attending more to a hero moves the output towards that hero's side, whichever it is.
        """
        self.hero.mul_(0.3)
        self.slot.mul_(0.1)
        for module in self.modules():
            if isinstance(module, nn.MultiheadAttention):
                query, key, value = module.in_proj_weight.chunk(3)
                for weight, gain in ((query, 4), (key, 0.16), (value, 1), (module.out_proj.weight, 1)):
                    weight.normal_(std=gain * width**-0.5)

    def in_slots(self, heroes: Tensor) -> Tensor:
        """Tokens (..., 10, D) from the embeddings of the heroes in the ten slots."""
        places = self.slot + self.side.repeat_interleave(TEAM_SIZE, 0)
        return heroes * self.signs + places

    def encode(self, boards: Tensor, bracket: Tensor) -> Tensor:
        """(B, D): the rank token after the last layer."""
        rank = F.embedding(bracket, self.rank)[:, None]  # (B, 1, D)
        heroes = self.in_slots(F.embedding(boards, self.hero))  # (B, 10, D)
        x = self.input_norm(torch.cat([rank, heroes], 1))  # (B, 11, D)
        empty = F.pad(boards == 0, (1, 0))  # (B, 11); the rank is always there, so attention always has a key
        for layer in self.layers:
            x = layer(x, empty)
        return x[:, 0]

    def forward(self, boards: Tensor, bracket: Tensor) -> Tensor:
        # The fast path reads the layers' weights and never calls them, which would skip a subclass's code and hooks.
        if boards.is_cpu and type(self) is SlotTransformer and not _has_hooks_inside(self):
            return fast_transformer.logits(self, boards, bracket)
        return self.head(self.output_norm(self.encode(boards, bracket))).squeeze(1)
