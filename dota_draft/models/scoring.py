"""Scoring boards with a trained network, in float32 and never through a row that training did not reach."""

from collections.abc import Mapping
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from dota_draft.data.columns import Column
from dota_draft.data.matches import Matches
from dota_draft.draft.boards import Scorer, pack
from dota_draft.errors import UserError
from dota_draft.models.augmented import architecture_of
from dota_draft.models.inputs.encoding import shown
from dota_draft.models.inputs.term import NO_INPUTS, Inputs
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
        self.trained_id = torch.arange(len(hero_games)) * torch.from_numpy(hero_games > 0)
        self.rank_mix = torch.from_numpy(bracket_games / bracket_games.sum()).float()
        self.trained_bracket = torch.from_numpy(np.append(bracket_games > 0, False))  # the last is ANY_RANK

    def __call__(self, boards: Tensor, bracket: Tensor) -> Tensor:
        """Any number of boards, as tensors or arrays of any integer type."""
        return in_chunks(self._without_inputs, torch.as_tensor(boards), torch.as_tensor(bracket))

    def _without_inputs(self, boards: Tensor, bracket: Tensor) -> Tensor:
        boards = self._trained(boards)
        return self._network_logits(boards, bracket, self.inputs.all_missing(len(boards)))

    def informed(self, lineups: Tensor, columns: Mapping[str, Column]) -> Scorer:
        """A scorer of one board for each of these matches, in their order, that reads their `columns`."""
        encoded = self.inputs.encode(columns, len(lineups))

        def scorer(boards: Tensor, bracket: Tensor) -> Tensor:
            boards, bracket, logits = torch.as_tensor(boards), torch.as_tensor(bracket), torch.empty(len(lineups))
            for start in range(0, len(lineups), _CHUNK):
                rows = slice(start, start + _CHUNK)
                part = self._trained(boards[rows].long())
                inputs = shown({name: values[rows] for name, values in encoded.items()}, lineups[rows], part)
                logits[rows] = self._network_logits(part, bracket[rows].long(), inputs) + self.inputs.term(part, inputs)
            return logits

        return scorer

    def _trained(self, boards: Tensor) -> Tensor:
        if not len(boards):
            return boards
        check_hero_ids(int(boards.max()), len(self.trained_id))
        trained = self.trained_id.index_select(0, boards.reshape(-1)).view(boards.shape)
        return boards if torch.equal(trained, boards) else pack(trained)

    def _network_logits(self, boards: Tensor, bracket: Tensor, inputs: Mapping[str, Tensor]) -> Tensor:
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


def inputs_of(scorer: Scorer) -> Inputs:
    """Baselines and controls have none."""
    return getattr(scorer, "inputs", NO_INPUTS)


def for_matches(scorer: Scorer, matches: Matches) -> Scorer:
    """A scorer of one board for each of the matches, in their order. A model with inputs reads their columns."""
    if inputs := inputs_of(scorer):
        return scorer.informed(torch.from_numpy(matches.heroes), inputs.columns_of(matches))  # type: ignore[attr-defined]
    return partial(in_chunks, scorer)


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
