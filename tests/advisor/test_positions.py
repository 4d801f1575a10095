from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from small_models import matches

from dota_draft.advisor import Advisor
from dota_draft.api import train
from dota_draft.draft.heroes import MIN_TABLE_SIZE, roster
from dota_draft.models.tables.positions import Positions
from dota_draft.training.positions import learn_positions, position_chances, starter_shares

JUGGERNAUT, SHADOW_FIEND, AXE, MAIDEN, WRAITH_KING, SPECTRE = 8, 11, 2, 5, 42, 67
NEEDS_FOUR = [JUGGERNAUT, SHADOW_FIEND, AXE, MAIDEN]


def draw_teams(rates, count, rng):
    """(about count, 5) in position order, with no hero twice."""
    teams = np.column_stack([rng.choice(len(row), count, p=row / row.sum()) for row in rates])
    return teams[(np.diff(np.sort(teams), axis=1) > 0).all(1)]


def as_matches(teams, brackets):
    count = len(teams) // 2
    lineups = np.sort(teams[: 2 * count]).reshape(count, 10)
    return replace(matches().take(np.zeros(count, int)), heroes=lineups, bracket=np.resize(brackets, count))


def one_rank(rates):
    return Positions(rates[None], np.ones(1))


def starter_rates():
    return starter_shares(MIN_TABLE_SIZE) * np.isin(np.arange(MIN_TABLE_SIZE), list(roster()))


def test_both_ways_of_summing_agree_with_listing_the_orders():
    weights = np.random.default_rng(0).random((5, 5))
    listed = np.zeros((5, 5))
    for order in permutations(range(5)):
        listed[range(5), order] += weights[range(5), order].prod()
    listed /= listed[0].sum()
    assert position_chances(weights[:, :, None])[:, :, 0] == pytest.approx(listed)
    seating = one_rank(weights.T).seat(range(5), {}, [])
    assert sorted(seating.positions.values()) == [1, 2, 3, 4, 5]
    assert seating.certainty == pytest.approx({hero: listed[hero, at - 1] for hero, at in seating.positions.items()})


def test_line_ups_move_a_hero_from_where_the_starter_has_it_at_the_ranks_where_it_moved():
    rng, moved = np.random.default_rng(0), starter_rates()
    moved[:, AXE] = [0, 3, 0, 0, 0]
    low, high = (draw_teams(rates, 8000, rng)[:7000] for rates in (starter_rates(), moved))
    rates = learn_positions(as_matches(np.vstack([low, high]), np.repeat([1, 7], 3500)), MIN_TABLE_SIZE)
    assert rates.sum(2) == pytest.approx(1, abs=1e-5)
    assert one_rank(rates[1]).shares[2, AXE] > 0.8 and one_rank(rates[7]).shares[1, AXE] > 0.8


def test_with_no_rank_given_a_teams_heroes_tell_which_ranks_table_applies():
    by_rank = np.full(
        (2, 5, 4), 1e-4
    )  # hero 1 is carry at the first rank and mid at the second, where hero 2 is played
    by_rank[0, 0, 1] = by_rank[1, 1, 1] = by_rank[1, 4, 2] = by_rank[0, 4, 3] = 0.5
    positions = Positions(by_rank, np.array([3, 1]))
    assert [positions.seat(team, {}, []).positions[1] for team in ([1], [1, 2], [1, 3])] == [1, 2, 1]


def test_the_starter_names_the_five_on_a_tiny_snapshot():
    teams = draw_teams(starter_rates(), 50, np.random.default_rng(0))
    positions = one_rank(learn_positions(as_matches(teams, [0]), MIN_TABLE_SIZE)[0])
    assert positions.seat(NEEDS_FOUR, {}, []).positions == dict(zip(NEEDS_FOUR, [1, 2, 3, 5], strict=True))


def test_pick_chances_match_how_often_drawn_teams_hold_a_hero():
    rates = starter_rates() + 1e-9
    teams = draw_teams(rates, 600_000, np.random.default_rng(0))
    teams = teams[(teams == JUGGERNAUT).any(1)]
    free = np.setdiff1d(list(roster()), [JUGGERNAUT])
    positions = one_rank(rates / rates.sum(1, keepdims=True))
    chances = positions.pick_chances(positions.seat([JUGGERNAUT], {}, []), free)
    assert chances == pytest.approx(np.bincount(teams.ravel())[free] / len(teams), abs=0.006)


