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
MANY_MATCHES = 500_000
_NEAR, _CONVERGED = 1e-4, 5e-6  # nats a match that a pass gains: near enough to fit the priors, and to stop
_MOST_PASSES = 30
_SAMPLE = 8  # with no earlier fit, one is made on the newest eighth of the matches, if even those are many
SIDE_MATCHES = 700  # what a distant patch is worth for Radiant's advantage, which drifts by 0.08 logits or so
# Prior variances to start from, in logits²: of strength, and of its linear and quadratic change with rank.
_STRENGTH_VARIANCES = (0.15**2, 0.03**2, 0.01**2)


def are_many(matches: Matches) -> bool:
    """Whether passes over them cost so much that a fit starts from an earlier one, and stops once it has converged."""
    return len(matches) > MANY_MATCHES


class _Fit:
    """The unknowns are one vector: biases, strength coefficients, and pair coefficients in the prior's basis."""

    def __init__(
        self, matches: Matches, offset: Tensor, inheritance: Inheritance, co_picks: float, device: torch.device
    ) -> None:
        retained, inherited = inheritance.terms, inheritance.games
        self.won, self.size = torch.from_numpy(matches.radiant_win).float(), retained.strength.shape[1]
        self.sums, counts = MatchSums(matches, self.size, device), count_pairs(matches, self.size)
        self.retained = retained
        self.offset = offset + self.sums.logits(retained) if any(term.any() for term in retained) else offset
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

        self.rank_basis, self.rank_mix = rank_basis(games), games / games.sum()
        self.rank_spread = self.rank_mix @ self.rank_basis.square()
        self.strength_information = CURVATURE * self.rank_spread.outer(own.heroes[0, self.heroes])
        self.strength_inherited = CURVATURE * inherited.heroes[[0, 1, 1]][:, self.heroes]
        self.strength_retained = self._in_rank_basis(retained.strength)
        self.strength_variance = torch.tensor(_STRENGTH_VARIANCES, dtype=torch.float64)

        self.shapes = [self.bias_information.shape, self.strength_information.shape, self.pairs.prior.shape]
        self.unknowns = torch.zeros(sum(shape.numel() for shape in self.shapes), dtype=torch.float64)

    def _in_rank_basis(self, strength: Tensor) -> Tensor:
        projected = (self.rank_mix[:, None] * self.rank_basis).t() @ strength[:, self.heroes].double()
        return projected / self.rank_spread[:, None].clamp(min=1e-9)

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
        """The gradient of `errors` · logits with respect to the unknowns."""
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

    def _logits(self) -> Tensor:
        return self.offset + self.sums.logits(self.terms(self.unknowns))

    def _ascent(self, chance: Tensor) -> Tensor:
        """The log posterior's gradient, from the `chance` that the unknowns give Radiant in each match."""
        inherited_slope = self._join(torch.zeros(()), torch.zeros(()), self.pairs.inherited_slope() / 2)
        return self._gradient(self.won - chance) + inherited_slope - self._pull(self.unknowns)

    def _curvature(self) -> Tensor:
        """Roughly the log posterior's, in each unknown. It comes from the counts of games, and takes no pass."""
        return self._join(
            self.bias_precision + self.bias_information,
            self.strength_precision + self.strength_information,
            (1 / self.pairs.prior + self.pairs.information) / 2,
        )

    def solve(self, passes: int, converged: float = 0.0) -> Tensor:
        """Preconditioned conjugate gradients on the log posterior, with a Newton step along each direction.

        It stops early at a step that gains less than `converged` per match. Returns each outcome minus its forecast.
        """
        curvature, logits = self._curvature(), self._logits()
        direction, last_ascent, last_size = torch.zeros_like(curvature), torch.zeros_like(curvature), 1.0
        for _ in range(passes):
            chance = logits.sigmoid()
            ascent = self._ascent(chance)
            scaled = ascent / curvature
            direction = scaled + max(0.0, float(scaled @ (ascent - last_ascent)) / last_size) * direction
            last_ascent, last_size = ascent, float(scaled @ ascent) + 1e-30
            change = self.sums.logits(self.terms(direction))
            bend = (chance * (1 - chance) * change.square()).sum() + direction @ self._pull(direction)
            step = float(ascent @ direction / (bend + 1e-30))
            self.unknowns += step * direction
            logits += step * change
            if step**2 * bend / 2 < converged * len(logits):
                break
        return self.won - logits.sigmoid()

    def fitted(self) -> Terms:
        return Terms(*map(torch.add, self.retained, self.terms(self.unknowns)))

    def start_from(self, terms: Terms) -> None:
        """Take `terms` that are nearly right, and fit the priors afresh after a single pass.

        So near the optimum, one Newton step stands in for each round's passes.
        """
        self.pairs.reset()
        self.strength_variance = torch.tensor(_STRENGTH_VARIANCES, dtype=torch.float64)
        changes = Terms(*map(torch.sub, terms, self.retained))
        side = self.rank_mix @ changes.bias.double()
        bias = torch.cat([side[None], changes.bias - side])
        self.unknowns = self._join(bias, self._in_rank_basis(changes.strength), self.pairs.coefficients(changes.pairs))
        newton = self.unknowns + self._ascent(self._logits().sigmoid()) / self._curvature()
        _, strength, coefficients = self._split(newton)  # the side and the brackets overlap, so theirs would overshoot
        self.unknowns = self._join(bias, strength, coefficients)
        evidence = strength * (self.strength_precision + self.strength_information)
        for _ in range(ROUNDS - 1):
            self.update_priors()
            self._split(self.unknowns)[1].copy_(evidence / (self.strength_precision + self.strength_information))

    def unexplained(self, errors: Tensor) -> Tensor:
        inherited = self.place.t() @ self.pairs.still_unexplained(self._split(self.unknowns)[2]) @ self.place
        return self.sums.pair_surplus(errors) + inherited.float()

    def update_priors(self) -> None:
        """The unknowns must be optimal under the priors as they stand."""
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
    matches: Matches,
    offset: Tensor,
    inheritance: Inheritance,
    co_picks: float,
    device: torch.device,
    start: Terms | None = None,
) -> Posterior:
    """The most probable terms, on top of the logits `offset` (matches,).

    `co_picks` is the share of the starting similarity that comes from who is picked. `start` is a fit to most of
    the same matches, which saves passes where they are many.
    """
    fit = _Fit(matches, offset, inheritance, co_picks, device)
    sample = slice(-len(matches) // _SAMPLE, None)
    if start is None and are_many(matches[sample]):
        fit.start_from(fit_terms(matches[sample], offset[sample], inheritance, co_picks, device).terms)
        fit.solve(_MOST_PASSES, _NEAR)
        start = fit.fitted()
    if start is not None and are_many(matches):
        fit.start_from(start)
        errors = fit.solve(_MOST_PASSES, _CONVERGED)
    else:
        for done in range(ROUNDS):
            if done:
                fit.update_priors()
            errors = fit.solve(PASSES)
    settled, unexplained = inheritance.terms.pairs - inheritance.reopened, fit.unexplained(errors)
    return Posterior(fit.fitted(), fit.games, unexplained, settled if settled.any() else None, fit.uncertainty())
