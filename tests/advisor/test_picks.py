import csv
import io
import json
import re
import textwrap
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from small_models import CHEN, LARGO, OLD_PATCH, UNLISTED, matches, small_model

from dota_draft.advisor import Advisor
from dota_draft.draft.formats import DraftFormat
from dota_draft.draft.heroes import roster
from dota_draft.errors import UserError
from dota_draft.home import options

BOARD = {"allies": [5, 2, 8], "enemies": [36, 44], "bans": [14]}


@pytest.mark.parametrize("arch", options("arch"))
def test_advice_equals_predict_in_any_order_of_entry(arch, command, home):
    small_model(arch).save(path := home / "model.safetensors")
    advisor, rng, rows, advised = Advisor.load(path), np.random.default_rng(0), [], []
    states = list(np.ndindex(5, 6))  # every one that leaves a pick, shared out among the architectures
    for case in range(options("arch").index(arch), len(states), len(options("arch"))):
        allies, enemies = states[case]
        heroes = rng.choice(list(roster()), 12, replace=False).tolist()
        groups = heroes[:allies], heroes[5 : 5 + enemies], heroes[10:]
        side, tier = (None, "radiant", "dire")[case % 3], (None, 54, 41, 12)[case % 4]  # no match is Herald
        advice = advisor.advise(*groups, side=side, rank=tier, top=2)
        shuffled = (rng.permutation(group).tolist() for group in groups)
        assert advisor.advise(*shuffled, side=side, rank=tier, top=2) == advice
        assert list(advice.ranking.values()) == sorted(advice.ranking.values(), reverse=True)
        assert set(advice.ranking) == {*roster(), UNLISTED} - {CHEN, LARGO, *groups[0], *groups[1], *groups[2]}
        for hero, chance in advice.ranking.items():
            rows += [([hero, *groups[0]], groups[1], tier), (groups[1], [hero, *groups[0]], tier)]
            advised.append((chance, {"radiant": 1, "dire": 0, None: 0.5}[side]))
    with (home / "boards.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("radiant_team", "dire_team", "avg_rank_tier"), *rows])
    printed = csv.DictReader(io.StringIO(command("predict", home / "boards.csv", "--model", path)))
    as_radiant, as_dire = np.array([float(row["p_radiant"]) for row in printed]).reshape(-1, 2).T
    chances, radiant_share = np.array(advised).T
    assert chances.std() > 0.005
    assert chances == pytest.approx(radiant_share * as_radiant + (1 - radiant_share) * (1 - as_dire), abs=2e-6)


def test_an_absent_rank_is_the_average_over_the_rank_mix():
    model = small_model()
    games = model.pairs.bracket_games * (np.arange(8) > 0)
    advisor = Advisor(replace(model, pairs=replace(model.pairs, bracket_games=games)))
    each = [advisor.advise(**BOARD, rank=rank).ranking[1] for rank in ("archon", "Legend 3", "anc")]
    assert np.ptp(each) > 1e-4
    assert advisor.advise(**BOARD).ranking[1] == pytest.approx(np.average(each, weights=games[4:7]), abs=1e-6)
    unseen = advisor.advise(**BOARD, rank="immortal")
    assert unseen.ranking == advisor.advise(**BOARD).ranking
    assert unseen.rank is None and "No training match is Divine, so ranks are averaged." in unseen.warnings


class Planted(torch.nn.Module):
    """Lina adds 0.2 alone, 0.4 against Necrophos, -0.1 beside Axe, and 0.3 beside both Axe and Juggernaut."""

    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(1))

    def forward(self, boards, bracket):
        def edge(ours, theirs):
            lina, axe, juggernaut = ((ours == hero).any(1) for hero in (25, 2, 8))
            return lina * (0.2 + 0.4 * (theirs == 36).any(1) - 0.1 * axe + 0.3 * (axe & juggernaut))

        return self.scale * (edge(boards[:, :5], boards[:, 5:]) - edge(boards[:, 5:], boards[:, :5]))


