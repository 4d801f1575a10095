"""Scoring boards with a trained network, in float32. No untrained row of a hero or rank table is ever used."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from dota_draft.data.columns import Column
from dota_draft.data.matches import Matches
from dota_draft.draft.boards import Scorer, pack
from dota_draft.errors import UserError
from dota_draft.models.augmented import architecture_of
from dota_draft.models.inputs.encoding import Showing
from dota_draft.models.inputs.term import NO_INPUTS, Inputs, Term
from dota_draft.models.networks import as_outputs, inputs_named_by

ANY_RANK = -1  # as a bracket: average over the training split's rank mix
_CHUNK = 1 << 16


class NetworkScorer:
    """A `Scorer`. A hero with no training games counts as an empty slot; a bracket with none, as `ANY_RANK`.

    It takes every input as missing. `informed` gives a scorer that reads them.
    """

    def __init__(
        self, network: nn.Module, hero_games: np.ndarray, bracket_games: np.ndarray, inputs: Inputs = NO_INPUTS
    ) -> None:
        self.network, self.inputs = network, inputs
        self.named_inputs = inputs.only(inputs_named_by(architecture_of(network)))
        self.trained_id = torch.arange(len(hero_games)) * torch.from_numpy(hero_games > 0)
        self.rank_mix = torch.from_numpy(bracket_games / bracket_games.sum()).float()
        self.trained_bracket = torch.from_numpy(np.append(bracket_games > 0, False))  # the last is ANY_RANK

    def __call__(self, boards: Tensor, bracket: Tensor) -> Tensor:
        """Any number of boards, as tensors or arrays of any integer type."""
        return in_chunks(self._without_inputs, torch.as_tensor(boards), torch.as_tensor(bracket))

    def _without_inputs(self, boards: Tensor, bracket: Tensor) -> Tensor:
        trained = self._trained(boards)
        boards = boards if torch.equal(trained, boards) else pack(trained)
        return self._with_named_inputs(boards, bracket, self.named_inputs.all_missing(len(boards)))

    def informed(self, lineups: Tensor, columns: Mapping[str, Column]) -> "ViewScorer":
        """A scorer of the matches with these heroes (n, 10), which reads their `columns`."""
        lineups = self._trained(lineups.long()).to(lineups.dtype)
        named = self.named_inputs.encode(columns, len(lineups))

        def reading_inputs(boards: Tensor, bracket: Tensor) -> Tensor:
            logits = []
            for rows in torch.arange(len(boards)).split(_CHUNK):
                inputs = Showing(lineups[rows], boards[rows]).columns({name: named[name][rows] for name in named})
                logits.append(self._with_named_inputs(boards[rows], bracket[rows].long(), inputs))
            return torch.cat(logits)

        return ViewScorer(self, lineups, self.inputs.term(lineups, columns), reading_inputs if named else None)

    def _trained(self, boards: Tensor) -> Tensor:
        if not len(boards):
            return boards
        check_hero_ids(int(boards.max()), len(self.trained_id))
        return self.trained_id.index_select(0, boards.reshape(-1)).view(boards.shape)

    def _with_named_inputs(self, boards: Tensor, bracket: Tensor, inputs: Mapping[str, Tensor]) -> Tensor:
        """The network's logits for boards of trained heroes, given the inputs that it names as they show them."""
        if not len(boards):
            return torch.zeros(0)
        known = self.trained_bracket[bracket]
        if known.all():
            return network_logits(self.network, boards, bracket, inputs)

        def at(rows: Tensor, ranks: Tensor) -> Tensor:
            return network_logits(self.network, boards[rows], ranks, {name: inputs[name][rows] for name in inputs})

        logits, brackets, unranked = torch.empty(len(boards)), self.rank_mix.nonzero()[:, 0], (~known).nonzero()[:, 0]
        if known.any():
            logits[known] = at(known, bracket[known])
        each = at(unranked.repeat_interleave(len(brackets)), brackets.repeat(len(unranked)))
        probability = each.view(-1, len(brackets)).double().sigmoid() @ self.rank_mix[brackets].double()
        logits[unranked] = probability.logit(eps=1e-7).float()
        return logits


@dataclass(frozen=True)
class ViewScorer:
    """Scores one view of each of some matches, with any inputs that the model has."""

    scorer: Scorer  # of any boards, with no inputs
    lineups: Tensor  # (n, 10), with 0 for a hero that the model cannot score
    term: Term | None = None
    reading_inputs: Scorer | None = None  # for a network that names inputs: of one board from each of the n matches

    def __call__(self, visible: Tensor, bracket: Tensor) -> Tensor:
        """`visible` (n, 10) is 1 for each hero of the line-ups that shows."""
        boards = pack(self.lineups * visible)
        if self.reading_inputs:
            return self.with_term(self.reading_inputs(boards, bracket), visible)
        return self.with_term(in_chunks(self.scorer, boards, bracket), visible)

    def with_term(self, logits: Tensor, visible: Tensor) -> Tensor:
        """The network's `logits` for those views, plus the additive term."""
        if not self.term:
            return logits
        return logits + self.term.logits(torch.arange(len(logits)), self.lineups.sign() * visible)


def for_matches(scorer: Scorer, matches: Matches) -> ViewScorer:
    """A model with inputs reads the matches' columns. Baselines and controls have none."""
    lineups = torch.from_numpy(matches.heroes)
    if isinstance(scorer, NetworkScorer) and scorer.inputs:
        return scorer.informed(lineups, scorer.inputs.columns_of(matches))
    return ViewScorer(scorer, lineups)


def in_chunks(scorer: Scorer, boards: Tensor, bracket: Tensor, size: int = _CHUNK) -> Tensor:
    """Score a piece at a time, so that memory does not grow with the number of boards."""
    parts = zip(boards.split(size), bracket.split(size), strict=True)
    return torch.cat([scorer(part.long(), ranks.long()) for part, ranks in parts])


@torch.no_grad()
def network_logits(
    network: nn.Module, boards: Tensor, bracket: Tensor, inputs: Mapping[str, Tensor] | None = None
) -> Tensor:
    """Float32 logits on the CPU, from a network on any device and in either mode. It gets the inputs that it names."""
    device, was_training = next(chain(network.parameters(), network.buffers()), boards).device, network.training
    size = 4096 if device.type == "cpu" else 8192  # stay in a CPU's cache; CUDA kernels have failed above 65,535 rows
    named = (
        {name: inputs[name] for name in inputs_named_by(architecture_of(network)) if name in inputs} if inputs else {}
    )
    tensors = [boards, bracket, *named.values()]
    network.eval()
    logits = []
    for part, ranks, *values in zip(*(tensor.to(device).split(size) for tensor in tensors), strict=True):
        result = network(part.long(), ranks.long(), **dict(zip(named, values, strict=True)))
        logits.append(as_outputs(network, result, len(part))["logits"])
    network.train(was_training)
    return torch.cat(logits).float().cpu()


def check_hero_ids(largest: int, table_size: int) -> None:
    if largest >= table_size:
        raise UserError(
            f"Hero id {largest} is beyond this model's table, which ends at {table_size - 1}. "
            "Train on matches with that hero; init_from=RUN keeps what the model has learnt."
        )
