from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from board_maker import make_boards

from dota_draft.data.pairs import count_pairs
from dota_draft.data.simulator import Simulation, simulate
from dota_draft.draft.boards import swap_sides
from dota_draft.draft.masks import Mask
from dota_draft.draft.states import STATES, equally
from dota_draft.errors import UserError
from dota_draft.evaluation.log_loss import FrozenBoards
from dota_draft.models.card import FORMAT, Ancestor, Card
from dota_draft.models.networks import build_network, load_enlarged
from dota_draft.models.pairwise import Terms, TermSum
from dota_draft.models.saved import SavedModel, load_model
from dota_draft.models.scoring import ANY_RANK, NetworkScorer
from dota_draft.training.batches import Batches
from dota_draft.upgrades import upgraded_card

TARGETS = [
    "transformer.SlotTransformer",
    "set_encoder.SetEncoder",
    "linear.Linear",
    "pairwise.Pairwise",
    "pairwise.Hybrid",
]
MATCHES = simulate(Simulation(100))
BOARDS = torch.cat([FrozenBoards(MATCHES[:8]).at(state) for state in STATES]).long()
BRACKET = torch.arange(len(BOARDS)) % 8


def arch(target):
    return {"_target_": f"dota_draft.models.{target}"}


def random_network(target, heroes=201):
    torch.manual_seed(0)
    network = build_network(arch(target), heroes)
    for weight in network.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    return network


@pytest.mark.parametrize("target", TARGETS)
def test_all_36_states_are_finite_and_the_same_in_training_scoring_and_alone(target):
    network = random_network(target)
    training = network.train()(BOARDS, BRACKET)
    assert training.isfinite().all()
    assert training.std() > 0.01
    with torch.no_grad():
        torch.testing.assert_close(network.eval()(BOARDS.repeat(8, 1), BRACKET.repeat(8)), training.repeat(8))
        alone = [network(board[None], rank[None]) for board, rank in zip(BOARDS[::8], BRACKET[::8], strict=True)]
    torch.testing.assert_close(torch.cat(alone), training[::8])


@pytest.mark.parametrize("target", TARGETS)
def test_a_hidden_hero_cannot_change_the_output(target):
    """The hidden teammates sort before the visible heroes in one match, and after them in the other."""
    visible = {50, 60, 70}
    matches = replace(
        MATCHES[:2], heroes=np.int16([[1, 2, 3, 50, 60, 4, 5, 6, 7, 70], [50, 60, 91, 92, 93, 70, 94, 95, 96, 97]])
    )
    batches = Batches(matches, np.float32([0, 1]), Mask(equally([(2, 1)])), 2, 0, torch.device("cpu"))
    network, outputs = random_network(target), {}
    for batches.epoch in range(300):  # until training has shown just those heroes of each match
        (block,) = batches
        for board, match in zip(block.boards, block.target.tolist(), strict=True):
            if set(board.tolist()) == {0, *visible}:
                outputs[match] = network(board[None], torch.tensor([3]))
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize(
    ("target", "setting", "value"),
    [
        ("linear.Linear", "l2", -5),
        ("linear.Linear", "l2", float("nan")),
        ("linear.Linear", "l2", "ten"),
        ("set_encoder.SetEncoder", "width", 6.5),
        ("set_encoder.SetEncoder", "dropout", 1.0),
        ("transformer.SlotTransformer", "dropout", float("nan")),
        ("transformer.SlotTransformer", "layers", True),
        ("transformer.SlotTransformer", "heads", 5),
        ("transformer.SlotTransformer", "signed", 2),
    ],
)
def test_a_bad_setting_is_refused_by_name(target, setting, value):
    with pytest.raises(UserError, match=f"arch.{setting}={value} must"):
        build_network({**arch(target), setting: value}, 201)


@pytest.mark.parametrize("pool", ["mean", "max", "attention"])
def test_a_pool_agrees_with_a_plain_loop_and_gives_each_teams_size(pool):
    network = build_network({**arch("set_encoder.SetEncoder"), "pool": pool, "width": 8}, 201)
    teams, encoded = BOARDS.reshape(-1, 5)[::7], network.encode(network.hero)
    pools = {
        "mean": lambda members: members.mean(0),
        "max": lambda members: members.amax(0),
        "attention": lambda members: (members @ network.query).softmax(0) @ members,
    }
    for team, pooled in zip(teams, network.pooled(teams), strict=True):
        members = encoded[team[team > 0]]
        expected = pools[pool](members) if len(members) else torch.zeros(8)
        torch.testing.assert_close(pooled, torch.cat([expected, torch.tensor([len(members) / 5])]))
    with torch.autocast("cpu", torch.bfloat16):
        network(BOARDS.repeat(4, 1), BRACKET.repeat(4)).sum().backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())
    assert not network.hero.grad[0].any()


@pytest.mark.parametrize("target", TARGETS)
def test_the_empty_slot_has_no_weights_of_its_own(target):
    network = random_network(target)
    network(BOARDS, BRACKET).sum().backward()
    tables = [w.grad.movedim(list(w.shape).index(201), 0) for w in network.parameters() if 201 in w.shape]
    assert tables
    assert not any(table[0].any() for table in tables)


