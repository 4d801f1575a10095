from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.optimize import minimize

from dota_draft.data.simulator import Simulation, World, simulate
from dota_draft.draft import masks
from dota_draft.errors import UserError
from dota_draft.models.linear import Linear
from dota_draft.models.pairwise import Hybrid, TermSum
from dota_draft.models.set_encoder import SetEncoder
from dota_draft.models.transformer import SlotTransformer
from dota_draft.teacher.fitting import fit_posterior
from dota_draft.training import fit as fitting
from dota_draft.training import targets
from dota_draft.training.batches import Batches
from dota_draft.training.fit import Watch, fit
from dota_draft.training.module import TrainingFailed
from dota_draft.training.settings import FitSettings

CPU, MATCHES, UNIFORM = torch.device("cpu"), simulate(Simulation(1024)), masks.uniform(())
RECIPE = FitSettings(0, 3, None, 256, 0.01, 0.01, 0.25, "cosine", 0.05, "float32")


def trained(build, recipe=RECIPE, watch=None):
    torch.manual_seed(recipe.seed)
    network = build()
    fit(network, MATCHES, MATCHES.radiant_win, UNIFORM, recipe, CPU, watch)
    return torch.nn.utils.parameters_to_vector(network.parameters())


def columns(matches):
    return torch.from_numpy(matches.heroes).long(), torch.from_numpy(matches.bracket).long()


def test_training_equals_a_stock_loop():
    torch.manual_seed(0)
    network, batches = SetEncoder(201, width=8), Batches(MATCHES, MATCHES.radiant_win, UNIFORM, 256, 0, CPU)
    optimizer = torch.optim.AdamW(network.parameters(), 0.01, weight_decay=0.01)
    warm_up = torch.optim.lr_scheduler.LinearLR(optimizer, 1 / 3, total_iters=2)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 9)
    schedule = torch.optim.lr_scheduler.SequentialLR(optimizer, [warm_up, cosine], [3])
    for batches.epoch in range(3):
        (block,) = batches
        for batch in block.split(256):
            optimizer.zero_grad()
            F.binary_cross_entropy_with_logits(network(batch.boards, batch.bracket), batch.target).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 0.05)
            optimizer.step()
            schedule.step()
    stock = torch.nn.utils.parameters_to_vector(network.parameters())
    torch.testing.assert_close(trained(lambda: SetEncoder(201, width=8)), stock, atol=1e-4, rtol=0)


def test_an_epoch_shows_each_match_once_with_its_own_label_and_fresh_masks():
    batches = Batches(MATCHES, np.arange(1024, dtype=np.float32), UNIFORM, 100, 0, CPU)
    shown = []
    for batches.epoch in range(2):
        (block,) = batches
        assert sorted(block.target.tolist()) == list(range(1024))
        shown.append(block.boards[block.target.argsort()])
    for board, lineup in zip(shown[0].tolist(), MATCHES.heroes.tolist(), strict=True):
        assert set(board[:5]) <= {0, *lineup[:5]}
        assert set(board[5:]) <= {0, *lineup[5:]}
    assert (shown[0] != shown[1]).any(1).float().mean() > 0.95


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_same_seed_gives_the_same_weights(precision):
    zero, again, one = (
        trained(lambda: SlotTransformer(201, width=16), replace(RECIPE, seed=seed, epochs=1, precision=precision))
        for seed in (0, 0, 1)
    )
    assert torch.equal(zero, again)
    assert not torch.equal(zero, one)


