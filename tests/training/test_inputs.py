"""Inputs, weights and losses, in a world where skill, region and bans decide matches and no hero does."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from torch import nn

from dota_draft import api
from dota_draft.data.columns import NO_SIDE, Column, Kind
from dota_draft.data.matches import Matches
from dota_draft.data.snapshot import open_snapshot, write_snapshot
from dota_draft.draft import masks
from dota_draft.draft.formats import RANKED_ALL_PICK
from dota_draft.errors import UserError
from dota_draft.evaluation.log_loss import FrozenBoards, match_losses
from dota_draft.models.inputs.encoding import Encoding, Showing
from dota_draft.models.inputs.fitting import fit_encodings, fit_inputs
from dota_draft.models.linear import Linear
from dota_draft.models.scoring import NetworkScorer
from dota_draft.runs.compose import compose
from dota_draft.runs.planner import Planner
from dota_draft.training import losses
from dota_draft.training.augmentations import Swap
from dota_draft.training.batches import Batches, Source
from dota_draft.training.capture import CapturedStep, can_be_captured
from dota_draft.training.settings import FitSettings
from dota_draft.training.step import Objective, Step
from dota_draft.training.targets import Labels

CPU, SIGNS = torch.device("cpu"), np.repeat([1, -1], 5)
FAVOURITE, FEARED = 1, 21  # the hero that skilled players pick, and the one that is worth banning
SMALL = "snapshot=world", "epochs=3", "batch_size=256"


def world(count=3000):
    random = np.random.default_rng(0)
    heroes = np.sort((random.random((count, 20)).argsort(1)[:, :10] + 1).reshape(-1, 2, 5)).reshape(-1, 10)
    # The players of a match are alike, as matchmaking makes them.
    skill = random.normal(0, 1, (count, 10)) + random.normal(0, 2, (count, 1)) + 2 * (heroes == FAVOURITE)
    region = random.choice(["east", "west"], count)
    bans = np.stack([random.integers(21, 23, count), random.integers(2, size=count), np.full(count, 4)], 1)
    logits = 0.4 * skill @ SIGNS + np.where(region == "west", 0.6, -0.6) + (bans[:, 0] == FEARED) * (1 - 2 * bans[:, 1])
    won, ids = random.logistic(size=count) < logits, np.arange(1, count + 1)
    columns = {
        "skill": Column.number(skill),
        "region": Column.category(region),
        "bans": Column(bans[:, None].astype(np.int16), Kind.BANS),
        "noise": Column.category(random.integers(40, size=count)),
        "name": Column(heroes.astype(np.int32), Kind.IDENTITY),
        "radiant_won": Column.number(won, after_game=True),
    }
    fields = heroes.astype(np.int16), won, np.zeros(count, np.uint8), ids, ids * 0, np.int32(1800 + 600 * won)
    return Matches(*fields, ids[:0], np.zeros((0, 10), np.int8), columns=columns)


WORLD = world()


@pytest.fixture(autouse=True)
def snapshot(home):
    write_snapshot("world", WORLD, RANKED_ALL_PICK, {})


def fitted(*names):
    return fit_inputs(fit_encodings(names, WORLD, 201), WORLD, WORLD.radiant_win)


def key(*words, **code):
    words = [*words, *(f"{group}._target_={__name__}.{each.__name__}" for group, each in code.items())]
    return Planner().prepare(compose(["arch=linear", *words])).key


class TwoHeads(nn.Module):
    def __init__(self, heroes, codes):
        super().__init__()
        self.region, self.skill = nn.Embedding(codes["region"], 1), nn.Parameter(torch.zeros(()))
        self.hero, self.minutes = Linear(heroes), nn.Parameter(torch.zeros(()))

    def forward(self, boards, bracket, skill, region):
        lead = 10 * self.skill * (skill[:, :5].sum(1) - skill[:, 5:].sum(1)) + 0.01 * self.region(region)[:, 0]
        return {"logits": lead + self.hero(boards, bracket), "minutes": 100 * self.minutes.expand(len(boards))}


def with_length(outputs, batch):
    return losses.log_loss(outputs, batch) + (outputs["minutes"] - batch["duration"] / 60).square() / 1000


def by_skill(outputs, batch):
    return losses.log_loss(outputs, batch) * batch["skill"].abs().mean(1)


def averaged(outputs, batch):
    return losses.log_loss(outputs, batch).mean()


def in_the_west(lesson):
    return Labels(lesson.matches.column("region").values == 2)


def plain_log_loss(scorer, matches):
    return match_losses(scorer(matches.boards("5v5"), matches.brackets), torch.from_numpy(matches.radiant_win))


def in_reverse_order(scorer, matches):
    return scorer(matches.boards("5v5").flip(0), matches.brackets).abs()


def test_a_heros_value_is_hidden_and_packed_with_the_hero():
    matches = WORLD.with_columns(own_id=Column.number(WORLD.heroes))
    inputs = replace(fitted(), encodings=[Encoding("own_id", "number", True, 201, deviation=8)])
    (block,) = Batches(matches, matches.radiant_win, masks.uniform(()), 64, 0, CPU, inputs=inputs)
    assert torch.equal(8 * block.inputs["own_id"], block.boards.float())
    assert torch.equal(block.has("own_id"), block.boards > 0)
    expected = block.boards.float().masked_fill(block.boards == 0, WORLD.heroes.mean())
    torch.testing.assert_close(block["own_id"], expected)


def test_a_ban_is_shown_once_the_picks_before_it_are():
    bans, lineup = torch.tensor([[[30, 0, 0], [31, NO_SIDE, 0], [32, 1, 2], [0, 0, 0]]]), torch.arange(1, 11)[None]
    one_pick, two_picks = (Showing(lineup, lineup * (lineup <= picks)).column(bans) for picks in (1, 2))
    assert one_pick.tolist() == [[[30, 1], [31, 0], [0, 0], [0, 0]]]
    assert two_picks.tolist() == [[[30, 1], [31, 0], [32, -1], [0, 0]]]


def test_the_term_of_a_view_counts_only_what_its_board_shows():
    inputs = fitted("skill", "region", "bans")
    bans, region, skill = (inputs.effects[name] for name in ("bans", "region", "skill"))
    bans["radiant"], region["heroes"] = torch.randn(201), torch.randn(3, 201)
    (block,) = Batches(WORLD, WORLD.radiant_win, masks.uniform(()), 64, 0, CPU, inputs=inputs)
    signs, code = block.boards.sign() * torch.from_numpy(SIGNS), block.inputs["region"]
    expected = region["radiant"][code] + (region["heroes"][code[:, None], block.boards] * signs).sum(1)
    banned, side = block.inputs["bans"][:, 0].T
    expected += bans["team"][banned] * side + bans["radiant"][banned] * (banned > 0)
    radiant, dire = signs.abs().view(-1, 2, 5).sum(2).T
    radiant_skill, dire_skill = block.inputs["skill"].view(-1, 2, 5).sum(2).T * skill["team"]
    expected += radiant_skill * skill["visible"][radiant, dire] - dire_skill * skill["visible"][dire, radiant]
    assert 0.1 < (banned == 0).float().mean() < 0.9
    torch.testing.assert_close(block.offset, expected)


@pytest.mark.parametrize("state", [(0, 0), (1, 1), (2, 0), (3, 2), (5, 5)])
def test_a_view_is_scored_as_it_is_trained_on(state):
    network, inputs, frozen = Linear(201), fitted("skill", "region", "bans"), FrozenBoards(WORLD)
    nn.init.normal_(network.strength)
    batch = Source(WORLD, WORLD.radiant_win, CPU, inputs).examples(torch.arange(len(WORLD)), frozen.visible(state))
    for effects, offset in ((inputs.effects, batch.offset), ({}, 0)):
        scorer = NetworkScorer(network, np.ones(201), WORLD.bracket_games(), replace(inputs, effects=effects))
        torch.testing.assert_close(frozen.logits(scorer, state), network(batch.boards, batch.bracket) + offset)


def test_swapped_sides_swap_heroes_values_and_bans_but_not_the_matchs():
    class Spy(nn.Module):
        def forward(self, boards, bracket, **inputs):
            self.seen = inputs | {"boards": boards}
            return torch.zeros(len(boards))

    source = Source(WORLD, WORLD.radiant_win, CPU, fitted("skill", "region", "bans"))
    batch, spy = source.examples(torch.arange(100), torch.ones(100, 10, dtype=torch.bool)), Spy()
    Swap(spy)(batch.boards, batch.bracket, **batch.inputs)
    turned = (spy.seen["boards"] != batch.boards).any(1)
    assert 20 < turned.sum() < 80 and torch.equal(spy.seen["region"], batch.inputs["region"])
    assert torch.equal(spy.seen["skill"][turned], batch.inputs["skill"][turned].roll(5, 1))
    assert torch.equal(spy.seen["skill"][~turned], batch.inputs["skill"][~turned])
    assert torch.equal(spy.seen["bans"][:, 0, 1] != batch.inputs["bans"][:, 0, 1], turned)


def test_the_term_finds_each_effect_and_gives_noise_next_to_none():
    inputs = fitted("skill", "region", "bans", "noise")
    effects, deviation = inputs.effects, inputs.encodings[-1].deviation
    assert effects["skill"]["team"].item() / deviation == pytest.approx(0.4, abs=0.04)
    assert effects["region"]["radiant"][1:].diff().item() == pytest.approx(1.2, abs=0.2)
    assert effects["bans"]["team"][[FEARED, FEARED + 1]].tolist() == pytest.approx([1, 0], abs=0.2)
    assert replace(inputs, effects={"noise": effects["noise"]}).logits(WORLD).std() < 0.1
    # One whole team's skill says mostly how good the match is, and little about who leads.
    assert effects["skill"]["visible"][5, 0] < 0.15 and effects["skill"]["visible"][5, 5] == 1


def test_a_count_with_a_long_tail_is_read_on_a_log_scale():
    games, skill = Column.number(np.expm1(np.arange(8))), WORLD.column("skill")
    assert Encoding.fitted("games", games, 201).encode(games).diff().std() < 1e-6
    assert not Encoding.fitted("skill", skill, 201).as_log


def test_categories_go_by_label_and_unseen_ones_are_neutral():
    inputs = fitted("region")
    west = inputs.logits(WORLD[:1].with_columns(region=Column.category(["west"])))
    assert west > 0.3
    elsewhere = WORLD.take(np.zeros(3, int)).with_columns(region=Column.category(["WEST", "antarctica", ""]))
    assert inputs.logits(elsewhere).tolist() == [west.item(), 0, 0]
    assert inputs.logits(replace(elsewhere, columns={})).tolist() == [0, 0, 0]


@pytest.mark.parametrize("words", [["arch=linear"], ["recipe=best", "min_lineups=3000"]], ids=["outcome", "teacher"])
def test_allowing_for_skill_takes_its_credit_from_the_hero_that_skilled_players_pick(words):
    without, run = (api.train(*words, *SMALL, inputs=inputs) for inputs in ([], ["skill"]))
    boards = torch.tensor([[FAVOURITE, 2, 3, 4, 5, 6, 7, 8, 9, 10], [2, 3, 4, 5, 11, 6, 7, 8, 9, 10]])
    seems, really = (-each.model.score(boards, torch.zeros(2)).diff().item() for each in (without, run))
    assert seems > 0.12 and abs(really) < seems / 2
    assert run.metrics["val/log_loss/5v5"] < without.metrics["val/log_loss/5v5"] - 0.05
    assert run.metrics["val/log_loss/5v0"] < without.metrics["val/log_loss/5v0"] + 0.01
    assert run.metrics["curve/log_loss/5v5"] < without.metrics["curve/log_loss/5v5"] - 0.05


def test_a_model_with_inputs_is_measured_with_them_and_elsewhere_without(capsys):
    run = api.train("arch=linear", *SMALL, inputs=["skill", "region"])
    loss = run.metrics["val/log_loss/5v5"]
    assert api.evaluate(run, measures=plain_log_loss).measures["value"][0] == pytest.approx(loss)
    held_out = open_snapshot("world").split("val")  # no board may be given another match's inputs
    neutral = run.model.score(held_out.heroes, held_out.bracket).abs().mean().item()
    assert api.evaluate(run, measures=in_reverse_order).measures["value"][0] == pytest.approx(neutral, rel=1e-4)
    assert "inputs count as missing" in capsys.readouterr().err
    assert run.model.inputs.encodings[1].mean == pytest.approx(WORLD[:2400].column("skill").values.mean())
    assert api.advise(model=run, allies=["Axe"]).picks

    # The same matches under another name and without their columns do not stand in for its own.
    write_snapshot("bare", replace(WORLD, columns={}), RANKED_ALL_PICK, {})
    assert api.evaluate(run, "bare").losses.means()["5v5"] == pytest.approx(loss)
    later = world(1000)
    write_snapshot("later", replace(later, heroes=later.heroes + 30, columns={}), RANKED_ALL_PICK, {})
    assert api.evaluate(run, "later").losses.means()["5v5"] > 0.68
    assert "'later' has no region and skill" in capsys.readouterr().err


def test_a_network_gets_the_inputs_that_it_names_and_a_loss_gets_its_other_outputs():
    settings = {"arch": TwoHeads, "loss": with_length, "inputs": ["skill", "region", "bans"], "lr": 0.03}
    run = api.train(*SMALL, augment="swap", mask="complete", **settings)
    model = api.load_run(run.id).model
    assert [name for name, effects in model.inputs.effects.items() if effects] == ["bans"]
    assert model.network.network.minutes.item() == pytest.approx(0.35, abs=0.1)
    assert run.metrics["val/log_loss/5v5"] < 0.6 and run.metrics["train/log_loss"] < 0.62
    held_out = open_snapshot("world").split("val")
    logits = FrozenBoards(held_out).logits(model.score, (5, 5))
    assert match_losses(logits, torch.from_numpy(held_out.radiant_win)).mean() == pytest.approx(
        run.metrics["val/log_loss/5v5"]
    )


def test_predict_reads_inputs_beside_the_heroes_in_the_order_written(capsys):
    run = api.train("arch=linear", *SMALL, inputs=["skill", "region", "bans"])
    matches = WORLD[:50]
    heroes, skill, (ban, side, _) = (
        matches.heroes,
        matches.column("skill").values,
        matches.column("bans").values[:, 0].T,
    )
    boards = {"radiant_team": heroes[:, 4::-1].tolist(), "dire_team": heroes[:, 5:].tolist()}
    given = {"radiant_skill": skill[:, 4::-1].tolist(), **{f"dire_skill_{at - 4}": skill[:, at] for at in range(5, 10)}}
    given |= {"radiant_bans": ban * (side == 0), "dire_ban_1": ban * (side == 1)}
    given["Region"] = np.array(["", "east", "west"])[matches.column("region").values]
    expected = FrozenBoards(matches).logits(run.model.score, (5, 5)).sigmoid()
    assert run.predict(pl.DataFrame(boards | given))["p_radiant"].to_numpy() == pytest.approx(expected, abs=1e-5)

    # A column's number says whose value it holds, whichever others are there.
    in_full = {"radiant_skill": [[None, 9, None, -5, None]] * 50, "dire_skill": [[None, None, 7, None, None]] * 50}
    some = {"radiant_skill_2": [9] * 50, "radiant_skill_4": [-5] * 50, "dire_skill_3": [7] * 50}
    three = boards | {"radiant_team": heroes[:, :3].tolist()}
    assert run.predict(pl.DataFrame(three | some))["p_radiant"].equals(
        run.predict(pl.DataFrame(three | in_full))["p_radiant"]
    )
    with pytest.raises(UserError, match="Number them from 1 to 5"):
        run.predict(pl.DataFrame(boards | {"dire_skill_0": [1] * 50, "dire_skill_1": [2] * 50}))

    neutral = run.model.score(matches.heroes, matches.bracket).sigmoid()
    predicted = run.predict(pl.DataFrame(boards).with_columns(region=pl.lit("antarctica")))
    assert predicted["p_radiant"].to_numpy() == pytest.approx(neutral, abs=1e-5)
    said = capsys.readouterr().err
    assert "no column radiant_skill or dire_skill" in said and "does not know that region" in said
    for written, message in (("1,2", "one value for each hero"), ("high", "is not a number")):
        with pytest.raises(UserError, match=message):
            run.predict(pl.DataFrame({"radiant_team": ["3"], "dire_team": [""], "radiant_skill": [written]}))


def test_init_from_keeps_the_scale_and_builds_on_the_effects():
    parent = api.train("arch=linear", *SMALL, inputs=["skill", "region"])
    child = api.train("arch=linear", *SMALL, inputs=["skill"], init_from=parent, train_fraction=0.02).model.inputs
    assert child.encodings == parent.model.inputs.encodings[1:]
    assert child.effects["skill"]["team"] == pytest.approx(parent.model.inputs.effects["skill"]["team"], rel=0.3)


def test_weights_decide_which_matches_teach_and_a_users_target_what_they_teach():
    weighted = api.train("arch=linear", *SMALL, weight="radiant_won", lr=0.2)
    assert weighted.model.score(torch.zeros(1, 10), torch.zeros(1)) > 2
    effects = api.train("arch=linear", *SMALL, target=in_the_west, inputs=["region"]).model.inputs.effects
    assert effects["region"]["radiant"][1:].diff() > 5


@pytest.mark.parametrize(("loss", "value"), [(losses.brier, 2 * 0.2**2), (losses.focal, -(0.4**2) * np.log(0.8))])
def test_the_shipped_losses(loss, value):
    batch = Source(WORLD[:1], np.array([True]), CPU).examples(torch.arange(1), torch.ones(1, 10, dtype=torch.bool))
    assert loss({"logits": torch.tensor([0.8]).logit()}, batch).item() == pytest.approx(value, rel=1e-5)


def test_a_replayed_step_gets_each_batchs_own_term_and_weights():
    loss = {"_target_": "dota_draft.training.losses.focal"}
    settings, inputs = FitSettings(0, 1, None, 256, 0.01, 0.0, 0.0, "none", 1.0, "float32", loss=loss), fitted("skill")
    batches = Batches(WORLD, WORLD.radiant_win, masks.uniform(()), 256, 0, CPU, True, inputs, "duration")
    eager, step = (
        Step(network, [torch.optim.SGD(network.parameters(), 0.1)], batches, settings)
        for network in (Linear(201), Linear(201))
    )
    captured = CapturedStep(step, record=lambda step, batch: lambda: step(batch))
    assert all(captured(batch) == eager(batch) for batch in batches) and captured.trusted
    step.objective = Objective(step.network, {"_target_": f"{__name__}.by_skill"})
    assert can_be_captured(eager) and not can_be_captured(step)


def test_a_key_covers_the_columns_that_its_run_reads_and_no_others():
    write_snapshot("other", WORLD.with_columns(skill=Column.number(WORLD.heroes)), RANKED_ALL_PICK, {})

    def differs(*words, **code):
        return key("snapshot=world", *words, **code) != key("snapshot=other", *words, **code)

    assert not differs() and not differs("inputs=[region]") and not differs("weight=radiant_won")
    assert differs("inputs=[skill]") and differs(loss=by_skill) and differs(target=in_the_west)
    assert key("inputs=[skill,region]") == key("inputs=[region,skill]") != key("inputs=region")
    assert len({key(), key("loss=brier"), key("weight=duration")}) == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inputs": ["duration"]}, "'duration' is known only after the game"),
        ({"inputs": ["name"]}, "'name' identifies players"),
        ({"inputs": ["regoin"]}, "Did you mean 'region'"),
        ({"weight": "region"}, "one number for each match"),
        ({"weight": "duration", "target": "teacher"}, "counts every match alike"),
        ({"loss": averaged}, "one value a board"),
        ({"arch": TwoHeads}, r"Add inputs=\[skill,region\]"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        api.train(*SMALL, **{"arch": "linear"} | settings)


def test_inputs_are_an_axis_of_a_study():
    study = api.ablate({"grid": {"inputs": [[], ["skill", "bans"]]}, "seeds": 1}, "arch=linear", *SMALL)
    assert study.leaderboard["arm"].to_list() == ["inputs=[skill,bans]", "inputs=[]"]
