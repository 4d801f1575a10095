"""`mask=order`."""

from collections import Counter
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from dota_draft.data.simulator import Simulation, World, simulate, true_eagerness
from dota_draft.draft import masks
from dota_draft.draft.orders import draw_pick_numbers, fit_eagerness
from dota_draft.errors import UserError
from dota_draft.evaluation.picks.decisions import pick_orders
from dota_draft.training.batches import Batches

MATCHES = simulate(Simulation(12_000))


def shown(matches, mask):
    """One epoch's boards, in the order of the matches."""
    rows = np.arange(len(matches), dtype=np.float32)
    (block,) = Batches(matches, rows, mask(matches.trace_sides), 512, 0, torch.device("cpu"))
    return block.boards[block.target.argsort()].numpy()


def with_orders(matches, key):
    """The same turns for each side, with every team picking in ascending order of `key[hero]`."""
    lineups, slots = matches.heroes[matches.trace_rows], matches.trace_slots.copy()
    for side in (0, 1):
        in_order = 5 * side + key[lineups[:, 5 * side : 5 * side + 5]].argsort(1)
        slots[matches.trace_sides == side] = in_order.ravel()
    return replace(matches, trace_slots=slots)


def test_a_traced_match_shows_a_board_that_its_draft_passed_through():
    boards, turns_seen = shown(MATCHES, masks.order), Counter()
    for row, slots in zip(MATCHES.trace_rows, MATCHES.trace_slots, strict=True):
        visible = set(boards[row].tolist()) - {0}
        assert visible == set(MATCHES.heroes[row, slots[: len(visible)]].tolist())
        turns_seen[len(visible)] += 1
    assert chisquare([turns_seen[turns] for turns in range(11)]).pvalue > 0.001


def test_untraced_matches_follow_the_traces_order_under_order_and_ignore_it_under_trace():
    low_ids_first, high_ids_first = (with_orders(MATCHES, sign * np.arange(201)) for sign in (1, -1))
    assert (shown(low_ids_first, masks.trace) == shown(high_ids_first, masks.trace)).all()

    def mean_first_pick(matches):
        boards = np.delete(shown(matches, masks.order), matches.trace_rows, 0)
        return boards[(boards[:, 0] > 0) & (boards[:, 1] == 0), 0].mean()

    assert mean_first_pick(low_ids_first) + 20 < MATCHES.heroes.mean() < mean_first_pick(high_ids_first) - 20


def test_orders_are_drawn_as_successive_choices_by_eagerness():
    eagerness, teams = np.array([4.0, 2, 1, 1, 0.5]), 60_000
    lots = torch.rand(teams // 2, 10, generator=torch.Generator().manual_seed(0))
    numbers = draw_pick_numbers(torch.tensor(eagerness).repeat(teams // 2, 2), lots).view(-1, 5)
    seen, orders = Counter(map(tuple, numbers.argsort(1).tolist())), list(permutations(range(5)))
    chances = [np.prod([eagerness[o[n]] / eagerness[list(o[n:])].sum() for n in range(5)]) for o in orders]
    assert chisquare([seen[order] for order in orders], teams * np.array(chances)).pvalue > 0.001


def test_the_fit_recovers_eagerness_and_leaves_unseen_heroes_average():
    random = np.random.default_rng(0)
    truth, lineups = random.lognormal(0, 1, 31), random.random((4000, 30)).argsort(1)[:, :10] + 1
    slots = (random.exponential(size=lineups.shape) / truth[lineups]).argsort(1)
    fitted = fit_eagerness(lineups, slots, 32)
    assert np.log(fitted[1:31] / truth[1:]).std() < 0.08
    assert fitted[31] == 1


def test_simulated_timing_is_recovered_and_changes_no_match():
    settings = Simulation(60_000, timing=1.0)
    timed, plain = simulate(settings), simulate(Simulation(60_000))
    assert (timed.heroes == plain.heroes).all()
    assert (timed.radiant_win == plain.radiant_win).all()
    assert (timed.trace_sides == plain.trace_sides).all()
    assert (np.sort(timed.trace_slots) == np.arange(10)).all()
    fitted, seen = fit_eagerness(timed.heroes[timed.trace_rows], timed.trace_slots, 201), np.unique(timed.heroes)
    truth = true_eagerness(World(settings).strength, 1.0, 0)
    assert np.corrcoef(np.log([fitted[seen], truth[seen]]))[0, 1] > 0.97


def test_simulated_last_picks_are_the_best_counters():
    settings = Simulation(2000, last_pick=1.0)
    matches, counter = simulate(settings), World(settings).counter
    for lineup, slots in zip(matches.heroes[matches.trace_rows], matches.trace_slots, strict=True):
        for team, enemies in (lineup.reshape(2, 5), lineup.reshape(2, 5)[::-1]):
            last = next(hero for hero in lineup[slots[::-1]] if hero in team)
            assert last == max(team, key=lambda hero: counter[hero, enemies].sum())


def test_the_replay_score_orders_untraced_teams_by_eagerness_and_keeps_real_orders():
    matches, random = MATCHES[:2000], np.random.default_rng(0)
    low_ids_first = pick_orders(matches, random, 0.8 ** np.arange(201))
    assert (np.delete(low_ids_first, matches.trace_rows, 0).argmin(2) == 0).mean() > 0.7
    assert (low_ids_first == pick_orders(matches, random))[matches.trace_rows].all()


def test_order_is_refused_without_enough_traces():
    with pytest.raises(UserError, match=r"needs 200 .* there are 199.* mask=trace"):
        masks.order(MATCHES.trace_sides[:199])


def test_mixed_gives_complete_boards_their_share():
    probabilities = masks.mixed((), complete=0.7).probabilities
    assert (probabilities[5, 5], probabilities[1, 0]) == pytest.approx((0.7 + 0.3 / 36, 0.3 / 36))
    with pytest.raises(UserError, match=r"mask\.complete=2"):
        masks.mixed((), complete=2)
