"""The path that a GPU takes. With `--noconftest`, it needs only pytest, torch, Lightning, NumPy and safetensors."""

import copy
import gc
import os
import weakref
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.accelerators import CUDAAccelerator
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn.utils import parameters_to_vector
from torch.utils._python_dispatch import TorchDispatchMode

from dota_draft.caller import without_garbage_collection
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
from dota_draft.training.capture import WARM_UP_STEPS, CapturedStep, can_be_captured, record_cuda_graph
from dota_draft.training.fit import Watch, fit
from dota_draft.training.lightning import run_trainer
from dota_draft.training.module import DraftModule
from dota_draft.training.optimizers import build_optimizers
from dota_draft.training.settings import FitSettings
from dota_draft.training.step import Step
from dota_draft.training.targets import Lesson, teacher

CPU = torch.device("cpu")
RECIPE = FitSettings(0, 12, None, 64, 0.005, 0.01, 0.1, "cosine", 1.0, "float32")
MUON = {"_target_": "dota_draft.training.optimizers.muon", "matrix_lr": 0.005, "momentum": 0.9}
every_network = pytest.mark.parametrize("build", [SlotTransformer, SetEncoder, Linear, Hybrid])
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device, and make test-gpu")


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


def fit_briefly(device, network=None, watch=None, precision="float32"):
    """Two epochs of ten full batches and a short one."""
    built, lineups, _, bracket = example(SlotTransformer, 650)
    network, matches = network or built, as_matches(lineups, bracket)
    recipe = replace(RECIPE, epochs=2, precision=precision)
    fit(network, matches, matches.radiant_win, masks.uniform(()), recipe, device, watch)
    return network


def watch_captures(monkeypatch, record=record_cuda_graph):
    """Every `CapturedStep` that `fit` makes, with weak references to its replay and its matches."""
    seen = SimpleNamespace(steps=[], held=[], replays=0)

    def recording(step, batch):
        replay = record(step, batch)

        def counted():
            seen.replays += 1
            return replay()

        seen.held += [weakref.ref(replay), weakref.ref(batch.source)]
        return counted

    def captured_step(step):
        seen.steps.append(CapturedStep(step, recording))
        return seen.steps[-1]

    monkeypatch.setattr("dota_draft.training.module.CapturedStep", captured_step)
    return seen


@pytest.mark.parametrize(
    "device", [CPU, pytest.param(torch.device("cuda:0"), marks=[pytest.mark.gpu, needs_cuda])], ids=str
)
@every_network
def test_fit_keeps_its_graph_to_the_end_and_then_frees_it(device, build, monkeypatch, recwarn):
    """On the CPU, a faithful recorder stands in for CUDA's."""
    if device == CPU:
        monkeypatch.setattr(DraftModule, "on_gpu", True)
    seen = watch_captures(monkeypatch, faithful if device == CPU else record_cuda_graph)
    with without_garbage_collection():
        fit_briefly(device, example(build, 1)[0], precision="auto")
        assert [reference() for reference in seen.held] == [None, None]
    assert [step.failure for step in seen.steps] == [""]
    assert seen.replays == 2 * 10 - WARM_UP_STEPS
    assert not [warning for warning in recwarn if "capturable" in str(warning.message)]


def test_a_fit_that_fails_frees_its_graph_too(monkeypatch):
    monkeypatch.setattr(DraftModule, "on_gpu", True)
    seen = watch_captures(monkeypatch, faithful)
    with without_garbage_collection(), pytest.raises(ZeroDivisionError):
        fit_briefly(CPU, watch=Watch(curves=lambda: 1 / 0))
    assert seen.replays and seen.held[0]() is None


