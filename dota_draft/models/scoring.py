"""Scoring boards with a trained network, in float32 and never through a row that training did not reach."""

import numpy as np
import torch
from torch import Tensor, nn

from dota_draft.draft.boards import Scorer, pack
from dota_draft.errors import UserError

ANY_RANK = -1  # as a bracket: average over the training split's rank mix


class NetworkScorer:
    """A `Scorer`. A hero with no training games counts as an empty slot; a bracket with none, as `ANY_RANK`."""

    def __init__(self, network: nn.Module, hero_games: np.ndarray, bracket_games: np.ndarray) -> None:
        self.network = network
        self.trained_id = torch.arange(len(hero_games)) * torch.from_numpy(hero_games > 0)
        self.rank_mix = torch.from_numpy(bracket_games / bracket_games.sum()).float()
        self.trained_bracket = torch.from_numpy(np.append(bracket_games > 0, False))  # the last is ANY_RANK

    def __call__(self, boards: Tensor, bracket: Tensor) -> Tensor:
        """Any number of boards, as tensors or arrays of any integer type."""
        return in_chunks(self._score, torch.as_tensor(boards), torch.as_tensor(bracket))

    def _score(self, boards: Tensor, bracket: Tensor) -> Tensor:
        if not len(boards):
            return torch.zeros(0)
        check_hero_ids(int(boards.max()), len(self.trained_id))
        trained = self.trained_id.index_select(0, boards.reshape(-1)).view(boards.shape)
        if not torch.equal(trained, boards):
            boards = pack(trained)
        known = self.trained_bracket[bracket]
        if known.all():
            return network_logits(self.network, boards, bracket)
        logits, brackets, unranked = torch.empty(len(boards)), self.rank_mix.nonzero()[:, 0], boards[~known]
        if known.any():
            logits[known] = network_logits(self.network, boards[known], bracket[known])
        each = network_logits(
            self.network, unranked.repeat_interleave(len(brackets), 0), brackets.repeat(len(unranked))
        )
        probability = each.view(-1, len(brackets)).double().sigmoid() @ self.rank_mix[brackets].double()
        logits[~known] = probability.logit(eps=1e-7).float()
        return logits


def in_chunks(scorer: Scorer, boards: Tensor, bracket: Tensor, size: int = 1 << 16) -> Tensor:
    """Score a piece at a time, so that memory does not grow with the number of boards."""
    parts = zip(boards.split(size), bracket.split(size), strict=True)
    return torch.cat([scorer(part.long(), ranks.long()) for part, ranks in parts])


@torch.no_grad()
def network_logits(network: nn.Module, boards: Tensor, bracket: Tensor) -> Tensor:
    """Float32 logits on the CPU, from a network on any device and in either mode."""
    device, was_training = next(network.parameters()).device, network.training
    size = 4096 if device.type == "cpu" else 8192  # stay in a CPU's cache; CUDA kernels have failed above 65,535 rows
    network.eval()
    logits = in_chunks(network, boards.to(device), bracket.to(device), size)
    network.train(was_training)
    return logits.float().cpu()


def check_hero_ids(largest: int, table_size: int) -> None:
    if largest >= table_size:
        raise UserError(
            f"Hero id {largest} is beyond this model's table, which ends at {table_size - 1}. "
            "Train on matches with that hero; init_from=RUN keeps what the model has learnt."
        )
