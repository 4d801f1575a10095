"""What synergies and counters are expected to look like, fitted to the matches.

The prior on a pair table T is cov(T[a, b], T[c, d]) = variance × K[a, c] × K[b, d]: similar heroes have similar
partners and rivals, so evidence about one pair is shared with pairs like it. The similarity K starts from which
heroes are picked together and is refined from the tables themselves. A pair's games are close to the product of its
two pick rates, so in the eigenvectors of K scaled by √pick rate both prior and noise are diagonal. That basis gives
the variance updates in closed form, and a preconditioner with which a few gradient passes reach the optimum.
"""

import torch
from torch import Tensor

from dota_draft.draft.states import TEAM_SIZE
from dota_draft.teacher.posterior import CURVATURE, Inheritance

PRIOR_UPDATES = 6  # updates of the prior between two solutions
STIFFNESS = 0.6  # weight of the starting similarity against the one read from the tables, which overfits alone
BORROWED = 0.3  # an earlier patch's share of the starting similarity
_PAIR_VARIANCE = 0.04**2  # logits², to start from
_FAINT = 0.003  # logits: a tenth of a usual pair term
_FIXED = 1e-10  # the eigenvalue of a direction in which tables cannot vary
_MAIN_PATTERNS = 10  # of who is picked with whom; the rest is noise


def updated_variance(variance: Tensor, start: Tensor | float, mean: Tensor, prior: Tensor, resolved: Tensor) -> Tensor:
    """MacKay's evidence update of a variance over the last axis, with the starting value worth two observations."""
    return (variance * (mean.square() / prior).sum(-1) + 2 * start) / (resolved.sum(-1) + 2)


def _unit(similarity: Tensor) -> Tensor:
    return similarity / similarity.trace().clamp(min=1e-12)


def _co_pick_patterns(teammate_games: Tensor, rate: Tensor) -> Tensor:
    """(heroes, heroes): how much more often than by chance two heroes are teammates."""
    expected = teammate_games.sum() * rate.outer(rate)
    excess = ((teammate_games - expected) / (expected + 20)).fill_diagonal_(0)
    for _ in range(5):  # a hero is never its own teammate, so fill the diagonal from the main patterns
        values, vectors = torch.linalg.eigh(excess)
        main = values.abs().argsort(descending=True)[:_MAIN_PATTERNS]
        excess.diagonal().copy_(vectors[:, main].square() @ values[main])
    return excess


def _team_spread(excess: Tensor) -> Tensor:
    """(heroes, heroes), whitened: how far each trait's sum varies between teams, against teams picked at random.

    Nearly every team has two supports, so games say far less about that trait than their number suggests.
    """
    values, vectors = torch.linalg.eigh(excess)
    main = values.abs().argsort(descending=True)[:_MAIN_PATTERNS]
    deviation = (1 + (TEAM_SIZE - 1) * values[main]).clamp(min=0.05).sqrt()
    return torch.eye(len(excess)) + vectors[:, main] * (deviation - 1) @ vectors[:, main].t()


