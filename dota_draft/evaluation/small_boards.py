"""Boards of up to two heroes. There are so few that the measures keep asking for the same ones."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from dota_draft.draft.boards import Scorer, pack
from dota_draft.draft.ranks import BRACKETS
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.models.scoring import in_chunks

SMALL_BOARD = 2  # heroes


class SmallBoards:
    """A `Scorer` that gives `scorer`'s logits, and asks it for each small board only once.

    Its table has an axis for the bracket, one for the board's higher pick and one for its lower. A pick is a hero's id,
    plus `size` if it is Dire's, and 0 stands for none.
    """

    def __init__(self, scorer: Scorer, size: int) -> None:
        """Every hero id is below `size`."""
        self.scorer, self.size = scorer, size
        self._shape = (BRACKETS, 2 * size, 2 * size)
        self._logits = np.full(np.prod(self._shape), np.nan, np.float32)

    def __call__(self, boards: Tensor, bracket: Tensor) -> Tensor:
        small = boards.count_nonzero(1) <= SMALL_BOARD
        logits = torch.empty(len(boards))
        if not small.all():
            logits[~small] = self.scorer(boards[~small], bracket[~small])
        heroes = boards[small].numpy().T
        cells = self.cells(bracket[small].numpy(), heroes[:TEAM_SIZE], heroes[TEAM_SIZE:])
        self.score([cells])
        logits[small] = self.logits(cells)
        return logits

    def cells(self, bracket: np.ndarray, radiant: Iterable[np.ndarray], dire: Iterable[np.ndarray]) -> np.ndarray:
        """(n,): where small boards are in the table. Each side gives the heroes (n,) of any of its slots."""
        picks = [*radiant, *(heroes + np.int32(self.size) * (heroes > 0) for heroes in dire)]
        higher, total = np.zeros((2, len(bracket)), np.int32)
        for pick in picks:
            np.maximum(higher, pick, out=higher)
            total += pick
        width = 2 * self.size
        return ((bracket.astype(np.int32) * width + higher) * width + (total - higher)).astype(np.intp)

    def score(self, wanted: Iterable[np.ndarray]) -> None:
        """Fill those of the `wanted` cells that are still empty, all in one batch."""
        is_wanted = np.zeros(len(self._logits), bool)
        for cells in wanted:
            is_wanted[cells] = True
        cells = np.flatnonzero(is_wanted)
        if not len(cells := cells[np.isnan(self._logits[cells])]):
            return
        bracket, *picks = np.unravel_index(cells, self._shape)
        boards = np.zeros((len(cells), 2, TEAM_SIZE), np.int16)
        for slot, pick in enumerate(picks):
            boards[np.arange(len(cells)), pick // self.size, slot] = pick % self.size
        packed = pack(torch.from_numpy(boards).flatten(1))
        self._logits[cells] = in_chunks(self.scorer, packed, torch.from_numpy(bracket)).detach().numpy()

    def logits(self, cells: np.ndarray) -> Tensor:
        """Of cells that `score` has filled."""
        return torch.from_numpy(self._logits[cells])
