"""History's mathematics, judged by the expected loss under a simulation's truth, which has no noise of outcomes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from dota_draft.data.pairs import count_pairs
from dota_draft.data.simulator import Simulation, World, simulate
from dota_draft.models.pairwise import Terms, TermSum
from dota_draft.teacher.fitting import fit_posterior
from dota_draft.teacher.history import History, by_patch
from dota_draft.teacher.posterior import Games, Posterior
from dota_draft.teacher.retention import inherit
from dota_draft.teacher.term_reading import read_posterior
from dota_draft.teacher.term_sums import MatchSums

SIZE, OLD, NEW = 201, 80_000, 3000
SETTINGS = Simulation(100_000, synergy=2, counters=2, patches=2, newest_patch=0.2)
MATCHES = simulate(SETTINGS)
BEFORE, AFTER = by_patch(MATCHES)


def fit(matches, *histories):
    return fit_posterior(matches, histories, SIZE, co_picks=0.6)


def true_loss(learnt, patch=1):
    drafts = MATCHES[-10_000:]
    truth = torch.from_numpy(World(SETTINGS, patch).logits(drafts.heroes, drafts.bracket)).float().sigmoid()
    return float(F.binary_cross_entropy_with_logits(MatchSums(drafts, SIZE).logits(learnt.terms), truth))


def undated(matches):
    return replace(matches, start_time=np.zeros_like(matches.start_time))


@pytest.fixture(scope="module")
def old():
    return History("old", fit(BEFORE), int(BEFORE.start_time[-1]))


@pytest.fixture(scope="module")
def alone():
    return true_loss(fit(AFTER[:NEW]))


def test_shortly_after_a_patch_history_beats_pooling_and_starting_afresh(alone):
    assert len(BEFORE) == OLD
    learnt = fit(MATCHES[: OLD + NEW])
    assert true_loss(learnt) < min(alone, true_loss(fit(undated(MATCHES[: OLD + NEW])))) - 0.002
    kept = learnt.retention["patch-7.40"]
    assert learnt.patches == ["7.41"] and 0.6 < kept["strength"] < 0.95 and kept["related"] > 0.99


@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize("damage", ["shuffled", "flipped"])
def test_a_misleading_history_costs_nothing(old, alone, damage, dated):
    terms, order = old.posterior.terms, torch.arange(SIZE)
    if damage == "shuffled":
        known = old.posterior.games.known.nonzero()[:, 0]
        order[known] = known.roll(1)
        terms = Terms(terms.bias, terms.strength[:, order], terms.pairs[:, order][:, :, order])
    else:
        terms = Terms(*(-term for term in terms))
    learnt = fit(
        AFTER[:NEW], History("bad", Posterior(terms, old.posterior.games), int(AFTER.start_time[0]) if dated else None)
    )
    assert true_loss(learnt) == pytest.approx(alone, abs=0.0001) and learnt.retention["bad"]["related"] < 0.05


def test_a_reworked_hero_loses_its_history_alone():
    first = fit(BEFORE[:60_000])
    hero = int(first.games.heroes[0].argmax())
    flip = torch.ones(SIZE).index_fill(0, torch.tensor(hero), -1)
    wrong = first.terms._replace(
        strength=first.terms.strength + 0.25 * (1 - flip), pairs=first.terms.pairs * flip.outer(flip)
    )
    learnt = fit(BEFORE[60_000:], History("first", Posterior(wrong, first.games), int(BEFORE.start_time[60_000])))
    kept = learnt.retention["first"]
    assert learnt.reworked == [hero] and min(kept["strength"], kept["counter"]) > 0.95


def test_a_chain_of_small_fits_ends_near_one_fit_and_counts_each_match_once():
    history = []
    for start in range(0, 30_000, 5000):
        learnt = fit(day := BEFORE[start : start + 5000], *history)
        history = [History("yesterday", learnt, int(day.start_time[-1]))]
    assert true_loss(learnt, patch=0) < true_loss(fit(BEFORE[:30_000]), patch=0) + 0.0005
    assert 27_000 < learnt.games.heroes[0].sum() / 10 <= 30_000


def test_a_chain_of_small_fits_across_a_patch_ends_near_one_fit(old):
    history = old
    for start in range(0, 20_000, 4000):
        learnt = fit(day := AFTER[start : start + 4000], history)
        history = History("yesterday", learnt, int(day.start_time[-1]))
    assert true_loss(learnt) < true_loss(fit(AFTER, old)) + 0.0005


def test_a_history_lends_its_similarity_only_from_other_patches():
    """The same patch's tables shape it already. Counted twice, they would bend a chain further every day."""
    posterior = fit(BEFORE[:10_000])
    faint = replace(posterior, settled=0.1 * posterior.terms.pairs)
    yesterday = History("yesterday", faint, int(BEFORE.start_time[10_000]))
    inheritance, _, _ = inherit(BEFORE[10_000:12_000], [yesterday], offset=torch.zeros(2000))
    assert torch.allclose(inheritance.patterns, faint.settled, atol=1e-5)


def test_two_histories_of_one_patch_share_their_weight_before_any_match_can_say_so():
    halves = [
        History("half", fit(part), int(BEFORE.start_time[-1])) for part in (BEFORE[:20_000], BEFORE[20_000:40_000])
    ]
    assert true_loss(fit(BEFORE[-20:], *halves), patch=0) < true_loss(fit(BEFORE[-20:], halves[0]), patch=0)


def test_heroes_that_few_matches_lack_keep_their_terms(old):
    few = AFTER[:5]
    absent = old.posterior.games.known & torch.from_numpy(count_pairs(few, SIZE).hero_games == 0)
    fitted = fit(few, old)
    strengths = torch.stack([posterior.terms.strength[4, absent] for posterior in (old.posterior, fitted)])
    assert absent.sum() > 70 and torch.corrcoef(strengths)[0, 1] > 0.97 and fitted.games.known[absent].all()
    assert (fitted.uncertainty.strength_variance[:, absent] > 0).all() and (
        fitted.uncertainty.pair_error[:, absent] > 0
    ).all()


def test_terms_are_read_from_complete_drafts_and_claim_only_the_evidence_that_they_show(old):
    counts = count_pairs(BEFORE, SIZE)
    games = Games.counted(counts)

    def read(terms):
        def scorer(boards, bracket):
            assert boards.all()
            return torch.add(*TermSum()(terms, boards, bracket.int()))

        posterior = read_posterior(scorer, games, counts.bracket_games)
        logits = MatchSums(AFTER, SIZE).logits
        assert (logits(posterior.terms) - logits(terms)).std() < 0.005
        return posterior.games.pairs.sum() / games.pairs.sum()

    assert read(old.posterior.terms) > 0.9
    assert read(old.posterior.terms._replace(pairs=torch.zeros(2, SIZE, SIZE))) < 0.01
