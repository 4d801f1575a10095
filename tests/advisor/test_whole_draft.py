import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit, logit
from scipy.stats import norm
from small_models import matches

from dota_draft.advisor import Advisor
from dota_draft.api import train
from dota_draft.data.simulator import Simulation, World, simulate
from dota_draft.draft.heroes import MIN_TABLE_SIZE
from dota_draft.models.tables.game_length import SIDE_SIGNS
from dota_draft.models.tables.uncertainty import STUDENT_ERROR
from dota_draft.training.game_length import learn_game_length

ALLIES, ENEMIES = [8, 11, 2, 5, 86], [36, 44, 26, 14, 129]


class Planted(torch.nn.Module):
    """Axe adds 0.3, and 0.4 more against Necrophos. Pudge and Lion add 0.2 together. Radiant has 0.1."""

    def __init__(self):
        super().__init__()
        self.side = torch.nn.Parameter(torch.tensor(0.1))

    def forward(self, boards, bracket):
        def edge(ours, theirs):
            axe, pudge, lion = ((ours == hero).any(1) for hero in (2, 14, 26))
            return axe * (0.3 + 0.4 * (theirs == 36).any(1)) + 0.2 * (pudge & lion)

        return self.side + edge(boards[:, :5], boards[:, 5:]) - edge(boards[:, 5:], boards[:, :5])


@pytest.fixture(scope="module")
def planted(full_advisor):
    return Advisor(replace(full_advisor.model, network=Planted()))


def test_a_review_recovers_planted_effects_from_either_teams_view(planted):
    advice = planted.advise(ALLIES, ENEMIES, side="radiant")
    review, per_logit = advice.review, 100 * (expit(0.6) - expit(0.1)) / 0.5
    assert not advice.picks and review.ahead == "allies" and review.verdict == "Your team is ahead, 65% to 35%."
    effects = {hero.hero_id: hero.effect / per_logit for hero in review.heroes}
    assert effects == pytest.approx(
        dict.fromkeys(ALLIES + ENEMIES, 0) | {2: 0.5, 36: 0.2, 14: -0.1, 26: -0.1}, abs=1e-4
    )
    top = [(pair.first.name, pair.second.name, pair.relation) for pair in review.pairings[:2]]
    assert top == [("Axe", "Necrophos", "matchup"), ("Pudge", "Lion", "enemies")]
    assert (review.start, review.combination) == pytest.approx((expit(0.1), 0), abs=1e-3)
    theirs = planted.advise(ENEMIES, ALLIES, side="dire")
    assert theirs.review.verdict == "The enemy is ahead, 65% to 35%."
    assert np.add(theirs.by_length.win_probabilities, advice.by_length.win_probabilities) == pytest.approx(1)


def test_nobody_is_ahead_while_the_enemy_has_picks_to_come(planted):
    for enemies, said in (([], "5 enemy picks to come"), (ENEMIES[:4], "1 enemy pick to come")):
        review = planted.advise(ALLIES, enemies).review
        assert review.ahead is None and review.verdict.startswith("Too early") and said in review.verdict


def test_counters_recover_planted_effects_with_intervals(planted, full_model_file, command):
    axe, *rest = planted.counters("necro").against
    assert (axe.name, axe.effect) == ("Axe", pytest.approx(10, abs=0.1))
    assert max(abs(row.effect) for row in rest) < 0.1
    errors = planted.model.uncertainty.pair_error
    margin = 25 * 1.96 * np.sqrt(errors[1, 2] * errors[1, 36])
    assert (axe.low, axe.high) == pytest.approx((axe.effect - margin, axe.effect + margin))
    assert planted.counters("pudge").partners[0].name == "Lion"
    listed = json.loads(command("counters", "necro", "--model", full_model_file, "--json"))["against"]
    printed = command("counters", "necro", "--model", full_model_file)
    assert f"{listed[0]['low']:+.1f} to {listed[0]['high']:+.1f}" in printed and listed[-1]["name"] in printed


