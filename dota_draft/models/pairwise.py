"""Hero strengths, synergies and counters, varying with rank; and the same with a neural residual.

Every hero term changes sign when the teams change sides, so each match teaches it about both.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dota_draft.draft.ranks import BRACKETS
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import require
from dota_draft.models.layers import compute_dtype, linear, sum_rows

_TEAMMATES = torch.triu_indices(TEAM_SIZE, TEAM_SIZE, 1)
_ENEMIES = torch.cartesian_prod(torch.arange(TEAM_SIZE), torch.arange(TEAM_SIZE, 2 * TEAM_SIZE)).t()
# (2, 45): the slots of 10 Radiant pairs, 10 Dire pairs and 25 matchups.
_PAIR_SLOTS = torch.cat([_TEAMMATES, _TEAMMATES + TEAM_SIZE, _ENEMIES], 1)


class Terms(NamedTuple):
    """Logits for a hero's team. Row and column 0, the empty slot, are zero."""

    bias: Tensor  # (BRACKETS,) for Radiant
    strength: Tensor  # (BRACKETS, heroes)
    pairs: Tensor  # (2, heroes, heroes): synergy (symmetric), then counter [hero, enemy] (antisymmetric)

    @classmethod
    def zeros(cls, size: int) -> "Terms":
        return cls(torch.zeros(BRACKETS), torch.zeros(BRACKETS, size), torch.zeros(2, size, size))


class TermSum(nn.Module):
    """Adds up `Terms` over a board. It has no weights of its own."""

    def __init__(self) -> None:
        super().__init__()
        to_counters = torch.tensor([0] * 20 + [10] * 25)  # a matchup's row is in the second table
        self.row_slots = nn.Buffer(_PAIR_SLOTS[0] + to_counters, persistent=False)
        self.column_slots = nn.Buffer(_PAIR_SLOTS[1], persistent=False)
        self.pair_signs = nn.Buffer(torch.tensor([1.0] * 10 + [-1.0] * 10 + [1.0] * 25), persistent=False)
        self.hero_signs = nn.Buffer(torch.tensor([1.0] * 5 + [-1.0] * 5), persistent=False)

    def _cells(self, size: int, boards: Tensor, bracket: Tensor) -> tuple[Tensor, Tensor]:
        """Where the boards' terms are in the flattened strengths, (10 × n,), and pairs, (45 × n,)."""
        heroes = boards.t().int().contiguous()  # (10, n)
        rows = torch.cat([heroes, heroes + size]).mul_(size)
        pairs = rows.index_select(0, self.row_slots).add_(heroes.index_select(0, self.column_slots))
        return (heroes + bracket * size).view(-1), pairs.view(-1)

    def forward(self, terms: Terms, boards: Tensor, bracket: Tensor) -> tuple[Tensor, Tensor]:
        """The logits from the bias and strengths, and those from the pairs."""
        strength_cells, pair_cells = self._cells(terms.strength.shape[1], boards, bracket)
        strengths = terms.strength.reshape(-1).index_select(0, strength_cells).view(len(self.hero_signs), -1)
        pairs = terms.pairs.reshape(-1).index_select(0, pair_cells).view(len(self.pair_signs), -1)
        return terms.bias.index_select(0, bracket) + strengths.t().mv(self.hero_signs), pairs.t().mv(self.pair_signs)

    def spread(self, errors: Tensor, size: int, boards: Tensor, bracket: Tensor) -> Terms:
        """The reverse of `forward`: each board's error, added to the cells that the board uses."""
        strength_cells, pair_cells = self._cells(size, boards, bracket)

        def totals(cells: Tensor, values: Tensor, *shape: int) -> Tensor:
            return errors.new_zeros(math.prod(shape)).scatter_add_(0, cells, values.view(-1)).view(shape)

        return Terms(
            totals(bracket, errors, BRACKETS),
            totals(strength_cells, self.hero_signs.outer(errors), BRACKETS, size),
            totals(pair_cells, self.pair_signs.outer(errors), 2, size, size),
        )


