from collections import Counter
from itertools import permutations, product

import numpy as np
import pytest
import torch
from board_maker import make_boards
from cells import held_out
from scipy import stats

from dota_draft.data.matches import Matches
from dota_draft.data.pairs import count_pairs
from dota_draft.data.simulator import BRACKET_MIX, Simulation, World, simulate
from dota_draft.data.snapshot import open_snapshot, write_snapshot
from dota_draft.evaluation.diagnostics import diagnose
from dota_draft.evaluation.jackknife import GAIN_BLOCKS, block_edges
from dota_draft.evaluation.picks.pair_scores import count_split, judge_pairs, pair_chances, partial_spearman
from dota_draft.evaluation.picks.rankers import TableScorer, rivals_and_controls
from dota_draft.evaluation.settings import Diagnostics

HEROES = np.arange(1, 17)
RIVALS = ("baseline", "context_hidden", "shrunk_pairs")


def small_league(count, seed):
    """Sixteen heroes of unequal strength and popularity; the later matches are of higher rank."""
    random = np.random.default_rng(seed)
    drawn = (random.gumbel(size=(count, 16)) + np.linspace(0, 2, 16)).argsort(1)[:, 6:]
    teams = np.sort(random.permuted(HEROES[drawn], axis=1).reshape(count, 2, 5)).astype(np.int16)
    won = random.logistic(size=count) < 0.2 * np.sin(teams).sum(2) @ [1, -1]
    bracket = np.where(random.random(count) < np.linspace(0, 1, count), 6, 2).astype(np.uint8)
    zeros, no_traces = np.zeros(count, int), (np.zeros(0, int), np.zeros((0, 10), np.int8))
    return Matches(teams.reshape(count, 10), won, bracket, np.arange(count) + 1, zeros, zeros, *no_traces)


