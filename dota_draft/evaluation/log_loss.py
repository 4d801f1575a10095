"""Log loss on all 36 states, on boards that depend only on the matches, so that every arm sees the same ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dota_draft.data.matches import Matches, lineup_hash
from dota_draft.draft import masks
from dota_draft.draft.boards import Masker, Scorer, pack
from dota_draft.draft.states import COMPLETE, SCORED_STATES, STATES, TEAM_SIZE, State, state_name
from dota_draft.evaluation.calibration import Quality, quality
from dota_draft.models.scoring import in_chunks

BLOCKS = 200  # losses are kept as sums over this many consecutive blocks of matches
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


def block_starts(count: int) -> np.ndarray:
    blocks = min(BLOCKS, count)
    return np.arange(blocks) * count // blocks


def _losses(logits: Tensor, won: Tensor) -> np.ndarray:
    return F.binary_cross_entropy_with_logits(logits.double(), won.double(), reduction="none").numpy()


@dataclass(frozen=True)
class StateLosses:
    """Plain lists, stored with each run as JSON."""

    block_sizes: list[int]
    block_sums: dict[str, list[float]]  # by state name, and "constant" for the constant forecast
    summary_weights: dict[str, list[float]]  # uniform, trace and scored, over `STATES`
    quality: dict[str, Quality]  # at the scored states and 5v5
    real_prefixes: dict[str, float] | None  # traces, log_loss and constant; None without traces

    def means(self) -> dict[str, float]:
        """Log loss by state, by summary, and for the constant."""
        means = {name: sum(sums) / sum(self.block_sizes) for name, sums in self.block_sums.items()}
        by_state = [means[state_name(state)] for state in STATES]
        return means | {name: float(np.dot(weights, by_state)) for name, weights in self.summary_weights.items()}

    def worse_than_constant(self) -> list[str]:
        """States that lose to the constant by over 0.0005 nats and 3 standard errors, since 36 are compared."""
        names, sizes = list(map(state_name, STATES)), np.array(self.block_sizes)
        excess = (np.array([self.block_sums[name] for name in names]) - self.block_sums["constant"]) / sizes
        margin = np.maximum(3 * excess.std(1) / np.sqrt(max(1, len(sizes) - 1)), 0.0005)
        return [name for name, worse in zip(names, excess.mean(1) > margin, strict=True) if worse]

    def metrics(self, split: str) -> dict[str, float]:
        metrics = {f"{split}/log_loss/{name}": mean for name, mean in self.means().items()}
        for state, values in self.quality.items():
            for name in ("brier", "auc", "accuracy", "calibration_error"):
                if (value := values[name]) is not None:
                    metrics[f"{split}/{name}/{state}"] = value
        if self.real_prefixes:
            metrics[f"{split}/log_loss/real_prefixes"] = self.real_prefixes["log_loss"]
        return metrics


def state_losses(scorer: Scorer, matches: Matches, radiant_rate: float, trace_sides: np.ndarray) -> StateLosses:
    """`radiant_rate` and `trace_sides` are the training split's: the constant, and the `trace` summary's weights."""
    frozen, count = FrozenBoards(matches), len(matches)
    starts = block_starts(count)
    constant = _losses(torch.tensor(radiant_rate, dtype=torch.float64).logit(eps=1e-6).expand(count), frozen.won)
    sums, qualities = {"constant": np.add.reduceat(constant, starts).tolist()}, {}
    for state in STATES:
        logits = frozen.logits(scorer, state)
        sums[state_name(state)] = np.add.reduceat(_losses(logits, frozen.won), starts).tolist()
        if state in (*SCORED_STATES, COMPLETE):
            qualities[state_name(state)] = quality(logits.double().sigmoid().numpy(), matches.radiant_win)
    summaries = {
        m.__name__: m(trace_sides).probabilities.ravel().tolist() for m in (masks.uniform, masks.trace, masks.scored)
    }
    prefixes = None
    if traces := len(matches.trace_rows):
        baseline = float(constant[matches.trace_rows].mean())
        prefixes = {"traces": traces, "log_loss": float(prefix_losses(scorer, matches).mean()), "constant": baseline}
    return StateLosses(np.diff(starts, append=count).tolist(), sums, summaries, qualities, prefixes)


def prefix_losses(scorer: Scorer, matches: Matches) -> np.ndarray:
    """(traces,): the mean loss over the 11 boards, from empty to complete, that each draft really passed through."""
    columns = (matches.heroes, matches.bracket, matches.radiant_win)
    heroes, bracket, won = (torch.from_numpy(column[matches.trace_rows]) for column in columns)
    turn = torch.from_numpy(matches.trace_slots.argsort(1))
    return np.mean([_losses(in_chunks(scorer, pack(heroes * (turn < n)), bracket), won) for n in range(11)], 0)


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
        f"curve/log_loss/{name}": float(_losses(in_chunks(scorer, part, sample.bracket), sample.won).mean())
        for name, part in boards.items()
    }
