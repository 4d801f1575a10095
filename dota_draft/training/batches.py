"""The batch source: resident tensors, shuffled and masked a block of batches at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dota_draft.data.matches import Matches
from dota_draft.draft.boards import Masker
from dota_draft.draft.masks import Mask

_BLOCK_MATCHES = 1 << 16


class Block(NamedTuple):
    boards: Tensor  # (n, 10) int64, masked and packed
    bracket: Tensor  # (n,) int64
    target: Tensor  # (n,) float32: the outcome, or a teacher's probability


class Batches:
    """An epoch's order and masks depend only on the seed and `epoch`, so a resumed run draws the same ones."""

    def __init__(
        self, matches: Matches, target: np.ndarray, mask: Mask, batch_size: int, seed: int, device: torch.device
    ) -> None:
        self.columns = [torch.from_numpy(column).to(device) for column in (matches.heroes, matches.bracket, target)]
        self.masker = Masker(mask.probabilities, device)
        self.matches, self.seed, self.device, self.epoch = len(matches), seed, device, 0
        # The target's variance as a share of an outcome's. A penalty guards against noise, so it is scaled by this.
        mean = float(target.mean())
        self.noise = 1.0 if target.dtype == bool else float(target.var()) / max(mean * (1 - mean), 1e-9)
        self.block_size = batch_size * max(1, _BLOCK_MATCHES // batch_size)
        self.steps_per_epoch = -(-self.matches // batch_size)

    def __len__(self) -> int:
        return -(-self.matches // self.block_size)

    def __iter__(self) -> Iterator[Block]:
        seed = int(np.random.SeedSequence([self.seed, self.epoch]).generate_state(1)[0])
        generator = torch.Generator(self.device).manual_seed(seed)
        order = torch.randperm(self.matches, generator=generator, dtype=torch.int32, device=self.device)
        for rows in order.split(self.block_size):
            heroes, bracket, target = (column.index_select(0, rows) for column in self.columns)
            yield Block(self.masker(heroes, generator).long(), bracket.long(), target.float())
