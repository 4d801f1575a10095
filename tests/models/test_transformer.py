"""The fast forward pass against the plain one, and the plain one against a stock encoder, on the same weights."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from dota_draft.data.simulator import Simulation, simulate
from dota_draft.draft import masks
from dota_draft.draft.boards import Masker
from dota_draft.models.fast_transformer import lay_out
from dota_draft.models.scoring import network_logits
from dota_draft.models.transformer import NORMS, SlotTransformer
from dota_draft.training.fit import fit
from dota_draft.training.settings import FitSettings


def random_boards(count, mask=masks.uniform):
    generator = torch.Generator().manual_seed(count)
    lineups = torch.rand(count, 30, generator=generator).topk(10).indices + 1
    boards = Masker(mask(()).probabilities, torch.device("cpu"))(lineups, generator)
    return boards, torch.randint(8, (count,), generator=generator)


def perturbed(**settings):
    """Large random weights, so that no bias or norm is at a value that would hide a mistake."""
    torch.manual_seed(0)
    network = SlotTransformer(31, width=16, signed=0.5, init="even", **settings)
    for weight in network.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return network


def plain_logits(network, boards, bracket):
    return network.head(network.output_norm(network.encode(boards, bracket))).squeeze(1)


@pytest.mark.parametrize("norm", NORMS)
def test_the_plain_model_is_a_stock_encoder(norm):
    network, (boards, bracket) = perturbed(norm=norm), random_boards(200)
    layer = nn.TransformerEncoderLayer(16, 4, 64, 0.0, batch_first=True, norm_first=norm == "pre")
    encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    encoder.layers.load_state_dict(network.layers.state_dict())
    heroes = network.hero[boards]
    heroes[:, 5:, :8] *= -1
    heroes = heroes + network.slot + network.side.repeat_interleave(5, 0)
    tokens = network.input_norm(torch.cat([network.rank[bracket][:, None], heroes], 1))
    expected = encoder(tokens, src_key_padding_mask=F.pad(boards == 0, (1, 0)))[:, 0]
    torch.testing.assert_close(network.encode(boards, bracket), expected)


def test_hooks_fire_while_they_are_set_and_change_no_answer():
    network, batch, seen = perturbed(), random_boards(20), []
    fast = network_logits(network, *batch)
    with network.layers[0].linear1.register_forward_hook(lambda module, given, output: seen.append(output.shape)):
        torch.testing.assert_close(network_logits(network, *batch), fast)
    assert seen == [(20, 11, 4 * 16)]
    with network.head.register_forward_pre_hook(lambda module, given: 0 * given[0]):
        assert torch.equal(network_logits(network, *batch), network.head.bias.expand(20))
    assert torch.equal(network_logits(network, *batch), fast)


def test_a_subclass_runs_as_it_is_written():
    class Doubled(SlotTransformer):
        def encode(self, boards, bracket):
            return 2 * super().encode(boards, bracket)

    network, doubled, batch = perturbed(norm="post"), Doubled(31, 16, norm="post", signed=0.5), random_boards(20)
    doubled.load_state_dict(network.state_dict())
    torch.testing.assert_close(doubled(*batch), 2 * network(*batch) - network.head.bias)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("init", "learns"), [("even", False), ("by_side", True)])
def test_a_short_run_stays_on_the_plateau_only_from_the_even_start(init, learns, seed):
    """The side with more heroes below id 30 wins."""
    matches = simulate(Simulation(20_000))
    won = (matches.heroes[:, :5] < 30).sum(1) > (matches.heroes[:, 5:] < 30).sum(1)
    torch.manual_seed(seed)
    network = SlotTransformer(201, width=32, init=init)
    recipe = FitSettings(seed, 1, None, 256, 0.002, 0.01, 0.1, "cosine", 1.0, "float32")
    fit(network, matches, won, masks.uniform(()), recipe, torch.device("cpu"))
    logits = network_logits(network, torch.from_numpy(matches.heroes), torch.from_numpy(matches.bracket))
    outcomes = torch.from_numpy(won).float()
    constant = F.binary_cross_entropy(outcomes.mean().expand_as(outcomes), outcomes)
    gain = constant - F.binary_cross_entropy_with_logits(logits, outcomes)
    assert (gain > 0.005) == learns


def gradients(network, logits):
    loss = F.binary_cross_entropy_with_logits(logits, (torch.arange(len(logits)) % 3 == 0).to(logits.dtype))
    return torch.autograd.grad(loss, list(network.parameters()))


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("layers", [1, 2, 3])
@pytest.mark.parametrize(
    ("count", "mask"), [(1, masks.uniform), (7, masks.scored), (301, masks.uniform), (40, masks.complete)]
)
def test_outputs_and_gradients_equal_the_plain_model(norm, layers, count, mask):
    network, batch = perturbed(norm=norm, layers=layers).double(), random_boards(count, mask)
    fast, plain = network(*batch), plain_logits(network, *batch)
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(gradients(network, fast), gradients(network, plain))


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("layers", [1, 2])
def test_large_batches_equal_the_plain_model_in_training_and_scoring(norm, layers):
    network, batch = perturbed(norm=norm, layers=layers), random_boards(3001)
    fast, plain = network(*batch), plain_logits(network, *batch)
    torch.testing.assert_close(gradients(network, fast), gradients(network, plain), atol=1e-4, rtol=1e-3)
    with torch.no_grad():
        torch.testing.assert_close(network.eval()(*batch), plain, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("layers", [1, 2])
def test_bfloat16_gradients_stay_close_to_float32(norm, layers):
    network, batch = perturbed(norm=norm, layers=layers), random_boards(2048)
    exact = copy.deepcopy(network)
    with torch.autocast("cpu", torch.bfloat16):
        logits = network(*batch)
    for rounded, reference in zip(gradients(network, logits.float()), gradients(exact, exact(*batch)), strict=True):
        assert (rounded - reference).norm() < 0.1 * reference.norm()


@pytest.mark.parametrize("mask", [masks.uniform, masks.trace])
def test_rows_of_a_training_batch_have_no_gaps(mask):
    boards, bracket = random_boards(2048, mask)
    assert lay_out(boards, bracket, torch.zeros(318, 16)).tokens.numel() == (boards > 0).sum() + len(boards)