class PairPrior:
    """Works on whitened tables W = T × √(rate ⊗ rate), in which every cell has the same noise."""

    def __init__(self, games: Tensor, inheritance: Inheritance, heroes: Tensor, co_picks: float) -> None:
        self.heroes = heroes
        games, self.inherited_games = self._among_heroes(games), self._among_heroes(inheritance.games.pairs)
        together = games[0] + self.inherited_games[0]
        rate = together.sum(1).clamp(min=1)  # history may know a hero's strength and none of its partners
        rate /= rate.sum()
        self.root, identity = rate.sqrt(), torch.eye(len(rate), dtype=torch.float64)
        self.whiten = self.root.outer(self.root)
        self.information = CURVATURE * (games + self.inherited_games).sum((1, 2), keepdim=True)
        # Pair terms average zero over partners, and leave that average to the strengths.
        self.centre = centre = identity - rate

        self.retained, self.reopened = self._whitened(inheritance.terms.pairs), self._whitened(inheritance.reopened)
        self.unexplained = self._among_heroes(inheritance.unexplained) / self.whiten

        excess = centre @ _co_pick_patterns(together, rate) @ centre.t()
        self.team_spread = _team_spread(excess * self.whiten)
        values, vectors = torch.linalg.eigh(excess)
        picked_alike = _unit(vectors * values.abs() @ vectors.t() * self.whiten)
        self.start = co_picks * picked_alike + (1 - co_picks) * _unit(centre @ centre.t() * self.whiten)
        patterns = self._whitened(inheritance.patterns)
        # A history whose pair terms are faint or refuted has no influence.
        size = (self.retained - self.reopened).square().sum()
        self.start = self.start.lerp(_unit((patterns @ patterns.mT).sum(0)), BORROWED * size / (size + _FAINT**2))
        self.reset()

    def reset(self) -> None:
        """To what is expected before any outcome is seen."""
        self.variance = torch.full((2,), _PAIR_VARIANCE, dtype=torch.float64)
        self._set_similarity(self.start)

    def _among_heroes(self, tables: Tensor) -> Tensor:
        return tables[:, self.heroes][:, :, self.heroes].double()

    def _whitened(self, tables: Tensor) -> Tensor:
        return self.centre @ self._among_heroes(tables) @ self.centre.t() * self.whiten

    def _set_similarity(self, similarity: Tensor) -> None:
        values, self.basis = torch.linalg.eigh(_unit(similarity))
        self.values = values.clamp(min=_FIXED)
        self.varies = (values > _FIXED).outer(values > _FIXED)  # all but the average over partners

    @property
    def prior(self) -> Tensor:
        """(2, heroes, heroes): the variance of each coefficient in the basis."""
        return self.variance[:, None, None] * self.values.outer(self.values)

    def tables(self, coefficients: Tensor) -> Tensor:
        return self.basis @ coefficients @ self.basis.t() / self.whiten

    def coefficients(self, tables: Tensor) -> Tensor:
        """Of pair terms over the full hero table."""
        return self._in_basis(self._whitened(tables))

    def _in_basis(self, whitened: Tensor) -> Tensor:
        return self.basis.t() @ whitened @ self.basis * self.varies

    def inherited_pull(self, coefficients: Tensor) -> Tensor:
        """How the history resists these changes: pair by pair, so that a well-measured one moves less."""
        spread = self.team_spread @ self.basis
        felt = spread @ coefficients @ spread.t()
        return spread.t() @ (CURVATURE * self.inherited_games * felt / self.whiten.square()) @ spread * self.varies

    def inherited_slope(self) -> Tensor:
        """Where the history would move by itself, now that the prior is another."""
        return self._in_basis(self.unexplained) - self._in_basis(self.reopened) / self.prior

    def still_unexplained(self, coefficients: Tensor) -> Tensor:
        """The history's share of `Posterior.unexplained` after these changes."""
        left = self._in_basis(self.unexplained) - self.inherited_pull(coefficients)
        return self.basis @ left @ self.basis.t() * self.whiten

    def update(self, coefficients: Tensor) -> Tensor:
        """Refit the prior to the evidence behind these optimal coefficients, and return the ones it then implies."""
        slope = coefficients * (1 / self.prior + self.information) - self.inherited_slope()
        evidence = self.basis @ slope @ self.basis.t()

        def implied() -> Tensor:
            return (self._in_basis(evidence) + self.inherited_slope()) / (1 / self.prior + self.information)

        for _ in range(PRIOR_UPDATES):
            prior = self.prior
            resolved = prior / (prior + 1 / self.information)
            mean = self._in_basis(self.retained) + implied()
            spread = torch.diag_embed((resolved / self.information / self.values).sum(2))
            moment = ((mean / self.values @ mean.mT + spread) / self.variance[:, None, None]).mean(0)
            self.variance = updated_variance(
                self.variance, _PAIR_VARIANCE, *(t.flatten(1) for t in (mean, prior, resolved))
            )
            self._set_similarity(self.basis @ moment @ self.basis.t() / len(moment) + STIFFNESS * self.start)
        return implied()

    def error(self) -> Tensor:
        """(2, heroes): see `Uncertainty.pair_error`."""
        weights = (self.basis / self.root[:, None]).square()
        rows = (weights @ (1 / (1 / self.prior + self.information)) @ weights.t()).mean(2)
        return rows / rows.mean(1, keepdim=True).sqrt()
