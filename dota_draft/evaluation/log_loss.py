"""Log loss on all 36 states, on boards that depend only on the matches, so that every arm sees the same ones."""

from collections.abc import Callable, Mapping
from itertools import permutations

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dota_draft.data.matches import Matches, lineup_hash
from dota_draft.draft.boards import Masker, Scorer, pack
from dota_draft.draft.states import TEAM_SIZE, State
from dota_draft.models.scoring import in_chunks

_REVEAL_ORDERS = np.array(list(permutations(range(TEAM_SIZE))), dtype=np.int8)


class FrozenBoards:
    """Each side of a match reveals its heroes in a random order drawn from the line-up's hash."""

    def __init__(self, matches: Matches) -> None:
        self.heroes, self.bracket = torch.from_numpy(matches.heroes), torch.from_numpy(matches.bracket)
        self.won = torch.from_numpy(matches.radiant_win)
        orders = np.divmod((lineup_hash(matches.heroes) % np.uint64(120**2)).astype(np.int32), 120)
        self.turn = torch.from_numpy(np.hstack([_REVEAL_ORDERS[side] for side in orders]))  # (n, 10)

    def at(self, state: State) -> Tensor:
        return pack(self.heroes * (self.turn < torch.tensor(state, dtype=torch.int8).repeat_interleave(TEAM_SIZE)))

    def logits(self, scorer: Scorer, state: State) -> Tensor:
        boards, bracket = self.at(state), self.bracket
        if sum(state) > 2:
            return in_chunks(scorer, boards, bracket)
        # Two heroes or fewer make few distinct boards: score each once.
        keys = bracket.numpy().astype(np.int32)
        for slot in [*range(state[0]), *range(TEAM_SIZE, TEAM_SIZE + state[1])]:
            keys = keys << 10 | boards[:, slot].numpy()
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return in_chunks(scorer, boards[first], bracket[first])[inverse]


def match_losses(logits: Tensor, won: Tensor) -> np.ndarray:
    return F.binary_cross_entropy_with_logits(logits.double(), won.double(), reduction="none").numpy()


def prefix_losses(scorer: Scorer, matches: Matches) -> np.ndarray:
    """(traces,): the mean loss over the 11 boards, from empty to complete, that each draft really passed through."""
    columns = (matches.heroes, matches.bracket, matches.radiant_win)
    heroes, bracket, won = (torch.from_numpy(column[matches.trace_rows]) for column in columns)
    turn = torch.from_numpy(matches.trace_slots.argsort(1))
    return np.mean([match_losses(in_chunks(scorer, pack(heroes * (turn < n)), bracket), won) for n in range(11)], 0)


def curve_losses(
    scorer: Scorer, validation: Matches, weights: Mapping[str, np.ndarray], count: int
) -> Callable[[], dict[str, float]]:
    """A function that gives the scorer's current curve values, on about `count` matches spread through `validation`.

    There is a curve at 1v1, one at 5v5, and one for each of `weights`: distributions (6, 6) over the states.
    """
    sample = FrozenBoards(validation.take(np.arange(0, len(validation), -(-len(validation) // count))))
    boards = {"1v1": sample.at((1, 1)), "5v5": sample.heroes}
    for name, probabilities in weights.items():
        boards[name] = Masker(probabilities, torch.device("cpu"))(sample.heroes, torch.Generator().manual_seed(0))
    return lambda: {
        f"curve/log_loss/{name}": float(match_losses(in_chunks(scorer, part, sample.bracket), sample.won).mean())
        for name, part in boards.items()
    }