def test_reasons_recover_planted_effects_and_ties_share_a_place():
    advisor = Advisor(replace(small_model(), network=Planted()))
    advice = advisor.advise(**BOARD)
    lina, *tied = advice.picks
    per_logit = 100 * (1 / (1 + np.exp(-0.8)) - 0.5) / 0.8
    effects = {reason.hero_id: reason.effect / per_logit for reason in lina.reasons}
    assert effects == pytest.approx({2: -0.1, 5: 0, 8: 0, 36: 0.4, 44: 0}, abs=1e-5)
    assert [lina.own_strength, lina.combination] == pytest.approx([0.2 * per_logit, 0.3 * per_logit], abs=1e-4)
    assert {pick.place for pick in tied} == {2}
    assert [pick.level for pick in advisor.advise(**BOARD | {"bans": [25]}, top=3).picks] == [False, True, True]


def test_reasons_add_up_and_stand_beside_counted_games(advisor):
    advice, played = advisor.advise(**BOARD), matches()
    teams = played.heroes.reshape(-1, 2, 5)
    won = np.column_stack([played.radiant_win, ~played.radiant_win])
    overall = {hero: won[(teams == hero).any(2)].mean() for hero in advice.ranking}
    for pick in advice.picks:
        total = pick.own_strength + sum(reason.effect for reason in pick.reasons) + pick.combination
        assert total == pytest.approx(100 * (pick.win_probability - advice.win_probability), abs=1e-3)
        assert pick.movement == 1 + sum(rate > overall[pick.hero_id] for rate in overall.values()) - pick.place
        for reason in pick.reasons:
            others = teams if reason.relation == "ally" else teams[:, ::-1]
            results = won[(teams == pick.hero_id).any(2) & (others == reason.hero_id).any(2)]
            assert (reason.games, reason.win_rate) == (len(results), pytest.approx(results.mean()))


def test_floor_pool_and_filters(advisor, command):
    plain = advisor.advise()
    assert [[hero.name for hero in left] for left in (plain.rare, plain.untrained)] == [["Chen"], ["Largo"]]
    assert set(advisor.advise(min_games=0).ranking) - set(plain.ranking) == {CHEN}
    assert command("pool", "chen", "largo", "axe,lina") == "Your pool: Axe, Chen, Largo, Lina\n"
    command("pool", "--remove", "lina")
    assert "No hero has the id 9999" in command("pool", "--clear", "9999", fails=True)
    pooled = advisor.advise(only_pool=True)
    assert set(pooled.ranking) == {2, CHEN} and all(pick.in_pool for pick in pooled.picks)
    assert pooled.warnings == ["In your pool with no training games, so not ranked: Largo."]
    assert "empty" in command("pool", "--clear")
    wanted = {hero.id for hero in roster().values() if "Support" in hero.roles and hero.attribute == "agi"}
    assert set(advisor.advise(role="Support", attribute="AGI").ranking) == wanted
    nobody = advisor.advise(min_games=10**30)
    assert not nobody.picks and "No hero is left to rank. Lower the minimum" in nobody.warnings[0]
    banned = advisor.advise(bans="axe", pool="axe", only_pool=True)
    assert not banned.picks and "No hero is left to rank. Drop a filter" in banned.warnings[0]