@pytest.mark.parametrize("target", TARGETS[1:])
def test_order_within_a_team_cannot_matter(target):
    network = random_network(target)
    torch.testing.assert_close(network(BOARDS[:, [3, 0, 4, 2, 1, 9, 8, 5, 7, 6]], BRACKET), network(BOARDS, BRACKET))


@pytest.mark.parametrize("target", TARGETS[2:])
def test_hero_terms_change_sign_with_the_sides(target):
    network, lineups, rank = random_network(target), BOARDS[-8:], torch.full((8,), 2)
    twice_the_bias = network(lineups, rank) + network(swap_sides(lineups), rank)
    assert twice_the_bias.std() < 1e-5


def test_term_sum_equals_a_plain_loop():
    torch.manual_seed(0)
    terms = Terms(torch.randn(8), torch.randn(8, 201), torch.randn(2, 201, 201))
    for board, rank, total in zip(
        BOARDS[-8:], BRACKET[-8:], sum(TermSum()(terms, BOARDS[-8:], BRACKET[-8:])), strict=True
    ):
        radiant, dire = board.view(2, 5).tolist()
        expected = terms.bias[rank] + sum(terms.pairs[1, a, b] for a in radiant for b in dire)
        for sign, team in ((1, radiant), (-1, dire)):
            expected += sign * (
                terms.strength[rank, team].sum() + sum(terms.pairs[0][pair] for pair in combinations(team, 2))
            )
        assert float(total) == pytest.approx(float(expected), abs=1e-4)


def test_spreading_errors_over_the_terms_is_the_gradient_of_their_sum():
    torch.manual_seed(0)
    terms = Terms(*(torch.randn(shape, requires_grad=True) for shape in [(8,), (8, 201), (2, 201, 201)]))
    errors = torch.randn(len(BOARDS))
    expected = torch.autograd.grad(errors @ sum(TermSum()(terms, BOARDS, BRACKET)), terms)
    torch.testing.assert_close(tuple(TermSum().spread(errors, 201, BOARDS, BRACKET)), expected)


@pytest.mark.parametrize("target", TARGETS)
def test_an_enlarged_table_scores_as_before(target):
    small, large = random_network(target), build_network(arch(target), 260)
    load_enlarged(large, small.state_dict())
    torch.testing.assert_close(large(BOARDS, BRACKET), small(BOARDS, BRACKET))
    assert large(make_boards([([259], [])]), torch.tensor([1])).isfinite().all()


def test_scoring_avoids_rows_that_training_did_not_reach():
    network, games = random_network(TARGETS[0]), np.arange(201) != 7
    scorer = NetworkScorer(network, games, np.array([0, 0, 30, 0, 10, 0, 0, 0]))
    board = make_boards([([9], [11])])

    def chance(boards, bracket):
        return float(scorer(boards, torch.tensor([bracket])).sigmoid())

    assert chance(make_boards([([7, 9], [11])]), 2) == chance(board, 2) != chance(board, 4)
    for bracket in (ANY_RANK, 0, 7):
        assert chance(board, bracket) == pytest.approx(0.75 * chance(board, 2) + 0.25 * chance(board, 4), abs=1e-6)
    with pytest.raises(UserError, match="Hero id 201 is beyond"):
        chance(make_boards([([201], [])]), 2)


def saved(path, target, config=None):
    lineage = [Ancestor("hash", "match_id", False, True, [1, 100], None)]
    card = Card(
        "id",
        "name",
        upgraded_card({"mode": "mode", "config": {"arch": config or arch(target)}})["config"],
        "s",
        "mode",
        100,
        0.5,
        [],
        "now",
        None,
        {},
        [],
        lineage,
    )
    model = SavedModel(random_network(target), count_pairs(MATCHES, 201), card)
    model.save(path)
    return model


@pytest.mark.parametrize("target", TARGETS)
def test_a_saved_model_comes_back_whole(home, target):
    model, loaded = saved(home / "m", target), load_model(home / "m")
    assert loaded.card == model.card
    assert (loaded.pairs.enemy_wins == model.pairs.enemy_wins).all()
    assert torch.equal(loaded.score(BOARDS, BRACKET), model.score(BOARDS, BRACKET))


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b[:-1] + bytes([b[-1] ^ 1]),
        lambda b: b[:-100],
        lambda b: b"",
        lambda b: b.replace(b"0.5,", b"0.6,", 1),
    ],
    ids=["flipped bit", "cut short", "empty", "edited card"],
)
def test_a_damaged_model_is_named(home, damage):
    saved(home / "m", TARGETS[2])
    (home / "m").write_bytes(damage((home / "m").read_bytes()))
    with pytest.raises(UserError, match="m is damaged"):
        load_model(home / "m")


def test_a_model_of_a_newer_format_is_not_called_damaged(home):
    saved(home / "m", TARGETS[2])
    (home / "m").write_bytes((home / "m").read_bytes().replace(f'"format":"{FORMAT}"'.encode(), b'"format":"9"'))
    with pytest.raises(UserError, match="newer dota-draft"):
        load_model(home / "m")


def test_a_model_file_can_call_nothing_but_a_network(home):
    saved(home / "m", TARGETS[2], {"_target_": "os.mkdir", "path": str(home / "made")})
    with pytest.raises(UserError, match="must be a subclass"):
        load_model(home / "m")
