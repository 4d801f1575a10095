"""Diagnostics for one enemy or one teammate. Tables here are [context, candidate], over the trained heroes only."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TypedDict

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

from dota_draft.data.matches import Matches
from dota_draft.data.pairs import PairTables, count_pairs
from dota_draft.draft.boards import Scorer
from dota_draft.draft.heroes import hero_name
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.evaluation.jackknife import GAIN_BLOCKS, block_edges, rounded
from dota_draft.evaluation.picks.rankers import Comparison, compare, score_boards, team_chances
from dota_draft.evaluation.settings import TOP, Diagnostics

RELATIONS = ("enemy", "teammate")
MOVERS = 9  # heroes listed in each direction
# With fewer contexts, or fewer games a pair, the score is mostly the luck of a handful of heroes.
USABLE_CONTEXTS, USABLE_GAMES = 30, 30


class PairResult(TypedDict):
    contexts: int  # contexts that count
    pairs: int  # eligible candidates in them
    undefined: str | None  # why there is no score
    top_five: Comparison | None  # scores in per cent
    partial_spearman: dict[str, float | None]  # by ranker; None where there is no residual variation


@dataclass(frozen=True)
class Counts:
    """Games and wins of the candidate's team, (blocks, contexts, candidates). One block allows no interval."""

    block_games: np.ndarray
    block_wins: np.ndarray

    @cached_property
    def games(self) -> np.ndarray:
        return self.block_games.sum(0)

    @cached_property
    def rates(self) -> np.ndarray:
        return self.block_wins.sum(0) / np.maximum(self.games, 1)


def _stacked(tables: PairTables) -> np.ndarray:
    """(relations, games and wins, contexts, candidates)"""
    both = [[tables.enemy_games.T, tables.enemy_wins.T], [tables.teammate_games.T, tables.teammate_wins.T]]
    return np.array(both, dtype=np.int32)


def _by_relation(blocks: np.ndarray) -> dict[str, Counts]:
    return {relation: Counts(blocks[:, index, 0], blocks[:, index, 1]) for index, relation in enumerate(RELATIONS)}


def count_split(matches: Matches, heroes: np.ndarray) -> dict[str, Counts]:
    """Count the pairs.

    Heroes are renumbered by their place in `heroes`, and all others share one number, to save memory.
    """
    count, edges = len(heroes), block_edges(len(matches), GAIN_BLOCKS)
    numbers = np.full(max(matches.table_size(), int(heroes.max()) + 1), count, np.int16)
    numbers[heroes] = np.arange(count)
    blocks = np.empty((len(edges) - 1, len(RELATIONS), 2, count, count), np.int32)
    for block, (start, stop) in zip(blocks, pairwise(edges), strict=True):
        renumbered = replace(matches[start:stop], heroes=numbers[matches.heroes[start:stop]])
        block[:] = _stacked(count_pairs(renumbered, count + 1))[..., :count, :count]
    return _by_relation(blocks)


def count_whole(tables: PairTables, heroes: np.ndarray) -> dict[str, Counts]:
    """Counts as one block, for matches of which only the pair tables are left."""
    return _by_relation(_stacked(tables)[None, ..., heroes[:, None], heroes])


def pair_chances(scorer: Scorer, heroes: np.ndarray, bracket: int, teammates: np.ndarray | bool = True) -> np.ndarray:
    """(relations, contexts, candidates): the candidate's team's win probability, averaged over both sides.

    Of the pairs of teammates, it may leave at 0 those that `teammates` (contexts, candidates) does not mark.
    """
    radiant_wins, beside = np.zeros((2, len(heroes), len(heroes)))
    radiant, dire = np.nonzero(~np.eye(len(heroes), dtype=bool))
    boards = np.zeros((len(radiant), 2 * TEAM_SIZE), np.int16)
    boards[:, 0], boards[:, TEAM_SIZE] = heroes[radiant], heroes[dire]
    logits = score_boards(scorer, boards, np.full(len(boards), bracket))
    radiant_wins[radiant, dire] = expit(logits)

    wanted = np.broadcast_to(teammates, beside.shape)
    first, second = np.nonzero(np.triu(wanted | wanted.T, 1))
    boards = np.zeros((len(first), 2 * TEAM_SIZE), np.int16)
    boards[:, 0], boards[:, 1] = heroes[first], heroes[second]
    beside[first, second] = beside[second, first] = team_chances(scorer, boards, bracket)
    return np.stack([(radiant_wins.T + (1 - radiant_wins)) / 2, beside])


def places(scores: np.ndarray, eligible: np.ndarray, ties: str = "average") -> np.ndarray:
    """Each candidate's place among the eligible ones on the last axis, 1 for the best. The others come last."""
    return rankdata(np.where(eligible, -scores, np.inf), ties, axis=-1)


def top_shares(scores: np.ndarray, eligible: np.ndarray, top: int) -> np.ndarray:
    """Weights that average over the `top` best candidates. Tied candidates share the places they span."""
    ahead, through = places(scores, eligible, "min") - 1, places(scores, eligible, "max")
    return (np.minimum(through, top) - np.minimum(ahead, top)) / (through - ahead) / top


