from dataclasses import replace
from itertools import combinations, combinations_with_replacement, permutations, product

import numpy as np
import pytest
import torch
from cells import held_out
from scipy.optimize import brentq
from scipy.special import expit
from small_roster import small_matches, small_roster

from dota_draft.data.pairs import count_pairs
from dota_draft.data.simulator import COMPOSITION, Simulation, World, simulate
from dota_draft.data.snapshot import Manifest, Snapshot
from dota_draft.draft.formats import RANKED_ALL_PICK
from dota_draft.draft.heroes import shipped_roster
from dota_draft.errors import UserError
from dota_draft.evaluation.measurements import WORTH
from dota_draft.evaluation.measures import find_measure
from dota_draft.evaluation.picks import judge
from dota_draft.evaluation.picks.rankers import TableScorer, random_scores, score_boards
from dota_draft.evaluation.picks.terms import co_pick_traits
from dota_draft.evaluation.picks.worth import Appraiser, draw_offers, draw_pools, worth_blocks

TRAINING, HELD_OUT, EFFECTS = 4000, 1000, {"synergy": 4, "counters": 4}
ROLES = {role for hero in shipped_roster().values() for role in hero.roles}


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


def signed_terms(lineup, bracket, traits):
    """By name, in a plain loop. `traits` is by hero id."""
    for sign, team in ((1, lineup[:5]), (-1, lineup[5:])):
        yield from ((("hero", hero, hero), sign) for hero in team)
        yield from ((("beside", *pair), sign) for pair in combinations(sorted(team), 2))
        yield from ((("rank", hero, 0), sign * (bracket - 4) / 3) for hero in team)
        for role in ROLES:
            yield ("role", role, sum(role in shipped_roster()[hero].roles for hero in team)), sign
        sums = sum(traits[hero] for hero in team)
        for one, other in combinations_with_replacement(range(len(sums)), 2):
            yield ("balance", one, other), sign * sums[one] * sums[other] / 5
    for radiant, dire in product(lineup[:5], lineup[5:]):
        yield ("against", min(radiant, dire), max(radiant, dire)), 1 if radiant < dire else -1


def test_the_worth_and_its_error_are_those_of_a_dense_solve(matches, appraiser, good, record):
    judged, start, tier_list = matches[TRAINING:], appraiser.rivals["shrunk_pairs"], appraiser.rivals["baseline"]
    heroes, games = np.unique(matches.heroes).tolist(), np.bincount(judged.heroes.ravel())
    traits = dict(zip(heroes, appraiser.terms.traits, strict=True))
    terms = [("hero", hero, hero) for hero in heroes] + [("rank", hero, 0) for hero in heroes]
    terms += [(kind, *pair) for kind in ("beside", "against") for pair in combinations(heroes, 2)]
    terms += [*product(["role"], ROLES, range(6)), *product(["balance"], range(4), range(4))]
    tables = {"hero": np.diag(start.strength), "beside": start.pairs[0], "against": start.pairs[1]}
    table = np.array([tables[kind][a, b] if kind in tables else 0 for kind, a, b in terms])
    partners, columns = {"beside": 4, "against": 5}, {term: column for column, term in enumerate(terms)}
    rarity = np.array([1 / (partners[kind] * games[a] * games[b]) if kind in partners else 0 for kind, a, b in terms])

    def design(lineups, brackets):
        x = np.zeros((len(lineups), len(terms)))
        for row, lineup, bracket in zip(x, lineups.tolist(), brackets.tolist(), strict=True):
            for term, value in signed_terms(lineup, bracket, traits):
                row[columns[term]] += value
        return np.column_stack([x, x @ (table * (rarity > 0)), np.ones(len(x))])

    def with_first_choice(offer, ranker):
        lineups = offer.decisions.others.copy()
        lineups[lineups == 0] = offer.pools[np.arange(2 * HELD_OUT), offer.logits(ranker).argmax(1)]
        return design(lineups, offer.decisions.brackets)

    def question(offer):
        own, tier = with_first_choice(offer, good), with_first_choice(offer, tier_list)
        midway = expit((own + tier) @ theta / 2)
        return (np.repeat([1, -1], HELD_OUT) * midway * (1 - midway)) @ (own - tier) / (2 * HELD_OUT)

    wins, x = matches[:TRAINING].radiant_win.sum(), design(judged.heroes, judged.bracket)
    side, logits = np.log((wins + 1) / (TRAINING - wins + 1)), x[:, :-2] @ table
    scale = brentq(lambda scale: logits @ (judged.radiant_win - expit(side + scale * logits)), -2, 2)
    theta = np.append(scale * table, [0, side])
    questions, p, rarity = np.column_stack([*map(question, appraiser.offers)]), expit(x @ theta), np.pad(rarity, (0, 2))
    tastes = questions * rarity[:, None]
    tastes /= (x @ tastes).std(0)
    x, fifth_question = np.hstack([x, x @ tastes]), np.append(questions[:, 4], tastes.T @ questions[:, 4])
    penalties = np.where(np.pad(rarity, (0, 5)) > 0, judge.PAIR_PENALTY_SCALE / HELD_OUT, judge.PENALTY)
    alpha = np.linalg.solve(x.T * (p * (1 - p)) @ x + np.diag(penalties), fifth_question)
    corrections = 100 * (x @ alpha) * (judged.radiant_win - p)

    fifth = worth_blocks(record["rankers"]["model"]["5"])
    assert abs(corrections.sum()) > 0.5, "or the start alone would pass"
    assert fifth.mean == pytest.approx(100 * questions[:, 4] @ theta + corrections.sum(), abs=0.06)
    assert fifth.standard_error == pytest.approx(np.linalg.norm(corrections), rel=0.2)


