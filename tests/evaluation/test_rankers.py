from itertools import combinations, product

import numpy as np
import pytest
import torch
from board_maker import make_boards

from dota_draft.data.pairs import count_pairs
from dota_draft.data.simulator import Simulation, simulate
from dota_draft.errors import UserError
from dota_draft.evaluation.picks.rankers import TableScorer, rivals_and_controls, score_boards


def test_table_scorer_adds_every_hero_and_pair_once():
    random, real = np.random.default_rng(0), np.arange(12) > 0
    strength, table = random.normal(size=12) * real, random.normal(size=(12, 12)) * np.outer(real, real)
    synergy, counter = table + table.T, table - table.T
    teams = [([], []), ([3], []), ([], [4, 9]), ([1, 2, 7], [5, 11]), ([1, 2, 3, 4, 5], [6, 7, 8, 9, 10])]

    def alone(team):
        return sum(strength[team]) + sum(synergy[pair] for pair in combinations(team, 2))

    expected = [alone(r) - alone(d) + sum(counter[pair] for pair in product(r, d)) for r, d in teams]
    scores = TableScorer(strength, (synergy, counter))(make_boards(teams), torch.zeros(len(teams)))
    assert scores.tolist() == pytest.approx(expected, abs=1e-5)


def test_shrinkage_follows_the_size_of_the_true_effects():
    matches = simulate(Simulation(1 << 17, synergy=0, counters=3, composition=0))
    rivals, later = rivals_and_controls(count_pairs(matches[: 1 << 16], 201)), count_pairs(matches[1 << 16 :], 201)
    (raw_synergy, raw_counter), (synergy, counter) = rivals["raw_pairs"].pairs, rivals["shrunk_pairs"].pairs
    assert np.abs(synergy).sum() < 0.05 * np.abs(raw_synergy).sum()

    def held_out_loss(effects):
        logits = rivals["baseline"].strength[:, None] - rivals["baseline"].strength + effects
        return (later.enemy_games * np.logaddexp(0, logits) - later.enemy_wins * logits).sum()

    assert held_out_loss(counter) < min(map(held_out_loss, (raw_counter, 0.7 * counter, 1.4 * counter)))


def test_scores_that_are_not_finite_are_refused():
    with pytest.raises(UserError, match="not finite"):
        score_boards(lambda boards, brackets: brackets / 0, np.zeros((1, 10), int), np.zeros(1, int))