def lopsided(boards, brackets):
    """Depends on side, slot and rank, and ties heroes 2k - 1 and 2k."""
    return torch.sin((((boards + 1) // 2) ** 2 * torch.arange(1, 11)).sum(1).double() + brackets).float()


def count_by_hand(matches, relation):
    games, wins = Counter(), Counter()
    for lineup, radiant_won in zip(matches.heroes.tolist(), matches.radiant_win.tolist(), strict=True):
        for team, enemies, won in ((lineup[:5], lineup[5:], radiant_won), (lineup[5:], lineup[:5], not radiant_won)):
            for pair in product(enemies, team) if relation == "enemy" else permutations(team, 2):
                games[pair] += 1
                wins[pair] += won
    return games, wins


def chance_by_hand(relation, context, candidate, matches):
    teams = ([candidate], [context]) if relation == "enemy" else ([candidate, context], [])
    boards, total = make_boards([teams, teams[::-1]]), 0
    for bracket, count in sorted(Counter(matches.bracket.tolist()).items()):
        as_radiant, as_dire = lopsided(boards, torch.full((2,), bracket)).double().sigmoid().tolist()
        total += count / len(matches) * (as_radiant + 1 - as_dire) / 2
    return total


def top_five_by_hand(scores, rates):
    fifth = sorted(scores)[-5]
    above, tied = rates[scores > fifth], rates[scores == fifth]
    return 100 * (above.sum() + (5 - len(above)) * tied.mean()) / 5


def residuals(values, control):
    ranks, control_ranks = stats.rankdata(values), stats.rankdata(control)
    line = stats.linregress(control_ranks, ranks)
    return ranks - line.intercept - line.slope * control_ranks


@pytest.mark.parametrize("relation", ["enemy", "teammate"])
def test_scores_equal_a_plain_loop_and_scipy(relation):
    write_snapshot("league", small_league(1500, 0), "", {})
    snapshot = open_snapshot("league")
    train, val, settings = snapshot.split("train"), snapshot.split("val"), Diagnostics(22, 7)
    results = diagnose(lopsided, held_out(snapshot, count_pairs(train, 201)), 22, 7)["pairs"][relation]
    overall = {}
    for hero in HEROES:
        rows, slots = np.nonzero(train.heroes == hero)
        overall[hero] = np.mean(train.radiant_win[rows] == (slots < 5))

    views = {"training": (train, train), "held_out": (val, val), "training_on_held_out_pairs": (val, train)}
    for view, (choosing, counted) in views.items():
        qualifying, (games, wins) = count_by_hand(choosing, relation)[0], count_by_hand(counted, relation)
        rows = []
        for context in HEROES:
            candidates = [hero for hero in HEROES if qualifying[context, hero] >= settings.min_games]
            if len(candidates) >= settings.min_candidates:
                scores = np.array([chance_by_hand(relation, context, hero, choosing) for hero in candidates])
                rates = np.array([wins[context, hero] / games[context, hero] for hero in candidates])
                baseline = np.array([overall[hero] for hero in candidates])
                spearman = stats.pearsonr(residuals(scores, baseline), residuals(rates, baseline)).statistic
                tops = top_five_by_hand(scores, rates), top_five_by_hand(baseline, rates), 100 * rates.mean()
                rows.append((*tops, spearman, len(candidates)))
        top_five, of_baseline, of_all, spearman, pairs = np.mean(rows, 0)
        result, rankers = results[view], results[view]["top_five"]["rankers"]
        assert (result["contexts"], result["pairs"]) == (len(rows), round(pairs * len(rows)))
        assert rankers["model"]["score"] == pytest.approx(top_five, abs=1e-5)
        assert rankers["model"]["gain"]["value"] == pytest.approx(top_five - of_baseline, abs=1e-5)
        assert rankers["constant"]["score"] == pytest.approx(of_all, abs=1e-5)
        assert result["partial_spearman"]["model"] == pytest.approx(spearman, abs=1e-5)
    assert 0 < results["held_out"]["contexts"] < len(HEROES), "the thresholds should bite"
    assert results["training"]["partial_spearman"]["raw_pairs"] == pytest.approx(1, abs=1e-3)


def test_subtracting_strength_credits_a_constant_predictor_and_partial_spearman_does_not():
    random = np.random.default_rng(0)
    strength = np.tile(random.normal(0.5, 0.03, 60), (40, 1))
    rates = 0.5 + 0.8 * (strength - 0.5) + random.normal(0, 0.01, strength.shape)  # strengths regress when held out
    constant, everyone = np.full_like(rates, 0.5), np.ones(rates.shape, bool)
    subtracted = [stats.spearmanr(a, b).statistic for a, b in zip(constant - strength, rates - strength, strict=True)]
    assert np.mean(subtracted) > 0.3
    assert partial_spearman(constant, rates, strength, everyone) is None
    assert partial_spearman(strength, rates, strength, everyone) is None
    assert abs(partial_spearman(random.random(rates.shape), rates, strength, everyone)) < 0.07


def gain(model, baseline, matches, heroes, settings):
    scores = {"model": model, **dict.fromkeys(RIVALS, baseline)}
    return judge_pairs(scores, count_split(matches, heroes)["enemy"], settings)["top_five"]


def test_replicates_equal_recounting_without_each_block():
    matches, settings = small_league(4000, 1), Diagnostics(1, 5)
    model, baseline = np.random.default_rng(0).random((2, 16, 16))
    comparison, edges = gain(model, baseline, matches, HEROES, settings), block_edges(len(matches), GAIN_BLOCKS)
    value = comparison["rankers"]["model"]["gain"]["value"]
    for block in (0, 99):
        rest = matches[edges[1] :] if block == 0 else matches[: edges[99]]
        recounted = gain(model, baseline, rest, HEROES, settings)["rankers"]["model"]["gain"]["value"]
        assert comparison["replicates"][block] - value == pytest.approx(recounted - value, rel=0.05, abs=5e-4)


def test_intervals_match_the_spread_between_samples():
    """One tier list in every context: contexts then share so many matches that treating them as independent fails."""
    model, baseline = np.tile(np.random.default_rng(0).random((2, 1, 16)), (1, 16, 1))
    leads = [
        gain(model, baseline, small_league(2000, seed), HEROES, Diagnostics(1, 5))["rankers"]["model"]["gain"]
        for seed in range(60)
    ]
    standard_error = np.mean([(lead["high"] - lead["low"]) / 2 / 1.984 for lead in leads])
    assert np.std([lead["value"] for lead in leads], ddof=1) / standard_error == pytest.approx(1, abs=0.25)


def shrunk_table_beats_true_tier_list(seed, counters):
    settings = Simulation(1 << 16, seed, synergy=0, counters=counters, composition=0)
    world, matches = World(settings), simulate(settings)
    heroes = np.flatnonzero(world.pick_rate)
    tier_list = TableScorer(
        (BRACKET_MIX @ world.strength + 5 * world.counter @ world.pick_rate) * (world.pick_rate > 0)
    )
    shrunk = rivals_and_controls(count_pairs(matches[:40_000], 201))["shrunk_pairs"]
    model, baseline = (pair_chances(ranker, heroes, 0)[0] for ranker in (shrunk, tier_list))
    return gain(model, baseline, matches[40_000:], heroes, Diagnostics(100))["rankers"]["model"]["gain"]["low"] > 0


def test_intervals_find_planted_counters_and_no_others():
    assert sum(shrunk_table_beats_true_tier_list(seed, counters=0) for seed in range(20)) <= 1
    assert all(shrunk_table_beats_true_tier_list(seed, counters=5) for seed in range(3))