def test_rankers_that_make_the_same_choices_have_the_same_worth(appraiser, good, record):
    def overconfident(boards, brackets):
        """It also scores finished drafts at random, as a model that never trained on them may."""
        return torch.where((boards > 0).all(1), random_scores(boards, brackets), 4 * good(boards, brackets))

    for pick, found in appraiser.by_pick(overconfident).items():
        assert found["by_block"] == record["rankers"]["model"][pick]["by_block"]
        assert found["claim"] > record["rankers"]["model"][pick]["claim"]


@pytest.mark.parametrize("knows", ["pairs", "composition", "rank"])
def test_what_a_ranker_knows_beyond_the_start_is_credited_in_full(knows):
    """With fewer matches than pairs. True chances stand in for outcomes, which leaves the bias and little noise."""
    world, matches = World(Simulation(synergy=2, counters=2)), simulate(Simulation(23_000, synergy=0, counters=0))
    strength, judged = world.strength.mean(0) * (world.pick_rate > 0), matches[-3000:]
    by_rank = 2 * (world.strength - strength) * (world.pick_rate > 0)
    tables = TableScorer(strength, (world.synergy, world.counter) if knows == "pairs" else None)

    def truth(boards, brackets):
        teams = boards.numpy().reshape(-1, 2, 5)
        by_team = {
            "pairs": np.zeros((len(teams), 2)),
            "composition": 2 * COMPOSITION[world.is_carry[teams].sum(2)],
            "rank": by_rank[brackets.numpy()[:, None, None], teams].sum(2),
        }
        return tables(boards, brackets) + torch.from_numpy(by_team[knows] @ [1, -1])

    appraiser = Appraiser(judged, matches[:-3000], 10)
    chances = expit(score_boards(truth, judged.heroes, judged.bracket))
    appraiser.judge.surprises += (chances - judged.radiant_win)[:, None]

    offer, signs = appraiser.offers[4], 1 - 2 * appraiser.offers[4].decisions.sides
    own, tier = (
        expit(signs * score_boards(truth, offer.finished(np.arange(len(signs)), choices), offer.decisions.brackets))
        for choices in (offer.logits(truth).argmax(1), appraiser.tier_choices[4])
    )
    assert worth_blocks(appraiser.by_pick(truth)["5"]).mean == pytest.approx(100 * np.mean(own - tier), rel=0.15)


def test_the_first_co_pick_trait_parts_the_heroes_that_teams_balance():
    random = np.random.default_rng(0)
    cores, supports = (random.random((2000, 20)).argsort(1) + first for first in (1, 21))
    teams = np.hstack([cores[:, :3], supports[:, :2]])
    games = sum(np.histogram2d(teams[:, a], teams[:, b], np.arange(1, 42))[0] for a, b in permutations(range(5), 2))
    first = co_pick_traits(games)[:, 0]
    assert (first[:20] * first[0] > 0).all() and (first[20:] * first[0] < 0).all()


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
