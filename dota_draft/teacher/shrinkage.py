"""Strengths, synergies and counters of complete drafts, shrunk by priors that are fitted to the same matches.

With a history, the unknowns are the changes from what is retained of it. Each is held in place by the prior and by
the games that the history is worth for that hero or pair, as if those games were among the matches.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from dota_draft.data.matches import Matches
from dota_draft.data.pairs import count_pairs
from dota_draft.draft.ranks import BRACKETS
from dota_draft.models.pairwise import Terms
from dota_draft.models.tables.uncertainty import Uncertainty
from dota_draft.teacher.pair_prior import PairPrior, updated_variance
from dota_draft.teacher.posterior import CURVATURE, Games, Inheritance, Posterior, rank_basis
from dota_draft.teacher.term_sums import MatchSums

ROUNDS, PASSES = 4, 4  # in each round: passes over the matches, then an update of the priors
SIDE_MATCHES = 700  # what a distant patch is worth for Radiant's advantage, which drifts by 0.08 logits or so
# Prior variances to start from, in logits²: of strength, and of its linear and quadratic change with rank.
_STRENGTH_VARIANCES = (0.15**2, 0.03**2, 0.01**2)


class _Fit:
    """The unknowns are one vector: biases, strength coefficients, and pair coefficients in the prior's basis."""

    def __init__(self, matches: Matches, inheritance: Inheritance, co_picks: float, device: torch.device) -> None:
        retained, inherited = inheritance.terms, inheritance.games
        self.matches, self.size = matches, retained.strength.shape[1]
        self.sums, counts = MatchSums(matches, self.size, device), count_pairs(matches, self.size)
        own = Games.counted(counts)
        self.games = Games(own.heroes + inherited.heroes, own.pairs + inherited.pairs)
        self.heroes = self.games.known.nonzero()[:, 0]
        self.place = F.one_hot(self.heroes, self.size).double()  # from the known heroes to rows of the full table
        self.pairs = PairPrior(own.pairs, inheritance, self.heroes, co_picks)

        games = torch.from_numpy(counts.bracket_games).double()
        self.bias_information = CURVATURE * torch.cat([games.sum()[None], games])  # the side, then each bracket
        # A match has 10 heroes and 50 ordered matchups.
        side_matches = float(
            max(inherited.heroes[0].sum() / 10, (inherited.pairs[1].sum() / 50).clamp(max=SIDE_MATCHES))
        )
        self.bias_precision = torch.tensor([1 + CURVATURE * side_matches] + [0.03**-2] * BRACKETS, dtype=torch.float64)

        self.rank_basis, mix = rank_basis(games), games / games.sum()
        share = mix @ self.rank_basis.square()
        self.strength_information = CURVATURE * share.outer(own.heroes[0, self.heroes])
        self.strength_inherited = CURVATURE * inherited.heroes[[0, 1, 1]][:, self.heroes]
        projected = (mix[:, None] * self.rank_basis).t() @ retained.strength[:, self.heroes].double()
        self.strength_retained = projected / share[:, None].clamp(min=1e-9)
        self.strength_variance = torch.tensor(_STRENGTH_VARIANCES, dtype=torch.float64)

        self.shapes = [self.bias_information.shape, self.strength_information.shape, self.pairs.prior.shape]
        self.unknowns = torch.zeros(sum(shape.numel() for shape in self.shapes), dtype=torch.float64)

    def _split(self, vector: Tensor) -> list[Tensor]:
        parts = vector.split([shape.numel() for shape in self.shapes])
        return [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def _join(self, *parts: Tensor) -> Tensor:
        return torch.cat([part.expand(shape).flatten() for part, shape in zip(parts, self.shapes, strict=True)])

    def terms(self, vector: Tensor) -> Terms:
        bias, strength, coefficients = self._split(vector)
        synergy, counter = self.place.t() @ self.pairs.tables(coefficients) @ self.place
        pairs = torch.stack([synergy + synergy.t(), counter - counter.t()]) / 2
        return Terms((bias[0] + bias[1:]).float(), (self.rank_basis @ strength @ self.place).float(), pairs.float())

    def _gradient(self, errors: Tensor) -> Tensor:
        """Of `errors` · logits, with respect to the unknowns."""
        vector = self.unknowns.clone().requires_grad_()
        return torch.autograd.grad(self.terms(vector), vector, self.sums.gradient(errors))[0]

    @property
    def strength_precision(self) -> Tensor:
        return 1 / self.strength_variance[:, None] + self.strength_inherited

    def _pull(self, vector: Tensor) -> Tensor:
        """The prior's precision times `vector`. A pair has two coefficients, so each takes half."""
        bias, strength, coefficients = self._split(vector)
        pairs = coefficients / self.pairs.prior + self.pairs.inherited_pull(coefficients)
        return self._join(self.bias_precision * bias, self.strength_precision * strength, pairs / 2)

    def solve(self, offset: Tensor) -> Tensor:
        """Preconditioned conjugate gradients on the log posterior, with a Newton step along each direction.

        Returns each match's outcome less its forecast.
        """
        inherited_slope = self._join(torch.zeros(()), torch.zeros(()), self.pairs.inherited_slope() / 2)
        curvature = self._join(
            self.bias_precision + self.bias_information,
            self.strength_precision + self.strength_information,
            (1 / self.pairs.prior + self.pairs.information) / 2,
        )
        won = torch.from_numpy(self.matches.radiant_win).float()
        logits = offset + self.sums.logits(self.terms(self.unknowns))
        direction, last_ascent, last_size = torch.zeros_like(curvature), torch.zeros_like(curvature), 1.0
        for _ in range(PASSES):
            chance = logits.sigmoid()
            ascent = self._gradient(won - chance) + inherited_slope - self._pull(self.unknowns)
            scaled = ascent / curvature
            direction = scaled + max(0.0, float(scaled @ (ascent - last_ascent)) / last_size) * direction
            last_ascent, last_size = ascent, float(scaled @ ascent) + 1e-30
            change = self.sums.logits(self.terms(direction))
            bend = (chance * (1 - chance) * change.square()).sum() + direction @ self._pull(direction)
            step = float(ascent @ direction / (bend + 1e-30))
            self.unknowns += step * direction
            logits += step * change
        return won - logits.sigmoid()

    def unexplained(self, errors: Tensor) -> Tensor:
        inherited = self.place.t() @ self.pairs.still_unexplained(self._split(self.unknowns)[2]) @ self.place
        return self.sums.pair_surplus(errors) + inherited.float()

    def update_priors(self) -> None:
        bias, strength, coefficients = self._split(self.unknowns)
        prior, start = self.strength_variance[:, None], torch.tensor(_STRENGTH_VARIANCES)
        information = self.strength_information + self.strength_inherited
        resolved = prior * information / (1 + prior * information)
        mean = self.strength_retained + strength
        self.strength_variance = updated_variance(self.strength_variance, start, mean, prior, resolved)
        self.unknowns = self._join(bias, strength, self.pairs.update(coefficients))

    def uncertainty(self) -> Uncertainty:
        strength = self.rank_basis.square() @ (1 / (self.strength_precision + self.strength_information))
        return Uncertainty(*((table @ self.place).float().numpy() for table in (strength, self.pairs.error())))


def fit_terms(
    matches: Matches, offset: Tensor, inheritance: Inheritance, co_picks: float, device: torch.device
) -> Posterior:
    """The most probable terms, on top of the logits `offset` (matches,).

    `co_picks` is the share of the starting similarity that comes from who is picked.
    """
    fit, retained = _Fit(matches, inheritance, co_picks, device), inheritance.terms
    offset = offset + fit.sums.logits(retained)
    for done in range(ROUNDS):
        if done:
            fit.update_priors()
        errors = fit.solve(offset)
    terms = Terms(*map(torch.add, retained, fit.terms(fit.unknowns)))
    settled = retained.pairs - inheritance.reopened
    return Posterior(terms, fit.games, fit.unexplained(errors), settled if settled.any() else None, fit.uncertainty())
