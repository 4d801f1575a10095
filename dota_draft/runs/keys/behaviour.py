"""What a user's code does in a rehearsal on a few matches.

Reading code cannot show all that it depends on: a file that it opens, an environment variable, a library. So it is also
run, briefly, and the numbers that it gives go into the key. Each is rounded, so that another processor gives the same.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dota_draft.data.matches import Matches
from dota_draft.draft.masks import uniform
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.models.augmented import architecture_of, augmented
from dota_draft.models.card import Card
from dota_draft.models.inputs.fitting import fit_encodings
from dota_draft.models.inputs.term import Inputs
from dota_draft.models.members import collecting_members
from dota_draft.models.networks import build_network, seeded
from dota_draft.models.scoring import network_logits
from dota_draft.named_code import is_users, target_names
from dota_draft.runs.config import RunConfig
from dota_draft.terminal import note
from dota_draft.training.batches import Source, TrainingExamples
from dota_draft.training.device import without_cuda
from dota_draft.training.optimizers import build_optimizers
from dota_draft.training.step import Objective

_MATCHES = 200
_STEPS = 3
UNREHEARSED = [uuid.uuid4().hex]  # differs from one process to the next
_say_once = cache(note)


def sample_of(matches: Matches) -> Matches:
    return matches.take(np.unique(np.linspace(0, len(matches) - 1, _MATCHES).astype(int)))


def rehearse(name: str, code: Callable[[], Iterable[Any]]) -> list[str]:
    """One number for each array that `code` gives. If it fails, nothing that an earlier process stored is trusted."""
    try:
        with seeded(0), without_cuda(), torch.enable_grad():
            arrays = [np.nan_to_num(np.asarray(array, dtype=float).ravel(), nan=0.5) for array in code()]
    except Exception as error:  # the real run may still succeed
        reason = str(error).partition("\n")[0] or type(error).__name__
        _say_once(f"{name} failed a rehearsal on a few matches, so no stored result of it is reused: {reason}")
        return UNREHEARSED
    return [f"{values @ np.random.default_rng(0).normal(size=len(values)):.3e}" for values in arrays]


class Rehearsal(NamedTuple):
    numbers: list[str]
    columns: list[str]  # that the loss or `fit` read
    members: list[Card]  # cards of the saved models that it opened or called


NO_REHEARSAL = Rehearsal([], [], [])


def rehearse_training(config: RunConfig, table_size: int, matches: Matches) -> Rehearsal:
    inputs = Inputs(fit_encodings(config.inputs, matches, table_size))
    source = Source(matches, matches.radiant_win, torch.device("cpu"), inputs)
    users = filter(is_users, target_names([config.arch, config.augment, config.optimizer, config.loss]))
    start = _small_fit if config.fits_itself else _first_steps
    with collecting_members() as members:
        numbers = rehearse(" or ".join(users), lambda: start(config, table_size, source))
    # If it failed, it is not known what it would have read.
    return Rehearsal(numbers, list(matches.columns if numbers == UNREHEARSED else source.read), list(members.values()))


def _small_fit(config: RunConfig, table_size: int, source: Source) -> Iterator[Tensor]:
    """For a network that fits itself: its logits after a small fit, on boards from empty to full."""
    network = build_network(config.arch, table_size, source.inputs.encodings)
    examples = TrainingExamples(source, uniform(source.matches.trace_sides), seed=0)
    network.fit(examples)  # type: ignore[operator]
    batch = examples.draw()
    yield network_logits(network, batch.boards, batch.bracket, batch.inputs)


def _first_steps(config: RunConfig, table_size: int, source: Source) -> Iterator[Tensor]:
    """The first weights, and the logits, loss and penalty after a few steps, on boards from empty to full."""
    encodings, count = source.inputs.encodings, len(source.heroes)
    network = augmented(build_network(config.arch, table_size, encodings), config.augment, encodings)
    optimizers = build_optimizers(config.optimizer, network, config.lr, config.weight_decay)
    yield torch.cat([tensor.flatten().double() for tensor in network.state_dict().values()])
    batch = source.examples(torch.arange(count), torch.rand(source.heroes.shape) < torch.linspace(0, 1, count)[:, None])
    objective = Objective(network.train(), config.loss)
    penalty = getattr(architecture_of(network), "penalty", lambda: torch.zeros(()))
    with torch.compiler.set_stance("force_eager"):  # compiling would take longer than most runs
        for _ in range(_STEPS):
            loss, _ = objective(batch)
            network.zero_grad()
            ((loss + penalty()) / count).backward()
            for optimizer in optimizers:
                optimizer.step()
        logits = objective.outputs(batch)["logits"]
    yield from (logits.detach(), loss.detach(), penalty().detach())


def made_up_scorer(boards: Tensor, brackets: Tensor) -> Tensor:
    """Stands in for a model in a measure's rehearsal, so that one rehearsal serves every run."""
    strengths = torch.as_tensor(boards).float().sin()
    return (strengths[:, :TEAM_SIZE] - strengths[:, TEAM_SIZE:]).sum(1) / 3 + torch.as_tensor(brackets) / 50
