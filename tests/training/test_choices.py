"""Optimisers, augmentations, averaging and callbacks, and what `fit` leaves behind."""

import copy
import logging
import signal
from dataclasses import replace

import pytest
import pytorch_lightning as pl
import torch
import yaml
from torch.nn.utils import parameters_to_vector

from dota_draft.data.simulator import Simulation, simulate
from dota_draft.draft import masks
from dota_draft.draft.boards import swap_sides
from dota_draft.errors import UserError
from dota_draft.home import shipped
from dota_draft.models.linear import Linear
from dota_draft.models.set_encoder import SetEncoder
from dota_draft.models.transformer import SlotTransformer
from dota_draft.training import fit as fitting
from dota_draft.training.augmentations import Swap
from dota_draft.training.fit import Watch, fit
from dota_draft.training.optimizers import Muon, build_optimizers
from dota_draft.training.settings import FitSettings

CPU, MATCHES = torch.device("cpu"), simulate(Simulation(500))
RECIPE = FitSettings(0, 3, None, 128, 0.01, 0.01, 0.25, "cosine", 1.0, "float32")
STEPS = 12


def shipped_optimizer(name):
    return yaml.safe_load((shipped("conf") / "optimizer" / f"{name}.yaml").read_text())["optimizer"]


def small_set():
    return SetEncoder(201, width=16, dropout=0.2)


def trained(build=small_set, watch=None, **settings):
    torch.manual_seed(0)
    network = build()
    fit(network, MATCHES, MATCHES.radiant_win, masks.uniform(()), replace(RECIPE, **settings), CPU, watch)
    return parameters_to_vector(network.parameters())


def callback(name, **settings):
    return {"mine": {"_target_": f"{__name__}.{name}", **settings}}


class Recorder(pl.Callback):
    def __init__(self, weights, hooks):
        self.weights, self.hooks = weights, hooks

    def on_after_backward(self, *_):
        self.hooks.append("backward")

    def on_before_optimizer_step(self, *_):
        self.hooks.append("step")

    def on_train_batch_end(self, trainer, module, *_):
        self.weights.append(parameters_to_vector(module.network.parameters()).detach())
        module.zero_grad()  # must not cut the gradients off from clipping

    def on_train_epoch_end(self, trainer, module):
        self.log("mine/steps", float(len(self.weights)))


class Shrinker(pl.Callback):
    """Changes the weights by an amount that depends on its own state."""

    def __init__(self):
        self.epochs = 0

    def state_dict(self):
        return {"epochs": self.epochs}

    def load_state_dict(self, state):
        self.epochs = state["epochs"]

    def on_train_epoch_end(self, trainer, module):
        self.epochs += 1
        next(module.network.parameters()).data /= self.epochs

    def on_train_end(self, trainer, module):
        next(module.network.parameters()).data += 1


def test_muon_steps_as_torchs_does():
    torch.manual_seed(0)
    start = [torch.randn(24, 8), torch.randn(8, 32)]
    ours, theirs = copy.deepcopy(start), copy.deepcopy(start)
    optimizers = Muon(ours, 0.1, 0.2, 0.9), torch.optim.Muon(theirs, 0.1, 0.2, 0.9)
    for _ in range(4):
        for our, their in zip(ours, theirs, strict=True):
            our.grad = their.grad = torch.randn_like(our)
        for optimizer in optimizers:
            optimizer.step()
    for first, our, their in zip(start, ours, theirs, strict=True):
        assert (our - their).norm() < 0.03 * (their - first).norm()  # torch's rounds to bfloat16


def test_muon_gets_the_matrices_and_adamw_the_rest():
    network = SlotTransformer(201, width=16, layers=1)
    names = {weight: name.removeprefix("layers.0.") for name, weight in network.named_parameters()}
    muon, adamw = (o.param_groups[0] for o in build_optimizers(shipped_optimizer("muon"), network, 0.5, 0.0))
    matrices = ["hero", "self_attn.in_proj_weight", "self_attn.out_proj.weight", "linear1.weight", "linear2.weight"]
    assert [names[weight] for weight in muon["params"]] == matrices
    assert (len(adamw["params"]), adamw["lr"]) == (len(names) - 5, 0.5)


def test_an_optimizer_of_torchs_gets_the_runs_rate_and_its_own_settings():
    plain = {"epochs": 1, "batch_size": 500, "warmup": 0, "weight_decay": 0}
    sgd = {"_target_": "torch.optim.SGD"}
    step = trained(lambda: Linear(201), optimizer=sgd, **plain)
    assert step.any()
    torch.testing.assert_close(trained(lambda: Linear(201), optimizer=sgd, lr=0.03, **plain), 3 * step)
    torch.testing.assert_close(trained(lambda: Linear(201), optimizer={**sgd, "maximize": True}, **plain), -step)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer": {"_target_": "torch.optim.SGD", "momentum": -1}}, "Invalid momentum"),
        ({"optimizer": {"_target_": "torch.optim.SGD", "beta": 1}}, "beta"),
        ({"optimizer": shipped_optimizer("muon") | {"matrix_lr": -1}}, "optimizer.matrix_lr=-1"),
        ({"ema": 1}, "ema=1"),
        ({"callbacks": {"mine": {"_target_": "torch.nn.ReLU"}}}, "callbacks.mine must be"),
        ({"callbacks": {"mine": "EarlyStopping"}}, "callbacks.mine needs a _target_"),
    ],
)
def test_a_bad_choice_is_refused_by_name(settings, message):
    with pytest.raises(UserError, match=message):
        trained(**settings)


