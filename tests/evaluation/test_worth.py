from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from cells import held_out
from scipy.optimize import brentq
from scipy.special import expit
from small_roster import small_matches, small_roster

from dota_draft.data.pairs import count_pairs
from dota_draft.data.simulator import Simulation, World
from dota_draft.data.snapshot import Manifest, Snapshot
from dota_draft.draft.formats import RANKED_ALL_PICK
from dota_draft.errors import UserError
from dota_draft.evaluation.jackknife import Blocks
from dota_draft.evaluation.measurements import WORTH
from dota_draft.evaluation.measures import find_measure
from dota_draft.evaluation.picks import judge
from dota_draft.evaluation.picks.rankers import TableScorer, score_boards
from dota_draft.evaluation.picks.worth import Appraiser, draw_offers, draw_pools, worth_blocks
from dota_draft.studies.statistics import Effect

TRAINING, HELD_OUT, EFFECTS = 4000, 1000, {"synergy": 4, "counters": 4}


@pytest.fixture(scope="module")
def matches():
    return small_matches(TRAINING + HELD_OUT, trace_every=100, **EFFECTS)


@pytest.fixture(scope="module")
def good():
    """It has the world's true pair tables, and so knows more than the judge's start."""
    with small_roster():
        world = World(Simulation(**EFFECTS))
    real = world.pick_rate > 0
    return TableScorer(world.strength[4] * real, (world.synergy, world.counter))


@pytest.fixture(scope="module")
def appraiser(matches):
    return Appraiser(matches[TRAINING:], matches[:TRAINING], 10)


@pytest.fixture(scope="module")
def record(appraiser, good):
    return appraiser.worth(good)


def signed_terms(lineup):
    for sign, team in ((1, lineup[:5]), (-1, lineup[5:])):
        yield from ((("hero", hero, hero), sign) for hero in team)
        yield from ((("beside", *pair), sign) for pair in combinations(sorted(team), 2))
    for radiant, dire in product(lineup[:5], lineup[5:]):
        yield ("against", min(radiant, dire), max(radiant, dire)), 1 if radiant < dire else -1


def test_the_worth_and_its_uncorrected_error_are_those_of_a_dense_solve(matches, appraiser, good, record):
    judged, start, tier_list = matches[TRAINING:], appraiser.rivals["shrunk_pairs"], appraiser.rivals["baseline"]
    heroes = np.unique(matches.heroes).tolist()
    terms = [("hero", hero, hero) for hero in heroes]
    terms += [(kind, *pair) for kind in ("beside", "against") for pair in combinations(heroes, 2)]
    tables = {"hero": np.diag(start.strength), "beside": start.pairs[0], "against": start.pairs[1]}
    table, columns = np.array([tables[kind][a, b] for kind, a, b in terms]), {t: i for i, t in enumerate(terms)}
    is_pair = np.arange(len(terms)) >= len(heroes)

    def design(lineups):
        x = np.zeros((len(lineups), len(terms)))
        for row, lineup in zip(x, lineups.tolist(), strict=True):
            for term, sign in signed_terms(lineup):
                row[columns[term]] = sign
        own = score_boards(good, lineups, np.zeros(len(lineups), int))
        return np.column_stack([x, np.ones(len(x)), x @ (table * is_pair), own - x @ table])

    offer, signs = appraiser.offers[4], np.repeat([1, -1], HELD_OUT)

    def with_first_choice(ranker):
        lineups = offer.decisions.others.copy()
        lineups[lineups == 0] = offer.pools[np.arange(2 * HELD_OUT), offer.logits(ranker).argmax(1)]
        return design(lineups)

    wins = matches[:TRAINING].radiant_win.sum()
    own, tier, x = with_first_choice(good), with_first_choice(tier_list), design(judged.heroes)
    side, logits = np.log((wins + 1) / (TRAINING - wins + 1)), x[:, :-3] @ table
    scale = brentq(lambda scale: logits @ (judged.radiant_win - expit(side + scale * logits)), -2, 2)
    theta = np.append(scale * table, [side, 0, 0])
    midway, p = expit((own + tier) @ theta / 2), expit(x @ theta)
    question = (signs * midway * (1 - midway)) @ (own - tier) / len(signs)
    penalties = np.append(np.where(is_pair, judge.PAIR_PENALTY, judge.PENALTY), [judge.PENALTY] * 3)
    alpha = np.linalg.solve(x.T * (p * (1 - p)) @ x + np.diag(penalties), question)
    corrections = 100 * (x @ alpha) * (judged.radiant_win - p)
    uncorrected = 100 * penalties * alpha * np.append(np.hypot(judge.LEAST_ERROR, table), [1, 1, 1])

    fifth = record["rankers"]["model"]["5"]
    assert abs(corrections.sum()) > 0.5, "or the start alone would pass"
    assert worth_blocks(fifth).mean == pytest.approx(100 * question @ theta + corrections.sum(), abs=0.03)
    assert np.std(fifth["start_errors"]) == pytest.approx(np.linalg.norm(uncorrected), rel=0.2)
    total = np.hypot(np.linalg.norm(corrections), np.linalg.norm(uncorrected))
    assert worth_blocks(fifth).standard_error == pytest.approx(total, rel=0.2)


