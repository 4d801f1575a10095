"""What a network is trained towards: a function that gives one probability for each training match."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from dota_draft.data.matches import Matches
from dota_draft.draft import masks
from dota_draft.errors import UserError
from dota_draft.models.pairwise import Hybrid, Pairwise, Terms
from dota_draft.training.recipe import Recipe
from dota_draft.training.shrinkage import shrunk_terms

# The teacher's own schedule, so that it is the same whatever the student's.
_RESIDUAL_RECIPE = Recipe(0, 3, None, 2048, 0.01, 0.0, 0.05, "cosine", 1.0, "auto")
_MIN_RESIDUAL_MATCHES = 100_000  # below this, the tenth held back could not show a gain


def outcome(network: nn.Module, matches: Matches, recipe: Recipe, device: torch.device) -> np.ndarray:
    return matches.radiant_win


def teacher(
    network: nn.Module, matches: Matches, recipe: Recipe, device: torch.device, co_picks: float, residual: bool
) -> np.ndarray:
    """A complete-draft model's probabilities, fitted on `matches` alone.

    If the teacher is right, the best forecast for a partial board is unchanged and the noise of the outcomes is gone.
    A pairwise or hybrid student also starts from the teacher's weights.
    """
    if not 0 <= co_picks < 1:
        raise UserError(f"target.co_picks={co_picks} must be from 0 to below 1.")
    student = network if isinstance(network, Pairwise) else None
    model = Hybrid(student.hero.shape[1] if student else matches.table_size()).requires_grad_(False)
    model.factors.zero_()
    centre = (student or model).taught  # zero, unless init_from brought what the student was taught before
    centre = Terms(*(table.clone() for table in centre))
    if residual and len(matches) >= _MIN_RESIDUAL_MATCHES:
        # The newest tenth judges the residual, so the pair terms beneath it must not have seen that tenth either.
        older, held = matches[: len(matches) * 9 // 10], matches[len(matches) * 9 // 10 :]
        model.teach(shrunk_terms(older, centre, co_picks))
        batch_size = min(_RESIDUAL_RECIPE.batch_size, len(older) // 300)  # it takes hundreds of steps to take hold
        schedule = replace(_RESIDUAL_RECIPE, batch_size=batch_size, seed=recipe.seed, precision=recipe.precision)
        _fit_residual(model, older, held, schedule, device)
    model.teach(shrunk_terms(matches, centre, co_picks))
    if student:
        _hand_over(model, student)
    return _run(model.to(device), matches, device).sigmoid().numpy()


@torch.no_grad()
def _run(network: nn.Module, matches: Matches, device: torch.device) -> Tensor:
    columns = (torch.from_numpy(column).split(8192) for column in (matches.heroes, matches.bracket))
    parts = zip(*columns, strict=True)
    return torch.cat([network(heroes.to(device).long(), ranks.to(device).long()).cpu() for heroes, ranks in parts])


def _fit_residual(model: Hybrid, matches: Matches, held: Matches, recipe: Recipe, device: torch.device) -> None:
    """Train the residual alone, and keep as much of it as the `held` matches clearly support."""
    from dota_draft.training.fit import fit  # Lightning is slow to import

    # Effects of three heroes or more are hard to find from random weights. Start from the pair tables' main traits.
    tables, residual = model.taught_pairs, model.residual
    traits = torch.linalg.svd(torch.cat(list(tables), 1), full_matrices=False).U[:, : residual.hero.shape[1]]
    residual.hero.copy_(traits * 5)
    model.l2 = 0.0
    residual.requires_grad_(True)
    fit(model, matches, matches.radiant_win, masks.complete(np.empty(0)), recipe, device)
    model.requires_grad_(False)

    extra = _run(residual, held, device).double()
    chance = (_run(model, held, device) - extra).sigmoid()
    score = extra @ (torch.from_numpy(held.radiant_win).double() - chance)
    information = extra.square() @ (chance * (1 - chance))
    residual.head.mul_(min(1.0, float(score / information)) if score > 2 * information.sqrt() else 0.0)


@torch.no_grad()
def _hand_over(model: Hybrid, student: Pairwise) -> None:
    """What is left for the student to learn is how partial boards differ from complete ones."""
    student.teach(model.taught)
    if isinstance(student, Hybrid):
        student.factors.zero_()  # where they stay: the residual does their job with less harm to full boards
        shapes = [[weight.shape for weight in hybrid.residual.parameters()] for hybrid in (student, model)]
        if model.residual.head.any() and shapes[0] == shapes[1]:
            student.residual.load_state_dict(model.residual.state_dict())
