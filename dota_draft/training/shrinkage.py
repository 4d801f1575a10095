"""Strengths, synergies and counters of complete drafts, shrunk by priors that are fitted to the same matches.

The prior on a pair table T is cov(T[a, b], T[c, d]) = variance × K[a, c] × K[b, d]: similar heroes have similar
partners and rivals, so evidence about one pair is shared with pairs like it. The similarity K starts from which
heroes are picked together and is refined from the tables themselves. A pair's games are close to the product of its
two pick rates, so in the eigenvectors of K scaled by √pick rate both prior and noise are diagonal. That basis gives
the variance updates in closed form, and a preconditioner with which a few gradient passes reach the optimum.
"""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dota_draft.data.matches import Matches
from dota_draft.data.pairs import count_pairs
from dota_draft.draft.ranks import BRACKETS
from dota_draft.models.pairwise import Terms, TermSum

ROUNDS, PASSES, PRIOR_UPDATES = 4, 4, 6  # in each round: passes over the matches, then updates of the priors
STIFFNESS = 0.6  # weight of the starting similarity against the one read from the tables, which overfits alone
_CURVATURE = 0.23  # p(1 - p) of a typical forecast
# Prior variances to start from, in logits²: of strength, its linear and quadratic change with rank, and of a pair.
_STRENGTH_VARIANCES, _PAIR_VARIANCE = (0.15**2, 0.03**2, 0.01**2), 0.04**2
_CHUNK = 1 << 13


def _updated(variance: Tensor, start: Tensor | float, mean: Tensor, prior: Tensor, resolved: Tensor) -> Tensor:
    """MacKay's evidence update of a variance over the last axis, with the starting value worth two observations."""
    return (variance * (mean.square() / prior).sum(-1) + 2 * start) / (resolved.sum(-1) + 2)


def _rank_basis(bracket_games: np.ndarray) -> Tensor:
    """(BRACKETS, 3): constant, linear and quadratic in the medal, uncorrelated over these matches."""
    mix, medal = torch.from_numpy(bracket_games / bracket_games.sum()), torch.arange(BRACKETS, dtype=torch.float64)
    ranked = mix * (medal > 0)
    linear = (medal > 0) * (medal - ranked @ medal / ranked.sum().clamp(min=1e-9)) / 2
    square = (medal > 0) * (linear.square() - ranked @ linear.square() / ranked.sum().clamp(min=1e-9))
    square = square - linear * (mix @ (square * linear)) / (mix @ linear.square()).clamp(min=1e-9)
    return torch.stack([torch.ones_like(medal), linear, square], 1)


class _PairPrior:
    """Works on whitened tables W = T × √(rate ⊗ rate), in which every cell has the same noise."""

    def __init__(self, teammate_games: Tensor, matches: int, co_picks: float) -> None:
        rate = teammate_games.sum(1) / teammate_games.sum()
        self.root, identity = rate.sqrt(), torch.eye(len(rate), dtype=torch.float64)
        self.whiten = self.root.outer(self.root)
        # A match holds 40 ordered pairs of teammates and 50 of enemies.
        self.information = _CURVATURE * matches * torch.tensor([40.0, 50.0], dtype=torch.float64)[:, None, None]
        centre = identity - rate  # pair terms average zero over partners, and leave that average to the strengths

        expected = 40 * matches * rate.outer(rate)
        excess = ((teammate_games - expected) / (expected + 20)).fill_diagonal_(0)
        for _ in range(5):  # a hero is never its own teammate, so fill the diagonal from the main patterns
            values, vectors = torch.linalg.eigh(excess)
            main = values.abs().argsort(descending=True)[:10]
            excess.diagonal().copy_(vectors[:, main].square() @ values[main])
        values, vectors = torch.linalg.eigh(centre @ excess @ centre.t())
        together = self._unit(vectors * values.abs() @ vectors.t() * self.whiten)
        self.start = co_picks * together + (1 - co_picks) * self._unit(centre @ centre.t() * self.whiten)
        self.variance = torch.full((2,), _PAIR_VARIANCE, dtype=torch.float64)
        self._set_similarity(self.start)

    @staticmethod
    def _unit(similarity: Tensor) -> Tensor:
        return similarity / similarity.trace().clamp(min=1e-12)

    def _set_similarity(self, similarity: Tensor) -> None:
        values, self.basis = torch.linalg.eigh(self._unit(similarity))
        self.values = values.clamp(min=1e-10)

    @property
    def prior(self) -> Tensor:
        """(2, heroes, heroes): the variance of each coefficient in the basis."""
        return self.variance[:, None, None] * self.values.outer(self.values)

    def tables(self, coefficients: Tensor) -> Tensor:
        return self.basis @ coefficients @ self.basis.t() / self.whiten

    def update(self, coefficients: Tensor) -> Tensor:
        """Refit the prior to the evidence behind these optimal coefficients, and return the ones it then implies."""
        evidence = self.basis @ (coefficients * (1 + 1 / (self.information * self.prior))) @ self.basis.t()
        for remaining in range(PRIOR_UPDATES, -1, -1):
            prior = self.prior
            resolved = prior / (prior + 1 / self.information)
            mean = resolved * (self.basis.t() @ evidence @ self.basis)
            if remaining:
                spread = torch.diag_embed((resolved / self.information / self.values).sum(2))
                moment = ((mean / self.values @ mean.mT + spread) / self.variance[:, None, None]).mean(0)
                self.variance = _updated(
                    self.variance, _PAIR_VARIANCE, *(t.flatten(1) for t in (mean, prior, resolved))
                )
                self._set_similarity(self.basis @ moment @ self.basis.t() / len(moment) + STIFFNESS * self.start)
        return mean