class Pairwise(nn.Module):
    """Trained terms, with pair tables as products of `factors` columns, on top of any that a teacher hands over."""

    def __init__(self, heroes: int, factors: int = 16, l2: float = 20.0) -> None:
        super().__init__()
        require("arch.factors", factors, whole=True, at_least=1)
        require("arch.l2", l2, at_least=0)
        self.l2, self.add_up = l2, TermSum()
        self.taught_bias = nn.Buffer(torch.zeros(BRACKETS))
        self.taught_strength = nn.Buffer(torch.zeros(BRACKETS, heroes))
        self.taught_pairs = nn.Buffer(torch.zeros(2, heroes, heroes))
        self.skill = nn.Buffer(F.pad(torch.linspace(-1, 1, BRACKETS - 1), (1, 0)), persistent=False)
        self.hero = nn.Parameter(torch.zeros(2, heroes))  # strength, and its slope with rank
        self.factors = nn.Parameter(0.05 * torch.randn(2, 2, heroes, factors))
        self.side = nn.Parameter(torch.zeros(1))
        self.by_rank = nn.Parameter(torch.zeros(2, BRACKETS))  # bias, and the scale of the pair terms

    @property
    def taught(self) -> Terms:
        return Terms(self.taught_bias, self.taught_strength, self.taught_pairs)

    def teach(self, terms: Terms) -> None:
        for table, values in zip(self.taught, terms, strict=True):
            table.copy_(values)

    @torch.no_grad()
    def start_from(self, teacher: "Hybrid") -> None:
        """Take over the teacher's tables. What is left to learn is how partial boards differ from complete ones."""
        self.teach(teacher.taught)
        for weights in (self.hero, self.side, self.by_rank):  # what `init_from` left here is in those tables already
            weights.zero_()
        self.factors[1] = 0  # the products start at zero, and the other half still passes a gradient to this one

    def forward(self, boards: Tensor, bracket: Tensor) -> Tensor:
        with torch.autocast(boards.device.type, enabled=False):  # these products are tiny, and bfloat16 would blur them
            hero, factors = F.pad(self.hero[:, 1:], (1, 0)), F.pad(self.factors[:, :, 1:], (0, 0, 1, 0))
            synergy, counter = factors[0] @ factors[1].mT
            terms = Terms(
                self.taught_bias + self.side + 0.2 * self.by_rank[0],
                self.taught_strength + hero[0] + 0.3 * self.skill[:, None] * hero[1],
                self.taught_pairs + torch.stack([synergy + synergy.t(), counter - counter.t()]),
            )
            logits, pairs = self.add_up(terms, boards, bracket)
            return logits + pairs * (1 + self.by_rank[1]).index_select(0, bracket)

    def penalty(self) -> Tensor:
        """Added to the loss summed over the training split, so that its pull fades as the data grows."""
        weights = torch.cat([weight.view(-1) for weight in (self.hero, self.factors, self.by_rank)])
        return self.l2 * weights.dot(weights)


class TeamResidual(nn.Module):
    """What a team's composition adds beyond pairs: Radiant's value minus Dire's. It starts at zero."""

    def __init__(self, heroes: int, traits: int, width: int) -> None:
        super().__init__()
        self.hero = nn.Parameter(0.1 * torch.randn(heroes, traits))
        self.team = nn.Linear(2 * traits, width, bias=False)
        self.context = nn.Parameter(0.3 * torch.randn(6 + 6 + BRACKETS, width))  # allies, enemies visible; the rank
        self.head = nn.Parameter(torch.zeros(width))
        radiant, dire, rank = torch.cartesian_prod(*map(torch.arange, (6, 6, BRACKETS))).t()
        rows = torch.stack([radiant, dire + 6, rank + 12, dire, radiant + 6, rank + 12], 1).view(-1, 2, 3)
        # (states × BRACKETS, sides, rows of `context`): 1 for the three rows that each side uses.
        self.uses_context = nn.Buffer(F.one_hot(rows).sum(2).float(), persistent=False)

    def forward(self, boards: Tensor, bracket: Tensor) -> Tensor:
        dtype = compute_dtype(self.hero)
        teams = sum_rows(self.hero, boards.view(-1, TEAM_SIZE)).unflatten(0, (-1, 2)).unbind(1)
        visible = boards.view(-1, 2, TEAM_SIZE).sign().sum(2).unbind(1)
        context = self.uses_context.to(dtype).index_select(0, (visible[0] * 6 + visible[1]) * BRACKETS + bracket)
        sides = [*teams, context[:, 0], *reversed(teams), context[:, 1]]  # each side's own team comes first
        inputs = torch.cat(sides, 1).unflatten(1, (2, -1)).flatten(0, 1)
        hidden = F.gelu(linear(inputs, torch.cat([self.team.weight, self.context.t()], 1), None))
        radiant, dire = (hidden * self.head.to(dtype)).sum(1).view(-1, 2).float().unbind(1)
        return radiant - dire

    @torch.no_grad()
    def start_from(self, other: "TeamResidual") -> None:
        """Copy as many of its traits and hidden units as fit. If all do, the two give the same logits."""
        traits, units = min(self.hero.shape[1], other.hero.shape[1]), min(len(self.head), len(other.head))
        self.hero[:, :traits] = other.hero[:, :traits]
        ours, theirs = (residual.team.weight.unflatten(1, (2, -1)) for residual in (self, other))  # (units, 2, traits)
        ours[:units] = 0
        ours[:units, :, :traits] = theirs[:units, :, :traits]
        self.context[:, :units] = other.context[:, :units]
        self.head.zero_()
        self.head[:units] = other.head[:units]


class Hybrid(Pairwise):
    """`Pairwise` plus a `TeamResidual`. The penalty keeps the residual near zero unless the snapshot is large."""

    def __init__(self, heroes: int, factors: int = 16, l2: float = 20.0, traits: int = 16, width: int = 64) -> None:
        super().__init__(heroes, factors, l2)
        require("arch.traits", traits, whole=True, at_least=1)
        require("arch.width", width, whole=True, at_least=1)
        self.residual = TeamResidual(heroes, traits, width)

    def start_from(self, teacher: "Hybrid") -> None:
        super().start_from(teacher)
        self.residual.start_from(teacher.residual)

    def forward(self, boards: Tensor, bracket: Tensor) -> Tensor:
        return super().forward(boards, bracket) + self.residual(boards, bracket)

    def penalty(self) -> Tensor:
        weights = torch.cat([weight.view(-1) for weight in self.residual.parameters()])
        return super().penalty() + 0.05 * self.l2 * weights.dot(weights)