def test_swap_scores_both_sides_alike_and_trains_on_each_view_half_the_time():
    torch.manual_seed(0)
    network, boards = Swap(SetEncoder(201, width=8)), torch.from_numpy(MATCHES.heroes).long()
    rank = torch.full((500,), 3)
    network.advantage.data += 0.2
    scored = network.eval()(boards, rank)
    torch.testing.assert_close(scored + network(swap_sides(boards), rank), torch.full((500,), 0.4))
    lead = network.train()(boards, rank) - 0.2
    as_radiant = torch.isclose(lead, network.network(boards, rank), atol=1e-6)
    as_dire = torch.isclose(lead, -network.network(swap_sides(boards), rank), atol=1e-6)
    assert (as_radiant ^ as_dire).all()
    assert 200 < as_dire.sum() < 300


def test_a_penalty_still_applies_inside_an_augmentation():
    free, held = (trained(lambda l2=l2: Swap(Linear(201, l2))).narrow(0, 9, 201) for l2 in (0, 1000))
    assert held.norm() < 0.5 * free.norm()


def test_ema_keeps_the_weighted_average_of_every_steps_weights_and_curves_measure_it():
    torch.manual_seed(0)
    network, weights, seen = small_set(), [], []
    trained(callbacks=callback("Recorder", weights=weights, hooks=[]))

    def curves():
        seen.append(parameters_to_vector(network.parameters()).detach())
        return {}

    kept = trained(lambda: network, Watch(curves), ema=0.8)
    for average, steps in ((seen[0], 4), (kept, STEPS)):
        shares = 0.8 ** torch.arange(steps).flip(0)
        torch.testing.assert_close(average, shares @ torch.stack(weights[:steps]) / shares.sum())


def test_a_callback_sees_every_step_changes_nothing_and_adds_its_curves():
    hooks, curves = [], []
    watch = Watch(on_epoch=lambda _, values: curves.append(values))
    callbacks = callback("Recorder", weights=[], hooks=hooks)
    callbacks["rate"] = {"_target_": "pytorch_lightning.callbacks.LearningRateMonitor"}
    assert torch.equal(trained(watch=watch, callbacks=callbacks), trained())
    assert hooks == ["backward", "step"] * STEPS
    assert [values["mine/steps"] for values in curves] == [4, 8, 12]
    assert curves[0]["lr-AdamW"] > curves[-1]["lr-AdamW"]


def test_lightnings_own_callbacks_stop_a_run_and_save_it(home):
    epochs, lightning = [], "pytorch_lightning.callbacks"
    callbacks = {
        "stop": {"_target_": f"{lightning}.EarlyStopping", "monitor": "train/log_loss", "min_delta": 1, "patience": 1},
        "save": {"_target_": f"{lightning}.ModelCheckpoint", "dirpath": str(home / "saved")},
    }
    trained(watch=Watch(on_epoch=lambda epoch, _: epochs.append(epoch)), callbacks=callbacks, epochs=9)
    assert epochs == [1, 2]
    assert [path.name for path in (home / "saved").iterdir()] == ["epoch=1-step=8.ckpt"]


@pytest.mark.parametrize("killed_in_epoch", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": shipped_optimizer("muon"), "ema": 0.9},
        {"optimizer": shipped_optimizer("sgd")},
        {"callbacks": callback("Shrinker"), "ema": 0.9, "optimizer": shipped_optimizer("muon")},
    ],
    ids=["muon and ema", "sgd", "callback"],
)
def test_a_killed_run_resumes_to_the_same_weights(home, monkeypatch, settings, killed_in_epoch):
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    checkpoint, steps = home / "run.ckpt", []

    def build():
        return Swap(small_set())

    def kill(epoch, values):
        if epoch == killed_in_epoch:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        trained(build, Watch(on_epoch=kill, checkpoint=checkpoint), **settings)
    watch, whole = (
        Watch(on_progress=lambda done, _: steps.append(done), checkpoint=checkpoint),
        trained(build, **settings),
    )
    assert torch.equal(trained(build, watch, **settings), whole)
    assert steps[0] > 4 * (killed_in_epoch - 1)
    assert torch.equal(trained(build, watch, **settings), whole)  # as if killed while it was being judged


@pytest.mark.parametrize("interrupted", [False, True])
def test_fit_leaves_the_callers_process_as_it_was(interrupted, caplog):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        level = logging.getLogger("pytorch_lightning").level
        return torch.get_rng_state().tolist(), handlers, level, torch.is_grad_enabled()

    def on_epoch(*_):
        if interrupted:
            raise KeyboardInterrupt

    caplog.set_level(logging.DEBUG, "pytorch_lightning")
    network, stopped = small_set(), False
    with torch.no_grad():
        before = state()
        try:
            fit(network, MATCHES, MATCHES.radiant_win, masks.uniform(()), RECIPE, CPU, Watch(on_epoch=on_epoch))
        except KeyboardInterrupt:
            stopped = True
        assert (state(), stopped) == (before, interrupted)


def test_the_callers_random_state_does_not_change_the_result():
    def build_then_draw():
        network = small_set()
        torch.rand(7)
        return network

    assert torch.equal(trained(build_then_draw), trained())
