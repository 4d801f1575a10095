"""What is known of a patch before its matches are seen, or after: terms, and how many games they are worth."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from dota_draft.data.pairs import PairTables
from dota_draft.draft.ranks import BRACKETS
from dota_draft.models.pairwise import Terms
from dota_draft.models.tables.uncertainty import Uncertainty

CURVATURE = 0.23  # p(1 - p) of a typical forecast: one game's information about a logit
Retention = dict[str, dict[str, float]]  # by history: the share kept of each kind, and the chance that it is `related`


class Games(NamedTuple):
    """Evidence, in games of the patch in question. Those of an earlier patch count for less."""

    heroes: Tensor  # (2, heroes): behind a hero's strength, and behind its change with rank
    pairs: Tensor  # (2, heroes, heroes): behind a synergy, and behind a counter

    @classmethod
    def counted(cls, counts: PairTables) -> "Games":
        games, mix = torch.from_numpy(counts.hero_games).double(), torch.from_numpy(counts.bracket_games).double()
        rank_spread = mix @ rank_basis(mix)[:, 1].square() / mix.sum()
        pairs = torch.stack([torch.from_numpy(counts.teammate_games), torch.from_numpy(counts.enemy_games)])
        return cls(torch.stack([games, games * rank_spread]), pairs.double())

    @property
    def matches(self) -> float:
        """What they are worth in all."""
        return float(self.heroes[0].float().numpy().sum()) / 10

    @property
    def known(self) -> Tensor:
        """(heroes,) bool: those with any evidence."""
        return (self.heroes[0] > 0) | (self.pairs.sum((0, 2)) > 0)


@dataclass(frozen=True)
class Posterior:
    """All that a teacher knows about one patch.

    A saved model, read as a history, has only the fields up to `settled`.
    """

    terms: Terms
    games: Games
    # (2, heroes, heroes): the wins of each pair beyond what the terms expect, which the prior held back. With them, a
    # later fit can shrink the same evidence again under a better prior. None where only the terms are known.
    unexplained: Tensor | None = None
    settled: Tensor | None = None  # the part of the pair terms that came from other patches, and is never shrunk again
    uncertainty: Uncertainty | None = None
    patches: list[str] = field(default_factory=list)  # the one that it is for; empty if the matches are undated
    retention: Retention = field(default_factory=dict)
    reworked: list[int] = field(default_factory=list)  # heroes that lost their history in that patch

    @property
    def size(self) -> int:
        return self.terms.strength.shape[1]

    def enlarged(self, size: int) -> "Posterior":
        rows, cells = (0, size - self.size), (0, size - self.size) * 2
        terms = Terms(self.terms.bias, F.pad(self.terms.strength, rows), F.pad(self.terms.pairs, cells))
        games = Games(F.pad(self.games.heroes, rows), F.pad(self.games.pairs, cells))
        unexplained, settled = (
            None if table is None else F.pad(table, cells) for table in (self.unexplained, self.settled)
        )
        return Posterior(terms, games, unexplained, settled)


@dataclass(frozen=True)
class Inheritance:
    """What history says before the matches are seen. The tables are (2, heroes, heroes), like the pair terms."""

    terms: Terms
    games: Games
    reopened: Tensor  # the part of the pair terms that is shrunk again, under the new prior
    unexplained: Tensor  # of that part: see `Posterior`
    patterns: Tensor  # any number of earlier pair tables, in which similar heroes look alike

    @classmethod
    def nothing(cls, size: int) -> "Inheritance":
        games = Games(torch.zeros(2, size).double(), torch.zeros(2, size, size).double())
        return cls(Terms.zeros(size), games, *torch.zeros(3, 2, size, size))


def rank_basis(bracket_games: Tensor) -> Tensor:
    """(BRACKETS, 3): constant, linear and quadratic functions of the medal, uncorrelated over these matches."""
    mix, medal = bracket_games / bracket_games.sum(), torch.arange(BRACKETS, dtype=torch.float64)
    ranked = mix * (medal > 0)
    linear = (medal > 0) * (medal - ranked @ medal / ranked.sum().clamp(min=1e-9)) / 2
    square = (medal > 0) * (linear.square() - ranked @ linear.square() / ranked.sum().clamp(min=1e-9))
    square = square - linear * (mix @ (square * linear)) / (mix @ linear.square()).clamp(min=1e-9)
    return torch.stack([torch.ones_like(medal), linear, square], 1)
