"""What a network is trained towards.

A *target* is a function from a `Lesson` to *labels*, and never sees the network. The labels are who won, or else the
probabilities of a *teacher*, and then the network is its student.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from dota_draft.data.matches import Matches
from dota_draft.draft import masks
from dota_draft.errors import UserError, require
from dota_draft.models.inputs.term import NO_INPUTS, Inputs
from dota_draft.models.pairwise import Hybrid, Terms
from dota_draft.models.scoring import network_logits
from dota_draft.teacher.fitting import fit_posterior
from dota_draft.teacher.history import History, by_patch
from dota_draft.teacher.posterior import Posterior
from dota_draft.teacher.shrinkage import are_many
from dota_draft.training.settings import FitSettings

_RESIDUAL_SETTINGS = FitSettings(
    seed=0,
    epochs=3,
    enough_steps=9000,  # a single epoch from 18 million matches on
    batch_size=2048,
    lr=0.01,
    weight_decay=0.0,
    warmup=0.05,
    decay="cosine",
    clip=1.0,
    precision="float32",  # so that a teacher is the same whatever the processor and the student's precision
)
_MIN_RESIDUAL_MATCHES = 100_000  # below this, the tenth held back could not show a gain


@dataclass(frozen=True)
class Lesson:
    """All that a target may depend on, besides its own settings."""

    matches: Matches
    heroes: int  # rows of the hero table
    device: torch.device
    histories: Sequence[History] = ()  # the models of `history` and `init_from`
    inputs: Inputs = NO_INPUTS  # the run's, with their additive term fitted to who won
    twin: "Twin | None" = None  # of a refit on many matches


@dataclass(frozen=True)
class Teacher:
    network: Hybrid  # the posterior's terms, and any residual
    posterior: Posterior

    def chances(self, matches: Matches, inputs: Inputs = NO_INPUTS) -> np.ndarray:
        return (_logits(self.network, matches) + inputs.logits(matches)).sigmoid().numpy()


@dataclass(frozen=True)
class Twin:
    """The teacher of a refit's validation run (its twin), and the matches that it was fitted to."""

    teacher: Teacher
    matches: Matches


@dataclass(frozen=True)
class Labels:
    values: np.ndarray  # (matches,): who won, or a probability of a Radiant win
    teacher: Teacher | None = None  # that gave the probabilities


def outcome(lesson: Lesson) -> Labels:
    return Labels(lesson.matches.radiant_win)


def teacher(lesson: Lesson, co_picks: float = 0.6, residual: bool = True, seed: int = 0) -> Labels:
    """A complete-draft model's probabilities, for the newest patch among the lesson's matches.

    If the teacher is right, the best forecast for a partial board is unchanged and the noise of the outcomes is gone.
    Its terms are fitted on top of the inputs' additive term, and its probabilities include both.
    """
    require("target.co_picks", co_picks, at_least=0, below=1)
    require("target.seed", seed, whole=True, at_least=0, below=2**32)
    if not isinstance(residual, bool):
        raise UserError(f"target.residual={residual} must be true or false.")
    torch.default_generator.manual_seed(seed)
    matches, model = lesson.matches, Hybrid(lesson.heroes).requires_grad_(False)
    model.factors.zero_()
    newest = by_patch(matches)[-1]
    older, held = newest[: len(newest) * 9 // 10], newest[len(newest) * 9 // 10 :]
    earlier = _head_start(lesson, newest, held)
    start = earlier.posterior.terms if earlier else None

    def posterior_of(played: Matches, start: Terms | None) -> Posterior:
        return fit_posterior(played, lesson.histories, lesson.heroes, co_picks, lesson.device, lesson.inputs, start)

    if residual and len(newest) >= _MIN_RESIDUAL_MATCHES:
        # The newest tenth judges the residual, so the pair terms beneath it must not have seen that tenth either.
        start = posterior_of(matches[: -len(held)], start).terms
        model.teach(start)
        _train_residual(model, older, earlier, seed, lesson)
        model.residual.head.mul_(_supported_share(model, held, lesson.inputs))
    fitted = Teacher(model, posterior_of(matches, start))
    model.to(lesson.device).teach(fitted.posterior.terms)
    chances = fitted.chances(matches, lesson.inputs)
    model.cpu()
    return Labels(chances, fitted)


def _logits(network: nn.Module, matches: Matches) -> Tensor:
    return network_logits(network, torch.from_numpy(matches.heroes), torch.from_numpy(matches.bracket))


def _head_start(lesson: Lesson, newest: Matches, held: Matches) -> Teacher | None:
    """The twin's teacher, if it saw most of the `newest` patch's many matches, and none of the `held` ones."""
    if not lesson.twin or not are_many(newest):
        return None
    seen = lesson.twin.matches
    if not np.array_equal(seen.heroes, lesson.matches.heroes[: len(seen)]):
        return None  # `train_fraction` or an age gave the twin matches that the refit leaves out
    unseen = len(lesson.matches) - len(seen)
    return lesson.twin.teacher if len(held) <= unseen <= len(newest) // 4 else None


class _OverTaughtTerms(nn.Module):
    """A `Hybrid` with only its residual left to train. It skips the other weights, which are zero."""

    def __init__(self, model: Hybrid) -> None:
        super().__init__()
        self.model = model

    def forward(self, boards: Tensor, bracket: Tensor) -> Tensor:
        return torch.add(*self.model.add_up(self.model.taught, boards, bracket)) + self.model.residual(boards, bracket)


def _train_residual(model: Hybrid, matches: Matches, earlier: Teacher | None, seed: int, lesson: Lesson) -> None:
    from dota_draft.training.fit import fit  # Lightning is slow to import

    batch_size = min(_RESIDUAL_SETTINGS.batch_size, len(matches) // 300)  # it takes hundreds of steps to take hold
    settings, residual = replace(_RESIDUAL_SETTINGS, batch_size=batch_size, seed=seed), model.residual
    if earlier:
        residual.start_from(earlier.network.residual)
        settings = replace(settings, epochs=1)
    else:  # effects of three heroes or more are hard to find from random weights, so take the pair tables' main traits
        traits = torch.linalg.svd(torch.cat(list(model.taught_pairs), 1), full_matrices=False).U
        residual.hero.copy_(traits[:, : residual.hero.shape[1]] * 5)
    residual.requires_grad_(True)
    complete = masks.complete(np.empty(0))
    fit(_OverTaughtTerms(model), matches, matches.radiant_win, complete, settings, lesson.device, inputs=lesson.inputs)
    model.requires_grad_(False)


def _supported_share(model: Hybrid, held: Matches, inputs: Inputs) -> float:
    """How much of its residual the `held` matches clearly support."""
    extra = _logits(model.residual, held).double()
    chance = (_logits(model, held) + inputs.logits(held) - extra).sigmoid()
    score = extra @ (torch.from_numpy(held.radiant_win).double() - chance)
    information = extra.square() @ (chance * (1 - chance))
    return min(1.0, float(score / information)) if score > 2 * information.sqrt() else 0.0
