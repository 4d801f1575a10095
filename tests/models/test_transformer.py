"""The fast forward pass against a stock encoder with the same weights."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from dota_draft.draft import masks
from dota_draft.draft.boards import Masker
from dota_draft.models.token_rows import lay_out
from dota_draft.models.transformer import NORMS, SlotTransformer


def random_boards(count, mask=masks.uniform):
    generator = torch.Generator().manual_seed(count)
    lineups = torch.rand(count, 30, generator=generator).topk(10).indices + 1
    boards = Masker(mask(()).probabilities, torch.device("cpu"))(lineups, generator)
    return boards, torch.randint(8, (count,), generator=generator)


def perturbed(**settings):
    """Large random weights, so that no bias or norm is at a value that would hide a mistake."""
    torch.manual_seed(0)
    network = SlotTransformer(31, width=16, **settings)
    for weight in network.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return network


def stock_logits(network, boards, bracket):
    encoder = nn.TransformerEncoder(network.layers[0], len(network.layers), enable_nested_tensor=False)
    encoder.layers = network.layers
    heroes = network.hero[boards] + network.slot + network.side[[0] * 5 + [1] * 5]
    tokens = network.input_norm(torch.cat([network.rank[bracket][:, None], heroes], 1))
    encoded = encoder(tokens, src_key_padding_mask=F.pad(boards == 0, (1, 0)))
    return network.head(network.output_norm(encoded[:, 0])).squeeze(1)


def gradients(network, logits):
    loss = F.binary_cross_entropy_with_logits(logits, (torch.arange(len(logits)) % 3 == 0).to(logits.dtype))
    return torch.autograd.grad(loss, list(network.parameters()))


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("layers", [1, 2, 3])
@pytest.mark.parametrize(
    ("count", "mask"), [(1, masks.uniform), (7, masks.scored), (301, masks.uniform), (40, masks.complete)]
)
def test_outputs_and_gradients_equal_the_stock_encoder(norm, layers, count, mask):
    network, batch = perturbed(norm=norm, layers=layers).double(), random_boards(count, mask)
    ours, stock = network(*batch), stock_logits(network, *batch)
    torch.testing.assert_close(ours, stock)
    torch.testing.assert_close(gradients(network, ours), gradients(network, stock))


@pytest.mark.parametrize("norm", NORMS)
def test_large_batches_equal_the_stock_encoder_in_training_and_scoring(norm):
    network, batch = perturbed(norm=norm), random_boards(3001)
    ours, stock = network(*batch), stock_logits(network, *batch)
    torch.testing.assert_close(gradients(network, ours), gradients(network, stock), atol=1e-4, rtol=1e-3)
    with torch.no_grad():
        torch.testing.assert_close(network.eval()(*batch), stock, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("norm", NORMS)
def test_bfloat16_gradients_stay_close_to_float32(norm):
    network, batch = perturbed(norm=norm), random_boards(2048)
    exact = copy.deepcopy(network)
    with torch.autocast("cpu", torch.bfloat16):
        logits = network(*batch)
    for rounded, reference in zip(gradients(network, logits.float()), gradients(exact, exact(*batch)), strict=True):
        assert (rounded - reference).norm() < 0.1 * reference.norm()


@pytest.mark.parametrize("mask", [masks.uniform, masks.trace])
def test_rows_of_a_training_batch_have_no_gaps(mask):
    boards, bracket = random_boards(2048, mask)
    assert lay_out(boards, bracket, torch.float32).tokens.numel() == (boards > 0).sum() + len(boards)