def test_an_untrained_hero_on_the_board_is_an_empty_slot_and_is_named(advisor):
    advice = advisor.advise(enemies=["largo", "axe"])
    assert advice.ranking == pytest.approx(advisor.advise(enemies="axe").ranking)
    assert advice.warnings == ["On the board with no training games, so scored as an empty slot: Largo."]


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"enemies": "es"}, "several heroes: Earth Spirit, Earthshaker, Ember Spirit"),
        ({"enemies": "void"}, "several heroes: Faceless Void, Void Spirit"),
        ({"enemies": "necrofos"}, "Did you mean Necrophos"),
        ({"enemies": "?"}, "Unknown hero '[?]'"),
        ({"enemies": -1}, "Unknown hero '-1'"),
        ({"enemies": 0}, "No hero has the id 0"),
        ({"enemies": 24}, "No hero has the id 24"),
        ({"bans": 9999}, "9999 is beyond this model's table"),
        ({"bans": "9" * 5000}, "too long"),
        ({"bans": ["axe"] * 5000}, "too many"),
        ({"allies": "cm", "enemies": 5}, "Crystal Maiden is entered as an ally and as an enemy"),
        ({"bans": "axe,Axe"}, "Axe is entered twice as a ban"),
        ({"allies": range(1, 7)}, "6 allies"),
        ({"enemies": range(1, 7)}, "6 enemies"),
        ({"position": 6}, "Unknown position '6'"),
        ({"position": "s"}, "Unknown position 's'"),
        ({"allies": "axe:jungle"}, "Unknown position 'jungle'"),
        ({"allies": "axe:3,cm:offlane"}, "same position is given to Axe and Crystal Maiden"),
        ({"enemies": "axe:4,cm:support,lion:5,sf:2"}, "same position is given to Axe, Crystal Maiden and Lion"),
        ({"allies": "axe:3", "position": 3}, "same position is given to Axe and your next pick"),
        ({"allies": "axe:3,cm:5", "position": 3, "partner_position": 5}, "to Axe and your next pick"),
        ({"position": 1, "partner_position": "carry"}, "to your next pick and your partner's pick"),
        ({"sort": "axe"}, "Axe, who is not on the board"),
        ({"bans": "axe", "look_up": "axe"}, "Axe is already picked or banned"),
        ({"look_up": "largo"}, "Largo has no training games"),
        ({"min_games": -1}, "at least 0"),
        ({"rank": "legnd"}, "Unknown rank 'legnd'. Did you mean 'legend'"),
        ({"rank": 5}, "Unknown rank '5'"),
        ({"side": "left"}, "Unknown side"),
        ({"role": "mid"}, "Choose from: carry"),
        ({"only_pool": True}, "pool is empty"),
        ({"top": -1}, "at least 0"),
    ],
)
def test_bad_questions(advisor, question, message):
    with pytest.raises(UserError, match=message):
        advisor.advise(**question)


@pytest.mark.parametrize(
    ("card", "said"),
    [
        ({"start": OLD_PATCH}, ["4,000 matches | Ranked All Pick | 2025-12-16 to 2025-12-17 | patch 7.40", "predate"]),
        ({"start": None, "mode": "not recorded"}, ["game mode not recorded | undated", "may predate"]),
        ({"simulated": True}, ["Warning: This model was trained on SIMULATED"]),
        ({"worse_than_constant": ["1v1"]}, ["worse than a constant forecast at 1v1"]),
        ({"mode": "Turbo", "draft_format": DraftFormat(assumed=True)}, ["not all Ranked All Pick: Turbo"]),
        ({"draft_format": DraftFormat(("FSSFFSSFFS",))}, ["not for Ranked All Pick"]),
    ],
)
def test_every_answer_says_what_it_rests_on(card, said, command, home):
    small_model("linear", **card).save(path := home / "model.safetensors")
    printed = command("advise", "--model", path, "--details")
    assert all(text in printed for text in [*said, "Model 0123abcd", "associations"])
    assert said[-1] in command("advise", "--model", path)


@pytest.mark.parametrize("words", [("advise", "-e", "necro"), ("counters", "necro")])
def test_two_short_lines_come_before_the_answer_and_the_rest_is_in_the_details(dota_draft, words):
    basis, caveat, gap, *_ = dota_draft(*words).splitlines()
    assert re.match(r"The starter model: [\d,]+ matches, [\d,]+ days old\. .*dota-draft update$", basis)
    assert "associations" in caveat and max(len(basis), len(caveat)) <= 120 and not gap + dota_draft.output.err
    details = dota_draft(*words, "--details")
    assert all(text in details for text in ("CC BY 4.0", "MIT", "Ranked All Pick", "DOTA_DRAFT_HOME"))


class Counterable(Planted):
    """Spectre adds 0.5 to any team, Lina 0.3, and Pudge 0.8 against Lina."""

    def forward(self, boards, bracket):
        def edge(ours, theirs):
            spectre, lina, pudge = ((ours == hero).any(1) for hero in (67, 25, 14))
            return 0.5 * spectre + 0.3 * lina + 0.8 * (pudge & (theirs == 25).any(1))

        return self.scale * (edge(boards[:, :5], boards[:, 5:]) - edge(boards[:, 5:], boards[:, :5]))


def test_a_reply_is_shown_only_where_the_pick_changes_it(command, monkeypatch):
    monkeypatch.setattr("dota_draft.advisor.picks.PLAUSIBLE_SHARE", 1)
    monkeypatch.setattr(Advisor, "load", lambda: Advisor(replace(small_model(), network=Counterable())))
    picks = Advisor.load().advise(replies=10).picks
    assert [(pick.reply.name, pick.reply.is_new) for pick in picks[:3]] == [
        ("Lina", True),  # Spectre is gone
        ("Pudge", True),
        ("Spectre", False),
    ]
    rows = [line for line in command("advise").splitlines() if line[:1].isdigit()]
    assert ["%)" in row for row in rows] == [True, True] + [False] * 8


