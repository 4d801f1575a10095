"""On simulated matches the truth is known: the best achievable log loss, and what advice is really worth."""

from collections.abc import Mapping
from typing import TypedDict

import numpy as np
from scipy.special import entr, expit

from dota_draft.data.matches import Matches
from dota_draft.data.simulator import World
from dota_draft.draft.boards import Scorer
from dota_draft.draft.states import STATES, TEAM_SIZE, state_name
from dota_draft.evaluation.jackknife import GAIN_BLOCKS, block_edges, leave_out, rounded
from dota_draft.evaluation.picks.decisions import PICKS, Decisions, Drafts, drafts_of, has_only
from dota_draft.evaluation.picks.pair_scores import top_shares
from dota_draft.evaluation.picks.rankers import Comparison, score_boards
from dota_draft.evaluation.picks.replay import compare_picks

# How many of the split's first matches are used, and how many ways each board's hidden heroes are filled in.
LOSS_MATCHES, LOSS_COMPLETIONS = 4000, 16
REGRET_MATCHES, REGRET_COMPLETIONS = 200, 256


class AnswerKey(TypedDict):
    undefined: str | None  # why the rest is empty
    matches: int  # whose decisions are judged
    best_log_loss: dict[str, float]  # by state name: the expected loss of the true probability
    excess_log_loss: dict[str, float]  # the model's expected loss on the same boards, minus that
    picks: dict[str, Comparison]  # by PICKS. A score is the true win probability of the first choice, in per cent
    regret: dict[str, dict[str, float]]  # by PICKS, then ranker: points lost against the truly best pick


def no_answer_key(reason: str) -> AnswerKey:
    return {"undefined": reason, "matches": 0, "best_log_loss": {}, "excess_log_loss": {}, "picks": {}, "regret": {}}


def expected_losses(
    scorer: Scorer, world: World, boards: np.ndarray, brackets: np.ndarray, random: np.random.Generator
) -> tuple[float, float]:
    """The best achievable expected log loss on `boards`, and the scorer's excess over it."""
    lineups = world.complete(boards.repeat(LOSS_COMPLETIONS, 0), random)
    chances = expit(world.logits(lineups, brackets.repeat(LOSS_COMPLETIONS)), dtype=float).reshape(len(boards), -1)
    truth = chances.mean(1)
    # The entropy of a noisy mean is too low by half its variance over p(1 - p).
    bias = chances.var(1, ddof=1) / LOSS_COMPLETIONS / (2 * truth * (1 - truth))
    best = np.mean(entr(truth) + entr(1 - truth) + bias)
    logits = score_boards(scorer, boards, brackets)
    return rounded(best), rounded(np.mean(np.logaddexp(0, logits) - truth * logits) - best)


def true_chances(world: World, decisions: Decisions, heroes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(decisions, heroes): the team's win probability if an ordinary player takes the hero; 0 if it is on the board."""
    chances = np.zeros((len(decisions.boards), len(heroes)))
    for row, side in enumerate(decisions.sides):
        slot = TEAM_SIZE * (side + 1) - 1
        lineups = world.complete(np.tile(decisions.boards[row], (REGRET_COMPLETIONS, 1)), random)
        logits = world.swap_logits(lineups, np.full(len(lineups), decisions.brackets[row]), slot)
        # All candidates share these completions. The weights correct for the hero that was drawn to fill the picking
        # slot, and drop a completion for any candidate that it already contains.
        others = np.delete(lineups, slot, 1)
        weights = np.repeat(1 / (1 - world.pick_rate[others].sum(1, keepdims=True)), logits.shape[1], 1)
        np.put_along_axis(weights, others, 0, 1)
        chances[row] = ((weights * expit(logits)).sum(0) / np.maximum(weights.sum(0), 1e-12))[heroes]
    return chances


def true_regret(
    rankers: Mapping[str, Scorer], world: World, drafts: Drafts, heroes: np.ndarray
) -> tuple[dict[str, Comparison], dict[str, dict[str, float]]]:
    """Each ranker chooses among all available `heroes`, at every decision of the `drafts`."""
    random, worth, best = np.random.default_rng(1), [], []
    for pick in range(TEAM_SIZE):
        decisions = drafts.decisions(pick)
        available = (decisions.boards[:, :, None] != heroes).all(1)
        # No scorer is shown a hero twice: the actual pick stands in for those on the board.
        scores = decisions.score(rankers, np.where(available, heroes, decisions.picked[:, None]))
        chances = 100 * true_chances(world, decisions, heroes, random)
        chosen = (top_shares(scores, available, 1) * chances).sum(2)
        worth.append(chosen.reshape(len(rankers), 2, -1).mean(1).T)
        best.append(chances.max(1).mean())
    edges = block_edges(len(drafts.orders), GAIN_BLOCKS)
    totals, counts = leave_out(np.add.reduceat(np.stack(worth, 1), edges[:-1])), leave_out(np.diff(edges))
    picks = compare_picks(list(rankers), totals / counts[:, None, None])
    regret = {
        pick: {name: rounded(ideal - standing["score"]) for name, standing in picks[pick]["rankers"].items()}
        for pick, ideal in zip(PICKS, [*best, np.mean(best)], strict=True)
    }
    return picks, regret


def answer_key(rankers: Mapping[str, Scorer], world: World, matches: Matches, heroes: np.ndarray) -> AnswerKey:
    matches, random = matches[:LOSS_MATCHES], np.random.default_rng(0)
    usable = has_only(matches, heroes)
    if usable.sum() < 2:
        return no_answer_key("it needs two held-out matches of trained heroes.")
    drafts = drafts_of(matches, random)[usable]
    orders, brackets = drafts.orders, drafts.brackets
    best, excess = {}, {}
    for state in STATES:
        boards = (orders * (np.arange(TEAM_SIZE) < np.array(state)[:, None])).reshape(len(orders), -1)
        name = state_name(state)
        best[name], excess[name] = expected_losses(rankers["model"], world, boards, brackets, random)
    count = min(len(orders), REGRET_MATCHES)
    picks, regret = true_regret(rankers, world, drafts[:count], heroes)
    return AnswerKey(
        undefined=None, matches=count, best_log_loss=best, excess_log_loss=excess, picks=picks, regret=regret
    )
