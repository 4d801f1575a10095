from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from dota_draft.draft import masks, states
from dota_draft.draft.boards import Masker, pack
from dota_draft.draft.dates import patches_between
from dota_draft.draft.formats import RANKED_ROUNDS
from dota_draft.draft.heroes import MAX_HERO_ID, hero_name, roster
from dota_draft.draft.ranks import bracket_of
from dota_draft.errors import UserError

NO_TRACES = np.empty((0, 10), np.int8)
MASKS = [masks.complete, masks.uniform, masks.trace, masks.alternating, masks.scored]


def masked(mask, count=200_000):
    lineups = torch.arange(1, 11, dtype=torch.int16).repeat(count, 1)
    return Masker(mask(NO_TRACES).probabilities, torch.device("cpu"))(lineups, torch.Generator().manual_seed(0))


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.one_of(st.just(0), st.integers(1, MAX_HERO_ID)), min_size=10, max_size=10))
def test_pack_sorts_each_side_to_the_left(board):
    expected = [hero for team in (board[:5], board[5:]) for hero in sorted(team, key=lambda hero: hero or 9999)]
    for dtype in (torch.int16, torch.int64):
        assert pack(torch.tensor([board], dtype=dtype)).tolist() == [expected]


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("rows", [slice(0, None, 2), slice(1, None, 2)], ids=["drawn", "opposite"])
def test_states_are_drawn_as_often_as_the_mask_says(mask, rows):
    counts = (masked(mask)[rows].view(-1, 2, 5) > 0).sum(2).numpy()
    seen, expected = np.bincount(counts @ [6, 1], minlength=36), mask(NO_TRACES).probabilities.ravel() * len(counts)
    assert not seen[expected == 0].any()
    assert (abs(seen - expected) <= 4 * np.sqrt(expected)).all()


def test_visible_heroes_are_a_uniform_subset():
    boards = masked(masks.scored)
    three_v_two = boards[((boards.view(-1, 2, 5) > 0).sum(2) == torch.tensor([3, 2])).all(1)]
    subsets = Counter(map(tuple, three_v_two.tolist()))
    assert len(subsets) == 10 * 10
    assert chisquare(list(subsets.values())).pvalue > 0.001


def test_the_three_sets_of_states():
    assert (len(RANKED_ROUNDS.prefix), len(RANKED_ROUNDS.asked), len(RANKED_ROUNDS.scored)) == (20, 7, 10)
    assert set(RANKED_ROUNDS.scored) >= {(1, 0), (0, 2), (3, 2), (2, 4), (5, 4)}
    assert states.LADDER[:3] + states.LADDER[-1:] == ((1, 0), (1, 1), (2, 1), (5, 5))
    legal = {o for o in product((0, 1), repeat=10) if (sum(o[:4]), sum(o[:8]), sum(o)) == (2, 4, 5)}
    assert set(map(tuple, RANKED_ROUNDS.orders.tolist())) == legal


def test_trace_mask_uses_traces_once_there_are_enough():
    radiant_first = np.tile(np.int8([0, 0, 1, 1, 0, 0, 1, 1, 0, 1]), (200, 1))
    real, assumed = masks.trace(radiant_first), masks.trace(radiant_first[:199])
    assert (real.probabilities[2, 0], real.probabilities[0, 2]) == (pytest.approx(1 / 11), 0)
    assert assumed.probabilities[2, 0] == assumed.probabilities[0, 2] == pytest.approx(1 / 66)
    assert "counts, not the pick order, of 200 training traces" in real.source
    assert "72 orders" in assumed.source


@pytest.mark.parametrize("weights", [np.zeros((6, 6)), np.ones((5, 5)), -np.ones((6, 6)), np.full((6, 6), np.nan)])
def test_a_bad_mask_is_refused(weights):
    with pytest.raises(UserError, match="6 × 6"):
        masks.Mask(weights)


def test_ranks_heroes_and_patches():
    assert bracket_of(np.array([0, 11, 45, 75, 80])).tolist() == [0, 1, 4, 7, 7]
    assert len(roster()) >= 127
    assert (hero_name(36), hero_name(999)) == ("Necrophos", "Hero 999")
    assert patches_between(1765846240 - 1, 1774313459) == ["7.39", "7.40", "7.41"]