@pytest.mark.parametrize("damaged", [False, True])
def test_a_resumed_run_ends_with_the_same_weights(home, monkeypatch, damaged):
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    checkpoint, steps, epochs = home / "run.ckpt", [], []

    def build():
        return SetEncoder(201, width=8, dropout=0.2)

    def interrupt(done, total):
        if done == total:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        trained(build, watch=Watch(on_progress=interrupt, checkpoint=checkpoint))
    if damaged:
        contents = bytearray(checkpoint.read_bytes())
        contents[len(contents) // 2] ^= 1
        checkpoint.write_bytes(contents)
    watch = Watch(dict, lambda epoch, _: epochs.append(epoch), lambda done, _: steps.append(done), checkpoint)
    assert torch.equal(trained(build, watch=watch), trained(build))
    assert (steps, epochs) == ([4, 8, 12] if damaged else [12], [1, 2, 3])


def test_divergence_and_collapse_stop_the_run():
    with pytest.raises(TrainingFailed, match=r"loss became|not finite"):
        trained(lambda: SetEncoder(201, width=8), replace(RECIPE, lr=1e30))
    with pytest.raises(TrainingFailed, match="constant after epoch 1"):
        trained(lambda: Linear(201), replace(RECIPE, lr=0))


@pytest.mark.parametrize("bad", [{"epochs": 0}, {"lr": float("nan")}, {"warmup": 1}, {"decay": "cos"}, {"seed": -1}])
def test_a_bad_recipe_names_its_key(bad):
    with pytest.raises(UserError, match=next(iter(bad))):
        replace(RECIPE, **bad)


@pytest.mark.parametrize("bad", [{"co_picks": 1}, {"co_picks": "high"}, {"seed": "first"}, {"residual": 2}])
def test_a_bad_setting_of_the_teacher_names_its_key(bad):
    with pytest.raises(UserError, match=f"target.{next(iter(bad))}="):
        targets.teacher(targets.Lesson(MATCHES, 201, CPU), **bad)


def test_enough_steps_shortens_training_in_whole_epochs():
    assert [replace(RECIPE, epochs=9, enough_steps=10).epochs_for(steps) for steps in (1, 4, 5, 99)] == [9, 3, 2, 1]


def test_the_penalised_linear_model_reaches_scipys_optimum():
    heroes, won = MATCHES.heroes, MATCHES.radiant_win

    def objective(flat):
        weights = torch.tensor(flat, requires_grad=True)
        hero, rank, side = weights.split([201, 8, 1])
        logits = hero[heroes[:, :5].tolist(),].sum(1) - hero[heroes[:, 5:].tolist(),].sum(1) + side
        logits = logits + rank[MATCHES.bracket.tolist()]
        loss = (F.softplus(logits) - logits * torch.from_numpy(won)).sum() + 10 * weights[:-1].square().sum()
        loss.backward()
        return loss.item(), weights.grad.numpy()

    network = Linear(201, l2=10)
    fit(
        network,
        MATCHES,
        won,
        masks.complete(()),
        replace(RECIPE, epochs=150, lr=0.04, weight_decay=0, clip=9, batch_size=1024),
        CPU,
    )
    optimum = minimize(objective, np.zeros(210), jac=True, method="L-BFGS-B").x
    assert network.strength.detach().numpy() == pytest.approx(optimum[:201], abs=0.01)


def true_error(settings, count):
    """Mean squared error of the shrunk terms' logits on new matches, and of the best that strengths alone can do."""
    matches, world = simulate(replace(settings, matches=count + 3000)), World(settings)
    terms, new = fit_posterior(matches[:count], [], 201, 0.6).terms, matches[count:]
    alone, pairs = (part.numpy() for part in TermSum()(terms, *columns(new)))
    truth = world.logits(new.heroes, new.bracket)
    return np.mean((alone + pairs - truth) ** 2), np.mean((alone - truth) ** 2)


def test_shrinkage_finds_pair_effects_where_they_exist_and_costs_little_where_they_do_not():
    with_pairs, without = true_error(Simulation(synergy=3, counters=3, composition=0), 40_000)
    assert with_pairs < 0.6 * without
    with_pairs, without = true_error(Simulation(synergy=0, counters=0, composition=0), 40_000)
    assert with_pairs < without + 0.003


@pytest.mark.parametrize(("composition", "kept"), [(0, False), (10, True)])
def test_the_teacher_keeps_a_residual_only_where_pairs_cannot_explain_the_outcomes(composition, kept):
    matches = simulate(Simulation(100_000, composition=composition))
    labels = targets.teacher(targets.Lesson(matches, 201, CPU), co_picks=0.6, residual=True)
    for student in (Hybrid(201), Hybrid(201, traits=17, width=65)):
        student.start_from(labels.teacher.network)
        logits = student(*columns(matches[:500]))
        assert logits.sigmoid().detach().numpy() == pytest.approx(labels.values[:500], abs=1e-5)
        logits.sum().backward()
        assert student.factors.grad.any(), "the factors can still learn"
    assert bool(student.residual.head.any()) == kept
