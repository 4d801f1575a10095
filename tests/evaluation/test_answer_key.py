from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit, logit

from dota_draft.data.simulator import Simulation, World, simulate
from dota_draft.evaluation.picks.answer_key import expected_losses, true_chances, true_regret
from dota_draft.evaluation.picks.decisions import drafts_of
from dota_draft.evaluation.picks.rankers import TableScorer

SETTINGS = Simulation(4000, specialists=1)
WORLD = World(SETTINGS)
HEROES = np.flatnonzero(WORLD.pick_rate)


@pytest.fixture(scope="module")
def matches():
    return simulate(SETTINGS)


def test_specialists_lift_rare_heroes_and_change_nothing_else(matches):
    plain = Simulation(len(matches))
    assert not World(plain).specialist.any()
    assert np.array_equal(simulate(plain).heroes, matches.heroes)
    skill = WORLD.specialist[matches.heroes] @ np.repeat([1, -1], 5)
    difference = WORLD.logits(matches.heroes, matches.bracket) - World(plain).logits(matches.heroes, matches.bracket)
    assert difference == pytest.approx(skill, abs=1e-5)
    assert np.corrcoef(WORLD.specialist[HEROES], np.log(WORLD.pick_rate[HEROES]))[0, 1] < -0.99


@pytest.mark.parametrize(("slot", "sign"), [(2, 1), (9, -1)])
def test_swapping_a_hero_in_brings_its_worth_but_not_its_specialists(matches, slot, sign):
    lineups, brackets = matches.heroes[:50].copy(), matches.bracket[:50]
    swapped = WORLD.swap_logits(lineups, brackets, slot)
    for hero in HEROES:
        lineups[:, slot] = hero
        assert swapped[:, hero] == pytest.approx(
            sign * WORLD.logits(lineups, brackets) - WORLD.specialist[hero], abs=1e-5
        )


def test_true_chances_equal_completing_each_candidates_board(matches):
    random = np.random.default_rng(0)
    decisions = drafts_of(matches[:1], random)[np.zeros(20, int)].decisions(3)
    as_dire = true_chances(WORLD, decisions, HEROES, random)[20:].mean(0)
    board = decisions.boards[-1]
    assert np.array_equal(as_dire == 0, np.isin(HEROES, board))
    for hero in np.setdiff1d(HEROES, board)[::25]:
        lineups = WORLD.complete(np.tile([*board[:9], hero], (20_000, 1)), random)
        direct = expit(-WORLD.logits(lineups, matches.bracket[0]) - WORLD.specialist[hero]).mean()
        assert as_dire[hero == HEROES] == pytest.approx(direct, abs=0.006)


def test_the_truth_has_no_excess_loss(matches):
    random = np.random.default_rng(0)

    def truth(boards, brackets):
        return torch.from_numpy(WORLD.logits(boards.numpy(), brackets.numpy()))

    chances = expit(WORLD.logits(matches.heroes, matches.bracket))
    entropy = -np.mean(chances * np.log(chances) + (1 - chances) * np.log(1 - chances))
    assert expected_losses(truth, WORLD, matches.heroes, matches.bracket, random) == pytest.approx(
        (entropy, 0), abs=1e-5
    )

    # On the empty board the truth is the Radiant rate. Uncorrected, sampling completions would show an excess of 0.003.
    def radiant_rate(boards, brackets):
        return torch.full((len(boards),), float(logit(chances.mean())))

    _, excess = expected_losses(radiant_rate, WORLD, 0 * matches.heroes, matches.bracket, random)
    assert excess == pytest.approx(0, abs=3e-4)


def test_regret_is_zero_for_the_true_order_and_grows_with_error(matches):
    world = World(Simulation(synergy=0, counters=0, composition=0, specialists=3))
    strength, drafts = world.strength[4] * (world.pick_rate > 0), drafts_of(matches[:10], np.random.default_rng(0))
    tables = {
        "model": strength,
        "baseline": strength + world.specialist,
        "shrunk_pairs": 0 * strength,
        "context_hidden": -strength,
    }
    rankers = {name: TableScorer(table) for name, table in tables.items()}
    picks, regret = true_regret(rankers, world, replace(drafts, brackets=np.full(10, 4)), HEROES)
    assert 0 <= regret["all"]["model"] < 0.05
    assert (np.diff([regret["all"][name] for name in tables]) > 0.5).all()
    assert picks["all"]["rankers"]["model"]["gain"]["low"] > 0