class _Posterior:
    """The unknowns are one vector: biases, strength coefficients, and pair coefficients in the prior's basis."""

    def __init__(self, matches: Matches, size: int, co_picks: float) -> None:
        counts = count_pairs(matches, size)
        self.matches, self.size, self.add_up = matches, size, TermSum()
        self.heroes = torch.from_numpy(np.flatnonzero(counts.hero_games))
        together = torch.from_numpy(counts.teammate_games).double()[self.heroes][:, self.heroes]
        self.pairs = _PairPrior(together, len(matches), co_picks)
        self.rank_basis, games = _rank_basis(counts.bracket_games), torch.from_numpy(counts.bracket_games).double()
        self.bias_information = _CURVATURE * torch.cat([games.sum()[None], games])  # the side, then each bracket
        share = games / games.sum() @ self.rank_basis.square()
        self.strength_information = _CURVATURE * share.outer(torch.from_numpy(counts.hero_games).double()[self.heroes])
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
        place = F.one_hot(self.heroes, self.size).double()  # from the heroes with games to rows of the full table
        synergy, counter = place.t() @ self.pairs.tables(coefficients) @ place
        pairs = torch.stack([synergy + synergy.t(), counter - counter.t()]) / 2
        return Terms((bias[0] + bias[1:]).float(), (self.rank_basis @ strength @ place).float(), pairs.float())

    def _chunks(self) -> Iterator[tuple[slice, Tensor, Tensor]]:
        for start in range(0, len(self.matches), _CHUNK):
            rows = slice(start, start + _CHUNK)
            yield rows, torch.from_numpy(self.matches.heroes[rows]), torch.from_numpy(self.matches.bracket[rows]).int()

    def logits(self, terms: Terms) -> Tensor:
        return torch.cat([torch.add(*self.add_up(terms, boards, bracket)) for _, boards, bracket in self._chunks()])

    def _gradient(self, errors: Tensor) -> Tensor:
        """Of `errors` · logits, with respect to the unknowns."""
        vector = self.unknowns.clone().requires_grad_()
        terms = self.terms(vector)
        leaves = Terms(*(term.detach().requires_grad_() for term in terms))
        for rows, boards, bracket in self._chunks():
            torch.add(*self.add_up(leaves, boards, bracket)).backward(errors[rows])
        return torch.autograd.grad(terms, vector, [leaf.grad for leaf in leaves])[0]

    def solve(self, offset: Tensor) -> None:
        """Preconditioned conjugate gradients on the log posterior, with a Newton step along each direction."""
        bias_precision = torch.tensor([1.0] + [0.03**-2] * BRACKETS, dtype=torch.float64)
        # Each pair has two coefficients, so each takes half of its prior and half of its evidence.
        precision = self._join(bias_precision, 1 / self.strength_variance[:, None], 0.5 / self.pairs.prior)
        curvature = precision + self._join(self.bias_information, self.strength_information, self.pairs.information / 2)
        won, logits = torch.from_numpy(self.matches.radiant_win), offset + self.logits(self.terms(self.unknowns))
        direction, last_ascent, last_size = torch.zeros_like(precision), torch.zeros_like(precision), 1.0
        for _ in range(PASSES):
            chance = logits.sigmoid()
            ascent = self._gradient(won.float() - chance) - precision * self.unknowns
            scaled = ascent / curvature
            direction = scaled + max(0.0, float(scaled @ (ascent - last_ascent)) / last_size) * direction
            last_ascent, last_size = ascent, float(scaled @ ascent) + 1e-30
            change = self.logits(self.terms(direction))
            bend = (chance * (1 - chance) * change.square()).sum() + precision @ direction.square()
            step = float(ascent @ direction / (bend + 1e-30))
            self.unknowns += step * direction
            logits += step * change

    def update_priors(self) -> None:
        bias, strength, coefficients = self._split(self.unknowns)
        prior, start = self.strength_variance[:, None], torch.tensor(_STRENGTH_VARIANCES)
        resolved = prior * self.strength_information / (1 + prior * self.strength_information)
        self.strength_variance = _updated(self.strength_variance, start, strength, prior, resolved)
        self.unknowns = self._join(bias, strength, self.pairs.update(coefficients))


def shrunk_terms(matches: Matches, centre: Terms, co_picks: float) -> Terms:
    """The most probable terms, shrunk towards `centre`. `co_picks` is their share of the starting similarity."""
    posterior = _Posterior(matches, centre.strength.shape[1], co_picks)
    offset = posterior.logits(centre)
    for done in range(ROUNDS):
        if done:
            posterior.update_priors()
        posterior.solve(offset)
    return Terms(*map(torch.add, centre, posterior.terms(posterior.unknowns)))
