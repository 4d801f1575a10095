"""The mark that `simulate` puts on each row of its file, by which simulated matches are told from real ones."""

from collections.abc import Iterable, Sequence

import numpy as np

from dota_draft.data.snapshot import SIMULATED_BY
from dota_draft.errors import UserError
from dota_draft.ingest.headers import header_key
from dota_draft.ingest.tables import ROW_BITS, Block
from dota_draft.ingest.values import EMPTY, from_words


def mark_headers(headers: Iterable[str]) -> list[str]:
    """In any spelling, and at any depth of a nested record."""
    return [header for header in headers if header_key(header).endswith(header_key(SIMULATED_BY))]


class Marks:
    """The marked rows of one ingest. Any text in that column is a mark."""

    def __init__(self) -> None:
        self._positions = [np.zeros(0, np.int64)]

    def add(self, block: Block) -> None:
        for header in mark_headers(block.frame.columns):
            self._positions.append(block.positions[from_words(block.frame[header], {}) != EMPTY])

    def are_simulated(self, positions: np.ndarray, sources: Sequence[str]) -> bool:
        """Whether the matches at these positions are. A mixture is refused, since neither label would be true of it."""
        if not len(marked := np.concatenate(self._positions)):
            return False
        if len(real := positions[~np.isin(positions, marked)]):
            raise UserError(
                f"{sources[marked[0] >> ROW_BITS]} has SIMULATED matches, as its column {SIMULATED_BY} says, but that "
                f"mark is missing from {len(real):,} of {len(positions):,}, first in {sources[real[0] >> ROW_BITS]}. "
                "Ingest real and simulated matches separately."
            )
        return True
