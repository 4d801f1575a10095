"""The path that a GPU takes. This file needs only pytest, torch, Lightning, NumPy and safetensors."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn.utils import parameters_to_vector
from torch.utils._python_dispatch import TorchDispatchMode

from dota_draft.data.matches import Matches
from dota_draft.draft import masks
from dota_draft.draft.boards import Masker, pack
from dota_draft.errors import UserError
from dota_draft.models.linear import Linear
from dota_draft.models.pairwise import Hybrid
from dota_draft.models.scoring import NetworkScorer
from dota_draft.models.set_encoder import SetEncoder
from dota_draft.models.transformer import SlotTransformer
from dota_draft.teacher.term_sums import MatchSums
from dota_draft.training import device as devices
from dota_draft.training.augmentations import Swap
from dota_draft.training.batches import Batches
from dota_draft.training.capture import CapturedStep, can_be_captured
from dota_draft.training.fit import fit
from dota_draft.training.optimizers import build_optimizers
from dota_draft.training.settings import FitSettings
from dota_draft.training.step import Step
from dota_draft.training.targets import Lesson, teacher

CPU = torch.device("cpu")
RECIPE = FitSettings(0, 12, None, 64, 0.005, 0.01, 0.1, "cosine", 1.0, "float32")
MUON = {"_target_": "dota_draft.training.optimizers.muon", "matrix_lr": 0.005, "momentum": 0.9}
every_network = pytest.mark.parametrize("build", [SlotTransformer, SetEncoder, Linear, Hybrid])
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def example(build, count):
    torch.manual_seed(0)
    network, lineups = build(201), pack(torch.rand(count, 127).topk(10).indices + 1)
    for weight in network.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    boards = Masker(masks.uniform(()).probabilities, CPU)(lineups, torch.Generator())
    return network, lineups, boards, torch.randint(8, (count,))


def as_matches(lineups, bracket):
    """The side with more heroes below id 30 wins."""
    won, none = (lineups[:, :5] < 30).sum(1) > (lineups[:, 5:] < 30).sum(1), np.zeros(len(lineups), np.int64)
    return Matches(lineups.short().numpy(), won.numpy(), bracket.byte().numpy(), none, none, none, none[:0], none[:0])


def step_and_batches(build, recipe, device=CPU):
    """Ten full batches and a short one."""
    network, lineups, _, bracket = example(build, 650)
    network, matches = Swap(network).to(device), as_matches(lineups, bracket)
    batches = Batches(matches, matches.radiant_win, masks.uniform(()), 64, 0, device, one_at_a_time=True)
    optimizers = build_optimizers(recipe.optimizer, network, recipe.lr, recipe.weight_decay)
    return Step(network, optimizers, batches, recipe), list(batches)


def outputs_and_gradients(network, boards, bracket):
    logits = network(boards, bracket)
    return [tensor.cpu() for tensor in (logits, *torch.autograd.grad(logits.square().mean(), network.parameters()))]


class Trace(TorchDispatchMode):
    """Every operator that runs, with its arguments: tensors by their shapes, and anything else by its value."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.calls.append(
            (operator, torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.size, (args, kwargs)))
        )
        return operator(*args, **(kwargs or {}))


@every_network
@pytest.mark.parametrize("optimizer", [RECIPE.optimizer, MUON], ids=["adamw", "muon"])
def test_a_step_reads_no_value_and_runs_the_same_operators_on_any_batch_at_any_rate(build, optimizer, monkeypatch):
    """What a CUDA graph needs."""
    step, batches = step_and_batches(build, replace(RECIPE, optimizer=optimizer, ema=0.9))
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    for group in step.groups:
        group["lr"] = torch.tensor(group["lr"])
    traces = []
    for share, batch in zip((0.1, 0.5, 1.0), batches, strict=False):
        step.set_learning_rates(share)
        with Trace() as trace:
            step(batch)
        traces.append([call for call in trace.calls if call[0].namespace == "aten"])
    assert traces[1] == traces[2]
    waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    assert not [operator for operator, _ in traces[2] if waits & set(operator.tags)]


