"""The batch source: resident tensors, shuffled and masked a block of batches at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dota_draft.data.matches import Matches
from dota_draft.draft.boards import Masker, pack
from dota_draft.draft.masks import Mask
from dota_draft.draft.orders import draw_pick_numbers, fit_eagerness
from dota_draft.draft.states import TEAM_SIZE

_BLOCK_MATCHES = 1 << 16


class Examples(NamedTuple):
    """One batch, or a block of several."""

    boards: Tensor  # (n, 10) int64, masked and packed
    bracket: Tensor  # (n,) int64
    target: Tensor  # (n,) float32: the outcome, or a teacher's probability

    def split(self, size: int) -> list["Examples"]:
        return [Examples(*columns) for columns in zip(*(column.split(size) for column in self), strict=True)]


class Seeds(NamedTuple):
    batches: int  # for the shuffle and the masks
    network: int  # for dropout and augmentation


class FirstPicks:
    """Which heroes were on the board at a point of each draft."""

    def __init__(self, matches: Matches, device: torch.device) -> None:
        eagerness = fit_eagerness(matches.heroes[matches.trace_rows], matches.trace_slots, matches.table_size())
        self.eagerness = torch.from_numpy(eagerness).float().to(device)
        self.trace_rows = torch.from_numpy(matches.trace_rows).to(device)
        self.turns = torch.from_numpy(matches.trace_slots.argsort(1).astype(np.int8)).to(device)  # of each slot

    def visible(self, rows: Tensor, lineups: Tensor, counts: Tensor, generator: torch.Generator) -> Tensor:
        """(n, 10) bool. Each side shows its first `counts` (n, 2) picks; a traced match, that many turns in all."""
        lots = torch.rand(lineups.shape, generator=generator, device=lineups.device)
        eagerness = self.eagerness.index_select(0, lineups.view(-1).int()).view(lineups.shape)
        drawn = draw_pick_numbers(eagerness, lots) < counts.repeat_interleave(TEAM_SIZE, 1)
        trace = torch.searchsorted(self.trace_rows, rows.long()).clamp_(max=len(self.trace_rows) - 1)
        real = self.turns.index_select(0, trace) < counts.sum(1, keepdim=True)
        is_traced = self.trace_rows.index_select(0, trace) == rows
        return torch.where(is_traced[:, None], real, drawn)


class Batches:
    """An epoch's order and masks depend only on the seed and `epoch`, so a resumed run draws the same ones.

    With `one_at_a_time`, the same batches come singly instead of in blocks.
    """

    def __init__(
        self,
        matches: Matches,
        target: np.ndarray,
        mask: Mask,
        batch_size: int,
        seed: int,
        device: torch.device,
        one_at_a_time: bool = False,
    ) -> None:
        self.columns = [torch.from_numpy(column).to(device) for column in (matches.heroes, matches.bracket, target)]
        self.masker = Masker(mask.probabilities, device)
        self.first_picks = FirstPicks(matches, device) if mask.in_pick_order else None
        self.matches, self.seed, self.device, self.epoch = len(matches), seed, device, 0
        # The target's variance as a share of an outcome's. A penalty guards against noise, so it is scaled by this.
        mean = float(target.mean())
        self.noise = 1.0 if target.dtype == bool else float(target.var()) / max(mean * (1 - mean), 1e-9)
        self.drawn_at_once = batch_size * max(1, _BLOCK_MATCHES // batch_size)
        self.block_size = batch_size if one_at_a_time else self.drawn_at_once
        self.steps_per_epoch = math.ceil(self.matches / batch_size)

    def __len__(self) -> int:
        return math.ceil(self.matches / self.block_size)

    def seeds(self) -> Seeds:
        return Seeds(*np.random.SeedSequence([self.seed, self.epoch]).generate_state(2).tolist())

    def __iter__(self) -> Iterator[Examples]:
        generator = torch.Generator(self.device).manual_seed(self.seeds().batches)
        shuffled = torch.randperm(self.matches, generator=generator, dtype=torch.int32, device=self.device)
        for rows in shuffled.split(self.drawn_at_once):
            lineups, bracket, target = (column.index_select(0, rows) for column in self.columns)
            visible = self.masker.draw(len(rows), generator)
            if self.first_picks:
                visible = self.first_picks.visible(rows, lineups, visible.view(-1, 2, TEAM_SIZE).sum(2), generator)
            yield from Examples(pack(lineups * visible).long(), bracket.long(), target.float()).split(self.block_size)
