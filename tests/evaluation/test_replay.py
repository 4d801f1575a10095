from dataclasses import replace

import numpy as np
import pytest
import torch

from dota_draft.data.simulator import BRACKET_MIX, Simulation, World, simulate
from dota_draft.evaluation.picks.decisions import drafts_of, pick_orders
from dota_draft.evaluation.picks.rankers import TableScorer, random_scores
from dota_draft.evaluation.picks.replay import draw_alternatives, replay

SETTINGS = Simulation(8000, synergy=0, counters=4, composition=0)
CONSTANT = TableScorer(np.zeros(201))


@pytest.fixture(scope="module")
def matches():
    return simulate(SETTINGS)


def replayed(model, matches, baseline=CONSTANT, adjuster=CONSTANT, heroes=None):
    rankers = {"model": model, "baseline": baseline, "context_hidden": CONSTANT, "shrunk_pairs": CONSTANT}
    return replay(rankers, adjuster, matches, np.unique(matches.heroes) if heroes is None else heroes, 4)


def test_a_trace_is_rebuilt_as_its_players_saw_it(matches):
    # D110 R105 R14 D75 / R65 D136 D99 R91 / D8 R70
    lineup, picks = [14, 65, 70, 91, 105, 8, 75, 99, 110, 136], [110, 105, 14, 75, 65, 136, 99, 91, 8, 70]
    match = replace(matches[:1], heroes=np.array([lineup]), trace_slots=np.array([[lineup.index(h) for h in picks]]))
    drafts, seen = drafts_of(match, np.random.default_rng(0)), []
    for pick in range(5):
        decisions = drafts.decisions(pick)
        for board, picked in zip(decisions.boards, decisions.picked, strict=True):
            seen.append((set(board[:5]) - {0}, set(board[5:]) - {0}, picked))
    assert seen == [
        (set(), set(), 105),
        (set(), set(), 110),
        ({105}, set(), 14),
        (set(), {110}, 75),
        ({105, 14}, {110, 75}, 65),
        ({105, 14}, {110, 75}, 136),
        ({105, 14, 65}, {110, 75}, 91),
        ({105, 14}, {110, 75, 136}, 99),
        ({105, 14, 65, 91}, {110, 75, 136, 99}, 70),
        ({105, 14, 65, 91}, {110, 75, 136, 99}, 8),
    ]


def test_without_a_trace_hero_id_does_not_decide_the_order(matches):
    first_is_lowest = pick_orders(matches, np.random.default_rng(0)).argmin(2) == 0
    assert first_is_lowest.mean() == pytest.approx(0.2, abs=0.015)


def test_alternatives_follow_popularity_and_avoid_the_other_nine(matches):
    orders, lots = np.tile(np.arange(1, 11).reshape(2, 5), (1500, 1, 1)), np.array([*range(1, 11), 11, 11, 11])
    drafts = replace(drafts_of(matches[:1500], np.random.default_rng(0)), orders=orders)
    drawn = draw_alternatives(drafts.decisions(3).unavailable, lots, 4, np.random.default_rng(0))
    assert set(drawn[:1500].ravel()) == {4, 11} and set(drawn[1500:].ravel()) == {9, 11}
    assert np.mean(drawn == 11) == pytest.approx(0.75, abs=0.02)


def test_the_score_is_the_true_worth_of_preferred_picks():
    """Half the heroes add 5 points. A pick and its alternative differ half the time, so the gap is 2.5 points."""
    random, count = np.random.default_rng(0), 40_000
    teams = np.sort((random.random((count, 200), np.float32).argpartition(10)[:, :10] + 1).reshape(count, 2, 5))
    won = random.random(count) < 0.5 + 0.05 * (teams % 2).sum(2) @ [1, -1]
    league = replace(simulate(Simulation(count)), heroes=teams.reshape(count, 10).astype(np.int16), radiant_win=won)
    lead = replayed(TableScorer(np.arange(201) % 2.0), league)["picks"]["all"]["rankers"]["model"]["gain"]
    assert lead["low"] < 2.5 < lead["high"] < lead["low"] + 0.4


def test_counters_pay_only_once_enemies_are_visible(matches):
    world = World(SETTINGS)
    real = world.pick_rate > 0
    strength = (BRACKET_MIX @ world.strength + 5 * world.counter @ world.pick_rate) * real
    centre = (np.eye(201) - world.pick_rate) * real[:, None]
    knows_counters = TableScorer(strength, (world.synergy, centre @ world.counter @ centre.T))
    picks = replayed(knows_counters, matches, TableScorer(strength), TableScorer(strength))["picks"]
    gains = {pick: comparison["rankers"]["model"]["gain"] for pick, comparison in picks.items()}
    assert gains["1"]["value"] == gains["2"]["value"] == 0
    assert gains["5"]["low"] > 0 and gains["all"]["low"] > 0


def test_knowing_the_board_but_not_the_candidate_earns_nothing(matches):
    strength = World(SETTINGS).strength[4]

    def favours_strong_boards(boards, brackets):
        """Scores the smaller team alone, which never holds the candidate, plus noise that does."""
        radiant_picks = (boards[:, :5] > 0).sum(1) > (boards[:, 5:] > 0).sum(1)
        teams = (torch.from_numpy(strength)[boards] * (boards > 0)).view(-1, 2, 5).sum(2)
        return torch.where(radiant_picks, -teams[:, 1], teams[:, 0]) + 0.01 * random_scores(boards, brackets)

    samples = [replayed(favours_strong_boards, matches[start : start + 400]) for start in range(0, len(matches), 400)]
    standings = [sample["picks"][pick]["rankers"] for sample in samples for pick in "12345"]
    assert all(standing["baseline"]["score"] == 0 for standing in standings)
    gains = [standing["model"]["gain"] for standing in standings]
    errors = [1.984 * gain["value"] / (gain["high"] - gain["value"]) for gain in gains]  # in standard errors
    assert (np.mean(errors), np.std(errors)) == pytest.approx((0, 1), abs=0.3)


def test_too_few_matches_of_trained_heroes_is_undefined(matches):
    result = replayed(CONSTANT, matches, heroes=matches.heroes[0])
    assert (result["matches"], result["skipped"], result["picks"]) == (1, len(matches) - 1, {})
    assert "has 1" in result["undefined"]