def test_no_garbage_is_collected_during_a_capture(monkeypatch):
    collecting = []
    for name in ("CUDAGraph", "Stream", "device", "current_stream", "stream", "graph"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    record_cuda_graph(MagicMock(side_effect=lambda batch: collecting.append(gc.isenabled())), None)
    assert collecting == [True, False] and gc.isenabled()  # the first step is a warm-up


def test_training_on_the_cpu_never_starts_cuda(monkeypatch):
    """With an old driver, torch counts a card and calls it available, and then raises as CUDA starts."""

    def start_cuda(*_):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    expected = parameters_to_vector(fit_briefly(CPU).parameters())
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch._C, "_accelerator_getAccelerator", lambda: torch.device("cuda"))
    monkeypatch.setattr(torch.cuda.random, "_lazy_init", start_cuda)  # for Lightning's `isolate_rng`
    monkeypatch.setattr(torch.accelerator, "current_stream", start_cuda)  # for AdamW's check for a capture
    assert torch.equal(parameters_to_vector(fit_briefly(CPU).parameters()), expected)
    assert torch.cuda.is_available()


@pytest.mark.parametrize("order", [None, "FASTEST_FIRST"])
def test_lightning_leaves_the_order_of_the_cards_as_it_was(order, monkeypatch):
    monkeypatch.setattr(os, "environ", {"CUDA_DEVICE_ORDER": order} if order else {})
    monkeypatch.setattr(torch.cuda, "device", MagicMock())
    monkeypatch.setattr(torch.random, "fork_rng", MagicMock())
    monkeypatch.setattr(pl.Trainer, "__init__", lambda *_, **__: None)
    monkeypatch.setattr(pl.Trainer, "fit", lambda *_, **__: CUDAAccelerator.set_nvidia_flags(0))
    run_trainer(None, 1, torch.device("cuda:0"), [], None, None)
    assert os.environ.get("CUDA_DEVICE_ORDER") == order


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        ("The NVIDIA driver on your system is too old (found version 12040). Please update", "Install a build"),
        ("CUDA error: no kernel image is available for execution on the device\nFor debugging", "Install a build"),
        ("CUDA error: out of memory\nFor debugging", "Another program"),
        ("CUDA out of memory. Tried to allocate 2.00 MiB", "Another program"),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", "Another program"),
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", "Another program"),
    ],
)
def test_a_visible_card_that_cannot_compute_is_passed_over_and_named(error, advice, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", MagicMock(side_effect=RuntimeError(error)))
    assert devices.choose_device("auto") == CPU
    assert f"torch cannot use it ({error[:15]}" in devices.idle_gpu_note()
    with pytest.raises(UserError, match=rf"device=cuda cannot be used\. .+\)\. {advice}"):
        devices.choose_device("cuda")


def test_the_first_card_that_works_is_taken_and_asked_for_bfloat16_and_no_later_one_is_tried(monkeypatch):
    probe = MagicMock(side_effect={"cuda:0": "no kernel image is available"}.get)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(devices, "_fault", probe)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: [(5, 2), (8, 6)][device.index])
    assert devices.choose_device("auto") == devices.choose_device("cuda") == torch.device("cuda:1")
    assert devices.idle_gpu_note() is None
    assert [devices.trains_in_bfloat16("auto", torch.device("cuda", card)) for card in (0, 1)] == [False, True]
    for name, message in [("cuda:0", "no kernel image"), ("cuda:3", "It has: cpu, cuda:0"), ("gpu", "Unknown")]:
        with pytest.raises(UserError, match=message):
            devices.choose_device(name)
    assert {call.args[0] for call in probe.mock_calls} == {"cuda:0", "cuda:1"}


@pytest.mark.parametrize(("listed", "visible", "named"), [(False, "0", False), (True, "0", True), (True, "", False)])
def test_a_torch_without_cuda_is_named_only_beside_a_card(monkeypatch, listed, visible, named):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(devices, "_driver_lists_a_card", lambda: listed)
    assert ("built without CUDA" in (devices.idle_gpu_note() or "")) == named


def test_apple_silicon_trains_on_its_cpu_in_float32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"architecture": "arm64", "neon": True, "bf16": True})
    assert devices.choose_device("auto") == CPU and not devices.trains_in_bfloat16("auto", CPU)
    with pytest.raises(UserError, match="Apple silicon trains on its CPU"):
        devices.choose_device("mps")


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
