"""The path that a GPU takes. This file needs only pytest, torch, Lightning, NumPy and safetensors."""

import contextlib
import copy

import numpy as np
import pytest
import torch

from dota_draft.data.matches import Matches
from dota_draft.draft import masks
from dota_draft.draft.boards import Masker, pack
from dota_draft.models.linear import Linear
from dota_draft.models.pairwise import Hybrid
from dota_draft.models.scoring import NetworkScorer
from dota_draft.models.set_encoder import SetEncoder
from dota_draft.models.transformer import SlotTransformer
from dota_draft.training.fit import fit
from dota_draft.training.recipe import Recipe

pytestmark = pytest.mark.parametrize("build", [SlotTransformer, SetEncoder, Linear, Hybrid])
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def example(build, count):
    torch.manual_seed(0)
    network, lineups = build(201), pack(torch.rand(count, 127).topk(10).indices + 1)
    for weight in network.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    boards = Masker(masks.uniform(()).probabilities, torch.device("cpu"))(lineups, torch.Generator())
    return network, lineups, boards, torch.randint(8, (count,))


def outputs_and_gradients(network, boards, bracket):
    logits = network(boards, bracket)
    return [tensor.cpu() for tensor in (logits, *torch.autograd.grad(logits.square().mean(), network.parameters()))]


def test_a_step_off_the_cpu_never_reads_a_value(build, monkeypatch):
    """Meta tensors hold no values, so anything that would make the host wait for a GPU raises."""
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device: False)  # it knows no meta device
    monkeypatch.setattr(torch, "autocast", lambda device, enabled: contextlib.nullcontext())
    network, _, boards, bracket = example(build, 300)
    logits = network.to("meta")(boards.to("meta"), bracket.to("meta"))
    logits.sum().backward()
    assert logits.shape == (300,)


def test_the_branches_for_a_gpu_compute_the_same(build, monkeypatch):
    network, _, boards, bracket = example(build, 300)
    expected = outputs_and_gradients(network, boards, bracket)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    torch.testing.assert_close(outputs_and_gradients(network, boards, bracket), expected)


@pytest.mark.gpu
@needs_cuda
def test_cuda_agrees_with_the_cpu(build):
    network, _, boards, bracket = example(build, 3000)
    on_gpu = outputs_and_gradients(copy.deepcopy(network).cuda(), boards.cuda(), bracket.cuda())
    torch.testing.assert_close(on_gpu, outputs_and_gradients(network, boards, bracket), atol=1e-4, rtol=1e-3)


@pytest.mark.gpu
@needs_cuda
def test_a_very_large_batch_is_scored(build):
    network, _, boards, bracket = example(build, 300_000)
    cpu, gpu = (NetworkScorer(n, np.ones(201), np.ones(8)) for n in (network, copy.deepcopy(network).cuda()))
    torch.testing.assert_close(gpu(boards, bracket)[::50], cpu(boards[::50], bracket[::50]), atol=1e-4, rtol=1e-3)


@pytest.mark.gpu
@needs_cuda
def test_training_on_cuda_learns(build):
    network, lineups, _, bracket = example(build, 50_000)
    won, none = (lineups[:, :5] < 30).sum(1) > (lineups[:, 5:] < 30).sum(1), np.zeros(50_000, np.int64)
    matches = Matches(
        lineups.short().numpy(), won.numpy(), bracket.byte().numpy(), none, none, none, none[:0], none[:0]
    )
    recipe = Recipe(0, 12, None, 512, 0.005, 0.0, 0.1, "cosine", 1.0, "auto")
    fit(network, matches, matches.radiant_win, masks.complete(()), recipe, torch.device("cuda:0"))
    logits = NetworkScorer(network, np.ones(201), np.ones(8))(lineups, bracket)
    assert ((logits > 0) == won).float().mean() > 0.9