def test_by_default_only_heroes_for_the_open_position_are_ranked(full_advisor):
    advice, shares = full_advisor.advise(NEEDS_FOUR, "necro"), starter_shares(MIN_TABLE_SIZE)
    assert [advice.positions[hero] for hero in NEEDS_FOUR] == [1, 2, 3, 5] and 36 in advice.positions
    assert advice.open_positions == advice.ranked_positions == [4]
    assert {pick.position for pick in advice.picks} == {4} and len(advice.ranking) > 20
    assert {WRAITH_KING, SPECTRE} <= advice.unranked.keys() and shares[3, list(advice.ranking)].min() > 0.15
    assert WRAITH_KING not in full_advisor.advise(NEEDS_FOUR, role="support").ranking
    assert SPECTRE not in full_advisor.advise([JUGGERNAUT]).ranking
    assert list(full_advisor.advise(NEEDS_FOUR, pool=[SPECTRE], only_pool=True).ranking) == [SPECTRE]


def test_any_position_gives_the_list_of_a_model_without_positions(full_advisor):
    plain = Advisor(replace(full_advisor.model, position_rates=None, uncertainty=None))
    ignored = plain.advise(NEEDS_FOUR, position=4)
    assert list(full_advisor.advise(NEEDS_FOUR, position="any").ranking.items()) == list(ignored.ranking.items())
    assert ignored.ranking == plain.advise(NEEDS_FOUR).ranking and "without positions" in ignored.warnings[0]
    assert not ignored.positions and {(pick.position, pick.low, pick.high) for pick in ignored.picks} == {(None,) * 3}


def test_a_player_can_place_a_teammate_and_ask_for_a_position(full_advisor):
    assert full_advisor.advise("jugg,sf,axe,cm:4").ranked_positions == [5]
    assert full_advisor.advise("jugg:mid,sf", "necro:3").positions == {JUGGERNAUT: 2, SHADOW_FIEND: 1, 36: 3}
    asked = full_advisor.advise(NEEDS_FOUR, position=5)
    assert asked.positions[MAIDEN] == 4 and {pick.position for pick in asked.picks} == {5}
    assert full_advisor.advise(position="Carry").ranking == full_advisor.advise(position=1).ranking
    either = {hero for position in (4, 5) for hero in full_advisor.advise(position=position).ranking}
    assert full_advisor.advise(position="support").ranking.keys() == either


def test_threats_and_replies_are_heroes_that_the_enemy_has_room_for(full_advisor):
    advice, shares = full_advisor.advise("lina,lion", NEEDS_FOUR, replies=10), starter_shares(MIN_TABLE_SIZE)
    left = [threat.win_probability for threat in advice.best_bans]
    assert len(left) == 5 and left == sorted(left)
    for added, threat in [
        *(([], threat) for threat in advice.best_bans),
        *(([p.hero_id], p.reply) for p in advice.picks),
    ]:
        assert shares[3:, threat.hero_id].sum() > 0.5 and 0.01 < threat.likelihood < 0.1
        then = full_advisor.advise(["lina", "lion", *added], [*NEEDS_FOUR, threat.hero_id], top=0)
        assert threat.win_probability == pytest.approx(then.win_probability, abs=1e-6)
    best = advice.picks[0]
    assert best.reply.name == full_advisor.advise(["lina", "lion", best.name], NEEDS_FOUR).best_bans[0].name


def test_a_fifth_pick_has_no_reply_and_a_full_enemy_no_threats(full_advisor):
    last = full_advisor.advise(NEEDS_FOUR, "necro,pa,lion,pudge", replies=10)
    assert last.best_bans and not any(pick.reply for pick in last.picks)
    full = full_advisor.advise(enemies=[1, 2, 3, 4, 5], replies=10)
    assert not full.best_bans and not any(pick.reply for pick in full.picks)


def test_every_new_model_carries_one_fit_of_the_positions_and_a_refit_its_twins_test(monkeypatch):
    fits = []
    monkeypatch.setattr(
        "dota_draft.runs.model.learn_positions", lambda *given: fits.append(given) or learn_positions(*given)
    )
    monkeypatch.setattr("dota_draft.evaluation.diagnostics.FEWEST_MATCHES", 100)
    quick = {"simulation.matches": 1000, "epochs": 1}
    plain, refit = (Advisor.load(train(arch="linear", refit=refit, **quick).id) for refit in (False, True))
    other = Advisor.load(train(arch="set", **quick).id)
    assert [len(matches) for matches, _ in fits] == [800, 1000]
    assert other.advise(NEEDS_FOUR).positions == plain.advise(NEEDS_FOUR).positions != {}
    assert "wins in 100 games" in plain.advise().evidence and refit.advise().evidence == plain.advise().evidence