@every_network
def test_forward_and_backward_need_no_values(build, monkeypatch):
    """Fake tensors hold none, so anything that would make the host wait for a GPU raises."""
    network, _, boards, bracket = example(build, 300)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    with FakeTensorMode(allow_non_fake_inputs=True) as fake:
        weights = {name: fake.from_tensor(weight) for name, weight in network.named_parameters()}
        logits = torch.func.functional_call(network, weights, (fake.from_tensor(boards), fake.from_tensor(bracket)))
        gradients = torch.autograd.grad(logits.sum(), list(weights.values()))
    assert [gradient.shape for gradient in gradients] == [weight.shape for weight in network.parameters()]


@every_network
def test_the_branches_for_a_gpu_compute_the_same(build, monkeypatch):
    network, _, boards, bracket = example(build, 300)
    if build is SlotTransformer:
        network.double()  # its start gives gradients so large that float32's rounding exceeds the tolerance
    expected = outputs_and_gradients(network, boards, bracket)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    torch.testing.assert_close(outputs_and_gradients(network, boards, bracket), expected)


def test_the_teachers_passes_keep_to_their_device_until_they_end(monkeypatch):
    """A `meta` tensor holds no values and cannot be added to one on the CPU."""
    _, lineups, _, bracket = example(Linear, 300)
    sums = MatchSums(as_matches(lineups, bracket), 201, torch.device("meta"))
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: tensor)
    results = [sums.logits(Hybrid(201).taught), *sums.gradient(torch.ones(300))]
    assert [tuple(result.shape) for result in results if result.is_meta] == [(300,), (8,), (8, 201), (2, 201, 201)]


def test_the_linear_model_uses_no_product_that_autocast_would_round():
    network, _, boards, bracket = example(Linear, 10)
    with Trace() as trace:
        network(boards, bracket)
    assert not {operator.overloadpacket.__name__ for operator, _ in trace.calls} & {"mv", "mm", "addmv", "addmm", "bmm"}


def faithful(step, inputs):
    step(inputs)  # as the real recorder's warm-up does
    return lambda: step(inputs)


def failing(step, inputs):
    step(inputs)
    raise RuntimeError("operation not permitted when stream is capturing")


def with_stale_inputs(step, inputs):
    frozen = inputs.clone()
    return lambda: step(frozen)


def with_a_frozen_rate(step, inputs):
    frozen = [group["lr"] for group in step.groups]

    def replay():
        live = [group["lr"] for group in step.groups]
        for group, rate in zip(step.groups, frozen, strict=True):
            group["lr"] = rate
        loss = step(inputs)
        for group, rate in zip(step.groups, live, strict=True):
            group["lr"] = rate
        return loss

    return replay


def weights_after(step, run, batches):
    torch.manual_seed(1)
    for number, batch in enumerate(batches):
        step.set_learning_rates(0.5 + number / 1000)  # a real schedule moves slowly
        run(batch)
    return parameters_to_vector([*step.weights, *step.average.sums])


@pytest.mark.parametrize("record", [faithful, failing, with_stale_inputs, with_a_frozen_rate])
def test_only_a_faithful_capture_is_trusted_and_none_changes_the_model(record, caplog):
    recipe = replace(RECIPE, optimizer=MUON, ema=0.9)
    (eager, batches), (step, _) = (step_and_batches(lambda n: SetEncoder(n, 16, 0.2), recipe) for _ in range(2))
    captured = CapturedStep(step, record)
    assert torch.equal(weights_after(step, captured, batches), weights_after(eager, eager, batches))
    assert captured.trusted == (record is faithful)
    assert ("without a CUDA graph" in caplog.text) != captured.trusted


def test_a_users_code_is_never_captured():
    class Mine(Linear):
        pass

    assert can_be_captured(step_and_batches(Linear, RECIPE)[0])
    assert not can_be_captured(step_and_batches(Mine, RECIPE)[0])


@pytest.fixture
def uncached_probes():
    yield
    devices._fault.cache_clear()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch that cannot use a card")