def test_intervals_and_level_picks_agree_with_drawn_errors(full_advisor):
    errors, rng = full_advisor.model.uncertainty, np.random.default_rng(0)
    advice = full_advisor.advise(ALLIES[:2], ENEMIES[:3], side="radiant", rank="legend", top=60)

    def errors_of(hero, allies, enemies):
        variance = errors.strength_variance[5, hero]
        variance += sum(errors.pair_error[0, hero] * errors.pair_error[0, allies])
        variance += sum(errors.pair_error[1, hero] * errors.pair_error[1, enemies])
        return rng.normal(0, np.sqrt(variance), 20_000)

    board = rng.normal(0, STUDENT_ERROR, 20_000) + errors_of(8, [], []) + errors_of(11, [8], [])
    board += sum(errors_of(hero, ENEMIES[:at], ALLIES[:2]) for at, hero in enumerate(ENEMIES[:3]))
    drawn = [logit(p.win_probability) + board + errors_of(p.hero_id, ALLIES[:2], ENEMIES[:3]) for p in advice.picks]
    for pick, truths in list(zip(advice.picks, drawn, strict=True))[1:]:
        assert (pick.low, pick.high) == pytest.approx(expit(np.quantile(truths, [0.025, 0.975])), abs=0.003)
        better = (truths > drawn[0]).mean()
        assert pick.level == (better > 0.025) or abs(better - 0.025) < 0.005
    assert 0 < advice.level_picks < 59 and not advice.picks[0].level


def test_a_party_gets_the_best_two_each_from_its_own_position_or_pool(full_advisor):
    board, pool = {"allies": [2, 11], "enemies": [36, 44]}, ["lion", "cm", "rubick", "witch doctor"]
    duos = full_advisor.advise(**board, position=1, partner_pool=pool, top=5).duos
    carries = full_advisor.advise(**board, position=1).ranking
    every = []
    for partner in pool:
        chances = full_advisor.advise([2, 11, partner], [36, 44], position="any", top=0).ranking
        every += [chances[carry] for carry in carries]
    assert [duo.win_probability for duo in duos] == pytest.approx(sorted(every, reverse=True)[:5], abs=1e-6)
    assert all(duo.yours.position == 1 and duo.partners.position in (4, 5) for duo in duos)
    free = full_advisor.advise(**board, party=True, top=40).duos
    assert len({frozenset((duo.yours.name, duo.partners.name)) for duo in free}) == 40
    assert all(len({duo.yours.position, duo.partners.position} & {1, 4, 5}) == 2 for duo in free)
    assert not full_advisor.advise(**board, partner_pool="lion", pool="lion", only_pool=True).duos
    last = full_advisor.advise(ALLIES[:4], party=True)
    assert last.picks and not last.duos and "Only one pick is left" in last.warnings[0]


def test_the_length_curve_is_calibrated_in_each_fifth_on_full_and_partial_boards():
    settings, rng = Simulation(matches=60_000), np.random.default_rng(0)
    played, (strength, lateness) = simulate(settings), rng.normal(0, 0.2, (2, MIN_TABLE_SIZE))
    for effect in (strength, lateness):  # an empty slot is an average pick
        effect[1:] -= effect[played.heroes].mean()
        effect[0] = 0
    score = rng.normal(size=len(played))
    truth = expit(
        (1 - 0.3 * score) * (strength[played.heroes] @ SIDE_SIGNS)
        + score * (lateness[played.heroes] @ SIDE_SIGNS - 0.1)
    )
    seconds = (2400 * np.exp(0.25 * score)).astype(np.int32)
    played = replace(played, duration=seconds, radiant_win=rng.random(len(played)) < truth)
    length = learn_game_length(played[:30_000], MIN_TABLE_SIZE)
    assert length.edges == pytest.approx(2400 * np.exp(0.25 * norm.ppf([0.2, 0.4, 0.6, 0.8])), rel=0.01)
    held_out, truth = played[30_000:], truth[30_000:]
    fifths = np.searchsorted(length.edges, held_out.duration)
    for boards in (held_out.heroes, held_out.heroes * (rng.random(held_out.heroes.shape) < 0.5)):
        curves = expit(length.logits(boards, strength[boards] @ SIDE_SIGNS))
        for fifth in range(5):
            said, true = curves[fifths == fifth, fifth], truth[fifths == fifth]
            assert said.mean() == pytest.approx(true.mean(), abs=0.02)
            assert np.polyfit(said, true, 1)[0] == pytest.approx(1, abs=0.12)
    assert length.fade[0] > 0.01  # the largest effects average out most over the hidden heroes


