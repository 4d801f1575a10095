"""A finished draft as a row of signed terms, positive for Radiant. Its logit is taken to be linear in them."""

import numpy as np
from scipy import sparse

from dota_draft.data.pairs import PairTables
from dota_draft.draft.heroes import shipped_roster
from dota_draft.draft.ranks import BRACKETS
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.evaluation.picks.rankers import TableScorer

TRAITS = 4
_FIRST, _SECOND = np.triu_indices(2 * TEAM_SIZE)  # slots: each with itself, 20 teammate pairs and 25 matchups
_SLOT_SIGN = np.repeat([1, -1], TEAM_SIZE).astype(np.float32)
_ARE_ENEMIES = (_FIRST < TEAM_SIZE) != (_SECOND < TEAM_SIZE)
_RANK_SLOPE = np.append(0, np.linspace(-1, 1, BRACKETS - 1)).astype(np.float32)  # bracket 0 has no rank


class Terms:
    """Of drafts among `heroes`, in this order:

    - The cells of one square table, with heroes on its diagonal, teammates above it and matchups below.
    - How each hero's strength changes with rank.
    - Composition: for each of the roster's roles, whether a team has 0, 1, ... 5 heroes with it.
    - Balance: the products of a team's sums of `co_pick_traits`.
    - The sum of the start's pair effects, so that outcomes can say how far to trust it.
    - Radiant's advantage.
    """

    def __init__(self, heroes: np.ndarray, start: TableScorer, counts: PairTables) -> None:
        assert start.pairs
        self.count, self.numbers = len(heroes), np.zeros(heroes.max() + 1, np.int32)
        self.numbers[heroes] = np.arange(len(heroes))
        self.has_role = _roles(heroes)
        self.traits = co_pick_traits(counts.teammate_games[np.ix_(heroes, heroes)])
        synergy, counter = (table[np.ix_(heroes, heroes)] for table in start.pairs)
        self.start_pairs = (np.triu(synergy, 1) + np.tril(counter, -1)).ravel()
        self.size = self.of(np.zeros((0, 2 * TEAM_SIZE), int), np.zeros(0, int)).shape[1]
        self.start = self.of_table(np.diag(start.strength[heroes]).ravel() + self.start_pairs)
        self.is_pair = self.of_table(~np.eye(self.count, dtype=bool))

    def of_table(self, cells: np.ndarray) -> np.ndarray:
        """(size,): those values for the table's terms, and zero for the rest."""
        return np.pad(cells.ravel(), (0, self.size - cells.size))

    def of(self, lineups: np.ndarray, brackets: np.ndarray) -> sparse.csr_array:
        """(n, size) for finished drafts (n, 10)."""
        numbers = self.numbers[lineups]
        table, teams = self._table(numbers), numbers.reshape(-1, 2, TEAM_SIZE)
        by_rank = _rows(_SLOT_SIGN * _RANK_SLOPE[brackets, None], numbers, self.count)

        roles = self.has_role.shape[1]
        role_counts = np.hstack(self.has_role[teams].sum(2).swapaxes(0, 1) + (TEAM_SIZE + 1) * np.arange(roles))
        composition = _rows(np.repeat([1, -1], roles), role_counts, (TEAM_SIZE + 1) * roles)

        sums, (one, other) = self.traits[teams].sum(2), np.triu_indices(TRAITS)
        balance = sums[..., one] * sums[..., other] / TEAM_SIZE
        rest = np.column_stack([balance[:, 0] - balance[:, 1], table @ self.start_pairs, np.ones(len(lineups))])
        return sparse.hstack([table, by_rank, composition, sparse.csr_array(rest, dtype=np.float32)], "csr")

    def _table(self, numbers: np.ndarray) -> sparse.csr_array:
        first, second = numbers.take(_FIRST, 1), numbers.take(_SECOND, 1)
        is_in_order = np.where(_ARE_ENEMIES, first > second, first <= second)
        cells = np.where(is_in_order, first * self.count + second, second * self.count + first)
        signs = np.where(_ARE_ENEMIES & ~is_in_order, -_SLOT_SIGN[_FIRST], _SLOT_SIGN[_FIRST])
        return _rows(signs, cells, self.count**2)

    def rarity(self, lineups: np.ndarray) -> np.ndarray:
        """(size,): one over how often each pair would occur if `lineups` were dealt at random, in any unit."""
        games = np.bincount(self.numbers[lineups].ravel(), minlength=self.count)
        both = np.outer(games, games)
        expected = np.triu(both, 1) * (TEAM_SIZE - 1) + np.tril(both, -1) * TEAM_SIZE
        return self.of_table(np.divide(1, expected, out=np.zeros(expected.shape), where=expected > 0))


def co_pick_traits(teammate_games: np.ndarray) -> np.ndarray:
    """(heroes, TRAITS): the main patterns in who is picked with whom, such as core or support. Their variance is 1.

    Real teams are balanced in these, and a swapped pick often is not. Pair by pair, the matches say too little of that.
    """
    share = (teammate_games.sum(1) + 1) / (teammate_games.sum() + len(teammate_games))
    expected = teammate_games.sum() * np.outer(share, share)
    excess = (teammate_games - expected) / np.sqrt(expected + 1)
    np.fill_diagonal(excess, 0)
    values, vectors = np.linalg.eigh(excess)
    return (vectors[:, np.argsort(-abs(values))[:TRAITS]] / np.sqrt(share + 1e-4)[:, None]).astype(np.float32)


def _roles(heroes: np.ndarray) -> np.ndarray:
    """(heroes, roles) of 0 or 1. A hero that the roster lacks has none."""
    roles_of = {hero.id: hero.roles for hero in shipped_roster().values()}
    roles = sorted(set().union(*roles_of.values()))
    return np.array([[role in roles_of.get(hero, ()) for role in roles] for hero in heroes], np.int8)


def _rows(values: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
    """(n, width), with `values` at `columns` (n, k). Values in the same place add up."""
    data = np.broadcast_to(values, columns.shape).astype(np.float32).ravel()
    row_starts = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
    rows = sparse.csr_array((data, columns.astype(np.int32).ravel(), row_starts), (len(columns), width))
    rows.eliminate_zeros()
    return rows