def test_any_hero_can_be_looked_up_and_the_list_sorted_by_one_matchup(full_advisor):
    everyone = full_advisor.advise(**BOARD, top=200)
    assert full_advisor.advise(**BOARD, look_up=everyone.picks[30].name).looked_up == [everyone.picks[30]]
    (carry,) = full_advisor.advise(**BOARD, look_up="spectre").looked_up
    assert carry.win_probability == everyone.unranked[carry.hero_id] and carry.position == 1
    assert carry.place == 1 + sum(chance > carry.win_probability for chance in everyone.ranking.values())
    against = [row.hero_id for row in full_advisor.counters("necro").against if row.hero_id in everyone.ranking]
    by_matchup = full_advisor.advise(**BOARD, sort="necro")
    assert [pick.hero_id for pick in by_matchup.picks] == against[:10] != list(everyone.ranking)[:10]
    assert by_matchup.ranking == everyone.ranking


@pytest.mark.parametrize(
    ("lead", "said"),
    [
        ([0.5, 0.2, 0.8], "has been shown to beat a tier list. Its lead is +0.50 points"),
        ([0.5, -0.1, 1.1], "has not been shown to beat a tier list. Its lead is +0.50 points"),
        ([-0.5, -0.8, -0.2], "did worse than a tier list"),
        (None, "is untested against a tier list"),
    ],
)
def test_a_model_with_only_a_replay_score_quotes_that(advisor, lead, said):
    model = replace(advisor.model, worth=None, tier_list_lead=lead and np.array(lead))
    assert said in Advisor(model).advise().evidence


@pytest.mark.parametrize(
    ("worth", "verdict"),
    [([0.5, 0.2, 0.8], "has been shown"), ([0.5, -0.1, 1.1], "has not been shown"), ([-0.5, -0.8, -0.2], "did worse")],
)
def test_the_answer_says_what_the_top_pick_is_worth(advisor, worth, verdict):
    said = Advisor(replace(advisor.model, worth=np.array([worth, [2, 1, 3]]))).advise().evidence
    assert verdict in said and f"{worth[0]:+.2f} wins in 100 games" in said and "+2.00 as the last pick" in said


def test_the_command_prints_the_apis_answer(full_advisor, full_model_file, command):
    arguments = ["advise", "--enemy", "necro", "-a", "cm,axe", "--ban", "pudge", "--rank", "immortal"]
    arguments += ["--model", full_model_file]
    advice = full_advisor.advise(["cm", "axe"], "necro", "pudge", rank="immortal", replies=10)
    assert json.loads(command(*arguments, "--json")) == json.loads(json.dumps(asdict(advice)))
    printed, best = command(*arguments), advice.picks[0]
    row = next(line for line in printed.splitlines() if line.startswith("1 "))
    assert best.name in row and f" {best.win_probability:.0%} " in row and f"-{best.high:.0%}" in row
    assert "Axe 3, Crystal Maiden 5 | Open: 1, 2, 4" in printed and "Warning: No training match is Divine" in printed
    assert f"vs Necrophos ({best.reasons[-1].win_rate:.1%} of {best.reasons[-1].games})" in command(
        *arguments, "--details"
    )


@pytest.mark.parametrize("allies", ["cm,axe,jugg", "cm,axe,jugg,sf", "cm,axe,jugg,sf,rubick"])
def test_the_default_answer_fits_one_screen(full_model_file, command, monkeypatch, allies):
    def printed_lines(columns):
        monkeypatch.setenv("COLUMNS", str(columns))
        board = ("-a", allies, "-e", "necro,pa,lion,pudge", "-b", ",".join(map(str, range(45, 61))))
        printed = re.sub(r"\x1b\[\d*m", "", command("advise", *board, "--model", full_model_file))
        return [part for line in printed.splitlines() for part in textwrap.wrap(line, columns) or [""]]

    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert len(printed_lines(120)) < 30  # as Windows Terminal opens
    assert any(line.startswith("Allies:") for line in printed_lines(80)[-23:])