def test_a_visible_card_that_cannot_compute_is_passed_over_and_named(monkeypatch, uncached_probes):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert devices.choose_device("auto") == CPU
    assert "A GPU is present, but torch cannot use it" in devices.idle_gpu_note()
    with pytest.raises(UserError, match=r"device=cuda cannot be used \(.+\)\. Install"):
        devices.choose_device("cuda")


def test_auto_takes_the_first_card_that_works_and_asks_that_card_for_bfloat16(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(devices, "_fault", {"cuda:0": "no kernel image is available"}.get)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: [(5, 2), (8, 6)][device.index])
    assert (devices.choose_device("auto"), devices.idle_gpu_note()) == (torch.device("cuda:1"), None)
    assert [devices.trains_in_bfloat16("auto", torch.device("cuda", card)) for card in (0, 1)] == [False, True]


@pytest.mark.parametrize("listed", [False, True])
def test_a_torch_without_cuda_is_named_only_beside_a_card(monkeypatch, listed):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(devices, "_driver_lists_a_card", lambda: listed)
    assert ("built without CUDA" in (devices.idle_gpu_note() or "")) == listed


@pytest.mark.gpu
@needs_cuda
@every_network
def test_cuda_agrees_with_the_cpu(build):
    network, _, boards, bracket = example(build, 3000)
    on_gpu = outputs_and_gradients(copy.deepcopy(network).cuda(), boards.cuda(), bracket.cuda())
    torch.testing.assert_close(on_gpu, outputs_and_gradients(network, boards, bracket), atol=1e-4, rtol=1e-3)


@pytest.mark.gpu
@needs_cuda
@every_network
def test_cuda_in_its_default_precision_stays_close_to_the_cpu(build):
    network, _, boards, bracket = example(build, 3000)
    rounding = devices.trains_in_bfloat16("auto", torch.device("cuda:0"))
    with torch.autocast("cuda", torch.bfloat16, enabled=rounding):
        on_gpu = copy.deepcopy(network).cuda()(boards.cuda(), bracket.cuda())
    exact = network(boards, bracket)
    assert (on_gpu.float().cpu() - exact).norm() < (1e-5 if build is Linear else 0.03) * exact.norm()


@pytest.mark.gpu
@needs_cuda
@every_network
def test_a_cuda_graph_passes_its_checks(build):
    recipe = replace(RECIPE, optimizer=MUON, ema=0.9, precision="auto")
    step, batches = step_and_batches(build, recipe, torch.device("cuda:0"))
    captured = CapturedStep(step)
    weights_after(step, captured, batches)
    assert captured.trusted, captured.failure


@pytest.mark.gpu
@needs_cuda
@every_network
def test_a_very_large_batch_is_scored(build):
    network, _, boards, bracket = example(build, 300_000)
    cpu, gpu = (NetworkScorer(n, np.ones(201), np.ones(8)) for n in (network, copy.deepcopy(network).cuda()))
    torch.testing.assert_close(gpu(boards, bracket)[::50], cpu(boards[::50], bracket[::50]), atol=1e-4, rtol=1e-3)


@pytest.mark.gpu
@needs_cuda
@every_network
def test_training_on_cuda_learns(build):
    network, lineups, _, bracket = example(build, 50_000)
    matches, recipe = as_matches(lineups, bracket), replace(RECIPE, batch_size=512, precision="auto")
    fit(network, matches, matches.radiant_win, masks.complete(()), recipe, torch.device("cuda:0"))
    logits = NetworkScorer(network, np.ones(201), np.ones(8))(lineups, bracket)
    assert ((logits > 0).numpy() == matches.radiant_win).mean() > 0.9


@pytest.mark.gpu
@needs_cuda
def test_a_teacher_fitted_on_cuda_agrees_with_the_cpus():
    _, lineups, _, bracket = example(Linear, 20_000)
    matches = replace(as_matches(lineups, bracket), radiant_win=np.random.default_rng(0).random(20_000) < 0.5)
    cpu, gpu = (teacher(Lesson(matches, 201, device), 0.6, False) for device in (CPU, torch.device("cuda:0")))
    np.testing.assert_allclose(gpu.values, cpu.values, atol=1e-4)
