import math
from itertools import product

import numpy as np
import pytest
import torch
from board_maker import make_boards
from scipy.stats import mannwhitneyu

from dota_draft.data.simulator import Simulation, simulate
from dota_draft.draft.formats import RANKED_ROUNDS
from dota_draft.draft.states import STATES, state_name
from dota_draft.evaluation.forecasts import quality, state_losses
from dota_draft.evaluation.log_loss import ROTATIONS, FrozenBoards

MATCHES = simulate(Simulation(450))


def scorer(boards, bracket):
    """Depends on every slot and on the rank."""
    return (boards * torch.arange(1, 11) + bracket[:, None]).sin().sum(1).float() / 4


def loss(logit, won):
    chance = 1 / (1 + math.exp(-logit))
    return -math.log(chance if won else 1 - chance)


def test_losses_equal_a_plain_loop():
    losses, frozen = state_losses(scorer, MATCHES, 0.6, MATCHES.trace_sides), FrozenBoards(MATCHES)
    expected = {}
    for state in STATES:
        views = [scorer(frozen.at(state, rotation).long(), frozen.bracket.long()) for rotation in ROTATIONS[state]]
        assert torch.equal(frozen.logits(scorer, state), views[0])
        expected[state_name(state)] = np.mean([list(map(loss, view.tolist(), MATCHES.radiant_win)) for view in views])
    expected["uniform"] = np.mean(list(expected.values()))
    expected["scored"] = np.mean([expected[state_name(state)] for state in RANKED_ROUNDS.scored])
    expected["constant"] = np.mean([-math.log(0.6 if won else 0.4) for won in MATCHES.radiant_win])
    assert {name: losses.means()[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    assert sum(losses.block_sizes) == len(MATCHES)

    prefixes = []
    for row, slots in zip(MATCHES.trace_rows, MATCHES.trace_slots, strict=True):
        for picks in range(11):
            teams = [[int(MATCHES.heroes[row, slot]) for slot in slots[:picks] if slot // 5 == side] for side in (0, 1)]
            logit = scorer(make_boards([teams]), torch.tensor([int(MATCHES.bracket[row])]))
            prefixes.append(loss(float(logit), MATCHES.radiant_win[row]))
    assert losses.real_prefixes["log_loss"] == pytest.approx(np.mean(prefixes))


def test_frozen_boards_show_the_right_heroes_and_depend_only_on_the_match():
    for radiant, dire in STATES:
        torch.manual_seed(radiant)
        boards = FrozenBoards(MATCHES).at((radiant, dire))
        assert torch.equal(FrozenBoards(MATCHES[100:120]).at((radiant, dire)), boards[100:120])
        for board, lineup in zip(boards[:20].tolist(), MATCHES.heroes.tolist(), strict=False):
            assert (len(set(board[:5]) & set(lineup[:5])), len(set(board[5:]) & set(lineup[5:]))) == (radiant, dire)
            assert board.count(0) == 10 - radiant - dire


def test_a_small_board_is_scored_in_every_view_and_the_scored_states_show_every_hero_equally():
    frozen = FrozenBoards(MATCHES)
    duels = np.stack([frozen.at((1, 1), rotation)[0, [0, 5]] for rotation in ROTATIONS[1, 1]])
    assert sorted(map(tuple, duels)) == list(product(MATCHES.heroes[0, :5], MATCHES.heroes[0, 5:]))
    shown = sum(
        frozen.visible(state, turn) / len(ROTATIONS[state])
        for state in RANKED_ROUNDS.scored
        for turn in ROTATIONS[state]
    )
    assert shown.numpy() == pytest.approx(4.6)


def test_frozen_boards_favour_no_slot():
    matches = simulate(Simulation(20_000))
    shown = FrozenBoards(matches).at((1, 1)).numpy()[:, [0] * 5 + [5] * 5] == matches.heroes
    assert shown.mean(0) == pytest.approx([0.2] * 10, abs=0.012)


def test_only_a_harmful_scorer_is_called_worse_than_the_constant():
    def worse(logit):
        losses = state_losses(lambda b, _: logit * (b[:, 0] == 0), MATCHES, 0.5, MATCHES.trace_sides)
        return losses.worse_than_constant()

    assert worse(0.0) == []
    assert worse(3.0) == [f"0v{dire}" for dire in range(6)]


@pytest.mark.parametrize("decimals", [1, 12], ids=["ties", "no ties"])
def test_quality_equals_scipy_and_a_plain_loop(decimals):
    random = np.random.default_rng(0)
    chance = random.uniform(0.2, 0.8, 2000).round(decimals)
    won = random.random(2000) < chance**1.5
    ours = quality(chance, won)
    assert ours["auc"] == pytest.approx(mannwhitneyu(chance[won], chance[~won]).statistic / won.sum() / (~won).sum())
    assert ours["brier"] == pytest.approx(sum((p - y) ** 2 for p, y in zip(chance, won, strict=True)) / 2000)
    assert ours["accuracy"] == sum((p > 0.5) == y for p, y in zip(chance, won, strict=True)) / 2000
    bins = np.digitize(chance, np.sort(chance)[::200])
    gaps = [abs((chance - won)[bins == index].sum()) for index in set(bins)]
    assert ours["calibration_error"] == pytest.approx(sum(gaps) / 2000)


def test_calibration_noise_is_the_error_of_a_calibrated_forecast():
    random = np.random.default_rng(0)
    chance = random.uniform(0.3, 0.7, 3000)
    trials = [quality(chance, random.random(3000) < chance) for _ in range(200)]
    assert np.mean([trial["calibration_error"] for trial in trials]) == pytest.approx(
        trials[0]["calibration_noise"], rel=0.06
    )
    assert quality(chance, np.ones(3000, bool))["auc"] is None
