"""What a change to finished drafts is worth: the start's answer, corrected by held-out outcomes.

A draft is a row x of signed terms, and its logit is x·θ. So the worth of some changes is q·θ, where the question q is
the mean change in x, weighted by p(1 - p). The start θ₀ is the shrunk pair table, times the one number that fits the
held-out outcomes best. With the held-out design X, the start's forecasts p and W = p(1 - p), the judge solves
(XᵀWX + penalties) a = q, and answers q·θ₀ + (Xa)·(won - p).

The judge never sees a ranker's scores, so two rankers that make the same choices get the same answer.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from dota_draft.data.matches import Matches
from dota_draft.evaluation.picks.terms import Terms

# A term that has as much information as its penalty is half corrected. One match gives a term about 0.23.
PENALTY = 0.1
# A pair's penalty is this over the number of matches. With few, correcting single pairs adds noise and little else.
PAIR_PENALTY_SCALE = 150_000
_TOLERANCE, _MOST_STEPS = 0.03, 200  # of the solve


class Judge:
    def __init__(self, matches: Matches, terms: Terms, side_advantage: float) -> None:
        design, self.is_pair = terms.of(matches.heroes, matches.bracket), terms.is_pair
        self.start = terms.start * _best_scale(design @ terms.start, side_advantage, matches.radiant_win)
        self.start[-1] = side_advantage
        forecasts = expit(design @ self.start)[:, None]
        self.surprises = matches.radiant_win[:, None] - forecasts
        self.information = (forecasts * (1 - forecasts)).astype(np.float32)

        # The pairs are many, and are solved for in steps. The other terms are few, and are solved for exactly.
        self.pairs, self.others = design[:, self.is_pair], design[:, ~self.is_pair]
        self.rarity = terms.rarity(matches.heroes)[self.is_pair, None]
        self.pair_penalty = PAIR_PENALTY_SCALE / len(matches)
        self.pair_curvatures = abs(self.pairs).T @ self.information + self.pair_penalty
        self.others_curvature = (self.others.T @ sparse.csr_array(self.others * self.information)).toarray()

    def corrections(self, questions: np.ndarray) -> np.ndarray:
        """(matches, k) in shares of a win, for `questions` (terms, k). Their sums correct the start's answers."""
        return self.weights(questions) * self.surprises

    def weights(self, questions: np.ndarray) -> np.ndarray:
        """(matches, k): Xa, or how much each match's outcome says about each question.

        Few matches cannot correct each pair, but they can correct a sum over many pairs. So each question brings one
        more term, its taste: the pairs of a draft, each counted by how far the question favours it for its frequency.
        """
        of_pairs, of_others = questions[self.is_pair], questions[~self.is_pair]
        tastes = (of_pairs * self.rarity).astype(np.float32)
        columns = self.pairs @ tastes
        spreads = np.where(columns.any(0), columns.std(0), 1)
        tastes, columns = tastes / spreads, columns / spreads

        border, corner = (part.T @ (self.information * columns) for part in (self.others, columns))
        curvature = np.block([[self.others_curvature, border], [border.T, corner]])
        inverse = np.linalg.inv(curvature + PENALTY * np.eye(len(curvature)))
        exact = sparse.hstack([self.others, sparse.csr_array(columns)], "csr")
        of_exact = np.vstack([of_others, tastes.T @ of_pairs])

        def completed(for_pairs: np.ndarray, wanted: np.ndarray | float) -> np.ndarray:
            """The weights from that part of `a`, once the exact terms have taken up what is `wanted` of them."""
            weights = self.pairs @ for_pairs.astype(np.float32)
            return weights + exact @ (inverse @ (wanted - exact.T @ (self.information * weights))).astype(np.float32)

        def multiply(for_pairs: np.ndarray) -> np.ndarray:
            return self.pairs.T @ (self.information * completed(for_pairs, 0)) + self.pair_penalty * for_pairs

        left = of_pairs - self.pairs.T @ (self.information * completed(np.zeros_like(of_pairs), of_exact))
        return completed(_solve(multiply, left, self.pair_curvatures), of_exact)


def _solve(multiply: Callable[[np.ndarray], np.ndarray], wanted: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """Conjugate gradients on all columns of `wanted` as one long vector, so that a pass over the matches serves all."""
    shape, square = wanted.shape, (wanted.size, wanted.size)
    system = LinearOperator(square, lambda flat: multiply(flat.reshape(shape)).ravel(), dtype=float)
    preconditioner = LinearOperator(square, lambda flat: (flat.reshape(shape) / diagonal).ravel(), dtype=float)
    solution, _ = cg(system, wanted.ravel(), rtol=_TOLERANCE, maxiter=_MOST_STEPS, M=preconditioner)
    return solution.reshape(shape)


def _best_scale(logits: np.ndarray, side_advantage: float, won: np.ndarray) -> float:
    """The correction is one linear step, so it overshoots if the start is far too sure of itself."""
    against_winner = np.where(won, -1, 1)

    def log_loss(scale: float) -> float:
        return np.logaddexp(0, against_winner * (side_advantage + scale * logits)).sum()

    return minimize_scalar(log_loss, bounds=(-2, 2), method="bounded").x