def test_matches_without_durations_give_no_curve(advisor):
    assert learn_game_length(matches(), MIN_TABLE_SIZE) is None
    assert learn_game_length(replace(matches(), duration=np.full(len(matches()), 1800)), MIN_TABLE_SIZE) is None
    assert advisor.advise(ALLIES, ENEMIES).by_length is None


def test_a_taught_models_intervals_cover_the_simulated_truth():
    settings = {"simulation.matches": 20_000, "simulation.composition": 0}  # intervals cover heroes and pairs alone
    advisor = Advisor.load(train(recipe="quick", epochs=1, **settings).id)
    world, covered = World(Simulation(composition=0)), []
    for lineup in world.complete(np.zeros((150, 10), np.int16), np.random.default_rng(0)).tolist():
        for pick in advisor.advise(lineup[1:5], lineup[5:], side="radiant", rank="legend", top=3).picks:
            truth = expit(world.logits(np.array([[pick.hero_id, *lineup[1:]]]), np.array([5]))[0])
            covered.append(pick.low <= truth <= pick.high)
    assert 0.85 < np.mean(covered) < 0.99  # wide, for 150 boards of one world; the benchmark measures it


def test_the_printed_review_gives_each_hero_a_line(dota_draft):
    printed = dota_draft("advise", "-a", "jugg,sf,axe,cm,lion", "-e", "necro,pa,pudge,lich,sniper")
    assert sum("(ally)" in line or "(enemy)" in line for line in printed.splitlines()) == 10


@pytest.mark.parametrize("others", ["", "jugg,sf,tusk"])
def test_once_one_of_a_party_has_picked_the_heroes_are_for_the_other(full_advisor, others):
    party = {"position": 3, "pool": "axe,mars", "only_pool": True}
    party |= {"partner_position": "support", "partner_pool": "cm,lion"}
    theirs = full_advisor.advise([others, "axe:3"], **party)
    assert {pick.name for pick in theirs.picks} == {"Crystal Maiden", "Lion"} and not theirs.duos
    assert not any(pick.in_pool for pick in theirs.picks)
    assert theirs.warnings == ["Axe is taken for your pick, so these heroes are for your partner."]
    mine = full_advisor.advise([others, "lion support"], **party)
    assert {pick.name for pick in mine.picks if pick.in_pool} == {"Axe", "Mars"} and not mine.duos
    assert mine.warnings == ["Lion is taken for your partner's pick, so these heroes are for you."]


def test_a_partner_is_seated_where_their_heroes_play_or_the_answer_warns(full_advisor):
    carries = {"partner_pool": "spectre,am,drow"}
    free = full_advisor.advise("axe", **carries)
    assert {(duo.partners.position, duo.partners.unusual) for duo in free.duos} == {(1, False)} and not free.warnings
    for taken in (full_advisor.advise("jugg:1", **carries), full_advisor.advise(position=1, **carries)):
        assert taken.duos and all(duo.partners.unusual for duo in taken.duos)
        assert "Seldom played" in taken.warnings[0] and taken.duos[0].partners.name in taken.warnings[0]
