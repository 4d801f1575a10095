"""What a user's code does in a rehearsal on a few matches.

Reading code cannot show all that it depends on: a file that it opens, an environment variable, a library. So it is also
run, briefly, and the numbers that it gives go into the key. Each is rounded, so that another processor gives the same.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dota_draft.data.matches import Matches
from dota_draft.draft.boards import pack
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.models.augmented import architecture_of, augmented
from dota_draft.models.networks import build_network, seeded
from dota_draft.runs.config import RunConfig
from dota_draft.terminal import note
from dota_draft.training.optimizers import build_optimizers

_MATCHES = 200
_STEPS = 3
UNREHEARSED = [uuid.uuid4().hex]  # differs from one process to the next
_say_once = cache(note)


def sample_of(matches: Matches) -> Matches:
    return matches.take(np.unique(np.linspace(0, len(matches) - 1, _MATCHES).astype(int)))


def rehearse(name: str, code: Callable[[], Iterable[Any]]) -> list[str]:
    """One number for each array that `code` gives. If it fails, nothing that an earlier process stored is trusted."""
    try:
        with seeded(0), torch.enable_grad():
            arrays = [np.nan_to_num(np.asarray(array, dtype=float).ravel(), nan=0.5) for array in code()]
    except Exception as error:  # if the real run fails too, it will say why
        _say_once(f"{name} failed a short rehearsal ({type(error).__name__}), so its stored results are not reused")
        return UNREHEARSED
    return [f"{values @ np.random.default_rng(0).normal(size=len(values)):.3e}" for values in arrays]


def first_steps(config: RunConfig, table_size: int, matches: Matches) -> Iterator[Tensor]:
    """The first weights, and the logits and penalty after a few steps, on boards from empty to full."""
    network = augmented(build_network(config.arch, table_size), config.augment)
    optimizers = build_optimizers(config.optimizer, network, config.lr, config.weight_decay)
    yield torch.cat([tensor.flatten().double() for tensor in network.state_dict().values()])
    heroes, brackets = torch.from_numpy(matches.heroes).long(), torch.from_numpy(matches.bracket).long()
    boards = pack(heroes * (torch.rand(heroes.shape) < torch.linspace(0, 1, len(heroes))[:, None]))
    penalty = getattr(architecture_of(network), "penalty", lambda: torch.zeros(()))
    for _ in range(_STEPS):
        with torch.compiler.set_stance("force_eager"):  # compiling would take longer than most runs
            logits = network.train()(boards, brackets)
        loss = F.binary_cross_entropy_with_logits(logits, torch.from_numpy(matches.radiant_win).float())
        network.zero_grad()
        (loss + penalty() / len(matches)).backward()
        for optimizer in optimizers:
            optimizer.step()
    yield from (logits.detach(), penalty().detach())


def made_up_scorer(boards: Tensor, brackets: Tensor) -> Tensor:
    """Stands for a model in a measure's rehearsal, so that one rehearsal serves every run."""
    strengths = torch.as_tensor(boards).float().sin()
    return (strengths[:, :TEAM_SIZE] - strengths[:, TEAM_SIZE:]).sum(1) / 3 + torch.as_tensor(brackets) / 50
