"""What a change to finished drafts is worth: the start's answer, corrected by held-out outcomes.

A draft is a row x of signed terms, and its logit is x·θ. So the worth of some changes is q·θ, where the question q is
the mean change in x, weighted by p(1 - p). The start θ₀ is the shrunk pair table, times the one number that fits the
held-out outcomes best. With the held-out design X, the start's forecasts p and W = p(1 - p), the judge solves
(XᵀWX + penalties) a = q, and answers q·θ₀ + (Xa)·(won - p).
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from dota_draft.data.matches import Matches
from dota_draft.draft.boards import Scorer
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.evaluation.jackknife import GAIN_BLOCKS
from dota_draft.evaluation.picks.rankers import TableScorer, score_boards

# A term that has as much information as its penalty is half corrected. One match gives a term about 0.23.
PAIR_PENALTY, PENALTY = 30.0, 0.1
LEAST_ERROR = 0.05  # logits, about the spread of real pair effects. A term may be wrong by this and by its own size
_TOLERANCE, _MOST_STEPS = 1e-2, 200  # of the solve. What it leaves undone counts as uncorrected
_FIRST, _SECOND = np.triu_indices(2 * TEAM_SIZE)  # slots: each with itself, 20 teammate pairs and 25 matchups
_SIDE_SIGN = np.where(_FIRST < TEAM_SIZE, 1, -1).astype(np.float32)
_ARE_ENEMIES = (_FIRST < TEAM_SIZE) != (_SECOND < TEAM_SIZE)


@dataclass(frozen=True)
class Correction:
    """Of k questions, in shares of a win."""

    by_match: np.ndarray  # (matches, k): their sum is the correction
    start_errors: np.ndarray  # (draws, k): what the start's error may do to the part that stays uncorrected


class Judge:
    """Its terms are the cells of one square table over `heroes`, and then three that span the whole draft.

    The table has heroes on its diagonal, teammates above it and matchups below. The other three are Radiant's
    advantage, the sum of the start's pair terms, and how far the ranker's own logit departs from the start's. Few
    matches cannot correct each pair, but they can tell how far to trust those sums. The last also lets the judge see
    what a ranker knows beyond pairs.
    """

    def __init__(self, matches: Matches, start: TableScorer, side_advantage: float, heroes: np.ndarray) -> None:
        assert start.pairs
        self.matches, self.count = matches, len(heroes)
        self.numbers = np.zeros(heroes.max() + 1, np.int32)
        self.numbers[heroes] = np.arange(len(heroes))
        synergy, counter = (table[np.ix_(heroes, heroes)] for table in start.pairs)
        self.start_pairs = (np.triu(synergy, 1) + np.tril(counter, -1)).ravel()
        self.start_table = np.diag(start.strength[heroes]).ravel() + self.start_pairs
        self.penalties = np.append(np.where(np.eye(len(heroes)), PENALTY, PAIR_PENALTY), [PENALTY] * 3)
        self.table_design = self._table_terms(matches.heroes)
        scale = _best_scale(self.table_design @ self.start_table, side_advantage, matches.radiant_win)
        self.start = np.append(scale * self.start_table, [side_advantage, 0, 0])

        # Every arm, seed and fold gets these same draws, as they share the start's error.
        spreads = np.append(np.hypot(LEAST_ERROR, self.start_table), [1, 1, 1]).astype(np.float32)
        draws = np.random.default_rng(0).standard_normal((GAIN_BLOCKS, len(spreads)), np.float32)
        self.start_errors = (draws - draws.mean(0)) * spreads
        self.table_error = np.append(self.start_errors[0, :-3], [0, 0, 0])  # one draw, of the table's terms alone

    def _table_terms(self, lineups: np.ndarray) -> sparse.csr_array:
        first, second = (self.numbers[lineups].take(slots, 1) for slots in (_FIRST, _SECOND))
        is_in_order = np.where(_ARE_ENEMIES, first > second, first <= second)
        cells = np.where(is_in_order, first * self.count + second, second * self.count + first)
        signs = np.where(_ARE_ENEMIES & ~is_in_order, -_SIDE_SIGN, _SIDE_SIGN)
        row_starts = np.arange(0, cells.size + 1, len(_FIRST), dtype=np.int32)
        return sparse.csr_array((signs.ravel(), cells.ravel(), row_starts), (len(lineups), self.count**2))

    def design(self, ranker: Scorer, lineups: np.ndarray, brackets: np.ndarray) -> sparse.csr_array:
        """(n, terms) for finished drafts (n, 10). A term is positive for Radiant."""
        table = self.table_design if lineups is self.matches.heroes else self._table_terms(lineups)
        departure = score_boards(ranker, lineups, brackets) - table @ self.start_table
        whole = np.column_stack([np.ones(len(lineups)), table @ self.start_pairs, departure])
        return sparse.hstack([table, sparse.csr_array(whole, dtype=np.float32)], "csr")

    def correct(self, ranker: Scorer, questions: np.ndarray) -> Correction:
        """`questions` is (terms, k), from the same ranker's `design`."""
        design = self.design(ranker, self.matches.heroes, self.matches.bracket)
        forecasts = expit(design @ self.start)[:, None]
        information = (forecasts * (1 - forecasts)).astype(np.float32)
        weights = design @ _solve(design, information, self.penalties, questions)
        uncorrected = questions - design.T @ (information * weights)
        surprises = self.matches.radiant_win[:, None] - forecasts
        return Correction(weights * surprises, self.start_errors @ uncorrected.astype(np.float32))


def _best_scale(logits: np.ndarray, side_advantage: float, won: np.ndarray) -> float:
    """The correction is one linear step, so it overshoots if the start is far too sure of itself."""
    against_winner = np.where(won, -1, 1)

    def log_loss(scale: float) -> float:
        return np.logaddexp(0, against_winner * (side_advantage + scale * logits)).sum()

    return minimize_scalar(log_loss, bounds=(-2, 2), method="bounded").x


def _solve(
    design: sparse.csr_array, information: np.ndarray, penalties: np.ndarray, questions: np.ndarray
) -> np.ndarray:
    """`a` for each question. They are solved as one long vector, so that a pass over the matches serves them all."""
    shape, square = questions.shape, (questions.size, questions.size)
    squares = sparse.csr_array((design.data**2, design.indices, design.indptr), design.shape)
    diagonal = squares.T @ information + penalties[:, None]
    # The few terms with a small penalty overlap most, so the preconditioner inverts their block whole.
    free = np.flatnonzero(penalties == PENALTY)
    columns = design[:, free].astype(float)
    inverse = np.linalg.inv((columns.T @ (columns * information)).toarray() + PENALTY * np.eye(len(free)))

    def multiply(flat: np.ndarray) -> np.ndarray:
        solution = flat.reshape(shape).astype(np.float32)
        return (design.T @ (information * (design @ solution)) + penalties[:, None] * solution).ravel()

    def precondition(flat: np.ndarray) -> np.ndarray:
        scaled = flat.reshape(shape) / diagonal
        scaled[free] = inverse @ flat.reshape(shape)[free]
        return scaled.ravel()

    system, preconditioner = (LinearOperator(square, each, dtype=float) for each in (multiply, precondition))
    solution, _ = cg(system, questions.ravel(), rtol=_TOLERANCE, maxiter=_MOST_STEPS, M=preconditioner)
    return solution.reshape(shape).astype(np.float32)