def test_the_tier_list_is_zero_a_random_ranker_is_below_it_and_a_good_one_above(record):
    overall = {name: worth_blocks(picks["all"]).estimate for name, picks in record["rankers"].items()}
    assert overall["baseline"] == {"value": 0, "low": 0, "high": 0}
    assert overall["random"]["high"] < 0 < overall["model"]["low"]


def test_an_overfitted_ranker_is_not_taken_at_its_word(appraiser):
    fifth = appraiser.by_pick(appraiser.rivals["raw_pairs"])["5"]
    assert worth_blocks(fifth).estimate["high"] < fifth["claim"] - 2


def test_with_shuffled_winners_a_good_ranker_is_worth_nothing(matches, good):
    """The start believes in the ranker's choices, and these few matches cannot correct it pair by pair."""
    random, errors = np.random.default_rng(0), []
    for _ in range(4):
        shuffled = replace(matches[TRAINING:], radiant_win=random.permutation(matches[TRAINING:].radiant_win))
        blocks = worth_blocks(Appraiser(shuffled, matches[:TRAINING], 10).by_pick(good)["5"])
        errors.append(blocks.mean / blocks.standard_error)
    assert abs(np.mean(errors)) < 1.2


def test_pools_follow_popularity_and_never_hold_a_taken_hero():
    games, taken = np.array([0, 6, 3, 1, 9, 0]), np.tile([4, 0], (4000, 1))
    pools = draw_pools(taken, games, 2, np.random.default_rng(0))
    assert set(pools.ravel()) == {1, 2, 3} and (pools[:, 0] != pools[:, 1]).all()
    assert np.mean(pools[:, 0] == 1) == pytest.approx(0.6, abs=0.03)


def test_a_pool_of_all_offers_every_hero_but_the_other_nine(matches):
    heroes = set(matches[:200].heroes.ravel())
    for offer in draw_offers(matches[:200], "all"):
        for pool, others, picked in zip(offer.pools, offer.decisions.others, offer.decisions.picked, strict=True):
            assert set(pool) == heroes - set(others) and picked in pool


def test_an_error_that_blocks_share_cancels_in_a_pair_and_survives_folds_and_seeds():
    draws = np.tile([-0.5, 0.5], 50)
    blocks = Blocks(np.full(100, 20.0), np.full(100, 10), draws)
    assert (blocks.mean, blocks.standard_error) == pytest.approx((2, 0.5), rel=0.01)
    assert (blocks - blocks).standard_error == 0
    assert Blocks.joined([blocks] * 5).standard_error == pytest.approx(0.5, rel=0.01)
    assert Effect.of(np.stack([blocks.values] * 3)).match_error == pytest.approx(0.5, rel=0.01)


@pytest.fixture
def validation(matches):
    sizes = {"train": TRAINING, "val": HELD_OUT, "test": 0}
    snapshot = Snapshot(Manifest("few", "0" * 64, "", "match_id", sizes, RANKED_ALL_PICK, None, None, None), matches)
    return held_out(snapshot, count_pairs(matches[:300], matches.table_size()))


def test_the_rival_is_the_same_whichever_rows_an_arm_trained_on(matches, validation, good, record):
    assert WORTH.take(good, validation) == record
    of_a_fold = replace(validation, split="trainval", fold=(1000, 2000)).reference
    assert np.array_equal(of_a_fold.heroes, np.delete(matches.heroes, range(1000, 2000), 0))


def test_an_undefined_worth_says_why(validation, good):
    few = WORTH.take(good, validation.only(np.arange(999)))
    assert "has 999" in few["undefined"] and find_measure("worth").read(few) is None
    assert "val split" in WORTH.take(good, replace(validation, split="trainval"))["undefined"]


def test_measures_read_one_pick_or_the_lead_over_the_shrunk_table(record):
    parts = find_measure("worth").read_parts(record, "pick")
    assert np.mean([blocks.mean for *_, blocks in parts]) == pytest.approx(find_measure("worth").read(record).mean)
    assert find_measure("worth:pick=5").read(record).mean == parts[4][2].mean
    shrunk = worth_blocks(record["rankers"]["shrunk_pairs"]["5"]).mean
    assert find_measure("worth_over_shrunk:pick=5").read(record).mean == pytest.approx(parts[4][2].mean - shrunk)


@pytest.mark.parametrize("setting", ["pick=0", "pick=6", "pick=last", "pool=1", "pool=2.5", "pool=some", "pool=true"])
def test_bad_settings_are_named(setting):
    with pytest.raises(UserError, match=f"(?i){setting} must be"):
        find_measure(f"worth:{setting}")