def partial_spearman(scores: np.ndarray, rates: np.ndarray, baseline: np.ndarray, eligible: np.ndarray) -> float | None:
    """The mean over the contexts where it is defined. Every row needs eligible candidates."""
    middle = (eligible.sum(1, keepdims=True) + 1) / 2
    ranked, observed, control = ((places(values, eligible) - middle) * eligible for values in (scores, rates, baseline))
    direction = control / np.maximum(np.linalg.norm(control, axis=1, keepdims=True), 1e-12)
    ranked, observed = (ranks - (ranks * direction).sum(1, keepdims=True) * direction for ranks in (ranked, observed))
    norms = np.linalg.norm([ranked, observed], axis=2)
    varies = (norms > 1e-6).all(0)  # ranks move in halves, so anything smaller is rounding error
    return rounded(np.mean((ranked * observed).sum(1)[varies] / norms.prod(0)[varies])) if varies.any() else None


def usable_min_games(games: np.ndarray, min_candidates: int) -> int | None:
    """The highest threshold at which `USABLE_CONTEXTS` count. None if pairs would then rest on too few games."""
    if len(games) <= max(min_candidates, USABLE_CONTEXTS):
        return None
    by_context = np.sort(games, 1)[:, -min_candidates]  # the highest threshold at which each one counts
    threshold = int(np.sort(by_context)[-USABLE_CONTEXTS])
    return threshold if threshold >= USABLE_GAMES else None


def _why_undefined(games: np.ndarray, settings: Diagnostics) -> str:
    reason = (
        f"no context has {settings.min_candidates} candidates with {settings.min_games:,} games each "
        f"(the commonest pair has {games.max():,}). Use more matches or the replay score"
    )
    if threshold := usable_min_games(games, settings.min_candidates):
        return f"{reason}, or set diagnostics.min_games={threshold} so that {USABLE_CONTEXTS} contexts count."
    return f"{reason}."


def eligible_pairs(games: np.ndarray, settings: Diagnostics) -> np.ndarray:
    """(contexts, candidates): the pairs with enough games, in the contexts with enough such pairs."""
    enough = games >= settings.min_games
    return enough & (enough.sum(1, keepdims=True) >= settings.min_candidates)


def judge_pairs(
    scores: Mapping[str, np.ndarray], counts: Counts, settings: Diagnostics, qualifying: np.ndarray | None = None
) -> PairResult:
    """Top-five scores and partial Spearman of each ranker. `qualifying` games, if given, decide what is eligible."""
    games, rates = counts.games, counts.rates
    qualifying = games if qualifying is None else qualifying * (games > 0)
    eligible = eligible_pairs(qualifying, settings)
    rows = np.flatnonzero(eligible.any(1))
    if not len(rows):
        reason = _why_undefined(qualifying, settings)
        return PairResult(contexts=0, pairs=0, undefined=reason, top_five=None, partial_spearman={})

    games, rates, eligible = games[rows], rates[rows], eligible[rows]
    ranked = np.stack([table[rows] for table in scores.values()])
    weights = 100 * top_shares(ranked, eligible, TOP).reshape(len(scores), -1) / len(rows)
    top_five = (weights @ rates.ravel())[None]
    if (blocks := len(counts.block_games)) > 1:
        # Leaving a block out subtracts its surplus of wins. This is first order, so that no pair runs out of games.
        surplus = (counts.block_wins[:, rows] - counts.block_games[:, rows] * rates) / np.maximum(games, 1)
        shifts = surplus.reshape(blocks, -1) @ weights.T * blocks / (blocks - 1)
        top_five = np.concatenate([top_five, top_five - shifts])
    comparison, baseline = compare(list(scores), top_five), scores["baseline"][rows]
    spearman = {name: partial_spearman(table[rows], rates, baseline, eligible) for name, table in scores.items()}
    pairs = int(eligible.sum())
    return PairResult(contexts=len(rows), pairs=pairs, undefined=None, top_five=comparison, partial_spearman=spearman)


class Movers(TypedDict):
    """The heroes that a model moves furthest from the tier list once it sees one enemy, the most promoted first."""

    enemy_games: int
    enemy_win_rate: float  # per cent, on training
    heroes: list[int]
    baseline_place: list[float]
    model_place: list[float]
    matchup: list[float | None]  # points: training win rate against this enemy minus overall; None with no games
    games: list[int]  # in that matchup


def movers_against(movers: dict[str, Movers], enemy: int) -> Movers:
    if str(enemy) not in movers:
        raise UserError(f"{hero_name(enemy)} has no training games, so it has no movers. Choose another enemy.")
    return movers[str(enemy)]


def find_movers(model: np.ndarray, baseline: np.ndarray, training: PairTables, heroes: np.ndarray) -> dict[str, Movers]:
    """By the enemy's id, as text because JSON keys are. The scores are [enemy, candidate] over `heroes`."""
    others = ~np.eye(len(heroes), dtype=bool)
    played = training.hero_games[heroes]
    overall = 100 * training.hero_wins[heroes] / played
    movers: dict[str, Movers] = {}
    for row, (before, after) in enumerate(zip(places(baseline, others), places(model, others), strict=True)):
        rise = before - after
        order = np.lexsort((after, -rise))
        moved = np.concatenate([order[rise[order] > 0][:MOVERS], order[rise[order] < 0][-MOVERS:]])
        games, wins = (table[heroes[moved], heroes[row]] for table in (training.enemy_games, training.enemy_wins))
        matchup = (100 * wins / np.maximum(games, 1) - overall[moved]).round(2).tolist()
        movers[str(heroes[row])] = {
            "enemy_games": int(played[row]),
            "enemy_win_rate": round(float(overall[row]), 2),
            "heroes": heroes[moved].tolist(),
            "baseline_place": before[moved].tolist(),
            "model_place": after[moved].tolist(),
            "matchup": [points if count else None for points, count in zip(matchup, games, strict=True)],
            "games": games.tolist(),
        }
    return movers
